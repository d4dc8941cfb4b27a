"""The definition of each primitive, in segment operations that run on CPU, GPU and TPU.

Node arrays are (nodes, heads, width) and entry arrays (entries, heads).
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.kernels.rows import Rows


def neighbor_sum(rows: Rows, weights: jax.Array, x: jax.Array) -> jax.Array:
    return _sum(rows, _in_row_order(rows, weights)[..., None] * _take(x, rows.columns))


def edge_dot(rows: Rows, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    return _as_stored(rows, jnp.sum(_take(at_receivers, rows.rows) * _take(at_senders, rows.columns), axis=-1))


def sort(keys: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The stable order of keys in [0, count], and where each key starts in it."""
    ordered, order = jax.lax.sort_key_val(keys, jnp.arange(keys.size, dtype=jnp.int32), is_stable=True)
    return order, jnp.searchsorted(ordered, jnp.arange(count + 1, dtype=jnp.int32)).astype(jnp.int32)


def mix(bits: Any, words: Any) -> Any:
    """Hashes 32-bit integers under a key of two words. Written with operators alone, for both JAX and the kernel.

    The key enters both rounds; entering once would make one mask a rearranged copy of another.
    """
    for word in words:
        bits = bits ^ word
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)  # MurmurHash3's finaliser.
        bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
        bits = bits ^ (bits >> 16)
    return bits


def _take(x: jax.Array, indices: jax.Array) -> jax.Array:
    fill = jnp.nan if jnp.issubdtype(x.dtype, jnp.floating) else -1
    if not len(x):
        return jnp.full(indices.shape + x.shape[1:], fill, x.dtype)
    return x.at[indices].get(mode="fill", fill_value=fill, wrap_negative_indices=False)


def _sum(rows: Rows, values: jax.Array) -> jax.Array:
    return jax.ops.segment_sum(values, rows.rows, rows.count, indices_are_sorted=True)


def _in_row_order(rows: Rows, values: jax.Array) -> jax.Array:
    return values if rows.stored_at is None else _take(values, rows.stored_at)


def _as_stored(rows: Rows, values: jax.Array) -> jax.Array:
    values = jnp.where((rows.rows < rows.count)[:, None], values, 0)
    return values if rows.stored_at is None else jnp.zeros_like(values).at[rows.stored_at].set(values)
