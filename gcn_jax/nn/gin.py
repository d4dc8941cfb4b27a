"""The graph isomorphism network's layer and model."""

from typing import Any

import jax
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.functional.gin import gin_conv
from gcn_jax.functional.inputs import entry_features
from gcn_jax.nn.inputs import feature_count, operator_of, optional_bias, parameter, zeros
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.adjacency import adjacency
from gcn_jax.operators.operator import Operator


def _with_edge_features(graph: GraphsTuple) -> Operator:
    if np.ndim(graph.edges) != 2:
        return adjacency(graph)
    operator = adjacency(graph, weights=False)
    return operator.with_features(entry_features(operator, graph.edges))


class GINConv(linen.Module):
    """MLP((1 + ε) h_i + Σ_j h_j), through `inner_features` units, by default `features`. See `functional.gin_conv`.

    Edge features take part if `graph.edges` is a matrix, or the operator carries some.
    """

    features: int
    inner_features: int | None = None
    learn_epsilon: bool = False
    use_bias: bool = True

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None) -> jax.Array:
        operator = operator_of(graph, x, _with_edge_features)
        count, inner, edges = (
            feature_count(x, operator.shape[1]),
            self.inner_features or self.features,
            operator.edge_features,
        )
        hidden = gin_conv(
            operator,
            x,
            parameter(self, "kernel", count, inner),
            optional_bias(self, inner),
            epsilon=zeros(self, "epsilon") if self.learn_epsilon else 0.0,
            edge_weight=None if edges is None else parameter(self, "edge_kernel", edges.shape[1], count),
        )
        return Linear(self.features, self.use_bias, name="output")(jax.nn.relu(hidden))


class GIN(Stack):
    """A stack of `GINConv`, with ε = 0."""

    known_as = "gin"
    one_hop = True
    takes_edge_features = True

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return _with_edge_features(graph) if isinstance(graph, GraphsTuple) else graph

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return GINConv(layer.features, self.hidden, use_bias=self.bias, name=layer.name)(operator, x)
