"""Runs a program as a kernel on an NVIDIA GPU."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp

from gcn_jax.kernels.fused.emitter import Body
from gcn_jax.kernels.fused.instructions import Limits, Listing, NoKernelError, listing_of
from gcn_jax.kernels.fused.program import ARGMAX, EDGE, ENTRY, MAXIMUM, RECEIVER, SHARED, Program
from gcn_jax.kernels.gpu import bridge
from gcn_jax.kernels.native.vectors import Buffer
from gcn_jax.kernels.native.walk import Walk
from gcn_jax.kernels.portable import DROPPING
from gcn_jax.kernels.rows import Rows

LIMITS = Limits(row=bridge.WIDEST_HEAD, matrix=64 * 64, outer_product=0)
PANEL = 16
MOST_MERGED = 2  # Kinds of whole rows. Each takes a third of a block's shared memory.
INSTEAD = {SHARED: RECEIVER, EDGE: ENTRY}
"""Threads cannot add to one place, or clear what no entry writes, so XLA finishes these two."""


def run(program: Program, rows: Rows, edge_ids: jax.Array) -> list[jax.Array]:
    listing, operands = listing_of(program, LIMITS)
    if not bridge.takes(rows, operands):
        raise NoKernelError("an empty or extremely wide array")
    listing = replace(listing, results=tuple((INSTEAD.get(place, place), at) for place, at in listing.results))
    reduced = [(place, at[0]) for place, at in listing.results if place in (RECEIVER, MAXIMUM, ARGMAX)]
    merged = {(False, listing.instructions[at].lanes) for _, at in reduced}
    merged |= {(True, listing.instructions[at].lanes) for place, at in reduced if place == ARGMAX}
    if not listing.by_lane and len(merged) > MOST_MERGED:
        raise NoKernelError("results of many different widths")
    shapes = program.shapes(rows)
    matrices = []
    for (place, _), result, shape in zip(listing.results, program.results, shapes, strict=True):
        length = rows.columns.size if place == ENTRY else rows.count
        matrices.append(jax.ShapeDtypeStruct((length, math.prod(result.row_shape)), shape.dtype))
    arrays = list(bridge.run(edge_function, rows, [edge_ids, *operands], matrices, listing=listing))
    for position, (result, shape) in enumerate(zip(program.results, shapes, strict=True)):
        array = arrays[position]
        if result.place == SHARED:
            array = array.sum(axis=0)
        elif result.place == EDGE:
            array = _in_graph_order(array, rows, edge_ids, shape.shape[0])
        arrays[position] = array.reshape(shape.shape)
    return program.finished(arrays)


def _in_graph_order(values: jax.Array, rows: Rows, edge_ids: jax.Array, num_edges: int) -> jax.Array:
    """A masked entry's row holds zeros, and its id may be any."""
    return jnp.zeros((num_edges, values.shape[1]), values.dtype).at[edge_ids].add(values, **DROPPING)


def edge_function(walk: Walk, edge_ids: Buffer, *buffers: Buffer, listing: Listing) -> None:
    operands = buffers[: len(listing.operands)]
    results = buffers[len(listing.operands) :]
    for (place, _), out in zip(listing.results, results, strict=True):
        if place == ENTRY:
            walk.clear_masked(out)
    Body(walk, listing, edge_ids, operands, results, PANEL).emit()
