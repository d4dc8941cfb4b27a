"""GatedGCN, PNA and EdgeConv. The first two use edge features if the graph or the operator has them."""

from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.functional.edge_layers import edge_conv, gated_gcn_conv, pna_conv
from gcn_jax.nn.inputs import (
    edge_kernel,
    feature_count,
    glorot_each,
    operator_of,
    optional_bias,
    parameter,
    plain_operator,
    receiver_feature_count,
)
from gcn_jax.nn.model import Traits
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.operator import Operator

_NEIGHBORHOOD: dict[str, Any] = {"normalization": None, "self_loops": "keep", "weights": False}


class GatedGCNConv(linen.Module):
    """A sum of neighbours through a learnt gate for each edge and feature. See `functional.gated_gcn_conv`."""

    features: int
    normalize: bool = True
    use_bias: bool = True

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None, *, edge_features: Any = None) -> jax.Array:
        operator = operator_of(graph, x, plain_operator)
        sent = feature_count(x, operator.shape[1])
        own = receiver_feature_count(x, operator)
        width = self.features
        return gated_gcn_conv(
            operator,
            x,
            parameter(self, "self_kernel", own, width),
            parameter(self, "value_kernel", sent, width),
            (parameter(self, "sender_kernel", sent, width), parameter(self, "receiver_kernel", own, width)),
            optional_bias(self, width),
            gate_bias=optional_bias(self, width, "gate_bias"),
            edge_features=edge_features,
            edge_weight=edge_kernel(self, operator, edge_features, width),
            normalize=self.normalize,
        )


class PNAConv(linen.Module):
    """Four aggregators under three scalers, of messages `inner_features` wide. See `functional.pna_conv`."""

    features: int
    inner_features: int | None = None
    mean_log_degree: float = 1.0
    use_bias: bool = True

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None, *, edge_features: Any = None) -> jax.Array:
        operator = operator_of(graph, x, plain_operator)
        sent = feature_count(x, operator.shape[1])
        own = receiver_feature_count(x, operator)
        inner = self.inner_features or self.features
        return pna_conv(
            operator,
            x,
            (parameter(self, "sender_kernel", sent, inner), parameter(self, "receiver_kernel", own, inner)),
            parameter(self, "self_kernel", own, self.features),
            parameter(self, "kernel", 3, 4, inner, self.features, init=_glorot_together),
            optional_bias(self, self.features),
            message_bias=optional_bias(self, inner, "message_bias"),
            edge_features=edge_features,
            edge_weight=edge_kernel(self, operator, edge_features, inner),
            mean_log_degree=self.mean_log_degree,
        )


def _glorot_together(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return glorot_each(key, (shape[0] * shape[1] * shape[2], shape[3])).reshape(shape)


class EdgeConv(linen.Module):
    """The maximum of an MLP of [h_i, h_j - h_i], through `inner_features` units. See `functional.edge_conv`."""

    features: int
    inner_features: int | None = None
    use_bias: bool = True

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None) -> jax.Array:
        operator = operator_of(graph, x, plain_operator)
        count = feature_count(x, operator.shape[1])
        inner = self.inner_features or self.features
        return edge_conv(
            operator,
            x,
            parameter(self, "self_kernel", count, inner),
            parameter(self, "offset_kernel", count, inner),
            parameter(self, "kernel", inner, self.features),
            optional_bias(self, self.features),
            hidden_bias=optional_bias(self, inner, "hidden_bias"),
        )


class GatedGCN(Stack):
    """A stack of `GatedGCNConv`."""

    traits = Traits("gated_gcn", reads_edge_features=True)
    one_hop = True

    @property
    def neighborhood(self) -> dict[str, Any]:
        return dict(_NEIGHBORHOOD)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return GatedGCNConv(layer.features, use_bias=self.bias, name=layer.name)(operator, x)


class PNA(Stack):
    """A stack of `PNAConv`. It cannot train on samples, whose degrees are not the graph's."""

    traits = Traits("pna", reads_edge_features=True)
    one_hop = True

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return plain_operator(graph)

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        reasons = super().ineffective_settings()
        reasons.pop("hidden", None)  # It is also the width of every layer's messages.
        return reasons

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return PNAConv(layer.features, self.hidden, use_bias=self.bias, name=layer.name)(operator, x)
