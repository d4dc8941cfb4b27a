"""The kernels of `kernels.attention`. The backward one computes each attention weight again.

With `pieces`, each head is cut into that many, so that several threads share it. They all have the head's weights.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.kernels.dropout import Mask
from gcn_jax.kernels.native.loops import dropout_factors
from gcn_jax.kernels.native.vectors import Buffer, Sum, Value, Variable
from gcn_jax.kernels.native.walk import Run, Tile, Walk
from gcn_jax.kernels.rows import Pattern


def forward(
    run: Run, pieces: int, pattern: Pattern, mask: Mask | None, slope: float, inputs: Any, saving: bool = False
) -> list[jax.Array]:
    """Returns the result and, if it is `saving`, what `backward` needs besides.

    That is each softmax's largest score and reciprocal sum, and the result's derivative by the receiver's score,
    which spares the gradient a second pass over the edges.
    """
    at_receivers, at_senders, x = inputs
    rows, heads = at_receivers.shape
    parts = _in_pieces(x, pieces)
    result = jax.ShapeDtypeStruct((rows, *parts.shape[1:]), x.dtype)
    outputs = [result, jax.ShapeDtypeStruct((rows, 2, heads), x.dtype), result] if saving else [result]
    operands = [at_receivers, at_senders, parts, *(mask or ())]
    out, *saved = run(_attend, pattern.by_receiver, operands, outputs, slope=slope, saving=saving)
    out = out.reshape(rows, *x.shape[1:])
    return [out, saved[0], saved[1].reshape(out.shape)] if saving else [out]


def backward(
    run: Run, pieces: int, pattern: Pattern, mask: Mask | None, slope: float, inputs: Any, saved: Any, cotangent: Any
) -> list[jax.Array]:
    at_receivers, at_senders, x = inputs
    rows, heads = at_receivers.shape
    outputs = [at_receivers, jax.ShapeDtypeStruct((rows, 4, heads), x.dtype)]
    d_receivers, receivers = run(_attend_receivers, pattern.by_receiver, [at_receivers, *saved, cotangent], outputs)

    parts = _in_pieces(x, pieces)
    operands = [at_senders, parts, receivers, _in_pieces(cotangent, pieces), *(mask or ())]
    outputs = [jax.ShapeDtypeStruct(parts.shape[:2], x.dtype), parts]
    d_senders, d_x = run(_attend_senders, pattern.by_sender, operands, outputs, slope=slope)
    return [d_receivers, jnp.sum(d_senders.reshape(len(x), heads, pieces), axis=-1), d_x.reshape(x.shape)]


def _in_pieces(x: Any, pieces: int) -> Any:
    rows, heads, width = x.shape
    return x.reshape(rows, heads * pieces, width // pieces)


class _Heads:
    """The heads that a tile belongs to. A tile of a piece has just one."""

    def __init__(self, tile: Tile, x: Buffer, scores: Buffer) -> None:
        self.total = scores.row_shape[0]
        self.pieces = x.row_shape[0] // self.total
        self.first = tile.head if self.pieces == 1 else x.code.index(tile.head) / self.pieces
        self.count = tile.heads

    def load(self, buffer: Buffer, row: Value, field: int = 0) -> Value:
        return buffer.load(row, field * self.total + self.first, self.count)

    def store(self, buffer: Buffer, row: Value, value: Value, field: int = 0) -> None:
        buffer.store(row, field * self.total + self.first, value)

    def kept(self, values: Value, mask: Sequence[Buffer], entry: Value) -> Value:
        return values * dropout_factors(mask, entry, self.total, self.first, self.count) if mask else values


def _leaky(score: Value, values: Value, slope: float) -> Value:
    return values.where(score > 0.0, values * slope)


def _attend(
    walk: Walk, at_receivers: Buffer, at_senders: Buffer, x: Buffer, *rest: Buffer, slope: float, saving: bool
) -> None:
    outputs = rest[-3:] if saving else rest[-1:]
    mask = rest[: -len(outputs)]
    for row, tile in walk.cells(x, live=2, whole_heads=True):
        heads = _Heads(tile, x, at_senders)
        own = heads.load(at_receivers, row)
        top = Variable(own.like(float(np.finfo(x.dtype).min)))
        for _, column in walk.entries(row, tile, by_column=[at_senders]):
            score = own + heads.load(at_senders, column)
            top.value = _leaky(score, score, slope).maximum(top.value)
        largest = walk.merged(top.value, Value.maximum)

        # The second sum of each pair is over the entries whose scores lie on the LeakyReLU's lower branch.
        powers = [Sum(own.like(0.0)) for _ in range(1 + saving)]
        totals = [Sum(x.full(tile.lanes, 0.0)) for _ in range(1 + saving)]
        for entry, column in walk.entries(row, tile, sums=[*powers, *totals], by_column=[x]):
            score = own + heads.load(at_senders, column)
            power = (_leaky(score, score, slope) - largest).exp()
            kept = heads.kept(power, mask, entry)
            values = tile.load(x, column)
            powers[0].add(power)
            totals[0].add(kept.repeat(tile.width) * values)
            if saving:
                powers[1].add(own.like(0.0).where(score > 0.0, power))
                totals[1].add(own.like(0.0).where(score > 0.0, kept).repeat(tile.width) * values)
        reciprocal = own.like(1.0) / own.like(1.0).maximum(walk.merged(powers[0].value))
        result = walk.merged(totals[0].value) * reciprocal.repeat(tile.width)
        outputs[0].store(row, tile.start, result)
        if saving:
            heads.store(outputs[1], row, largest, field=0)
            heads.store(outputs[1], row, reciprocal, field=1)
            lower = walk.merged(totals[1].value) - walk.merged(powers[1].value).repeat(tile.width) * result
            outputs[2].store(row, tile.start, lower * (reciprocal * (slope - 1)).repeat(tile.width))


def _attend_receivers(
    walk: Walk,
    at_receivers: Buffer,
    out: Buffer,
    softmax: Buffer,
    derivative: Buffer,
    cotangent: Buffer,
    gradient: Buffer,
    receivers: Buffer,
) -> None:
    """Also puts together what an entry needs of its receiver: its score, largest score, reciprocal sum, and g · out."""
    for row, tile in walk.cells(out, live=2, whole_heads=True):
        heads = _Heads(tile, out, at_receivers)
        g = tile.load(cotangent, row)
        heads.store(gradient, row, (g * tile.load(derivative, row)).sum_groups(tile.width))
        heads.store(receivers, row, heads.load(at_receivers, row), field=0)
        heads.store(receivers, row, heads.load(softmax, row, field=0), field=1)
        heads.store(receivers, row, heads.load(softmax, row, field=1), field=2)
        heads.store(receivers, row, (g * tile.load(out, row)).sum_groups(tile.width), field=3)


def _attend_senders(
    walk: Walk, at_senders: Buffer, x: Buffer, receivers: Buffer, cotangent: Buffer, *rest: Buffer, slope: float
) -> None:
    *mask, d_senders, d_x = rest
    for row, tile in walk.cells(x, live=2, whole_heads=True):
        heads = _Heads(tile, x, at_senders)
        own = heads.load(at_senders, row)
        values = tile.load(x, row)
        scores = Sum(own.like(0.0))
        total = Sum(x.full(tile.lanes, 0.0))
        entries = walk.entries(row, tile, sums=[scores, total], by_column=[cotangent, receivers], by_entry=mask[:1])
        for entry, column in entries:
            g = tile.load(cotangent, column)
            other, top, reciprocal, mean = (heads.load(receivers, column, field) for field in range(4))
            score = own + other
            weight = (_leaky(score, score, slope) - top).exp() * reciprocal
            kept = heads.kept(weight, mask, entry)
            dots = (g * values).sum_groups(tile.width)
            scores.add(_leaky(score, kept * dots - weight * mean * (1 / heads.pieces), slope))
            total.add(kept.repeat(tile.width) * g)
        d_senders.store(row, tile.head, walk.merged(scores.value))
        d_x.store(row, tile.start, walk.merged(total.value))
