"""The primitive that applies a function to every edge and reduces its results. Its derivatives are itself again."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching, partial_eval

from gcn_jax import fingerprint
from gcn_jax.kernels import meshes
from gcn_jax.kernels.fused import chunks
from gcn_jax.kernels.fused.program import (
    ARGMAX,
    ENTRY,
    MAXIMUM,
    RECEIVER,
    SENDER,
    SHARED,
    EdgeFunction,
    Program,
    result_shape,
)
from gcn_jax.kernels.primitive import define, one_by_one
from gcn_jax.kernels.rows import Pattern

MOST_EAGER_PROGRAMS = 32
_TRANSPOSED = {SENDER: RECEIVER, RECEIVER: SENDER}


class Edges(NamedTuple):
    """A pattern, with each entry's place among the graph's `num_edges` edges."""

    pattern: Pattern
    ids: jax.Array
    num_edges: int | None = None


class Operand(NamedTuple):
    """An array, the place of its rows, and the type that the function sees for one edge."""

    place: str
    array: Any
    aval: Any

    @classmethod
    def of(cls, place: str, array: Any) -> "Operand":
        return cls(place, array, jax.typeof(array) if place == SHARED else meshes.row_type(array))


def apply(
    edges: Edges, function: Callable[..., Sequence[Any]], operands: Sequence[Operand], outputs: Sequence[str]
) -> list[jax.Array]:
    """Calls the function with a row of each operand for every entry, and takes each result to its place."""
    traced, arrays = trace(edges, function, operands, outputs)
    return _bind(edges, traced, arrays)


def trace(
    edges: Edges, function: Callable[..., Sequence[Any]], operands: Sequence[Operand], outputs: Sequence[str]
) -> tuple[EdgeFunction, list[Any]]:
    """The arrays that the function closes over become shared operands, so that they get gradients."""
    closed = jax.make_jaxpr(function)(*(operand.aval for operand in operands))
    count = len(closed.consts)
    if count:
        operands = [*(Operand.of(SHARED, jnp.asarray(const)) for const in closed.consts), *operands]
        jaxpr = closed.jaxpr
        opened = jax.make_jaxpr(lambda *rows: jax.core.eval_jaxpr(jaxpr, rows[:count], *rows[count:]))
        closed = opened(*(operand.aval for operand in operands))
    places = tuple(operand.place for operand in operands)
    return EdgeFunction(closed, places, tuple(outputs), edges.num_edges), [operand.array for operand in operands]


def _bind(edges: Edges, function: EdgeFunction, arrays: Sequence[Any]) -> list[jax.Array]:
    indices, layout = jax.tree.flatten((edges.pattern, edges.ids))
    implementation = edges.pattern.implementation
    return _primitive.bind(*indices, *arrays, layout=layout, function=function, implementation=implementation)


def _unpacked(args: Sequence[Any], layout: Any, function: EdgeFunction) -> tuple[Edges, list[Operand]]:
    pattern, ids = jax.tree.unflatten(layout, args[: layout.num_leaves])
    operands = map(Operand, function.inputs, args[layout.num_leaves :], function.jaxpr.in_avals)
    return Edges(pattern, ids, function.num_edges), list(operands)


def _called(function: EdgeFunction, rows: Sequence[Any]) -> list[Any]:
    return jax.core.eval_jaxpr(function.jaxpr.jaxpr, function.jaxpr.consts, *rows)


def _shapes(*args: Any, layout: Any, function: EdgeFunction) -> list[Any]:
    rows = _unpacked(args, layout, function)[0].pattern.by_receiver
    pairs = zip(function.outputs, function.jaxpr.out_avals, strict=True)
    return [result_shape(place, aval.shape, aval.dtype, rows, function.num_edges) for place, aval in pairs]


def _run(platform: str | None, *args: Any, layout: Any, function: EdgeFunction) -> list[jax.Array]:
    edges, operands = _unpacked(args, layout, function)
    program = Program.of(function, [operand.array for operand in operands])
    rows = edges.pattern.by_receiver
    if platform is not None:
        from gcn_jax.kernels.fused.instructions import NoKernelError

        with contextlib.suppress(NoKernelError):
            return back_end(platform).run(program, rows, edges.ids)
    return chunks.run(program, rows, edges.ids)


def back_end(platform: str) -> Any:
    return importlib.import_module(f"gcn_jax.kernels.fused.{platform}")


def _jvp(args: Any, tangents: Any, *, layout: Any, function: EdgeFunction, implementation: Any) -> Any:
    """The tangent of a maximum is a sum over just the entry that won."""
    edges, operands = _unpacked(args, layout, function)
    tangents = tangents[layout.num_leaves :]
    moving = [position for position, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    avals = function.jaxpr.out_avals
    floating = [position for position, aval in enumerate(avals) if jnp.issubdtype(aval.dtype, jnp.floating)]
    floating = [position for position in floating if function.outputs[position] != ARGMAX]
    maxima = [position for position in floating if function.outputs[position] == MAXIMUM]

    def with_choices(*rows: Any) -> list[Any]:
        values = _called(function, rows)
        return [*values, *(values[position] for position in maxima)]

    given = []
    if maxima:
        results = apply(edges, with_choices, operands, [*function.outputs, *[ARGMAX] * len(maxima)])
        given = [Operand(RECEIVER, array, meshes.row_type(array)) for array in results[len(avals) :]]
        given.append(Operand.of(ENTRY, jnp.arange(edges.pattern.size, dtype=np.int32)))
    else:
        results = _bind(edges, function, [operand.array for operand in operands])

    def tangent_of_edge(*rows: Any) -> list[Any]:
        primals = rows[: len(operands)]
        directions = rows[len(operands) : len(operands) + len(moving)]

        def of_moving(*changed: Any) -> list[Any]:
            replaced = dict(zip(moving, changed, strict=True))
            values = _called(function, [replaced.get(position, row) for position, row in enumerate(primals)])
            return [values[position] for position in floating]

        changes = jax.jvp(of_moving, [primals[position] for position in moving], list(directions))[1]
        choices = dict(zip(maxima, rows[len(operands) + len(moving) :], strict=False))
        return [
            jnp.where(choices[position] == rows[-1], change, 0) if position in choices else change
            for position, change in zip(floating, changes, strict=True)
        ]

    directions = [operands[position]._replace(array=tangents[position]) for position in moving]
    places = [RECEIVER if position in maxima else function.outputs[position] for position in floating]
    changes = apply(edges, tangent_of_edge, [*operands, *directions, *given], places) if floating else []
    found = dict(zip(floating, changes, strict=True))
    results = results[: len(avals)]
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [found.get(position, zero) for position, zero in enumerate(zeros)]


def _transpose(cotangents: Any, *args: Any, layout: Any, function: EdgeFunction, implementation: Any) -> Any:
    """Takes one pass over each receiver's entries and one over each sender's, as far as they are needed."""
    edges, operands = _unpacked(args, layout, function)
    linear = [position for position, operand in enumerate(operands) if ad.is_undefined_primal(operand.array)]
    fixed = [position for position in range(len(operands)) if position not in linear]
    used = [position for position, cotangent in enumerate(cotangents) if not isinstance(cotangent, ad.Zero)]
    given = [operands[position] for position in fixed]
    given += [Operand(function.outputs[one], cotangents[one], function.jaxpr.out_avals[one]) for one in used]

    def gradients_of_edge(wanted: list[int], *rows: Any) -> list[Any]:
        def of_linear(*directions: Any) -> list[Any]:
            inputs = dict(zip([*linear, *fixed], [*directions, *rows], strict=False))
            values = _called(function, [inputs[position] for position in range(len(operands))])
            return [values[position] for position in used]

        transposed = jax.linear_transpose(of_linear, *(operands[position].aval for position in linear))
        gradients = dict(zip(linear, transposed(list(rows[len(fixed) :])), strict=True))
        return [gradients[position] for position in wanted]

    places = {position: operands[position].place for position in linear if used}
    by_sender = [position for position, place in places.items() if place == SENDER]
    if by_sender and RECEIVER not in places.values():
        by_sender = list(places)
    by_receiver = [position for position in places if position not in by_sender]
    gradients: dict[int, jax.Array] = {}
    for wanted, swapped in ((by_receiver, {}), (by_sender, _TRANSPOSED)):
        if wanted:
            arrays = apply(
                edges._replace(pattern=edges.pattern.T) if swapped else edges,
                functools.partial(gradients_of_edge, wanted),
                [operand._replace(place=swapped.get(operand.place, operand.place)) for operand in given],
                [swapped.get(places[position], places[position]) for position in wanted],
            )
            gradients.update(zip(wanted, arrays, strict=True))
    return [None] * layout.num_leaves + [gradients.get(position) for position in range(len(operands))]


def _batch(args: Any, axes: Any, *, layout: Any, function: EdgeFunction, implementation: Any) -> Any:
    """On an accelerator the batch becomes an axis of each row. A CPU does as well with one member after the other."""
    params = {"layout": layout, "function": function, "implementation": implementation}
    if jax.default_backend() == "cpu" or any(axis is not None for axis in axes[: layout.num_leaves]):
        return one_by_one(_primitive, args, axes, **params)
    edges, operands = _unpacked(args, layout, function)
    in_axes = [None if axis is None else 0 for axis in axes[layout.num_leaves :]]
    for position, (operand, axis) in enumerate(zip(operands, axes[layout.num_leaves :], strict=True)):
        if axis is not None:
            array = jnp.moveaxis(operand.array, axis, int(operand.place != SHARED))
            operands[position] = Operand.of(operand.place, array)
    batched = jax.vmap(lambda *rows: _called(function, rows), tuple(in_axes))
    return apply(edges, batched, operands, function.outputs), [int(place != SHARED) for place in function.outputs]


def _without_unused(is_used: Sequence[bool], *rest: Any) -> Any:
    """Drops the results that nothing reads, and then the operands that nothing needs."""
    equation = rest[-1]  # From jax 0.12, a list about mutable references comes before it.
    if not any(is_used):
        return [False] * len(equation.invars), None
    function = equation.params["function"]
    jaxpr, is_needed = partial_eval.dce_jaxpr(function.jaxpr.jaxpr, list(is_used))

    def kept(items: Sequence[Any], keeps: Sequence[bool]) -> list[Any]:
        return [item for item, keep in zip(items, keeps, strict=True) if keep]

    function = function._replace(
        jaxpr=type(function.jaxpr)(jaxpr, function.jaxpr.consts),
        inputs=tuple(kept(function.inputs, is_needed)),
        outputs=tuple(kept(function.outputs, is_used)),
    )
    is_read = [True] * equation.params["layout"].num_leaves + list(is_needed)
    return is_read, equation.replace(
        invars=kept(equation.invars, is_read),
        outvars=kept(equation.outvars, is_used),
        params={**equation.params, "function": function},
    )


@dataclass(frozen=True)
class _Call:
    """Outside `jit`, a function is traced anew for each call, and is known again by what it computes."""

    digest: Any
    layout: Any
    implementation: Any
    function: EdgeFunction = field(compare=False)


@functools.lru_cache(MOST_EAGER_PROGRAMS)
def _compiled(call: _Call) -> Callable[..., Any]:
    params = {"layout": call.layout, "function": call.function, "implementation": call.implementation}
    return jax.jit(functools.partial(_primitive.bind, **params))


def _run_eagerly(*args: Any, layout: Any, function: EdgeFunction, implementation: Any) -> Any:
    digest = fingerprint.of_program(function) or object()
    with jax.disable_jit(False):
        return _compiled(_Call(digest, layout, implementation, function))(*args)


_primitive = define("edge_function", _shapes, *(functools.partial(_run, platform) for platform in (None, "cpu", "gpu")))
_primitive.def_impl(_run_eagerly)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
partial_eval.dce_rules[_primitive] = _without_unused
