"""What a convolution is given, checked and in one form."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import check_real, is_concrete, sum_dtype
from gcn_jax.eager import compiled_if_eager
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import check_finite
from gcn_jax.operators.features import Features, as_features
from gcn_jax.operators.operator import Operator, as_array, check_rows


def takes_vectors[F: Callable[..., Any]](function: F) -> F:
    """Lets x be a vector, which is one feature; one output feature then comes back as a vector too."""

    @functools.wraps(function)
    def wrapped(operator: Any, x: Any, *args: Any, **options: Any) -> Any:
        if isinstance(x, list):
            x = jnp.asarray(x)
        check_real("x", x)
        check_real("The operator or a weight", (operator, args, options))
        parts = x if isinstance(x, tuple) else (x,)
        if all(getattr(part, "ndim", None) != 1 for part in parts):
            return function(operator, x, *args, **options)
        parts = tuple(part[:, None] if getattr(part, "ndim", None) == 1 else part for part in parts)
        out = function(operator, parts if isinstance(x, tuple) else parts[0], *args, **options)
        return out[:, 0] if getattr(out, "shape", ())[1:] == (1,) else out

    return cast(F, wrapped)


def convolution[F: Callable[..., Any]](function: F, *, by_degrees: bool = False) -> F:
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
        carried = operator.edge_features
        return carried if jnp.issubdtype(carried.dtype, jnp.floating) else carried.astype(sum_dtype(carried))
    check_finite("edge features", edge_features)
    features, ids = as_array(edge_features), operator.edge_ids
    features = (features[:, None] if features.ndim == 1 else features).astype(sum_dtype(features))
    if features.ndim != 2 or (is_concrete(ids) and np.asarray(ids).max(initial=-1) >= features.shape[0]):
        raise InputError(f"The edge features have shape {features.shape}; give one row for each edge of the graph.")
    rows = jnp.pad(features, ((0, 1), (0, 0)), constant_values=jnp.nan)[jnp.clip(ids, 0, features.shape[0])]
    return jnp.where(ids[:, None] < 0, 0, rows)
