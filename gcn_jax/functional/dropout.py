"""Dropout whose mask is a hash of the key and of each element's identity."""

import math
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array, float_dtype, is_concrete
from gcn_jax.errors import InputError
from gcn_jax.operators.operator import Operator

X = TypeVar("X", jax.Array, Operator)


def dropout(key: jax.Array, x: X, rate: Array, *, ids: Array | None = None) -> X:
    """Zeroes each element with probability `rate`, which may be traced, and scales the rest by 1 / (1 - rate).

    Args:
        key: A JAX random key.
        x: An array, or an operator, whose entries are then dropped.
        rate: From 0 to 1.
        ids: (rows,) the original node or edge of each row, so that a slice gets the mask it has in the whole.
    """
    if is_concrete(rate) and not 0 <= rate <= 1:
        raise InputError(f"The dropout rate is {rate}; it must be from 0 to 1.")
    if isinstance(x, Operator):
        return x.with_values(dropout(key, x.values, rate, ids=x.edge_ids))
    scale = jnp.where(rate < 1, 1 / jnp.where(rate < 1, 1 - rate, 1), 0).astype(float_dtype(x))
    return jnp.where(keep_mask(key, x.shape, rate, ids), x * scale, 0)


def keep_mask(key: jax.Array, shape: tuple[int, ...], rate: Array, ids: Array | None = None) -> jax.Array:
    """True with probability 1 - rate. XLA fuses this into its consumer, which it cannot do with threefry."""
    row_size = math.prod(shape[1:])
    rows = jnp.arange(math.prod(shape[:1]), dtype=jnp.uint32) if ids is None else jnp.asarray(ids).astype(jnp.uint32)
    elements = rows[:, None] * np.uint32(row_size) + jnp.arange(row_size, dtype=jnp.uint32)
    words = jax.random.key_data(key)
    # The key enters both rounds; entering once would make one mask a rearranged copy of another.
    bits = _mix(_mix(elements ^ words[0]) + words[1])
    return ((bits >> 8).astype(jnp.int32) >= jnp.asarray(rate * 2**24).astype(jnp.int32)).reshape(shape)


def _mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser, a bijection in which every input bit flips half of the output."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
