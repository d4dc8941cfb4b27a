"""The best run's scores beside baselines on the same split, with a verdict if it loses to one."""

from typing import Any

import jax
import numpy as np

from gcn_jax.experiment import memory
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.planning import make_plan
from gcn_jax.experiment.result import Result, or_null, score_text
from gcn_jax.experiment.settings import Settings
from gcn_jax.experiment.train import run_plan
from gcn_jax.graph.checks import count_features
from gcn_jax.memory import ShortageError
from gcn_jax.tasks.targets import ClassTargets
from gcn_jax.training.programs import Program

RIVALS = {
    "model": "model",
    "graph_blind": "graph-blind MLP",
    "label_propagation": "label propagation",
    "common_neighbors": "common neighbours",
    "popularity": "popularity",
    "majority": "majority class",
    "mean": "mean",
    "chance": "chance",
}
SHARED_WITH_MLP = ("first_seed", "epochs", "fanout", "batch_size", "inductive", "class_weights", "positive")


def evaluate(result: Result) -> dict[str, Any] | None:
    """Scores the best run and the baselines on the test set, or else on the validation set.

    This trains the graph-blind MLP, if there are features. It returns None if there is nothing to score.
    """
    if len(result.diverged) == len(result.runs):
        return None
    best = result.best
    plan = result.plan.at_split(best.split)
    held_out = {part: plan.task.held_out(plan.data, best.split, part)[1] for part in ("test", "validation")}
    part = next((part for part, targets in held_out.items() if len(targets)), None)
    if part is None:
        return None
    scorer = _Scorer(plan, held_out[part])
    rivals = {"model": scorer.of_result(result, part)}
    blind = _graph_blind(result)
    rivals["graph_blind"] = None if blind is None else scorer.of_result(blind, part)
    baselines = plan.task.baselines(plan.data, best.split, part, _has_room_for_graph(plan))
    rivals |= {name: scorer.of_outputs(outputs) for name, outputs in baselines.items()}
    return {
        "part": part,
        "seed": best.seed,
        "split": best.split if (result.settings.folds or 1) > 1 else None,
        "threshold": result.threshold,
        "metric": plan.metric.name,
        **rivals,
        "verdict": _verdict(plan, rivals, part),
    }


class _Scorer:
    def __init__(self, plan: Plan, targets: np.ndarray) -> None:
        self._plan = plan
        self._targets = targets
        metrics = plan.metrics
        self._scores = Program(
            lambda outputs, targets: {metric.name: metric(outputs, targets) for metric in metrics},
            "scores",
            None if plan.has_own_code else plan.program_key(),
            lightly=True,
        )

    def of_result(self, result: Result, part: str) -> dict[str, Any] | None:
        scores = self.of_outputs(result.outputs_on(part), result.threshold)
        return scores and scores | {result.metric: or_null(getattr(result.best, part))}

    def of_outputs(self, outputs: np.ndarray, threshold: float | None = None) -> dict[str, Any] | None:
        scores = jax.device_get(self._scores(np.float32(outputs), self._targets))
        scores = {name: or_null(float(f"{value:.6g}")) for name, value in scores.items()}
        targets = self._plan.task.targets
        if not isinstance(targets, ClassTargets):
            return scores
        of_classes = _class_scores(self._targets, targets.predictions(outputs, threshold), self._plan.data.class_names)
        return scores | of_classes | {self._plan.metric.name: scores[self._plan.metric.name]}


def graph_blind_plan(plan: Plan, split: int) -> Plan | None:
    """Returns the plan of the MLP that the model is compared with, if the data has features for one."""
    if plan.task.unit == "signal" or not count_features(plan.data.graph):
        return None
    if plan.blueprint.is_built_in and plan.blueprint.family == "mlp":
        return plan
    shared = {name: getattr(plan.settings, name) for name in SHARED_WITH_MLP}
    shared |= {"metric": plan.own.get("metric", plan.metric.name), "split": split, "folds": 1}
    if "readout" in plan.task.setting_names():
        shared["readout"] = "sum"  # A sum keeps the graph's size, which is known without any edge.
    return make_plan(plan.data, Settings(model="mlp"), shared)


def _graph_blind(result: Result) -> Result | None:
    baseline = graph_blind_plan(result.plan, result.best.split)
    if baseline is None:
        return None
    if baseline is result.plan:
        return result
    try:
        blind = run_plan(baseline)
    except ShortageError:  # It must never cost the user the model that has just been trained.
        return None
    return None if blind.diverged else blind


def _has_room_for_graph(plan: Plan) -> bool:
    """Whether the whole graph's operator fits, with a few arrays of one number for each node and class."""
    if plan.task.unit != "node":
        return False
    return not memory.is_tight(plan.data.graph._replace(nodes=None), Settings(hidden=2 * plan.data.num_classes))


def _verdict(plan: Plan, rivals: dict[str, Any], part: str) -> str | None:
    metric = plan.metric
    scores = {
        name: scores[metric.name] for name, scores in rivals.items() if scores and scores[metric.name] is not None
    }
    ours = scores.pop("model", None)
    if plan.blueprint.is_built_in and plan.blueprint.family == "mlp":
        scores.pop("graph_blind", None)
    if ours is None or not scores:
        return None
    strongest = max(scores, key=lambda name: metric.sign * scores[name])
    if metric.sign * ours > metric.sign * scores[strongest]:
        return None
    verb = "does no better than" if ours == scores[strongest] else "loses to"
    return (
        f'The model {verb} the baseline "{RIVALS.get(strongest, strongest)}": its {metric.name} on the {part} set is '
        f"{score_text(ours, metric.is_fraction)}, against {score_text(scores[strongest], metric.is_fraction)}."
    )


def _class_scores(labels: np.ndarray, predictions: np.ndarray, classes: Any) -> dict[str, Any]:
    actual = np.bincount(labels, minlength=len(classes))
    predicted = np.bincount(predictions, minlength=len(classes))
    right = np.bincount(labels[labels == predictions], minlength=len(classes))
    f1 = 2 * right / np.maximum(actual + predicted, 1)
    columns = {
        "class": classes,
        "support": actual.tolist(),
        "precision": (right / np.maximum(predicted, 1)).tolist(),
        "recall": (right / np.maximum(actual, 1)).tolist(),
        "f1": f1.tolist(),
    }
    return {
        "accuracy": float(right.sum() / len(labels)),
        "f1": float(f1[actual + predicted > 0].mean()),
        "classes": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    }
