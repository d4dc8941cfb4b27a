"""Computes the terms that depend on one end of an edge alone once for each node."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.errors import InputError
from gcn_jax.kernels.dense import affine
from gcn_jax.kernels.fused import terms
from gcn_jax.kernels.fused.operation import Operand
from gcn_jax.kernels.fused.program import RECEIVER, SENDER
from gcn_jax.kernels.fused.terms import Term
from gcn_jax.kernels.rows import Pattern, Rows

CHEAP = frozenset({
    "abs", "add", "broadcast_in_dim", "concatenate", "convert_element_type", "eq", "ge", "gt", "integer_pow", "le",
    "lt", "max", "min", "mul", "ne", "neg", "one_minus_square", "pvary", "reshape", "select_n", "slice", "split",
    "square", "squeeze", "stop_gradient", "sub", "transpose",
})  # fmt: skip
"""Repeating these for each edge costs less than gathering another array."""


def with_nodes_first(
    pattern: Pattern, function: Any, operands: Sequence[Operand]
) -> tuple[Callable[..., list[Any]], list[Operand]]:
    """Returns what is left of a traced function for each edge, and its operands."""
    inputs = [Term(operand.aval, frozenset([operand.place])) for operand in operands]
    arrays = {term: operand.array for term, operand in zip(inputs, operands, strict=True)}
    results = terms.expand(function, inputs, final=False)
    costly: set[Term] = set()
    for term in terms.in_order(results):
        if term.step is None:
            continue
        if term.step.name == "psum_invariant" or {"axis_name", "axis_index_groups"} & term.step.params.keys():
            raise InputError("An edge function cannot exchange values between devices. Do that before or after it.")
        if term.step.name not in CHEAP or costly.intersection(term.step.inputs):
            costly.add(term)

    def is_hoisted(term: Term) -> bool:
        if term not in costly or term.sources not in ({SENDER}, {RECEIVER}):
            return False
        assert term.step is not None
        return term.step.name not in CHEAP or term.aval.size <= max(one.aval.size for one in term.step.inputs)

    read = [term for term in terms.in_order(results, is_hoisted) if term in arrays or is_hoisted(term)]
    for place, rows in ((SENDER, pattern.by_sender), (RECEIVER, pattern.by_receiver)):
        hoisted = [term for term in read if term not in inputs and place in term.sources]
        if hoisted:
            arrays.update(zip(hoisted, _for_each_node(hoisted, arrays, rows), strict=True))

    def remainder(*rows: Any) -> list[Any]:
        return list(map(jnp.asarray, terms.evaluate(results, dict(zip(read, rows, strict=True)))))

    return remainder, [Operand(next(iter(term.sources)), arrays[term], term.aval) for term in read]


def _for_each_node(hoisted: Sequence[Term], arrays: dict[Term, Any], rows: Rows) -> list[jax.Array]:
    """A product with a matrix goes to the kernel for tall matrices, and everything else through `vmap`."""
    needed = [term for term in terms.in_order(hoisted) if term.sources]
    known = {term: arrays[term] for term in needed if term.step is None}
    if not all(term.step is None or _is_plain_product(term) for term in needed):
        known = {term: _without_unused(array, rows) for term, array in known.items()}

    def values_of(wanted: Sequence[Term]) -> list[jax.Array]:
        of_node = jax.vmap(lambda *values: terms.evaluate(wanted, dict(zip(known, values, strict=True))))
        return of_node(*known.values())

    for term in filter(_is_plain_product, needed):
        assert term.step is not None
        vector, matrix = term.step.inputs
        known[term] = affine([(values_of([vector])[0], matrix.shared_value())])
    return values_of(hoisted)


def _is_plain_product(term: Term) -> bool:
    """Whether it is `row @ matrix` in float32, at the default precision."""
    if term.step is None or term.step.name != "dot_general" or term.step.params["precision"] is not None:
        return False
    vector, matrix = term.step.inputs
    fits = (vector.aval.ndim, matrix.aval.ndim) == (1, 2) and not matrix.sources
    is_float32 = all(one.aval.dtype == jnp.float32 for one in (term, vector, matrix))
    return fits and is_float32 and term.step.params["dimension_numbers"] == (((0,), (0,)), ((), ()))


def _without_unused(array: jax.Array, rows: Rows) -> jax.Array:
    """A node without edges may hold what the function cannot take, such as a 0 for log, and would spoil the gradient.

    So it gets the row of a node that has some.
    """
    if array.shape[0] == 0:
        return array
    is_used = jnp.diff(rows.offsets) > 0
    stand_in = jax.lax.stop_gradient(array)[jnp.argmax(is_used)]
    return jnp.where(jnp.expand_dims(is_used, range(1, array.ndim)), array, stand_in)
