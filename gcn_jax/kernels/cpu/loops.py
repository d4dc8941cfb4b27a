"""The kernels that only the CPU needs; on a GPU, XLA does as well with their portable forms."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax

from gcn_jax.kernels.cpu import machine
from gcn_jax.kernels.cpu.walk import ThreadWalk, run
from gcn_jax.kernels.native import loops
from gcn_jax.kernels.native.vectors import CACHE_LINE, Buffer, Code, Value, safe
from gcn_jax.kernels.native.walk import Tile
from gcn_jax.kernels.rows import Rows
from gcn_jax.kernels.threefry import hashed

# Slicing pays where each sender is read often, and a slice of all senders fits in the cache though x does not.
SLICED_DEGREE = 10
SLICED_SENDERS = range(8_000, 300_000)
WIDER_SLICES_BELOW = 40_000  # Senders.
CACHED_BYTES = 2**25


def primitive(
    name: str, rows: Rows, inputs: Sequence[Any], outputs: Sequence[Any], **options: Any
) -> Sequence[jax.Array]:
    """Runs the kernel of the primitive of that name."""
    if name == "neighbor_sum":
        return _neighbor_sum(rows, inputs, outputs)
    return run(globals().get(name) or getattr(loops, name), rows, inputs, outputs, **options)


def _neighbor_sum(rows: Rows, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[jax.Array]:
    weights, x = inputs
    senders, heads, width = x.shape
    if heads > 1:
        return run(loops.neighbor_sum, rows, inputs, outputs)
    # XLA copies bfloat16 to reshape it, so the kernel takes the matrix that the caller has.
    x = x.reshape(senders, width)
    out = jax.ShapeDtypeStruct((rows.count, width), x.dtype)
    lanes = CACHE_LINE // x.dtype.itemsize
    reused = rows.columns.size >= SLICED_DEGREE * max(senders, rows.count)
    if width >= 2 * lanes and reused and _slices_fit(senders, x.size * x.dtype.itemsize):
        if rows.stored_at is not None:  # Every slice reads the weights, so put them in order once.
            weights = weights.at[rows.stored_at].get(mode="clip")
            rows = replace(rows, stored_at=None)
        lanes *= 2 if senders < WIDER_SLICES_BELOW and width >= 4 * lanes else 1
        scratch, phases = jax.ShapeDtypeStruct((senders, lanes), x.dtype), 2 * math.ceil(width / lanes)
        past_cache = x.dtype.itemsize > 2 and width % lanes == 0 and out.size * x.dtype.itemsize > CACHED_BYTES
        total = run(_sum_in_slices, rows, [weights, x], [out, scratch], phases=phases, past_cache=past_cache)[0]
    else:
        total = run(_sum_of_matrix, rows, [weights, x], [out])[0]
    return [total.reshape(rows.count, 1, width)]


def _sum_of_matrix(walk: ThreadWalk, weights: Buffer, x: Buffer, out: Buffer) -> None:
    loops.neighbor_sum(walk, weights, replace(x, row_shape=(1, *x.row_shape)), out)


def _slices_fit(senders: int, size: int) -> bool:
    """With AVX-512, a whole row is summed in one pass, and slices pay only if they take little of the shared cache."""
    if machine.has_masks():
        return senders < WIDER_SLICES_BELOW and size > CACHED_BYTES // 3
    return senders in SLICED_SENDERS


def _sum_in_slices(
    walk: ThreadWalk, weights: Buffer, x: Buffer, out: Buffer, scratch: Buffer, past_cache: bool
) -> None:
    """Where x overflows the cache but a narrow slice of it fits, copies out one slice at a time and sums over that."""
    (size,) = scratch.row_shape
    for start, lanes in walk.code.pieces(x.row_shape[0], size):
        copying = walk.code.index(start) / size * 2
        with walk.in_phase(copying):
            for sender in walk.rows(of=x):
                x.prefetch(sender + 32, start, lanes)
                scratch.store(sender, 0, x.load(sender, start, lanes))
        with walk.in_phase(copying + 1):
            for row in walk.rows():
                if not past_cache:
                    out.prefetch(row + 4, start, lanes)
                total = loops.row_sum(walk, row, Tile(0, 1, 0, lanes, 0), weights, scratch)
                (out.store_past_cache if past_cache else out.store)(row, start, total)


def edge_dot(walk: ThreadWalk, at_receivers: Buffer, at_senders: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row, tile in walk.cells(at_senders):
        own = tile.load(at_receivers, row)
        for entry, column in walk.entries(row, tile, by_column=[at_senders]):
            _store_head_sums(out, entry, tile, own * tile.load(at_senders, column))


def edge_add(walk: ThreadWalk, at_receivers: Buffer, at_senders: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row, tile in walk.cells(out):
        own = tile.load(at_receivers, row)
        for entry, column in walk.entries(row, tile, by_column=[at_senders]):
            out.store(entry, tile.start, own + tile.load(at_senders, column))


def _store_head_sums(out: Buffer, entry: Value, tile: Tile, terms: Value) -> None:
    total = terms.sum_groups(tile.width)
    if isinstance(tile.column, Value) or tile.column:  # A wide head's earlier tiles have left their sum.
        total += out.load(entry, tile.head, tile.heads).where(out.code.index(tile.column) > 0, 0.0)
    out.store(entry, tile.head, total)


def dropout(
    code: Code,
    chunk: Value,
    chunks: Value,
    x: Buffer,
    ids: Buffer,
    words: Buffer,
    scale: Buffer,
    out: Buffer,
    relu: bool,
) -> None:
    (width,) = x.row_shape
    for row in code.range(x.length * chunk / chunks, x.length * (chunk + 1) / chunks):
        for start, lanes in code.pieces(width, 64):
            values = x.load(row, start, lanes)
            values = values.like(0.0).where(values < 0.0, values) if relu else values
            out.store(row, start, values * loops.dropout_factors((ids, words, scale), row, width, start, lanes))


def threefry(code: Code, chunk: Value, chunks: Value, *buffers: Buffer) -> None:
    keys, counters, results = buffers[:2], buffers[2:4], buffers[4:]
    words = [key.load(safe(code.index(0))) for key in keys]

    def hash_at(start: Value, lanes: int) -> None:
        numbers = [counter.load(safe(start), 0, lanes) for counter in counters]
        for result, bits in zip(results, hashed(*(word.repeat(lanes) for word in words), *numbers), strict=True):
            result.store(safe(start), 0, bits)

    vectors = counters[0].length / 16
    for vector in code.range(vectors * chunk / chunks, vectors * (chunk + 1) / chunks):
        hash_at(vector * 16, 16)
    with code.when(chunk.equals(0)):
        for position in code.range(vectors * 16, counters[0].length):
            hash_at(position, 1)
