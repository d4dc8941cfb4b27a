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


def edge_add(rows: Rows, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    return _as_stored(rows, _take(at_receivers, rows.rows) + _take(at_senders, rows.columns))


def edge_sum(rows: Rows, values: jax.Array) -> jax.Array:
    return _sum(rows, _in_row_order(rows, values))


def edge_softmax(rows: Rows, logits: jax.Array) -> jax.Array:
    logits = _in_row_order(rows, logits)
    top = jnp.maximum(_max(rows, logits), jnp.finfo(logits.dtype).min)  # Finite even if every logit is -inf.
    powers = jnp.exp(logits - _take(top, rows.rows))
    return _as_stored(rows, powers / _take(jnp.maximum(_sum(rows, powers), 1), rows.rows))


def softmax_tangent(rows: Rows, weights: jax.Array, tangent: jax.Array) -> jax.Array:
    """The derivative of the softmax whose result is `weights`; it is its own transpose."""
    weights, tangent = _in_row_order(rows, weights), _in_row_order(rows, tangent)
    return _as_stored(rows, weights * (tangent - _take(_sum(rows, weights * tangent), rows.rows)))


def neighbor_max(rows: Rows, x: jax.Array) -> jax.Array:
    return jnp.where((jnp.diff(rows.offsets) > 0)[:, None, None], _max(rows, _take(x, rows.columns)), 0)


def neighbor_argmax(rows: Rows, x: jax.Array) -> jax.Array:
    """The first entry that holds each maximum, or one past all entries in an empty row."""
    values = _take(x, rows.columns)
    wins = (values == _take(_max(rows, values), rows.rows)) | jnp.isnan(values)
    entries = jnp.where(wins, _entries(rows)[:, None, None], len(values))
    return jnp.minimum(jax.ops.segment_min(entries, rows.rows, rows.count, indices_are_sorted=True), len(values))


def chosen_sum(rows: Rows, choices: jax.Array, x: jax.Array, by_sender: bool) -> jax.Array:
    """Sums x over just the entries that their receivers, or their senders, chose."""
    chosen = _take(choices, rows.columns if by_sender else rows.rows) == _entries(rows)[:, None, None]
    return _sum(rows, jnp.where(chosen, _take(x, rows.columns), 0))


def edge_score(
    rows: Rows, vector: jax.Array, at_receivers: jax.Array, at_senders: jax.Array, slope: float
) -> jax.Array:
    both = _take(at_receivers, rows.rows) + _take(at_senders, rows.columns)
    return _as_stored(rows, jnp.sum(vector * jnp.where(both > 0, both, slope * both), axis=-1))


def gated_dot(rows: Rows, x: jax.Array, at_receivers: jax.Array, at_senders: jax.Array, slope: float) -> jax.Array:
    """A receiver's x dotted with the slopes that `edge_score`'s leaky ReLU has on each of its entries."""
    return _as_stored(rows, jnp.sum(_take(x, rows.rows) * _slopes(rows, at_receivers, at_senders, slope), axis=-1))


def gated_sum(
    rows: Rows, weights: jax.Array, at_receivers: jax.Array, at_senders: jax.Array, slope: float
) -> jax.Array:
    """The transpose of `gated_dot`."""
    return _sum(rows, _in_row_order(rows, weights)[..., None] * _slopes(rows, at_receivers, at_senders, slope))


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


def uniform(words: Any, ids: jax.Array) -> jax.Array:
    """A number in [0, 1) for each id."""
    return (mix(ids.astype(jnp.uint32), words) >> 8).astype(jnp.float32) / 2**24


def _slopes(rows: Rows, at_receivers: jax.Array, at_senders: jax.Array, slope: float) -> jax.Array:
    positive = _take(at_receivers, rows.rows) + _take(at_senders, rows.columns) > 0
    return jnp.where(positive, 1, slope).astype(at_senders.dtype)


def _entries(rows: Rows) -> jax.Array:
    return jnp.arange(len(rows.columns), dtype=jnp.int32) if rows.stored_at is None else rows.stored_at


def _max(rows: Rows, values: jax.Array) -> jax.Array:
    return jax.ops.segment_max(values, rows.rows, rows.count, indices_are_sorted=True)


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
