"""Losses and metrics, each a function of (outputs, targets) that runs inside the loop."""

import jax
import jax.numpy as jnp


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The mean over the rows that have a label; -1 marks padding. Logits may be (rows, views, classes)."""
    labels, logits = jnp.repeat(labels, logits[0].size // logits.shape[-1]), logits.reshape(-1, logits.shape[-1])
    log_probabilities = jax.nn.log_softmax(logits.astype(jnp.promote_types(logits.dtype, jnp.float32)))
    # A mask and not a gather, whose derivative would be a scatter.
    return -jnp.sum(jnp.where(_one_hot(labels, logits.shape[-1]), log_probabilities, 0)) / jnp.sum(labels >= 0)


def accuracy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return jnp.mean(jnp.argmax(logits, axis=-1) == labels, dtype=jnp.float32)


def macro_f1(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The mean F1 of the classes that occur or are predicted."""
    actual, predicted = (_one_hot(classes, logits.shape[-1]) for classes in (labels, jnp.argmax(logits, axis=-1)))
    counts = actual.sum(0) + predicted.sum(0)
    return jnp.mean(2 * (actual & predicted).sum(0) / jnp.maximum(counts, 1), where=counts > 0, dtype=jnp.float32)


def roc_auc(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """For two classes: the chance that a positive outranks a negative, a tie counting half."""
    scores, positive = logits[:, 1] - logits[:, 0], labels == 1
    negatives = jnp.sort(jnp.where(positive, jnp.inf, scores))
    beaten = sum(jnp.searchsorted(negatives, scores, side=side) / 2 for side in ("left", "right"))
    return jnp.mean(beaten / jnp.sum(~positive), where=positive, dtype=jnp.float32)


def _one_hot(labels: jax.Array, classes: int) -> jax.Array:
    return labels[:, None] == jnp.arange(classes)


METRICS = {"accuracy": accuracy, "f1": macro_f1, "roc_auc": roc_auc}
