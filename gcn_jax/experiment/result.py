"""What training returns."""

import functools
import math
import platform
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import jax
import numpy as np

from gcn_jax.errors import InputError, name_of
from gcn_jax.experiment.assembly import loaders_for
from gcn_jax.experiment.networks import ModuleNetwork, in_layers, layer_program
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.settings import Settings
from gcn_jax.loaders.layerwise import LayerwiseLoader
from gcn_jax.tasks.targets import ClassTargets, best_threshold, softmax
from gcn_jax.training.batch import select
from gcn_jax.training.learner import guarded
from gcn_jax.training.loop import thawed
from gcn_jax.training.metrics import Metric
from gcn_jax.training.run import Run


@dataclass(frozen=True)
class Scores:
    """A metric's value for each seed. Those of runs that diverged are NaN, and are left out of the statistics."""

    values: Sequence[float]
    is_fraction: bool = True

    @property
    def finite(self) -> list[float]:
        return [value for value in self.values if math.isfinite(value)]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.finite) if self.finite else math.nan

    @property
    def std(self) -> float:
        """The sample standard deviation; 0 for one run."""
        return statistics.stdev(self.finite) if len(self.finite) > 1 else 0 * self.mean

    def to_json(self) -> dict[str, Any]:
        return {
            "mean": or_null(self.mean),
            "std": or_null(self.std),
            "values": [or_null(value) for value in self.values],
        }

    def __str__(self) -> str:
        if not self.finite:
            return "none"
        mean = score_text(self.mean, self.is_fraction)
        return f"{mean} ± {score_text(self.std, self.is_fraction)}" if len(self.finite) > 1 else mean


@dataclass(frozen=True, repr=False)
class Result:
    """The runs of one setting. Unless `keep="all"` was passed, only the best keeps its weights and outputs."""

    plan: Plan
    runs: Sequence[Run]

    @property
    def dataset(self) -> str:
        return self.plan.data.name

    @property
    def settings(self) -> Settings:
        """Every setting, with the recipe's filled in."""
        return self.plan.settings

    @property
    def model(self) -> Any:
        """What `best.variables` belong to: a Linen module with the task's head, or your own learner."""
        return self.plan.learner or self.plan.network

    @property
    def metric(self) -> str:
        return self.plan.metric.name

    @property
    def validation(self) -> Scores:
        return Scores([run.validation for run in self.runs], self.plan.metric.is_fraction)

    @property
    def test(self) -> Scores:
        return Scores([run.test for run in self.runs], self.plan.metric.is_fraction)

    @property
    def test_scores(self) -> dict[str, Scores]:
        """`test`, and the task's other metrics, by name."""
        return {
            metric.name: Scores([run.test_scores[metric.name] for run in self.runs], metric.is_fraction)
            for metric in self.plan.metrics
        }

    @property
    def diverged(self) -> list[int]:
        """The seeds whose loss went non-finite."""
        return [run.seed for run in self.runs if run.diverged]

    @property
    def best(self) -> Run:
        """The run that scored best on validation, with its `variables` and `outputs`."""
        best = best_of([run for run in self.runs if run.outputs is not None], self.plan.metric)
        if best is None:
            raise InputError(
                "Every run diverged, so there are no weights; lower the learning rate or scale the features."
            )
        return best

    @property
    def predictions(self) -> np.ndarray:
        """The best run's class, labels of 0 and 1, or numbers, for every node or graph."""
        return self.plan.task.targets.predictions(self.best.outputs, self.threshold)

    @functools.cached_property
    def threshold(self) -> float | None:
        """For tables scored by a ranking, the probability above which the second class is predicted.

        It is the one that gives the best F1 on validation, since a rare class is seldom the likelier one.
        """
        plan = self.plan
        is_from_tables = getattr(plan.data, "schema", None) is not None
        if not (plan.metric.ranks and isinstance(plan.task.targets, ClassTargets) and is_from_tables):
            return None
        labels = plan.task.held_out(plan.data, self.best.split, "validation")[1]
        return best_threshold(softmax(self.outputs_on("validation"))[:, 1], labels) if len(labels) else None

    def outputs_on(self, part: str) -> np.ndarray:
        """Returns the best run's outputs on "validation" or "test", as they were scored."""
        best = self.best
        if part in best.outputs_apart:
            return best.outputs_apart[part]
        rows = self.plan.task.held_out(self.plan.data, best.split, part)[0]
        return np.asarray(select(best.outputs, rows))

    def embeddings(self) -> np.ndarray:
        """Returns the input of the best run's last layer, or whatever your own model sows as "embedding".

        For links, and for a model that sows none, these are the outputs. For a learner, they are what `apply` returns.
        """
        best = self.best
        plan = self.plan.at_split(best.split)
        if plan.task.scores_pairs:
            return best.outputs
        whole = loaders_for(plan).at(best.split).whole
        if isinstance(whole, LayerwiseLoader):
            return in_layers(layer_program(self.model), best.variables, whole).embeddings
        if plan.learner is None:
            network = ModuleNetwork(self.model)
            return _outputs(whole, lambda batch: network(best.variables, batch).embeddings)
        learner = guarded(plan.learner)
        return _outputs(whole, lambda batch: learner.apply(best.variables, thawed(batch)))

    def __repr__(self) -> str:
        return f"Result({self.settings.model} on {self.dataset}: validation {self.validation}, test {self.test})"

    def to_json(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset,
            "metric": self.metric,
            "test": self.test.to_json(),
            "validation": self.validation.to_json(),
            "test_scores": {name: scores.to_json() for name, scores in self.test_scores.items()},
            "diverged": self.diverged,
            "epochs": [run.epochs for run in self.runs],
            "seconds": [run.seconds for run in self.runs],
            "settings": self.settings.given(),
            **own_record(self.plan),
            **environment(),
        }


def best_of(runs: Sequence[Run], metric: Metric) -> Run | None:
    """Returns the first of the runs that did best on validation, or None if all diverged."""
    finished = [run for run in runs if not run.diverged]
    return max(finished, key=lambda run: np.nan_to_num(metric.sign * run.validation, nan=-np.inf), default=None)


def own_record(plan: Plan) -> dict[str, Any]:
    """Returns what a record adds to the settings for a user's own fields and loss."""
    record = {"fields": plan.recorded_fields(), "loss": name_of(plan.own.get("loss"))}
    return {name: value for name, value in record.items() if value}


def score_text(value: float, is_fraction: bool, sign: str = "") -> str:
    """Returns a fraction in %, and any other score in its own units."""
    return f"{100 * value:{sign}.1f}" if is_fraction else f"{value:{sign}.4g}"


def _outputs(loader: Any, apply: Any) -> np.ndarray:
    return np.asarray(jax.jit(lambda loader: loader.outputs(apply))(loader))


def or_null(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None


@functools.cache
def environment() -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in ("gcn-jax", "jax", "jaxlib", "flax", "optax", "numpy")}
    return {"versions": {"python": platform.python_version(), **versions}, "device": jax.devices()[0].device_kind}
