"""The three kinds of target that nodes, graphs and signals can have: a class, several labels, or numbers."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np
import scipy

from gcn_jax.errors import InputError
from gcn_jax.training.losses import Loss, binary_cross_entropy, cross_entropy, squared_error

RANKINGS = ("roc_auc", "average_precision")


class Targets:
    """What a model's outputs mean, and how they are trained and scored.

    Attributes:
        name: The value of the setting `task`, and of a data set's `task`.
        metrics: The names of the metrics that can be chosen.
        also_reported: Those that are reported beside the chosen one.
        settings: The settings of the loss and the metric that apply.
        rescaled: Whether a model's outputs are brought into the targets' units by the training set's statistics.
    """

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    also_reported: ClassVar[tuple[str, ...]] = ()
    settings: ClassVar[tuple[str, ...]] = ()
    rescaled: ClassVar[bool] = False

    def loss(self, values: dict[str, Any]) -> Loss:
        """Returns the default loss, given a run's hyperparameters."""
        raise NotImplementedError

    def statistics(self, labels: np.ndarray, width: int, class_weights: str | None) -> dict[str, np.ndarray]:
        """Returns the hyperparameters that come from the training labels."""
        return {}

    def example(self, width: int) -> np.ndarray:
        """Returns one target."""
        return np.zeros((), np.int32)

    def predictions(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        """Returns what the outputs predict, in the form of the targets."""
        raise NotImplementedError

    def decode(self, outputs: np.ndarray, names: Sequence[str], threshold: float | None) -> dict[str, Any]:
        """Returns the fields of a `Prediction`."""
        raise NotImplementedError

    def as_rows(self, labels: np.ndarray, width: int) -> np.ndarray:
        """Returns the labels as (rows, width) numbers that can be averaged, with NaN for unknown."""
        raise NotImplementedError

    def from_means(self, means: np.ndarray) -> np.ndarray:
        """Returns the outputs that predict these averages of `as_rows`."""
        raise NotImplementedError

    def as_text(self, labels: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Returns the true labels as columns of a table."""
        raise NotImplementedError


class ClassTargets(Targets):
    name = "classification"
    metrics = ("accuracy", "f1", *RANKINGS)
    settings = ("label_smoothing", "class_weights", "positive")

    def loss(self, values: dict[str, Any]) -> Loss:
        return functools.partial(cross_entropy, smoothing=values.get("label_smoothing", 0.0))

    def statistics(self, labels: np.ndarray, width: int, class_weights: str | None) -> dict[str, np.ndarray]:
        if class_weights is None:
            return {}
        balanced = len(labels) / width / np.maximum(np.bincount(labels, minlength=width), 1)
        return {"class_weights": _weights(class_weights, balanced)}

    def predictions(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        if threshold is None:
            return outputs.argmax(axis=-1)
        return (softmax(outputs)[:, 1] > threshold).astype(int)

    def decode(self, outputs: np.ndarray, names: Sequence[str], threshold: float | None) -> dict[str, Any]:
        labels = np.array(names, object)[self.predictions(outputs, threshold)]
        return {"labels": labels, "probabilities": softmax(outputs)}

    def as_rows(self, labels: np.ndarray, width: int) -> np.ndarray:
        return (labels[:, None] == np.arange(width)).astype(np.float32)

    def from_means(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, 1e-30))

    def as_text(self, labels: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {"label": np.array([*names, ""], object)[labels]}


class LabelTargets(Targets):
    name = "multilabel"
    metrics = ("micro_f1", "f1", "accuracy", *RANKINGS)
    also_reported = ("micro_f1", "f1")
    settings = ("label_smoothing", "class_weights")

    def loss(self, values: dict[str, Any]) -> Loss:
        return functools.partial(binary_cross_entropy, smoothing=values.get("label_smoothing", 0.0))

    def statistics(self, labels: np.ndarray, width: int, class_weights: str | None) -> dict[str, np.ndarray]:
        if class_weights is None:
            return {}
        balanced = np.maximum(np.sum(labels == 0, axis=0), 1) / np.maximum(np.sum(labels == 1, axis=0), 1)
        return {"class_weights": _weights(class_weights, balanced)}

    def example(self, width: int) -> np.ndarray:
        return np.zeros(width, np.int32)

    def predictions(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        return (outputs > 0).astype(int)

    def decode(self, outputs: np.ndarray, names: Sequence[str], threshold: float | None) -> dict[str, Any]:
        return {"labels": _joined(outputs > 0, names), "probabilities": scipy.special.expit(outputs)}

    def as_rows(self, labels: np.ndarray, width: int) -> np.ndarray:
        return np.where(labels < 0, np.nan, labels).astype(np.float32)

    def from_means(self, means: np.ndarray) -> np.ndarray:
        return scipy.special.logit(np.clip(means, 1e-6, 1 - 1e-6))

    def as_text(self, labels: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {"label": _joined(labels == 1, names)}


class RegressionTargets(Targets):
    name = "regression"
    metrics = ("r2", "mae", "rmse")
    also_reported = ("r2", "mae", "rmse")
    rescaled = True

    def loss(self, values: dict[str, Any]) -> Loss:
        scale = values["targets"]["scale"]

        def in_standard_deviations(outputs: jax.Array, targets: jax.Array) -> jax.Array:
            """The same learning rate and weight decay then suit numbers of any size."""
            return squared_error(outputs / scale, targets / scale)

        return in_standard_deviations

    def statistics(self, labels: np.ndarray, width: int, class_weights: str | None) -> dict[str, Any]:
        numbers = np.ma.masked_invalid(labels.astype(float))
        deviation = numbers.std(axis=0).filled(0)
        mean = numbers.mean(axis=0).filled(0)
        return {"targets": {"mean": np.float32(mean), "scale": np.float32(np.where(deviation > 0, deviation, 1))}}

    def example(self, width: int) -> np.ndarray:
        return np.zeros(width, np.float32)

    def predictions(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        return outputs

    def decode(self, outputs: np.ndarray, names: Sequence[str], threshold: float | None) -> dict[str, Any]:
        return {"values": outputs}

    def as_rows(self, labels: np.ndarray, width: int) -> np.ndarray:
        return labels

    def from_means(self, means: np.ndarray) -> np.ndarray:
        return means

    def as_text(self, labels: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        columns = ["label"] if len(names) == 1 else [f"label_{name}" for name in names]
        return dict(zip(columns, labels.T, strict=True))


TARGETS = {targets.name: targets for targets in (ClassTargets(), LabelTargets(), RegressionTargets())}


def softmax(logits: np.ndarray) -> np.ndarray:
    """SciPy's takes longer to import than a small graph takes to predict."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def best_threshold(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """Returns the cut between two of the scores that gives two classes their highest mean F1."""
    values, ranks = np.unique(scores.astype(float), return_inverse=True)
    if len(values) < 2:
        return None
    rejected, missed = (np.cumsum(np.bincount(ranks, labels == label))[:-1] for label in (0, 1))
    found = np.sum(labels == 1) - missed
    errors = len(labels) - found - rejected
    cut = np.argmax(found / (2 * found + errors) + rejected / (2 * rejected + errors))
    return float(values[cut : cut + 2].mean())


def _weights(class_weights: str, balanced: np.ndarray) -> np.ndarray:
    weights = balanced if class_weights == "balanced" else np.array(class_weights.split(","), float)
    if len(weights) != len(balanced):
        raise InputError(f"class_weights has {len(weights)} numbers; give one for each of the {len(balanced)} classes.")
    return weights.astype(np.float32)


def _joined(present: np.ndarray, names: Sequence[str]) -> np.ndarray:
    texts = np.array(names, object)
    return np.array([";".join(texts[row]) for row in present], object)
