"""What the operation is made of: a function of one edge, where its inputs come from and where its results go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from gcn_jax.kernels.fused import terms
from gcn_jax.kernels.fused.terms import Term
from gcn_jax.kernels.rows import Rows

# The places of an array's rows. A result at RECEIVER or SHARED is a sum, and one at SENDER does not exist.
SENDER = "sender"
RECEIVER = "receiver"
ENTRY = "entry"  # In the operator's order.
EDGE = "edge"  # In the graph's order. A loop that the operator has added reads zeros.
SHARED = "shared"  # The same for every edge.
MAXIMUM = "maximum"  # Over a receiver's entries, or 0.
ARGMAX = "argmax"  # The first entry that has the maximum, or the number of entries.

_LINEAR = frozenset({"transpose", "reshape", "squeeze", "broadcast_in_dim", "neg", "add", "add_any", "sub"})


class EdgeFunction(NamedTuple):
    """A traced function of one edge, with the place of each input and of each result."""

    jaxpr: core.ClosedJaxpr
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    num_edges: int | None


class Result(NamedTuple):
    """A term that is stored or reduced. With a `factor`, it is the outer product of the two."""

    place: str
    term: Term
    factor: Term | None = None

    @property
    def terms(self) -> list[Term]:
        return [self.term] if self.factor is None else [self.term, self.factor]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(size for term in self.terms for size in term.aval.shape)


@dataclass(frozen=True)
class Program:
    """An edge function with its operands, ready for a back end.

    Attributes:
        operands: The place and the whole array of each input that is not shared.
        results: What the back end computes.
        outputs: The function's own results. Sums of outer products are a few linear steps away from `results`.
        behind: For each of `results`, the term of `outputs` or behind them that it stands for.
    """

    operands: dict[Term, tuple[str, Any]]
    results: list[Result]
    outputs: list[Result]
    behind: list[Term]
    num_edges: int | None

    @classmethod
    def of(cls, function: EdgeFunction, arrays: Sequence[Any]) -> "Program":
        inputs = []
        operands = {}
        for place, array, aval in zip(function.inputs, arrays, function.jaxpr.in_avals, strict=True):
            inputs.append(terms.shared(array) if place == SHARED else Term(aval, frozenset([place])))
            if place != SHARED:
                operands[inputs[-1]] = place, array
        outputs = list(map(Result, function.outputs, terms.expand(function.jaxpr, inputs, final=True)))
        wanted = dict.fromkeys((output.place, term) for output in outputs for term in _summands(output))
        results = [
            Result(place, *_factors(term)) if place == SHARED and _is_outer(term) else Result(place, term)
            for place, term in wanted
        ]
        used = set(terms.in_order([term for result in results for term in result.terms]))
        operands = {term: operand for term, operand in operands.items() if term in used}
        return cls(operands, results, outputs, [term for _, term in wanted], function.num_edges)

    @property
    def computed(self) -> list[Term]:
        """The terms that are computed for each edge."""
        return [term for result in self.results for term in result.terms]

    def shapes(self, rows: Rows) -> list[jax.ShapeDtypeStruct]:
        return [
            result_shape(result.place, result.row_shape, term.aval.dtype, rows, self.num_edges)
            for result, term in zip(self.results, self.behind, strict=True)
        ]

    def finished(self, arrays: Sequence[jax.Array]) -> list[jax.Array]:
        """Turns the arrays of `results` into those of `outputs`."""
        found = {}
        for result, term, array in zip(self.results, self.behind, arrays, strict=True):
            if result.factor is not None and term.step is not None and result.term is not term.step.inputs[0]:
                axes = range(result.term.aval.ndim)
                array = jnp.moveaxis(array, axes, [axis - len(axes) for axis in axes])
            found[result.place, term] = array
        totals = {term: array for (place, term), array in found.items() if place == SHARED}
        return [
            terms.evaluate([term], totals)[0] if place == SHARED else found[place, term]
            for place, term, _ in self.outputs
        ]


def result_shape(place: str, row_shape: Any, dtype: Any, rows: Rows, num_edges: int | None) -> jax.ShapeDtypeStruct:
    leading = {SHARED: (), ENTRY: rows.columns.shape, EDGE: (num_edges,)}.get(place, (rows.count,))
    return jax.ShapeDtypeStruct((*leading, *row_shape), np.int32 if place == ARGMAX else dtype)


def _is_outer(term: Term) -> bool:
    """The gradient of a matrix is a sum of such products, of which none needs to exist by itself."""
    if term.step is None or term.step.name != "dot_general":
        return False
    return not any(axes for pair in term.step.params["dimension_numbers"] for axes in pair)


def _factors(outer: Term) -> list[Term]:
    """The longer one comes last, since kernels hold it in vectors."""
    assert outer.step is not None
    return sorted(outer.step.inputs, key=lambda term: term.aval.size)


def _summands(output: Result) -> list[Term]:
    """Returns the terms to reduce over the edges. Linear steps that follow an outer product can wait for its sum."""

    def ends(term: Term) -> bool:
        return term.step is None or term.step.name not in _LINEAR

    found = [term for term in terms.in_order([output.term], ends) if ends(term)]
    return found if output.place == SHARED and any(map(_is_outer, found)) else [output.term]
