"""The definition of the operation: gather, `vmap` and reduce, over one chunk of entries at a time."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import is_symbolic
from gcn_jax.kernels import meshes, portable
from gcn_jax.kernels.fused import terms
from gcn_jax.kernels.fused.program import ARGMAX, EDGE, ENTRY, MAXIMUM, RECEIVER, SENDER, SHARED, Program, Result
from gcn_jax.kernels.portable import DROPPING, Chunk, take
from gcn_jax.kernels.rows import Rows

CACHED_ELEMENTS = 2**18  # Of a chunk's widest array on a CPU.
LEAST_ENTRIES = 512


def run(program: Program, rows: Rows, edge_ids: jax.Array) -> list[jax.Array]:
    shapes = program.shapes(rows)
    entries = rows.columns.shape[0]
    totals = [_start(result, shape, entries) for result, shape in zip(program.results, shapes, strict=True)]

    def step(totals: list[Any], chunk: Chunk) -> tuple[list[Any], None]:
        is_live = chunk.rows < rows.count
        places = {SENDER: chunk.columns, RECEIVER: chunk.rows, ENTRY: chunk.entries}
        places[EDGE] = take(edge_ids, chunk.entries)
        values = dict(zip(program.computed, _computed(program, places, is_live), strict=True))
        places = {place: jnp.where(is_live, indices, -1) for place, indices in places.items()}
        updated = []
        for result, total in zip(program.results, totals, strict=True):
            updated.append(_reduced(result, total, [values[term] for term in result.terms], places, chunk))
        return updated, None

    if is_symbolic(entries) or entries:
        totals = jax.lax.scan(step, totals, portable.chunks(rows, _chunk_size(program)))[0]
    has_entries = jnp.diff(rows.offsets) > 0
    for position, result in enumerate(program.results):
        if result.place == MAXIMUM:
            totals[position] = _where_rows(has_entries, totals[position])
        elif result.place == ARGMAX:
            totals[position] = totals[position][1]
    return program.finished(totals)


def _chunk_size(program: Program) -> int:
    widest = max((term.aval.size for term in terms.in_order(program.computed) if term.sources), default=1)
    elements = CACHED_ELEMENTS if jax.default_backend() == "cpu" else portable.CHUNK_ELEMENTS // 4
    return max(elements // max(widest, 1), min(LEAST_ENTRIES, math.ceil(portable.CHUNK_ELEMENTS / max(widest, 1))))


def _computed(program: Program, places: dict[str, jax.Array], is_live: jax.Array) -> list[jax.Array]:
    def of_one_edge(_: jax.Array, *rows: jax.Array) -> list[jax.Array]:
        return terms.evaluate(program.computed, dict(zip(program.operands, rows, strict=True)))

    def of_all() -> list[jax.Array]:
        gathered = []
        for place, array in program.operands.values():
            rows = take(array, places[place])
            gathered.append(_where_rows(places[EDGE] >= 0, rows) if place == EDGE else rows)
        return [_where_rows(is_live, meshes.unsharded(value)) for value in jax.vmap(of_one_edge)(is_live, *gathered)]

    def of_none() -> list[jax.Array]:
        return [jnp.zeros((*is_live.shape, *term.aval.shape), term.aval.dtype) for term in program.computed]

    # The branch also keeps XLA from computing a value twice, with two roundings, of which the maximum would match one.
    return jax.lax.cond(is_live.any(), of_all, of_none)


def _start(result: Result, shape: jax.ShapeDtypeStruct, entries: Any) -> Any:
    if result.place not in (MAXIMUM, ARGMAX):
        return jnp.zeros(shape.shape, shape.dtype)
    dtype = result.term.aval.dtype
    top = jnp.full(shape.shape, -jnp.inf if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype).min, dtype)
    return top if result.place == MAXIMUM else (top, jnp.full(shape.shape, entries, jnp.int32))


def _reduced(result: Result, total: Any, values: list[jax.Array], places: dict[str, jax.Array], chunk: Chunk) -> Any:
    value = values[0]
    if result.factor is not None:
        return total + jnp.tensordot(value, values[1], (0, 0), preferred_element_type=total.dtype)
    if result.place == SHARED:
        return total + value.sum(axis=0, dtype=total.dtype)
    if result.place == RECEIVER:
        return portable.add_to_rows(total, chunk.rows, value)
    if result.place == MAXIMUM:
        return total.at[chunk.rows].max(value, **DROPPING)
    if result.place == ARGMAX:
        return _with_winners(total[0], total[1], value, chunk)
    return total.at[places[result.place]].set(value, **DROPPING)


def _with_winners(top: jax.Array, choices: jax.Array, values: jax.Array, chunk: Chunk) -> tuple[jax.Array, jax.Array]:
    nobody = jnp.iinfo(jnp.int32).max
    before = take(top, chunk.rows)
    top = top.at[chunk.rows].max(values, **DROPPING)
    best = take(top, chunk.rows)
    choices = choices.at[chunk.rows].max(jnp.where(best > before, nobody, -1), **DROPPING)
    entries = jnp.expand_dims(chunk.entries, range(1, values.ndim))
    wins = (values == best) | (values != values)
    return top, choices.at[chunk.rows].min(jnp.where(wins, entries, nobody), **DROPPING)


def _where_rows(keeps: jax.Array, rows: jax.Array) -> jax.Array:
    return jnp.where(jnp.expand_dims(keeps, range(1, rows.ndim)), rows, jnp.zeros((), rows.dtype))
