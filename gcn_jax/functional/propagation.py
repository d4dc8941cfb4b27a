"""Many hops of propagation that have no weights, and GRAND's consistency loss."""

from operator import index

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array, float_dtype
from gcn_jax.operators.operator import Operator


def personalized_pagerank(operator: Operator, x: jax.Array, order: int, alpha: Array) -> jax.Array:
    """Z ← (1 - α) Â Z + α X, `order` times from Z = X (Gasteiger et al. 2019). With α = 0 it is Â^order X."""
    return _recurrence(operator, x, index(order), 1 - alpha, alpha)


def mean_of_powers(operator: Operator, x: jax.Array, order: int) -> jax.Array:
    """The mean of X, Â X, ..., Â^order X."""
    return _recurrence(operator, x, index(order), 1, 1) / (order + 1)


@jax.jit(static_argnums=2)
def _recurrence(operator: Operator, x: jax.Array, order: int, neighbors: Array, own: Array) -> jax.Array:
    out = x = x.astype(float_dtype(x))
    for _ in range(order):
        out = (neighbors * (operator @ out) + own * x).astype(x.dtype)
    return out


@jax.jit
def consistency_loss(logits: jax.Array, temperature: Array, node_mask: Array | None = None) -> jax.Array:
    """The mean ‖p - q‖² for logits (nodes, views, classes), where q, a constant, is the views' mean p sharpened."""
    # With the nodes on the last axis, XLA vectorises along them.
    probabilities = jax.nn.softmax(jnp.moveaxis(logits, 0, -1), axis=1)
    target = jax.nn.softmax(jnp.log(jax.lax.stop_gradient(probabilities).mean(axis=0)) / temperature, axis=0)
    return jnp.mean(jnp.sum((probabilities - target) ** 2, axis=1), where=node_mask)
