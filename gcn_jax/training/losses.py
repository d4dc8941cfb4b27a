"""Losses, which give one value for each row or cell, and the mean that leaves unknown targets out."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array, is_zero, sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.training.batch import known

Loss = Callable[[jax.Array, jax.Array], jax.Array]
"""A function from outputs and targets to one value for each row, or for each cell of the targets."""
Objective = Callable[[jax.Array, Any, jax.Array], tuple[jax.Array, Array]]
"""A function from outputs, targets and a random key to the sum of the losses and the weight that divides it."""

ABSENT_LOGIT = -30.0  # Stands in for the output at an unknown label, whose loss is then about 0.


def cross_entropy(logits: jax.Array, labels: Array, smoothing: Array = 0.0) -> jax.Array:
    """Returns -log softmax(logits)[label] for each row.

    Args:
        logits: (rows, classes)
        labels: (rows,) integers.
        smoothing: The share of each target's probability that is spread evenly over all classes.

    >>> print(cross_entropy(jnp.zeros((1, 2)), jnp.array([1])).round(3))
    [0.693]
    """
    log_probabilities = jax.nn.log_softmax(logits)
    # This is a mask and not a gather, because a gather's derivative is a slow scatter.
    is_label = labels[..., None] == jnp.arange(logits.shape[-1])
    loss = -jnp.sum(jnp.where(is_label, log_probabilities, 0), axis=-1)
    if is_zero(smoothing):
        return loss
    return (1 - smoothing) * loss - smoothing * log_probabilities.mean(axis=-1)


def binary_cross_entropy(logits: jax.Array, labels: Array, smoothing: Array = 0.0) -> jax.Array:
    """Returns the cross-entropy of sigmoid(logits) for each label of 0 or 1. `smoothing` moves the labels towards ½."""
    return jax.nn.softplus(logits) - logits * (labels * (1 - smoothing) + smoothing / 2)


def squared_error(outputs: jax.Array, targets: Array) -> jax.Array:
    """Returns (outputs - targets)² for each cell."""
    return (outputs - targets) ** 2


def mean_loss(loss: Loss, outputs: jax.Array, targets: Array, class_weights: Array | None = None) -> jax.Array:
    """Returns the mean of a loss over the targets that are known.

    Args:
        loss: Returns one value for each row, or for each cell of the targets.
        outputs: (rows, width), or (rows, views, width) for several predictions of each target.
        targets: As in `Batch`.
        class_weights: The weight of each class; or, for rows of labels, that of each label's positive cells.

    >>> print(mean_loss(squared_error, jnp.array([[1.0], [5.0]]), jnp.array([[3.0], [jnp.nan]])))
    4.0
    """
    return divided(*total_loss(loss, outputs, targets, class_weights))


def total_loss(
    loss: Loss, outputs: jax.Array, targets: Array, class_weights: Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """Returns the weighted sum behind `mean_loss`, and the sum of the weights."""
    outputs = outputs.astype(sum_dtype(outputs))
    if outputs.ndim == 3:
        targets = jnp.repeat(targets, outputs.shape[1], axis=0)
        outputs = jax.lax.collapse(outputs, 0, 2)
    counted = known(targets)
    targets = jnp.where(counted, targets, 0)
    if targets.ndim == 2:
        is_number = jnp.issubdtype(targets.dtype, jnp.floating)
        outputs = jnp.where(counted, outputs, 0 if is_number else ABSENT_LOGIT)
    values = loss(outputs, targets)
    if jnp.shape(values) not in (targets.shape, targets.shape[:1]):
        raise InputError(
            f"The loss must return one value for each of {len(targets)} rows, as optax's losses do, and it returned "
            f"the shape {jnp.shape(values)}. Leave out the mean, which the trainer takes over the known targets."
        )
    weights = counted.astype(outputs.dtype)
    if class_weights is not None and targets.ndim == 1:
        weights *= class_weights[targets]
    elif class_weights is not None:
        weights *= jnp.where(targets == 1, class_weights, 1)
    if values.ndim < targets.ndim:
        weights = weights.max(axis=1)
    return jnp.sum(jnp.where(weights > 0, values * weights, 0)), weights.sum()


def divided(total: jax.Array, weight: Array) -> jax.Array:
    """A batch of nothing but padding has a loss of 0."""
    return total / jnp.where(weight > 0, weight, 1)
