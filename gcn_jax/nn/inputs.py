"""What a layer is given, made ready for its pure function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.graph.checks import check_finite, count_nodes
from gcn_jax.operators.operator import Operator

glorot = linen.initializers.glorot_uniform()


def operator_of(graph: Any, x: Any, build: Callable[[GraphsTuple], Any]) -> Any:
    """Builds a GraphsTuple's operator, checking x along with it; anything else is already an operator."""
    if not isinstance(graph, GraphsTuple):
        return graph
    if x is not None and not isinstance(x, tuple):
        # Only a shape can tell the number of nodes inside jit.
        graph = graph._replace(nodes=np.zeros((count_nodes(graph, np.shape(x)[0]), 0)))
        if not isinstance(x, Operator):
            check_finite("features", x)
    return build(graph)


def feature_count(x: Any, num_nodes: int) -> int:
    shape = (num_nodes, 0) if x is None else np.shape(x[0] if isinstance(x, tuple) else x)
    return 1 if len(shape) == 1 else shape[-1] or num_nodes


def optional_bias(layer: Any, size: int) -> Any:
    return layer.param("bias", linen.initializers.zeros, (size,)) if layer.use_bias else None
