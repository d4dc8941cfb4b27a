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
_DROPPING: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


class Chunk(NamedTuple):
    """Some consecutive entries: their ends, and their places in per-entry arrays."""

    rows: jax.Array
    columns: jax.Array
    entries: jax.Array


Terms = Callable[[Chunk], jax.Array]


def neighbor_sum(rows: Rows, weights: jax.Array, x: jax.Array) -> jax.Array:
    """x may be bfloat16. The sum is then taken in the type of the weights, and rounded once."""
    like = jax.ShapeDtypeStruct(x.shape, weights.dtype)
    total = _reduce(rows, like, lambda chunk: _take(weights, chunk.entries)[..., None] * _take(x, chunk.columns))
    return total.astype(x.dtype)


def edge_dot(rows: Rows, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    return _dots(rows, at_senders, lambda chunk: _take(at_receivers, chunk.rows) * _take(at_senders, chunk.columns))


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
    top = _reduce(rows, x, lambda chunk: _take(x, chunk.columns), _keep_larger, -jnp.inf)
    return jnp.where((jnp.diff(rows.offsets) > 0)[:, None, None], top, 0)


def neighbor_argmax(rows: Rows, x: jax.Array) -> jax.Array:
    """The first entry that holds each maximum, or one past all entries in an empty row."""
    top = neighbor_max(rows, x)
    nobody = jnp.asarray(rows.columns.shape[0], jnp.int32)

    def winners(chunk: Chunk) -> jax.Array:
        values = _take(x, chunk.columns)
        return jnp.where((values == _take(top, chunk.rows)) | jnp.isnan(values), chunk.entries[:, None, None], nobody)

    return _reduce(rows, jax.ShapeDtypeStruct(x.shape, jnp.int32), winners, _keep_smaller, nobody)


def chosen_sum(rows: Rows, choices: jax.Array, x: jax.Array, by_sender: bool) -> jax.Array:
    """Sums x over just the entries that their receivers, or their senders, chose."""

    def terms(chunk: Chunk) -> jax.Array:
        chosen = _take(choices, chunk.columns if by_sender else chunk.rows) == chunk.entries[:, None, None]
        return jnp.where(chosen, _take(x, chunk.columns), 0)

    return _reduce(rows, x, terms)


def edge_score(
    rows: Rows, vector: jax.Array, at_receivers: jax.Array, at_senders: jax.Array, slope: float
) -> jax.Array:
    def terms(chunk: Chunk) -> jax.Array:
        both = _take(at_receivers, chunk.rows) + _take(at_senders, chunk.columns)
        return vector * jnp.where(both > 0, both, slope * both)

    return _dots(rows, at_senders, terms)


def gated_dot(rows: Rows, x: jax.Array, at_receivers: jax.Array, at_senders: jax.Array, slope: float) -> jax.Array:
    """A receiver's x dotted with the slopes that `edge_score`'s leaky ReLU has on each of its entries."""
    return _dots(rows, x, lambda chunk: _take(x, chunk.rows) * _slopes(chunk, at_receivers, at_senders, slope))


def gated_sum(
    rows: Rows, weights: jax.Array, at_receivers: jax.Array, at_senders: jax.Array, slope: float
) -> jax.Array:
    """The transpose of `gated_dot`."""
    return _reduce(
        rows,
        at_senders,
        lambda chunk: _take(weights, chunk.entries)[..., None] * _slopes(chunk, at_receivers, at_senders, slope),
    )


def sort(keys: jax.Array, *carried: jax.Array, count: int) -> list[jax.Array]:
    """See `sorting.sort_by`."""
    ordered = jax.lax.sort((keys, *carried), num_keys=1, is_stable=True)
    lengths = jnp.zeros(count + 1, jnp.int32).at[ordered[0] + 1].add(1, indices_are_sorted=True, **_DROPPING)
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


def _slopes(chunk: Chunk, at_receivers: jax.Array, at_senders: jax.Array, slope: float) -> jax.Array:
    positive = _take(at_receivers, chunk.rows) + _take(at_senders, chunk.columns) > 0
    return jnp.where(positive, 1, slope).astype(at_senders.dtype)


def _chunks(rows: Rows, like: Any) -> Chunk:
    """The entries as (chunks, size), filled up with masked ones, for terms as wide as the rows of `like`."""
    total = rows.columns.shape[0]
    count = 1  # An export for any number of edges cannot know how many chunks they would need.
    if not is_symbolic(total):
        count = max(min(math.ceil(total * math.prod(like.shape[1:]) / CHUNK_ELEMENTS), total), 1)
    size = (total + count - 1) // count
    entries = jnp.arange(total, dtype=jnp.int32) if rows.stored_at is None else rows.stored_at
    padded = (
        jnp.pad(ids, (0, count * size - total), constant_values=rows.count)
        for ids in (rows.rows, rows.columns, entries)
    )
    return Chunk(*(ids.reshape(count, size) for ids in padded))


def _add(total: jax.Array, rows: jax.Array, terms: jax.Array) -> jax.Array:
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
        total = total.at[jnp.where(leads, -1, rows)].add(terms, **_DROPPING)
        sums = jnp.zeros((first_rows.shape[0], *terms.shape[1:]), terms.dtype)
        terms = sums.at[jnp.where(leads, blocks, -1)].add(terms, **_DROPPING)
        rows = first_rows
    return total.at[rows].add(terms, indices_are_sorted=True, **_DROPPING)


def _keep_larger(total: jax.Array, rows: jax.Array, terms: jax.Array) -> jax.Array:
    return total.at[rows].max(terms, indices_are_sorted=True, **_DROPPING)


def _keep_smaller(total: jax.Array, rows: jax.Array, terms: jax.Array) -> jax.Array:
    return total.at[rows].min(terms, indices_are_sorted=True, **_DROPPING)


def _reduce(rows: Rows, like: Any, terms: Terms, combine: Callable[..., jax.Array] = _add, start: Any = 0) -> jax.Array:
    def step(total: jax.Array, chunk: Chunk) -> tuple[jax.Array, None]:
        return combine(total, chunk.rows, terms(chunk)), None

    return jax.lax.scan(step, jnp.full((rows.count, *like.shape[1:]), start, like.dtype), _chunks(rows, like))[0]


def _dots(rows: Rows, like: Any, terms: Terms) -> jax.Array:
    """Each entry's terms, summed over the width."""
    sums = jax.lax.map(lambda chunk: terms(chunk).sum(axis=-1), _chunks(rows, like))
    return _as_stored(rows, jax.lax.collapse(sums, 0, 2)[: rows.columns.shape[0]])


def _max(rows: Rows, values: jax.Array) -> jax.Array:
    return jax.ops.segment_max(values, rows.rows, rows.count, indices_are_sorted=True)


def _take(x: jax.Array, indices: jax.Array) -> jax.Array:
    fill = jnp.nan if jnp.issubdtype(x.dtype, jnp.floating) else -1
    if x.shape[0] == 0:
        return jnp.full(indices.shape + x.shape[1:], fill, x.dtype)
    return x.at[indices].get(mode="fill", fill_value=fill, wrap_negative_indices=False)


def _sum(rows: Rows, values: jax.Array) -> jax.Array:
    return _add(jnp.zeros((rows.count, *values.shape[1:]), values.dtype), rows.rows, values)


def _in_row_order(rows: Rows, values: jax.Array) -> jax.Array:
    return values if rows.stored_at is None else _take(values, rows.stored_at)


def _as_stored(rows: Rows, values: jax.Array) -> jax.Array:
    values = jnp.where((rows.rows < rows.count)[:, None], values, 0)
    return (
        values if rows.stored_at is None else jnp.zeros_like(values).at[rows.stored_at].set(values, unique_indices=True)
    )
