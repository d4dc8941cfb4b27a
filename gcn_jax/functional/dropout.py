"""Dropout whose mask is a hash of the key and of each element's identity."""

import functools
import math
from typing import TypeVar

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array, float_dtype, is_concrete
from gcn_jax.errors import InputError
from gcn_jax.kernels.dropout import drop
from gcn_jax.operators.operator import Operator

X = TypeVar("X", jax.Array, Operator)


def dropout(key: jax.Array, x: X, rate: Array, *, ids: Array | None = None, relu: bool = False) -> X:
    """Zeroes each element with probability `rate`, which may be traced, and scales the rest by 1 / (1 - rate).

    Args:
        key: A JAX random key.
        x: An array, or an operator, whose entries are then dropped.
        rate: From 0 to 1.
        ids: (rows,) the original node or edge of each row, so that a slice gets the mask it has in the whole.
        relu: Apply ReLU first. That is quicker, and keeps less for the backward pass, than applying it apart.
    """
    if is_concrete(rate) and not 0 <= rate <= 1:
        raise InputError(f"The dropout rate is {rate}; it must be from 0 to 1.")
    if isinstance(x, Operator):
        return x.with_values(dropout(key, x.values, rate, ids=x.edge_ids, relu=relu))
    return _dropout(key, x, rate, ids, relu)


@functools.partial(jax.jit, static_argnums=4)
def _dropout(key: jax.Array, x: jax.Array, rate: Array, ids: Array | None, relu: bool) -> jax.Array:
    rows = x.reshape(math.prod(x.shape[:1]), math.prod(x.shape[1:])).astype(float_dtype(x))
    ids = jnp.arange(len(rows)) if ids is None else ids
    if ids.shape != rows.shape[:1]:
        raise InputError(f"x has {len(rows)} rows, but ids has shape {ids.shape}; give one id a row.")
    rate = jax.lax.stop_gradient(rate)
    threshold = jnp.minimum(rate * 2**24, 2**24 - 1).astype(jnp.uint32) << 8
    scale = jnp.where(rate < 1, 1 / (1 - rate), 0).astype(rows.dtype)
    words = jnp.append(jax.random.key_data(key)[:2], threshold)
    return drop(rows, ids.astype(jnp.uint32), words, scale[None], relu).reshape(x.shape)
