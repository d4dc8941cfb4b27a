"""The primitives that reduce over a row's entries. `portable.py` defines what they compute.

Nothing is added atomically and the order is fixed, so the same inputs give the same bits.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from gcn_jax.kernels.native.vectors import CACHE_LINE, Buffer, Sum, Value, Variable
from gcn_jax.kernels.native.walk import Tile, Walk
from gcn_jax.kernels.portable import mix


def neighbor_sum(walk: Walk, weights: Buffer, x: Buffer, out: Buffer) -> None:
    for row, tile in walk.cells(x):
        out.store(row, tile.start, row_sum(walk, row, tile, weights, x))


def row_sum(walk: Walk, row: Value, tile: Tile, weights: Buffer, x: Buffer) -> Value:
    # A narrow sum would wait on its own last addition, so several take turns.
    count = 4 if tile.lanes * x.value_dtype.itemsize <= CACHE_LINE else 1
    totals = [Sum(x.full(tile.lanes, 0.0)) for _ in range(count)]
    entries = walk.entries(row, tile, sums=totals, by_column=[x], by_entry=[weights], unroll=count)
    for turn, (entry, column) in enumerate(entries):
        totals[turn % count].add(tile.load_heads(weights, entry) * tile.load(x, column))
    return walk.merged(functools.reduce(Value.__add__, (total.value for total in totals)))


def edge_sum(walk: Walk, values: Buffer, out: Buffer) -> None:
    for row, tile in walk.cells(out):
        total = Sum(out.full(tile.lanes, 0.0))
        for entry, _ in walk.entries(row, tile, sums=[total], by_entry=[values]):
            total.add(tile.load(values, entry))
        out.store(row, tile.start, walk.merged(total.value))


def edge_softmax(walk: Walk, logits: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row, tile in walk.cells(out, live=4):
        top = Variable(out.full(tile.lanes, float(np.finfo(out.dtype).min)))
        for entry, _ in walk.entries(row, tile, by_entry=[logits]):
            top.value = tile.load(logits, entry).maximum(top.value)
        largest = walk.merged(top.value, Value.maximum)
        total = Sum(out.full(tile.lanes, 0.0))
        for entry, _ in walk.entries(row, tile, sums=[total]):
            power = (tile.load(logits, entry) - largest).exp()
            out.store(entry, tile.start, power)
            total.add(power)
        scale = largest.like(1.0) / largest.like(1.0).maximum(walk.merged(total.value))
        for entry, _ in walk.entries(row, tile):
            out.store(entry, tile.start, tile.load(out, entry) * scale)


def softmax_tangent(walk: Walk, weights: Buffer, tangent: Buffer, out: Buffer) -> None:
    walk.clear_masked(out)
    for row, tile in walk.cells(out, live=2):
        total = Sum(out.full(tile.lanes, 0.0))
        for entry, _ in walk.entries(row, tile, sums=[total], by_entry=[weights, tangent]):
            total.add(tile.load(weights, entry) * tile.load(tangent, entry))
        mean = walk.merged(total.value)
        for entry, _ in walk.entries(row, tile):
            out.store(entry, tile.start, tile.load(weights, entry) * (tile.load(tangent, entry) - mean))


def neighbor_max(walk: Walk, x: Buffer, out: Buffer) -> None:
    for row, tile in walk.cells(x):
        top = Variable(x.full(tile.lanes, -math.inf))
        for _, column in walk.entries(row, tile, by_column=[x]):
            top.value = _larger_or_nan(top.value, tile.load(x, column))
        out.store(row, tile.start, walk.merged(top.value, _larger_or_nan).where(walk.has_entries(row), 0.0))


def neighbor_argmax(walk: Walk, x: Buffer, out: Buffer) -> None:
    for row, tile in walk.cells(x, live=2):
        nobody = walk.columns.length.as_int32(tile.lanes)
        top, choice = Variable(x.full(tile.lanes, -math.inf)), Variable(nobody)
        for entry, column in walk.entries(row, tile, by_column=[x]):
            value = tile.load(x, column)
            wins = (value > top.value) | value.is_nan() | choice.value.equals(nobody)
            top.value, choice.value = value.where(wins, top.value), entry.as_int32(tile.lanes).where(wins, choice.value)
        wins = top.value.equals(walk.merged(top.value, _larger_or_nan)) | top.value.is_nan()
        out.store(row, tile.start, walk.merged(choice.value.where(wins, nobody), Value.minimum))


def _larger_or_nan(top: Value, value: Value) -> Value:
    return value.where(value.is_nan(), value.maximum(top))


def chosen_sum(walk: Walk, choices: Buffer, x: Buffer, out: Buffer, by_sender: bool) -> None:
    for row, tile in walk.cells(x, live=2):
        total = Sum(x.full(tile.lanes, 0.0))
        for entry, column in walk.entries(row, tile, sums=[total], by_column=[x, choices] if by_sender else [x]):
            chosen = tile.load(choices, column if by_sender else row).equals(entry.as_int32(tile.lanes))
            total.add(tile.load(x, column).where(chosen, 0.0))
        out.store(row, tile.start, walk.merged(total.value))


def gated_sum(walk: Walk, weights: Buffer, at_receivers: Buffer, at_senders: Buffer, out: Buffer, slope: float) -> None:
    for row, tile in walk.cells(at_senders, live=2):
        own = tile.load(at_receivers, row)
        total = Sum(out.full(tile.lanes, 0.0))
        for entry, column in walk.entries(row, tile, sums=[total], by_column=[at_senders], by_entry=[weights]):
            weight = tile.load_heads(weights, entry)
            total.add(weight.where(own + tile.load(at_senders, column) > 0.0, weight * slope))
        out.store(row, tile.start, walk.merged(total.value))


def dropout_factors(mask: Sequence[Buffer], row: Value, width: int, start: Value | int, lanes: int) -> Value:
    """The scale or 0 for some columns of a row; see `kernels.dropout.Mask`."""
    (ids, words, scale), code = mask, row.code
    first, second, threshold = (words.load(code.index(position)).repeat(lanes) for position in range(3))
    elements = (ids.load(row) * width + code.index(start).as_int32()).repeat(lanes).plus_lane()
    factors = scale.load(code.index(0)).repeat(lanes)
    return factors.like(0.0).where(mix(elements, (first, second)) < threshold, factors)
