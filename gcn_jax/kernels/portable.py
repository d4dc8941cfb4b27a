"""The definition of each primitive, in segment operations that run on CPU, GPU and TPU.

Node arrays are (nodes, heads, width) and entry arrays (entries, heads). Whatever is entries × width in size is made
a chunk of entries at a time.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import is_symbolic
from gcn_jax.kernels.rows import Rows

CHUNK_ELEMENTS = 2**26
BLOCK = 64  # Terms that are added one after the other.
LEVELS = 4  # Of blocks of blocks, which suffice for the most entries that an operator can hold.
DROPPING: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


class Chunk(NamedTuple):
    """Some consecutive entries: their ends, and their places in per-entry arrays."""

    rows: jax.Array
    columns: jax.Array
    entries: jax.Array


Terms = Callable[[Chunk], jax.Array]


def neighbor_sum(rows: Rows, weights: jax.Array, x: jax.Array) -> jax.Array:
    """x may be bfloat16. The sum is then taken in the type of the weights, and rounded once."""
    like = jax.ShapeDtypeStruct(x.shape, weights.dtype)
    total = _reduce(rows, like, lambda chunk: take(weights, chunk.entries)[..., None] * take(x, chunk.columns))
    return total.astype(x.dtype)


def edge_dot(rows: Rows, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    return _dots(rows, at_senders, lambda chunk: take(at_receivers, chunk.rows) * take(at_senders, chunk.columns))


def edge_add(rows: Rows, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    return _as_stored(rows, take(at_receivers, rows.rows) + take(at_senders, rows.columns))


def edge_sum(rows: Rows, values: jax.Array) -> jax.Array:
    return _sum(rows, _in_row_order(rows, values))


def edge_softmax(rows: Rows, logits: jax.Array) -> jax.Array:
    logits = _in_row_order(rows, logits)
    top = jnp.maximum(_max(rows, logits), jnp.finfo(logits.dtype).min)  # Finite even if every logit is -inf.
    powers = jnp.exp(logits - take(top, rows.rows))
    return _as_stored(rows, powers / take(jnp.maximum(_sum(rows, powers), 1), rows.rows))


def softmax_tangent(rows: Rows, weights: jax.Array, tangent: jax.Array) -> jax.Array:
    """The derivative of the softmax whose result is `weights`; it is its own transpose."""
    weights, tangent = _in_row_order(rows, weights), _in_row_order(rows, tangent)
    return _as_stored(rows, weights * (tangent - take(_sum(rows, weights * tangent), rows.rows)))


def sort(keys: jax.Array, *carried: jax.Array, count: int) -> list[jax.Array]:
    """See `sorting.sort_by`."""
    ordered = jax.lax.sort((keys, *carried), num_keys=1, is_stable=True)
    lengths = jnp.zeros(count + 1, jnp.int32).at[ordered[0] + 1].add(1, indices_are_sorted=True, **DROPPING)
    return [jnp.cumsum(lengths), *ordered]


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


def _chunk_size(like: Any) -> int:
    """For terms as wide as the rows of `like`."""
    return max(CHUNK_ELEMENTS // max(math.prod(like.shape[1:]), 1), 1)


def chunks(rows: Rows, most: int) -> Chunk:
    """The entries as (chunks, size), filled up with masked ones."""
    total = rows.columns.shape[0]
    count = 1  # An export for any number of edges cannot know how many chunks they would need.
    if not is_symbolic(total):
        count = max(math.ceil(total / most), 1)
    size = (total + count - 1) // count
    entries = jnp.arange(total, dtype=jnp.int32) if rows.stored_at is None else rows.stored_at
    padded = (
        jnp.pad(ids, (0, count * size - total), constant_values=rows.count)
        for ids in (rows.rows, rows.columns, entries)
    )
    return Chunk(*(ids.reshape(count, size) for ids in padded))


def add_to_rows(total: jax.Array, rows: jax.Array, terms: jax.Array) -> jax.Array:
    """Adds each term to its row of the total. The rows ascend.

    A long row would lose accuracy if its terms were added one by one. So the terms that a block of entries begins with
    are summed apart, and these sums are then added in the same way.
    """
    for _ in range(LEVELS):
        count = rows.shape[0]
        if not is_symbolic(count) and count <= BLOCK:
            break
        blocks = jnp.arange(count, dtype=jnp.int32) // BLOCK
        first_rows = rows[::BLOCK]
        leads = rows == first_rows[blocks]
        total = total.at[jnp.where(leads, -1, rows)].add(terms, **DROPPING)
        sums = jnp.zeros((first_rows.shape[0], *terms.shape[1:]), terms.dtype)
        terms = sums.at[jnp.where(leads, blocks, -1)].add(terms, **DROPPING)
        rows = first_rows
    return total.at[rows].add(terms, indices_are_sorted=True, **DROPPING)


def _reduce(rows: Rows, like: Any, terms: Terms) -> jax.Array:
    def step(total: jax.Array, chunk: Chunk) -> tuple[jax.Array, None]:
        return add_to_rows(total, chunk.rows, terms(chunk)), None

    zeros = jnp.zeros((rows.count, *like.shape[1:]), like.dtype)
    return jax.lax.scan(step, zeros, chunks(rows, _chunk_size(like)))[0]


def _dots(rows: Rows, like: Any, terms: Terms) -> jax.Array:
    """Each entry's terms, summed over the width."""
    sums = jax.lax.map(lambda chunk: terms(chunk).sum(axis=-1), chunks(rows, _chunk_size(like)))
    return _as_stored(rows, jax.lax.collapse(sums, 0, 2)[: rows.columns.shape[0]])


def _max(rows: Rows, values: jax.Array) -> jax.Array:
    return jax.ops.segment_max(values, rows.rows, rows.count, indices_are_sorted=True)


def take(x: jax.Array, indices: jax.Array) -> jax.Array:
    """The rows at the indices. Out of range they are NaN, or have every bit set."""
    fill = jnp.nan if jnp.issubdtype(x.dtype, jnp.floating) else np.array(-1).astype(x.dtype).item()
    if x.shape[0] == 0:
        return jnp.full(indices.shape + x.shape[1:], fill, x.dtype)
    return x.at[indices].get(mode="fill", fill_value=fill, wrap_negative_indices=False)


def _sum(rows: Rows, values: jax.Array) -> jax.Array:
    return add_to_rows(jnp.zeros((rows.count, *values.shape[1:]), values.dtype), rows.rows, values)


def _in_row_order(rows: Rows, values: jax.Array) -> jax.Array:
    return values if rows.stored_at is None else take(values, rows.stored_at)


def _as_stored(rows: Rows, values: jax.Array) -> jax.Array:
    values = jnp.where((rows.rows < rows.count)[:, None], values, 0)
    return (
        values if rows.stored_at is None else jnp.zeros_like(values).at[rows.stored_at].set(values, unique_indices=True)
    )
