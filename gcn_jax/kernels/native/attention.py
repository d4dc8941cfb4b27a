"""The kernels of `kernels.attention`. The backward ones compute each attention weight again."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.kernels.dropout import Mask
from gcn_jax.kernels.native.loops import dropout_factors
from gcn_jax.kernels.native.vectors import Buffer, Sum, Value, Variable
from gcn_jax.kernels.native.walk import Run, Tile, Walk
from gcn_jax.kernels.rows import Pattern


def forward(run: Run, pattern: Pattern, mask: Mask | None, slope: float, inputs: Any) -> Any:
    at_receivers, at_senders, x = inputs
    rows, heads = at_receivers.shape
    outputs = [jax.ShapeDtypeStruct(shape, x.dtype) for shape in ((rows, *x.shape[1:]), (rows, 2, heads))]
    return run(_attend, pattern.by_receiver, [*(mask or ()), at_receivers, at_senders, x], outputs, slope=slope)


def backward(
    run: Run, pattern: Pattern, mask: Mask | None, slope: float, inputs: Any, saved: Any, cotangent: Any
) -> Any:
    (at_receivers, at_senders, x), (out, softmax) = inputs, saved
    # What an entry needs of its receiver lies together: its score, largest score, reciprocal sum, and g · out.
    own = jnp.concatenate([at_receivers[:, None], softmax], axis=1)
    inputs = [*(mask or ()), at_senders, cotangent, x]
    d_receivers, receivers = run(
        _attend_receivers,
        pattern.by_receiver,
        [*inputs, own, out],
        [at_receivers, jax.ShapeDtypeStruct((len(own), 4, own.shape[2]), own.dtype)],
        slope=slope,
    )
    return d_receivers, *run(
        _attend_senders, pattern.by_sender, [*inputs[:-2], x, receivers, cotangent], [at_senders, x], slope=slope
    )


def _heads(buffer: Buffer, row: Value, tile: Tile, field: int = 0) -> Value:
    return buffer.load(row, field * buffer.row_shape[-1] + tile.head, tile.heads)


def _leaky(score: Value, values: Value, slope: float) -> Value:
    return values.where(score > 0.0, values * slope)


def _kept(values: Value, mask: list[Buffer], entry: Value, tile: Tile, heads: int) -> Value:
    return values * dropout_factors(mask, entry, heads, tile.head, tile.heads) if mask else values


def _attend(walk: Walk, *buffers: Buffer, slope: float) -> None:
    *mask, at_receivers, at_senders, x, out, softmax = buffers
    heads = x.row_shape[0]
    for row, tile in walk.cells(x, live=2, whole_heads=True):
        own, top = _heads(at_receivers, row, tile), Variable(x.full(tile.heads, float(np.finfo(x.dtype).min)))
        for _, column in walk.entries(row, tile, by_column=[at_senders]):
            score = own + _heads(at_senders, column, tile)
            top.value = _leaky(score, score, slope).maximum(top.value)
        largest = walk.merged(top.value, Value.maximum)
        powers = Sum(x.full(tile.heads, 0.0))
        total = Sum(x.full(tile.lanes, 0.0))
        for entry, column in walk.entries(row, tile, sums=[powers, total], by_column=[x]):
            score = own + _heads(at_senders, column, tile)
            power = (_leaky(score, score, slope) - largest).exp()
            powers.add(power)
            total.add(_kept(power, mask, entry, tile, heads).repeat(tile.width) * tile.load(x, column))
        reciprocal = own.like(1.0) / own.like(1.0).maximum(walk.merged(powers.value))
        out.store(row, tile.start, walk.merged(total.value) * reciprocal.repeat(tile.width))
        softmax.store(row, tile.head, largest)
        softmax.store(row, heads + tile.head, reciprocal)


def _entry_gradients(receiver: list[Value], sender: Value, dots: Value, kept: Any, slope: float) -> tuple[Value, Value]:
    """An entry's weight after dropout, and the gradient of its score, given `dots` = g[receiver] · x[sender]."""
    own, top, reciprocal, mean = receiver
    score = own + sender
    weight = (_leaky(score, score, slope) - top).exp() * reciprocal
    after = kept(weight)
    return after, _leaky(score, after * dots - weight * mean, slope)


def _attend_receivers(walk: Walk, *buffers: Buffer, slope: float) -> None:
    *mask, at_senders, cotangent, x, own, out, gradient, receivers = buffers
    heads = x.row_shape[0]
    for row, tile in walk.cells(x, live=2, whole_heads=True):
        g = tile.load(cotangent, row)
        total = Sum(x.full(tile.heads, 0.0))
        receiver = [
            *(_heads(own, row, tile, field) for field in range(3)),
            (g * tile.load(out, row)).sum_groups(tile.width),
        ]
        for field, value in enumerate(receiver):
            receivers.store(row, field * heads + tile.head, value)
        for entry, column in walk.entries(row, tile, sums=[total], by_column=[x, at_senders]):
            dots = (g * tile.load(x, column)).sum_groups(tile.width)
            kept = functools.partial(_kept, mask=mask, entry=entry, tile=tile, heads=heads)
            total.add(_entry_gradients(receiver, _heads(at_senders, column, tile), dots, kept, slope)[1])
        gradient.store(row, tile.head, walk.merged(total.value))


def _attend_senders(walk: Walk, *buffers: Buffer, slope: float) -> None:
    *mask, at_senders, x, receivers, cotangent, d_senders, d_x = buffers
    for row, tile in walk.cells(x, live=2, whole_heads=True):
        own, values = _heads(at_senders, row, tile), tile.load(x, row)
        scores = Sum(x.full(tile.heads, 0.0))
        total = Sum(x.full(tile.lanes, 0.0))
        entries = walk.entries(row, tile, sums=[scores, total], by_column=[cotangent, receivers], by_entry=mask[:1])
        for entry, column in entries:
            g, receiver = (
                tile.load(cotangent, column),
                [_heads(receivers, column, tile, field) for field in range(4)],
            )
            kept = functools.partial(_kept, mask=mask, entry=entry, tile=tile, heads=x.row_shape[0])
            weight, score = _entry_gradients(receiver, own, (g * values).sum_groups(tile.width), kept, slope)
            scores.add(score)
            total.add(weight.repeat(tile.width) * g)
        d_senders.store(row, tile.head, walk.merged(scores.value))
        d_x.store(row, tile.start, walk.merged(total.value))
