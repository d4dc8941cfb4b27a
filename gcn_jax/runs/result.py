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
from flax import linen

from gcn_jax.errors import InputError
from gcn_jax.runs.features import feature_rows
from gcn_jax.runs.inference import compile_forward, in_layers
from gcn_jax.runs.plan import RANKINGS, Plan
from gcn_jax.runs.prediction import best_threshold, decide, softmax
from gcn_jax.runs.settings import Settings
from gcn_jax.runs.tasks import full_task, neighbors_for, validation_outputs
from gcn_jax.training.run import Run


@dataclass(frozen=True)
class Scores:
    """A metric's value for each seed. Those of runs that diverged are NaN, and are left out of the statistics."""

    values: Sequence[float]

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
        return f"{100 * self.mean:.1f}" + (f" ± {100 * self.std:.1f}" if len(self.finite) > 1 else "")


@dataclass(frozen=True, repr=False)
class Result:
    """The runs of one setting. Only the best on validation keeps its weights and outputs, so memory stays flat."""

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
    def model(self) -> linen.Module:
        """What `best.variables` belong to."""
        return self.plan.network

    @property
    def metric(self) -> str:
        return str(self.settings.metric)

    @property
    def validation(self) -> Scores:
        return Scores([run.validation for run in self.runs])

    @property
    def test(self) -> Scores:
        return Scores([run.test for run in self.runs])

    @property
    def test_scores(self) -> dict[str, Scores]:
        """`test`, and the task's other metrics, by name."""
        return {name: Scores([run.test_scores[name] for run in self.runs]) for name in self.plan.metrics}

    @property
    def diverged(self) -> list[int]:
        """The seeds whose loss went non-finite."""
        return [run.seed for run in self.runs if run.diverged]

    @property
    def best(self) -> Run:
        """The run that scored best on validation, with its `variables` and `outputs`."""
        for run in self.runs:
            if run.variables is not None:
                return run
        raise InputError("Every run diverged, so there are no weights; lower the learning rate or scale the features.")

    @property
    def predictions(self) -> np.ndarray:
        """The best run's class, labels of 0 and 1, or numbers, for every node or graph."""
        outputs, task = self.best.outputs, self.plan.data.task
        if task == "link":
            raise InputError(
                "Links are predicted for given pairs; use TrainedModel.of(result).predict(..., pairs=...)."
            )
        if task != "classification":
            return outputs if task == "regression" else (outputs > 0).astype(int)
        return decide(outputs if self.threshold is None else softmax(outputs), self.threshold)

    @functools.cached_property
    def threshold(self) -> float | None:
        """For tables scored by roc_auc, the probability above which the second class is predicted.

        It is the one that gives the best F1 on validation, since a rare class is seldom the likelier one.
        """
        data: Any = self.plan.data
        if self.metric not in RANKINGS or data.task != "classification" or getattr(data, "schema", None) is None:
            return None
        nodes = data.splits[self.best.split].validation
        outputs = self.best.outputs[nodes]
        if self.settings.inductive and len(nodes):
            outputs = validation_outputs(self.plan.at_split(self.best.split), self.best.variables)
        return best_threshold(softmax(outputs)[:, 1], data.labels[nodes])

    def embeddings(self) -> np.ndarray:
        """What the best run's model sows as "embedding", which for ours is the last layer's input; else its logits."""
        plan, variables = self.plan.at_split(self.best.split), self.best.variables
        data: Any = plan.data
        if data.task == "link":
            return self.best.outputs
        if self.settings.fanout:
            return in_layers(
                self.model,
                variables,
                neighbors_for(plan.model, data.graph),
                feature_rows(plan.model, data.graph, plan.settings),
            )[1]
        forward = compile_forward(self.model)

        def embedded(whole: Any) -> jax.Array:
            return whole.outputs(lambda batch: forward(variables, batch.operators, batch.x, False, batch.node_mask)[1])

        return np.asarray(jax.jit(embedded)(full_task(plan).whole))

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
            **environment(),
        }


def or_null(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None


@functools.cache
def environment() -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in ("gcn-jax", "jax", "jaxlib", "flax", "optax", "numpy")}
    return {"versions": {"python": platform.python_version(), **versions}, "device": jax.devices()[0].device_kind}
