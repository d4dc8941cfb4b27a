"""The CPU form of each primitive. `portable.py` defines what they compute.

One thread owns each row and adds its entries in order, so results do not depend on the number of threads.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from gcn_jax.kernels.cpu.vectors import CACHE_LINE, Buffer, Code, Value, Variable
from gcn_jax.kernels.cpu.walk import Tile, Walk, over_rows
from gcn_jax.kernels.portable import mix
from gcn_jax.kernels.rows import Rows

# Slicing pays where each sender is read often, and a slice of all senders fits in the cache though x does not.
SLICED_DEGREE = 10
SLICED_SENDERS = range(8_000, 300_000)


def neighbor_sum(rows: Rows, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[jax.Array]:
    senders, heads, width = (x := inputs[1]).shape
    lanes = CACHE_LINE // x.dtype.itemsize
    reused = rows.columns.size >= SLICED_DEGREE * max(senders, rows.count)
    if heads == 1 and width >= 2 * lanes and reused and senders in SLICED_SENDERS:
        if rows.stored_at is not None:  # Every slice reads the weights, so put them in order once.
            inputs, rows = [inputs[0].at[rows.stored_at].get(mode="clip"), x], replace(rows, stored_at=None)
        scratch = jax.ShapeDtypeStruct((senders, lanes), x.dtype)
        return _sum_in_slices(rows, inputs, [*outputs, scratch], phases=2 * math.ceil(width / lanes))
    return _sum(rows, inputs, outputs)


@over_rows
def _sum(walk: Walk, weights: Buffer, x: Buffer, out: Buffer) -> None:
    for row in walk.rows():
        for tile in walk.tiles(x):
            out.store(row, tile.start, _row_sum(walk, row, tile, weights, x))


@over_rows
def _sum_in_slices(walk: Walk, weights: Buffer, x: Buffer, out: Buffer, scratch: Buffer) -> None:
    """Where x overflows the cache but a narrow slice of it fits, copies out one slice at a time and sums over that."""
    (size,) = scratch.row_shape
    for start, lanes in walk.code.pieces(x.row_shape[1], size):
        copying = walk.code.index(start) / size * 2
        with walk.in_phase(copying):
            for sender in walk.rows(of=x):
                x.prefetch(sender + 32, start, lanes)
                scratch.store(sender, 0, x.load(sender, start, lanes))
        with walk.in_phase(copying + 1):
            for row in walk.rows():
                out.prefetch(row + 4, start, lanes)
                out.store(row, start, _row_sum(walk, row, Tile(0, 1, 0, lanes, 0), weights, scratch))


def _row_sum(walk: Walk, row: Value, tile: Tile, weights: Buffer, x: Buffer) -> Value:
    # A narrow sum would wait on its own last addition, so two take turns.
    count = 2 if tile.lanes * x.dtype.itemsize <= CACHE_LINE else 1
    totals = [Variable(x.full(tile.lanes, 0.0)) for _ in range(count)]
    for turn, (entry, column) in enumerate(walk.entries(row, tile, by_column=[x], by_entry=[weights], unroll=count)):
        totals[turn % count].value += tile.load_heads(weights, entry) * tile.load(x, column)
    return functools.reduce(Value.__add__, (total.value for total in totals))


@over_rows
def edge_dot(walk: Walk, at_receivers: Buffer, at_senders: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row in walk.rows():
        for tile in walk.tiles(at_senders):
            own = tile.load(at_receivers, row)
            for entry, column in walk.entries(row, tile, by_column=[at_senders]):
                _store_head_sums(out, entry, tile, own * tile.load(at_senders, column))


@over_rows
def edge_add(walk: Walk, at_receivers: Buffer, at_senders: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row in walk.rows():
        for tile in walk.tiles(out):
            own = tile.load(at_receivers, row)
            for entry, column in walk.entries(row, tile, by_column=[at_senders]):
                out.store(entry, tile.start, own + tile.load(at_senders, column))


@over_rows
def edge_sum(walk: Walk, values: Buffer, out: Buffer) -> None:
    for row in walk.rows():
        for tile in walk.tiles(out):
            total = Variable(out.full(tile.lanes, 0.0))
            for entry, _ in walk.entries(row, tile, by_entry=[values]):
                total.value += tile.load(values, entry)
            out.store(row, tile.start, total.value)


@over_rows
def edge_softmax(walk: Walk, logits: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row in walk.rows():
        for tile in walk.tiles(out, live=4):
            top, total = (
                Variable(out.full(tile.lanes, float(np.finfo(out.dtype).min))),
                Variable(out.full(tile.lanes, 0.0)),
            )
            for entry, _ in walk.entries(row, tile, by_entry=[logits]):
                top.value = tile.load(logits, entry).maximum(top.value)
            for entry, _ in walk.entries(row, tile):
                power = (tile.load(logits, entry) - top.value).exp()
                out.store(entry, tile.start, power)
                total.value += power
            scale = total.value.like(1.0) / total.value.like(1.0).maximum(total.value)
            for entry, _ in walk.entries(row, tile):
                out.store(entry, tile.start, tile.load(out, entry) * scale)


@over_rows
def softmax_tangent(walk: Walk, weights: Buffer, tangent: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row in walk.rows():
        for tile in walk.tiles(out, live=2):
            mean = Variable(out.full(tile.lanes, 0.0))
            for entry, _ in walk.entries(row, tile, by_entry=[weights, tangent]):
                mean.value += tile.load(weights, entry) * tile.load(tangent, entry)
            for entry, _ in walk.entries(row, tile):
                out.store(entry, tile.start, tile.load(weights, entry) * (tile.load(tangent, entry) - mean.value))


@over_rows
def neighbor_max(walk: Walk, x: Buffer, out: Buffer) -> None:
    for row in walk.rows():
        for tile in walk.tiles(x):
            top = Variable(x.full(tile.lanes, -math.inf))
            for _, column in walk.entries(row, tile, by_column=[x]):
                value = tile.load(x, column)
                top.value = value.where((value > top.value) | value.is_nan(), top.value)
            out.store(row, tile.start, top.value.where(walk.has_entries(row), 0.0))


@over_rows
def neighbor_argmax(walk: Walk, x: Buffer, out: Buffer) -> None:
    for row in walk.rows():
        for tile in walk.tiles(x, live=2):
            nobody = walk.columns.length.as_int32(tile.lanes)
            top, choice = Variable(x.full(tile.lanes, -math.inf)), Variable(nobody)
            for entry, column in walk.entries(row, tile, by_column=[x]):
                value = tile.load(x, column)
                wins = (value > top.value) | value.is_nan() | choice.value.equals(nobody)
                top.value, choice.value = (
                    value.where(wins, top.value),
                    entry.as_int32(tile.lanes).where(wins, choice.value),
                )
            out.store(row, tile.start, choice.value)


@over_rows
def chosen_sum(walk: Walk, choices: Buffer, x: Buffer, out: Buffer, by_sender: bool) -> None:
    for row in walk.rows():
        for tile in walk.tiles(x, live=2):
            total = Variable(x.full(tile.lanes, 0.0))
            for entry, column in walk.entries(row, tile, by_column=[x, choices] if by_sender else [x]):
                chosen = tile.load(choices, column if by_sender else row).equals(entry.as_int32(tile.lanes))
                total.value += tile.load(x, column).where(chosen, 0.0)
            out.store(row, tile.start, total.value)


@over_rows
def edge_score(walk: Walk, vector: Buffer, at_receivers: Buffer, at_senders: Buffer, out: Buffer, slope: float) -> None:
    walk.clear_masked(out)
    for row in walk.rows():
        for tile in walk.tiles(at_senders, live=2):
            own, direction = tile.load(at_receivers, row), tile.load(vector, walk.code.index(0))
            for entry, column in walk.entries(row, tile, by_column=[at_senders]):
                both = own + tile.load(at_senders, column)
                _store_head_sums(out, entry, tile, direction * both.where(both > 0.0, both * slope))


@over_rows
def gated_dot(walk: Walk, x: Buffer, at_receivers: Buffer, at_senders: Buffer, out: Buffer, slope: float) -> None:
    walk.clear_masked(out)
    for row in walk.rows():
        for tile in walk.tiles(at_senders, live=2):
            own, values = tile.load(at_receivers, row), tile.load(x, row)
            for entry, column in walk.entries(row, tile, by_column=[at_senders]):
                _store_head_sums(
                    out, entry, tile, values.where(own + tile.load(at_senders, column) > 0.0, values * slope)
                )


@over_rows
def gated_sum(walk: Walk, weights: Buffer, at_receivers: Buffer, at_senders: Buffer, out: Buffer, slope: float) -> None:
    for row in walk.rows():
        for tile in walk.tiles(at_senders, live=2):
            own, total = tile.load(at_receivers, row), Variable(out.full(tile.lanes, 0.0))
            for entry, column in walk.entries(row, tile, by_column=[at_senders], by_entry=[weights]):
                weight = tile.load_heads(weights, entry)
                total.value += weight.where(own + tile.load(at_senders, column) > 0.0, weight * slope)
            out.store(row, tile.start, total.value)


def _store_head_sums(out: Buffer, entry: Value, tile: Tile, terms: Value) -> None:
    total = terms.sum_groups(tile.width)
    if isinstance(tile.column, Value) or tile.column:  # A wide head's earlier tiles have left their sum.
        total += out.load(entry, tile.head, tile.heads).where(out.code.index(tile.column) > 0, 0.0)
    out.store(entry, tile.head, total)


def counting_sort(code: Code, chunk: Value, chunks: Value, keys: Buffer, order: Buffer, starts: Buffer) -> None:
    """`starts` has two more slots than there are keys; slot k + 1 is key k's cursor, and so ends as its end."""
    for key in code.range(0, starts.length):
        starts.store(key, 0, starts.full(1, 0))
    for position in code.range(0, keys.length):
        slot = keys.index(position) + 2
        starts.store(slot, 0, starts.load(slot) + 1)
    for key in code.range(1, starts.length):
        starts.store(key, 0, starts.load(key) + starts.load(key - 1))
    for position in code.range(0, keys.length):
        slot = keys.index(position) + 1
        order.store(starts.index(slot), 0, position.as_int32())
        starts.store(slot, 0, starts.load(slot) + 1)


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
            out.store(row, start, values * dropout_factors((ids, words, scale), row, width, start, lanes))


def dropout_factors(mask: Sequence[Buffer], row: Value, width: int, start: Value | int, lanes: int) -> Value:
    """The scale or 0 for some columns of a row; see `kernels.dropout.Mask`."""
    (ids, words, scale), code = mask, row.code
    first, second, threshold = (words.load(code.index(position)).repeat(lanes) for position in range(3))
    elements = (ids.load(row) * width + code.index(start).as_int32()).repeat(lanes).plus_lane()
    factors = scale.load(code.index(0)).repeat(lanes)
    return factors.like(0.0).where(mix(elements, (first, second)) < threshold, factors)


def nothing(code: Code, chunk: Value, chunks: Value, *buffers: Buffer) -> None:
    """See `kernels.hints`."""
