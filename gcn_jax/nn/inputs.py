"""What a layer is given, made ready for its pure function."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.graph.checks import check_finite, count_nodes
from gcn_jax.nn.memo import remembered
from gcn_jax.operators.adjacency import operator_with_features
from gcn_jax.operators.operator import Operator


def glorot_each(key: jax.Array, shape: tuple[int, ...], dtype: Any = np.float32) -> jax.Array:
    """Glorot's uniform initialiser for a matrix, or for each of a stack of them."""
    limit = (6 / sum(shape[-2:])) ** 0.5
    return jax.random.uniform(key, shape, dtype, -limit, limit)


def plain_operator(graph: GraphsTuple | Operator) -> Operator:
    """Returns the adjacency as it is, with any edge features."""
    return operator_with_features(graph, normalization=None, self_loops="keep")


def operator_of(graph: Any, x: Any, build: Callable[[GraphsTuple], Any], key: Hashable = None) -> Any:
    """Builds a GraphsTuple's operator, checking x along with it; anything else is already an operator.

    The operator is remembered under `key`, by default `build` itself. False is for one that depends on anything else.
    """
    if not isinstance(graph, GraphsTuple):
        return graph
    if x is not None and not isinstance(x, tuple):
        count_nodes(graph, np.shape(x)[0])
        if not isinstance(x, Operator):
            check_finite("features", x)
        # Only a shape can tell the number of nodes inside jit.
        graph = graph._replace(nodes=np.asarray(x) if isinstance(x, list) else x)
    return build(graph) if key is False else remembered(graph, build, key or build)


def accepts(function: Any, keyword: str) -> bool:
    """Whether the function or module can be called with that keyword argument."""
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def feature_count(x: Any, num_nodes: int) -> int:
    x = x[0] if isinstance(x, tuple) else x
    shape = (num_nodes, 0) if x is None else np.shape(x)
    return 1 if len(shape) == 1 else shape[-1] or num_nodes


def receiver_feature_count(x: Any, operator: Operator) -> int:
    return feature_count(x[1], operator.shape[0]) if isinstance(x, tuple) else feature_count(x, operator.shape[1])


def parameter(layer: linen.Module, name: str, *shape: int, init: Callable[..., Any] = glorot_each) -> jax.Array:
    """`layer.param`, which in every call would trace the initialiser just to learn the shape."""
    held: Any = layer.get_variable("params", name) if layer.has_variable("params", name) else None
    return held if getattr(held, "shape", None) == shape else layer.param(name, init, shape)


def zeros(layer: linen.Module, name: str, *shape: int) -> jax.Array:
    return parameter(layer, name, *shape, init=linen.initializers.zeros)


def optional_bias(layer: Any, size: int, name: str = "bias") -> jax.Array | None:
    return zeros(layer, name, size) if layer.use_bias else None


def edge_kernel(layer: linen.Module, operator: Operator, edge_features: Any, width: int) -> jax.Array | None:
    """Returns the weight of the edge features that are given, or else of the operator's, or None if there are none."""
    features = operator.edge_features if edge_features is None else edge_features
    if features is None:
        return None
    return parameter(layer, "edge_kernel", np.shape(features)[1] if np.ndim(features) > 1 else 1, width)
