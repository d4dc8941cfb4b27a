"""A traced function as a graph of terms, which can be cut apart and evaluated again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

CALLS = frozenset({"jit", "closed_call", "core_call"})
CALLS_WITH_RULES = frozenset({"custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"})
"""These may be opened only once every derivative has been taken."""
ANNOTATIONS = frozenset({"pvary", "psum_invariant", "reshard", "sharding_constraint", "stop_gradient", "copy", "name"})
"""By then these change nothing either. The whole operation has the casts of `shard_map` on its outside."""


@dataclass(frozen=True, eq=False)
class Step:
    """One primitive, applied to terms."""

    name: str
    params: Mapping[str, Any]
    inputs: tuple["Term", ...]
    run: Callable[..., Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Term:
    """An input, a step's result, or a value that all edges share.

    Attributes:
        aval: Its shape and type, for one edge.
        sources: The places of the inputs that it depends on. A shared value has none.
        step: What computes it.
        index: Which of that step's results it is.
        value: If it is shared, an array, or the NumPy scalar that fills it.
    """

    aval: Any
    sources: frozenset[str] = frozenset()
    step: Step | None = None
    index: int = 0
    value: Any = None

    @property
    def is_uniform(self) -> bool:
        return isinstance(self.value, np.generic)

    def shared_value(self) -> Any:
        return jnp.full(self.aval.shape, self.value) if self.is_uniform and self.aval.shape else self.value


def shared(value: Any) -> Term:
    return Term(jax.typeof(value), value=value)


def expand(function: core.ClosedJaxpr, inputs: Sequence[Term], final: bool) -> list[Term]:
    """Returns the function's results. What depends on no edge is computed here and now.

    With `final`, no derivative will be taken any more, so that functions with rules of their own are opened too.
    """
    jaxpr = function.jaxpr
    terms = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(shared, function.consts), *inputs], strict=True))

    def read(atom: Any) -> Term:
        if not isinstance(atom, core.Literal):
            return terms[atom]
        value = np.asarray(atom.val, atom.aval.dtype)  # type: ignore[attr-defined]
        return Term(atom.aval, value=value[()])

    for equation in jaxpr.eqns:
        results = _applied(jaxpr, equation, [read(atom) for atom in equation.invars], final)
        terms.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _applied(jaxpr: Any, equation: Any, inputs: list[Term], final: bool) -> list[Term]:
    name = equation.primitive.name
    avals = [variable.aval for variable in equation.outvars]
    if name in CALLS or (final and name in CALLS_WITH_RULES):
        inner = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
        return expand(inner if isinstance(inner, core.ClosedJaxpr) else core.ClosedJaxpr(inner, ()), inputs, final)
    if final and name in ANNOTATIONS:
        return inputs
    if name in ("broadcast_in_dim", "convert_element_type") and inputs[0].is_uniform:
        return [Term(avals[0], value=inputs[0].value.astype(avals[0].dtype))]

    def run(*values: Any) -> Sequence[Any]:
        variables = [core.Var(atom.aval) for atom in equation.invars]
        alone = jaxpr.replace(
            constvars=[],
            invars=variables,
            outvars=equation.outvars,
            eqns=[equation.replace(invars=variables)],
            effects=equation.effects,
        )
        return jax.core.eval_jaxpr(alone, [], *values)

    sources = frozenset().union(*(term.sources for term in inputs))
    if not sources:
        return list(map(shared, run(*(term.shared_value() for term in inputs))))
    step = Step(name, equation.params, tuple(inputs), run)
    if not final and _multiplies_joined_rows(step):
        return _product_by_parts(step)
    return [Term(aval, sources, step, index) for index, aval in enumerate(avals)]


def _multiplies_joined_rows(step: Step) -> bool:
    if step.name != "dot_general":
        return False
    rows, matrix = step.inputs
    is_joined = rows.step is not None and rows.step.name == "concatenate"
    return is_joined and rows.aval.ndim == 1 and not matrix.sources and bool(step.params["dimension_numbers"][0][0])


def _product_by_parts(step: Step) -> list[Term]:
    """[a, b] W is a W₁ + b W₂, whose terms may each depend on one end of the edge alone."""
    rows, matrix = step.inputs
    assert rows.step is not None
    parts = rows.step.inputs
    axis = step.params["dimension_numbers"][0][1][0]

    def product(whole: jax.Array, *vectors: jax.Array) -> jax.Array:
        blocks = jax.lax.split(whole, [len(vector) for vector in vectors], axis)
        options = {name: step.params[name] for name in ("dimension_numbers", "precision", "preferred_element_type")}
        products = [jax.lax.dot_general(*pair, **options) for pair in zip(vectors, blocks, strict=True)]
        return sum(products[1:], products[0])

    return expand(jax.make_jaxpr(product)(*(term.aval for term in (matrix, *parts))), [matrix, *parts], final=False)


def in_order(terms: Sequence[Term], stops: Callable[[Term], bool] = lambda term: False) -> Iterator[Term]:
    """Yields the terms and all that they depend on, each after its inputs. It does not look behind one that `stops`."""
    seen = set()
    pending = [(term, False) for term in reversed(terms)]
    while pending:
        term, is_ready = pending.pop()
        if is_ready:
            yield term
        elif term not in seen:
            seen.add(term)
            pending.append((term, True))
            if term.step is not None and not stops(term):
                pending.extend((one, False) for one in reversed(term.step.inputs))


def evaluate(terms: Sequence[Term], given: Mapping[Term, Any]) -> list[Any]:
    """Computes the terms with JAX, from the values that are given."""
    values = dict(given)
    results: dict[Step, Sequence[Any]] = {}
    for term in in_order(terms, given.__contains__):
        if term in given:
            continue
        if term.step is None:
            values[term] = term.shared_value()
            continue
        if term.step not in results:
            results[term.step] = term.step.run(*(values[one] for one in term.step.inputs))
        values[term] = results[term.step][term.index]
    return [values[term] for term in terms]
