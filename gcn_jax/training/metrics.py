"""Metrics, which are functions of outputs and targets that run in the compiled loop. Unknown targets are skipped."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.errors import InputError, check_choice, name_of
from gcn_jax.training.batch import known

MetricFunction = Callable[[jax.Array, jax.Array], jax.Array]


@dataclass(frozen=True)
class Metric:
    """A score of outputs against targets, with what the trainer has to know about it.

    Attributes:
        function: Returns one number. If it cannot be traced, as scikit-learn's metrics cannot, it runs on the host.
        name: What results and tables call it.
        higher_is_better: The direction in which stopping rules and ablations look.
        is_fraction: Whether it is printed in %.
        ranks: Whether it looks only at the order of the scores of two classes.
    """

    function: MetricFunction
    name: str
    higher_is_better: bool = True
    is_fraction: bool = False
    ranks: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes higher values the better ones."""
        return 1 if self.higher_is_better else -1

    def __call__(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        try:
            value = self.function(outputs, targets)
        except Exception:  # Libraries refuse traced arrays with errors of all kinds.
            value = self._on_host(outputs, targets)
        if jnp.shape(value) != ():
            raise InputError(f"The metric {self.name} must return one number, and not the shape {jnp.shape(value)}.")
        return jnp.asarray(value, jnp.float32)

    def with_first_class_positive(self) -> "Metric":
        """Returns the metric with the roles of the two classes exchanged."""

        def exchanged(logits: jax.Array, labels: jax.Array) -> jax.Array:
            return self.function(logits[:, ::-1], jnp.where(labels < 0, labels, 1 - labels))

        return replace(self, function=exchanged)

    def _on_host(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        def call(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
            return np.asarray(self.function(np.asarray(outputs), np.asarray(targets)), np.float32)  # type: ignore[arg-type]

        result = jax.ShapeDtypeStruct((), np.float32)
        return jax.pure_callback(call, result, outputs, targets, vmap_method="sequential")


def accuracy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the share of the classes, or of the labels of 0 and 1, that are predicted right."""
    right = jnp.argmax(logits, axis=-1) == labels if labels.ndim == 1 else (logits > 0) == labels
    return jnp.mean(right, where=known(labels), dtype=jnp.float32)


def macro_f1(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the mean F1 of the classes or labels that occur or are predicted."""
    hits, counts = _hits(logits, labels)
    return jnp.mean(2 * hits / jnp.maximum(counts, 1), where=counts > 0, dtype=jnp.float32)


def micro_f1(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the F1 of all classes or labels pooled."""
    hits, counts = _hits(logits, labels)
    return (2 * hits.sum() / jnp.maximum(counts.sum(), 1)).astype(jnp.float32)


def roc_auc(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the chance that a positive outranks a negative, where a tie counts half.

    The logits are (rows, 2) for two classes or (rows,) for links. For rows of labels, the result is their mean.
    """
    return _of_each_ranking(_roc_auc, logits, labels)


def average_precision(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the mean, over the positives, of the precision among all that score as high. See `roc_auc`."""
    return _of_each_ranking(_average_precision, logits, labels)


def _of_each_ranking(metric: MetricFunction, logits: jax.Array, labels: jax.Array) -> jax.Array:
    if labels.ndim == 1:
        return metric(logits if logits.ndim == 1 else logits[:, 1] - logits[:, 0], labels)
    has_both = (labels == 0).any(axis=0) & (labels == 1).any(axis=0)
    return jnp.mean(jax.vmap(metric, 1)(logits, labels), where=has_both)


def _roc_auc(scores: jax.Array, labels: jax.Array) -> jax.Array:
    negatives = jnp.sort(jnp.where(labels == 0, scores, jnp.inf))
    beaten = sum(jnp.searchsorted(negatives, scores, side=side) / 2 for side in ("left", "right"))
    return jnp.mean(beaten / jnp.sum(labels == 0), where=labels == 1, dtype=jnp.float32)


def _average_precision(scores: jax.Array, labels: jax.Array) -> jax.Array:
    def as_high(among: jax.Array) -> jax.Array:
        return jnp.searchsorted(jnp.sort(jnp.where(among, -scores, jnp.inf)), -scores, side="right")

    precision = as_high(labels == 1) / jnp.maximum(as_high(labels >= 0), 1)
    return jnp.mean(precision, where=labels == 1, dtype=jnp.float32)


def r2(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns the mean share of each target's variance that is explained. A constant target's variance counts as 1."""
    variance = jnp.nanvar(targets, axis=0)
    errors = jnp.mean((outputs - targets) ** 2, axis=0, where=known(targets))
    return jnp.mean(1 - errors / jnp.where(variance > 0, variance, 1), where=known(targets).any(axis=0))


def mean_absolute_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns the mean of |outputs - targets|."""
    return jnp.mean(jnp.abs(outputs - targets), where=known(targets))


def root_mean_squared_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns the root of the mean of (outputs - targets)²."""
    return jnp.sqrt(jnp.mean((outputs - targets) ** 2, where=known(targets)))


def _hits(logits: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each class or label, the true positives, and the actual plus the predicted positives."""
    if labels.ndim == 1:
        actual = _one_hot(labels, logits.shape[-1])
        predicted = _one_hot(jnp.argmax(logits, axis=-1), logits.shape[-1])
    else:
        actual = labels == 1
        predicted = logits > 0
    predicted &= known(labels).reshape(len(labels), -1)
    return (actual & predicted).sum(0), actual.sum(0) + predicted.sum(0)


def _one_hot(labels: jax.Array, classes: int) -> jax.Array:
    return labels[:, None] == jnp.arange(classes)


METRICS = {
    metric.name: metric
    for metric in (
        Metric(accuracy, "accuracy", is_fraction=True),
        Metric(macro_f1, "f1", is_fraction=True),
        Metric(micro_f1, "micro_f1", is_fraction=True),
        Metric(roc_auc, "roc_auc", is_fraction=True, ranks=True),
        Metric(average_precision, "average_precision", is_fraction=True, ranks=True),
        Metric(r2, "r2", is_fraction=True),
        Metric(mean_absolute_error, "mae", higher_is_better=False),
        Metric(root_mean_squared_error, "rmse", higher_is_better=False),
    )
}


def as_metric(metric: str | MetricFunction | Metric) -> Metric:
    """Takes a name, a `Metric`, or a function. Of a function that is not one of ours, higher values are better."""
    if isinstance(metric, Metric):
        return metric
    if not callable(metric):
        check_choice("metric", metric, METRICS)
        return METRICS[metric]
    ours = [known_metric for known_metric in METRICS.values() if known_metric.function is metric]
    return ours[0] if ours else Metric(metric, name_of(metric))
