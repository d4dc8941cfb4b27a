"""The graph isomorphism network's layer and model."""

from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.functional.gin import gin_conv
from gcn_jax.nn.inputs import edge_kernel, feature_count, operator_of, optional_bias, parameter, plain_operator, zeros
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Traits
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.operator import Operator


class GINConv(linen.Module):
    """MLP((1 + ε) h_i + Σ_j h_j), through `inner_features` units, by default `features`. See `functional.gin_conv`.

    It is GINE if it is given `edge_features`, if `graph.edges` is a matrix, or if the operator carries some.
    """

    features: int
    inner_features: int | None = None
    learn_epsilon: bool = False
    use_bias: bool = True

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None, *, edge_features: Any = None) -> jax.Array:
        operator = operator_of(graph, x, plain_operator)
        count = feature_count(x, operator.shape[1])
        inner = self.inner_features or self.features
        hidden = gin_conv(
            operator,
            x,
            parameter(self, "kernel", count, inner),
            optional_bias(self, inner),
            epsilon=zeros(self, "epsilon") if self.learn_epsilon else 0.0,
            edge_features=edge_features,
            edge_weight=edge_kernel(self, operator, edge_features, count),
        )
        return Linear(self.features, self.use_bias, name="output")(jax.nn.relu(hidden))


class GINEConv(GINConv):
    """MLP((1 + ε) h_i + Σ_j ReLU(h_j + e_ij W_e)) (Hu et al. 2020): `GINConv` that insists on edge features."""

    def __call__(self, graph: GraphsTuple | Operator, x: Any = None, *, edge_features: Any = None) -> jax.Array:
        operator = operator_of(graph, x, plain_operator)
        if edge_features is None and operator.edge_features is None:
            raise InputError("GINEConv needs edge features; pass edge_features=, or use GINConv.")
        return super().__call__(operator, x, edge_features=edge_features)


class GIN(Stack):
    """A stack of `GINConv`, with ε = 0."""

    traits = Traits("gin", reads_edge_features=True)
    one_hop = True

    @property
    def neighborhood(self) -> dict[str, Any]:
        return {"normalization": None, "self_loops": "keep"}

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return plain_operator(graph) if isinstance(graph, GraphsTuple) else graph

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        reasons = super().ineffective_settings()
        reasons.pop("hidden", None)  # It is also the inner width of every layer.
        return reasons

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return GINConv(layer.features, self.hidden, use_bias=self.bias, name=layer.name)(operator, x)
