"""Runs a program as a kernel on the CPU."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.kernels.cpu import machine, walk
from gcn_jax.kernels.fused.emitter import Body
from gcn_jax.kernels.fused.instructions import Limits, Listing, listing_of
from gcn_jax.kernels.fused.program import EDGE, ENTRY, SHARED, Program
from gcn_jax.kernels.native.vectors import Buffer, Value, Variable, safe
from gcn_jax.kernels.rows import Rows

LIMITS = Limits(row=512, matrix=128 * 128, outer_product=128 * 128)
MOST_PARTS = 64
ENTRIES_PER_PART = 1024
FLUSHED_EVERY = 256  # Entries.
PIECE = 64  # Lanes.


def run(program: Program, rows: Rows, edge_ids: jax.Array) -> list[jax.Array]:
    """A sum over all edges is taken in parts that depend on the shapes alone, so any threads give the same bits."""
    listing, operands = listing_of(program, LIMITS)
    parts = min(1 + rows.columns.size // ENTRIES_PER_PART, MOST_PARTS)
    shapes = program.shapes(rows)
    matrices = []
    for result, shape in zip(program.results, shapes, strict=True):
        length = parts if result.place == SHARED else shape.shape[0]
        matrices.append(jax.ShapeDtypeStruct((length, math.prod(result.row_shape)), shape.dtype))
    inputs = [edge_ids, *operands]
    if any(result.place == EDGE for result in program.results):
        inputs.append(_edges_without_entry(rows, edge_ids, program.num_edges)[None])
    arrays = walk.run(edge_function, rows, inputs, matrices, phases=2, listing=listing)
    arrays = [
        (array.sum(axis=0) if result.place == SHARED else array).reshape(shape.shape)
        for result, array, shape in zip(program.results, arrays, shapes, strict=True)
    ]
    return program.finished(arrays)


def _edges_without_entry(rows: Rows, edge_ids: jax.Array, num_edges: Any) -> jax.Array:
    """Returns 0 only if the kernel writes every edge's row, so that the result need not be cleared first."""
    masked = rows.columns.size - rows.offsets[-1]
    return jnp.abs(num_edges - jnp.sum(edge_ids >= 0, dtype=jnp.int32)) + masked


def edge_function(thread: walk.ThreadWalk, edge_ids: Buffer, *buffers: Buffer, listing: Listing) -> None:
    operands = buffers[: len(listing.operands)]
    results = buffers[-len(listing.results) :]
    places = [place for place, _ in listing.results]
    code = thread.code
    with thread.in_phase(code.index(0)):
        for place, out in zip(places, results, strict=True):
            if place == ENTRY:
                thread.clear_masked(out)
            elif place == EDGE:
                with code.when(buffers[len(operands)].index(safe(code.index(0))) > 0):
                    for row in thread.rows(of=out):
                        _clear(out, row)
    body = Body(thread, listing, edge_ids, operands, results, panel=machine.registers()[1])
    with thread.in_phase(code.index(1)):
        if SHARED in places:
            _emit_in_parts(thread, body, places)
        else:
            body.emit()


def _emit_in_parts(thread: walk.ThreadWalk, body: Body, places: list[str]) -> None:
    """Terms gather on the stack and move to their part's row now and then, which keeps a long sum accurate."""
    code = thread.code
    zero = safe(code.index(0))
    pairs = zip(places, body.results, strict=True)
    targets = [out.scratch(out.row_shape[0]) if place == SHARED else out for place, out in pairs]
    sums = [(recent, out) for recent, out in zip(targets, body.results, strict=True) if recent is not out]
    parts = sums[0][1]
    for part in thread.rows(of=parts):
        for recent, out in sums:
            _clear(recent, zero)
            _clear(out, part)
        count = Variable(code.index(0))

        def flush(part: Value = part) -> None:
            for recent, out in sums:
                for start, lanes in code.pieces(out.row_shape[0], PIECE):
                    out.store(part, start, out.load(part, start, lanes) + recent.load(zero, start, lanes))
                    recent.store(zero, start, recent.full(lanes, 0.0))

        def after_entry(count: Variable = count) -> None:
            count.value += 1
            with code.when((count.value % FLUSHED_EVERY).equals(0), likely=False):
                flush()

        of_part = replace(thread, chunk=Value(code, part.raw), chunks=parts.length)
        replace(body, walk=of_part, results=targets, after_entry=after_entry).emit()
        flush()


def _clear(out: Buffer, row: Value) -> None:
    for start, lanes in out.code.pieces(out.row_shape[0], PIECE):
        out.store(row, start, out.full(lanes, 0))
