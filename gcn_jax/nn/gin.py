"""The graph isomorphism network's layer and model."""

import functools
from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.functional.gin import gin_conv
from gcn_jax.nn.inputs import feature_count, operator_of, optional_bias, parameter, zeros
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Traits
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.adjacency import operator_with_features
from gcn_jax.operators.operator import Operator

_with_edge_features = functools.partial(operator_with_features, normalization=None, self_loops="keep")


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
        count = feature_count(x, operator.shape[1])
        inner = self.inner_features or self.features
        edges = operator.edge_features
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

    traits = Traits("gin", reads_edge_features=True)
    one_hop = True

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return _with_edge_features(graph) if isinstance(graph, GraphsTuple) else graph

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        reasons = super().ineffective_settings()
        reasons.pop("hidden", None)  # It is also the inner width of every layer.
        return reasons

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return GINConv(layer.features, self.hidden, use_bias=self.bias, name=layer.name)(operator, x)
