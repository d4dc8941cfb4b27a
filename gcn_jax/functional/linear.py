"""What every convolution does with its features and weights."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import is_concrete, sum_dtype
from gcn_jax.eager import compiled_if_eager
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import check_finite
from gcn_jax.kernels.dense import add_to_rows, affine
from gcn_jax.operators.features import Features, as_features
from gcn_jax.operators.operator import Operator, as_array, check_rows

F = TypeVar("F", bound=Callable[..., Any])


class Heard(NamedTuple):
    """A neighbour sum, and the weight that is still to be applied to it, if any."""

    x: jax.Array
    weight: jax.Array | None


def takes_vectors(function: F) -> F:
    """Lets x be a vector, which is one feature; one output feature then comes back as a vector too."""

    @functools.wraps(function)
    def wrapped(operator: Any, x: Any, *args: Any, **options: Any) -> Any:
        if isinstance(x, list):
            x = jnp.asarray(x)
        parts = x if isinstance(x, tuple) else (x,)
        if all(getattr(part, "ndim", None) != 1 for part in parts):
            return function(operator, x, *args, **options)
        parts = tuple(part[:, None] if getattr(part, "ndim", None) == 1 else part for part in parts)
        out = function(operator, parts if isinstance(x, tuple) else parts[0], *args, **options)
        return out[:, 0] if getattr(out, "shape", ())[1:] == (1,) else out

    return cast(F, wrapped)


def convolution(function: F, *, by_degrees: bool = False) -> F:
    """Adds `takes_vectors` and `compiled_if_eager`. `by_degrees` is for one that may refuse negative weights."""
    plain = takes_vectors(function)
    compiled = compiled_if_eager(plain)

    @functools.wraps(function)
    def call(operator: Any, x: Any, *args: Any, **options: Any) -> Any:
        # Only concrete values can be refused by name, and X = I would become a constant of the program.
        checked = any(options.get(name) is not None for name in ("edge_features", "coordinates"))
        checked |= (
            by_degrees and isinstance(operator, Operator) and is_concrete(operator.values) and operator.has_negative
        )
        as_it_is = checked or x is None or isinstance(x, list) or getattr(x, "shape", ())[1:] == (0,)
        return (plain if as_it_is else compiled)(operator, x, *args, **options)

    return cast(F, call)


def sender_features(operator: Operator, x: Any) -> Features:
    """The senders' features, checked; x may be a pair (senders' features, receivers' features)."""
    if not isinstance(operator, Operator):
        raise InputError(f"Expected an operator, such as normalized_adjacency(graph), not {type(operator).__name__}.")
    x = as_features(x[0] if isinstance(x, tuple) else x, operator.shape[1], operator.pattern.implementation)
    check_rows("x", x, operator.shape[1], "senders")
    return x


def receiver_features(operator: Operator, x: Any) -> Features:
    """The second of a pair, checked."""
    if not isinstance(x, tuple):
        raise InputError(
            "On a bipartite operator this layer needs x as a pair: the senders' and the receivers' features."
        )
    own = as_features(x[1], operator.shape[0], operator.pattern.implementation)
    check_rows("The receivers' x", own, operator.shape[0], "receivers")
    return own


def project_receivers(operator: Operator, x: Any, weight: jax.Array) -> jax.Array:
    """The receivers' own features times a weight."""
    return project(own_features(operator, x), weight)[: operator.shape[0]]


def with_own_term(operator: Operator, x: Any, weight: jax.Array | None, heard: Heard, bias: Any) -> jax.Array:
    """What the receivers hear, plus X W unless the weight is None, plus b."""
    own = None if weight is None else own_features(operator, x)
    if heard.weight is not None and not isinstance(own, Operator):
        return project_sum([heard] if own is None else [heard, (own, weight)], bias)
    out = heard.x if heard.weight is None else project(heard.x, heard.weight)
    return add_bias(out if weight is None else out + project_receivers(operator, x, weight), bias)


def own_features(operator: Operator, x: Any) -> Features:
    """The receivers' features. Sparse ones cannot be cut, and may have further rows."""
    if isinstance(x, tuple) or operator.bipartite:
        return receiver_features(operator, x)
    x = sender_features(operator, x)
    return x if isinstance(x, Operator) else x[: operator.shape[0]]


def entry_features(operator: Operator, edge_features: Any) -> jax.Array:
    """Rows in the graph's edge order, put into the operator's, with zeros for added loops; by default its own."""
    if edge_features is None:
        if operator.edge_features is None:
            raise InputError("This needs features or coordinates for the edges, of shape (edges, width).")
        return operator.edge_features
    check_finite("edge features", edge_features)
    features, ids = as_array(edge_features), operator.edge_ids
    features = (features[:, None] if features.ndim == 1 else features).astype(sum_dtype(features))
    if features.ndim != 2 or (is_concrete(ids) and np.asarray(ids).max(initial=-1) >= len(features)):
        raise InputError(f"The edge features have shape {features.shape}; give one row for each edge of the graph.")
    rows = jnp.pad(features, ((0, 1), (0, 0)), constant_values=jnp.nan)[jnp.clip(ids, 0, len(features))]
    return jnp.where(ids[:, None] < 0, 0, rows)


def project(x: Features, weight: jax.Array, bias: jax.Array | None = None) -> jax.Array:
    """X W + b, in the type of x, for a weight of shape (features, ...)."""
    return project_sum([(x, weight)], bias)


def project_sum(pairs: Sequence[tuple[Any, Any]], bias: jax.Array | None = None) -> jax.Array:
    """Σ X W + b. Dense features take one pass together."""
    for x, weight in (pair for pair in pairs if pair[0].shape[-1] != pair[1].shape[0]):
        raise InputError(
            f"x has {x.shape[-1]} features, but the weight, of shape {weight.shape}, takes {weight.shape[0]}."
        )
    x, weight = pairs[0]
    if len({None if isinstance(x, Operator) else x.dtype for x, _ in pairs}) > 1 or isinstance(x, Operator):
        if len(pairs) > 1:
            return add_bias(functools.reduce(jnp.add, itertools.starmap(project, pairs)), bias)
        return add_bias((x @ weight).astype(x.values.dtype) if x.values.dtype.itemsize == 2 else x @ weight, bias)
    fused = bias is not None and weight.ndim == 2 and np.shape(bias) == weight.shape[1:]
    flat = [(x.reshape(-1, x.shape[-1]), jnp.asarray(w, x.dtype).reshape(len(w), -1)) for x, w in pairs]
    out = affine(flat, jnp.asarray(bias, x.dtype) if fused else None).reshape(*x.shape[:-1], *weight.shape[1:])
    return out if fused else add_bias(out, bias)


def add_bias(x: jax.Array, bias: jax.Array | None) -> jax.Array:
    return x if bias is None else add_to_rows(x, jnp.asarray(bias, x.dtype))
