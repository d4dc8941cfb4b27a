"""The primitives that reduce over a row's entries. `portable.py` defines what they compute.

Nothing is added atomically and the order is fixed, so the same inputs give the same bits.
"""

import functools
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


def dropout_factors(mask: Sequence[Buffer], row: Value, width: int, start: Value | int, lanes: int) -> Value:
    """The scale or 0 for some columns of a row; see `kernels.dropout.Mask`."""
    (ids, words, scale), code = mask, row.code
    first, second, threshold = (words.load(code.index(position)).repeat(lanes) for position in range(3))
    elements = (ids.load(row) * width + code.index(start).as_int32()).repeat(lanes).plus_lane()
    factors = scale.load(code.index(0)).repeat(lanes)
    return factors.like(0.0).where(mix(elements, (first, second)) < threshold, factors)
