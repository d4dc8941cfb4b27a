"""What follows a convolution: a norm, an activation and a residual, in one pass over the rows."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array, sum_dtype
from gcn_jax.kernels.fused.rows import map_rows, sum_rows

LAYER_EPSILON = 1e-6  # Both are Flax's.
BATCH_EPSILON = 1e-5


class Moments(NamedTuple):
    mean: jax.Array
    variance: jax.Array


class Normalizer(NamedTuple):
    """A learnt scale and bias. Batch norm has the moments of each column, and layer norm takes those of each row."""

    scale: jax.Array
    bias: jax.Array
    moments: Moments | None = None


@jax.jit
def batch_moments(x: jax.Array, mask: Array | None = None) -> Moments:
    """Returns the mean and the variance of each column of (rows, ..., width), over the rows where `mask` is true."""
    rows = x.reshape(-1, x.shape[-1]).astype(sum_dtype(x))
    if mask is None:
        total, squares = sum_rows(lambda row: (row, row * row), 2, rows)
        count = jnp.asarray(rows.shape[0], rows.dtype)
    else:
        mask = jnp.broadcast_to(jnp.expand_dims(mask, range(1, x.ndim - 1)), x.shape[:-1]).ravel()
        total, squares = sum_rows(lambda row, counts: [jnp.where(counts, row**k, 0) for k in (1, 2)], 2, rows, mask)
        count = jnp.maximum(mask.sum(), 1).astype(rows.dtype)
    mean = total / count
    return Moments(mean, jnp.maximum(squares / count - mean**2, 0))


@functools.partial(jax.jit, static_argnames="activation")
def epilogue(
    x: jax.Array, norm: Normalizer | None, activation: str | None = None, residual: jax.Array | None = None
) -> jax.Array:
    """Returns activation(norm(x)) + residual. The activation is the name of an elementwise function in `jax.nn`."""

    def of_row(row: jax.Array, earlier: Any = None) -> jax.Array:
        if norm is not None:
            row = _normalized(row.astype(sum_dtype(row)), norm).astype(x.dtype)
        if activation is not None:
            row = getattr(jax.nn, activation)(row)
        return row if earlier is None else row + earlier

    rows = x.reshape(-1, x.shape[-1])
    if residual is None:
        return map_rows(of_row, rows).reshape(x.shape)
    out = map_rows(of_row, rows, jax.lax.stop_gradient(residual).reshape(rows.shape))
    return _having_added(out.reshape(x.shape), residual)


def _normalized(row: jax.Array, norm: Normalizer) -> jax.Array:
    if norm.moments is None:
        mean = row.mean()
        factor = jax.lax.rsqrt(jnp.maximum(jnp.mean(row * row) - mean * mean, 0) + LAYER_EPSILON)
    else:
        mean = norm.moments.mean
        factor = jax.lax.rsqrt(norm.moments.variance + BATCH_EPSILON)
    return (row - mean) * (factor * norm.scale) + norm.bias


@jax.custom_jvp
def _having_added(total: jax.Array, term: jax.Array) -> jax.Array:
    """A total that already holds the term. The term's gradient is then the total's own array, and not a copy."""
    return total


_having_added.defjvp(lambda primals, tangents: (_having_added(*primals), tangents[0] + tangents[1]))
