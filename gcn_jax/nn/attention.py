"""Graph attention layers and models."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array, is_zero
from gcn_jax.functional.attention import AttentionDropout, gat_conv, gatv2_conv
from gcn_jax.functional.inputs import entry_features, takes_vectors
from gcn_jax.functional.linear import add_bias, project_receivers
from gcn_jax.nn.inputs import (
    feature_count,
    glorot_each,
    operator_of,
    optional_bias,
    parameter,
    receiver_feature_count,
    zeros,
)
from gcn_jax.nn.model import Traits, setting
from gcn_jax.nn.stack import NEEDS_TWO_LAYERS, Layer, Stack
from gcn_jax.operators.adjacency import normalized_adjacency
from gcn_jax.operators.operator import Operator

_NEIGHBORHOOD: dict[str, Any] = {"normalization": None, "self_loops": "fill", "weights": False}
_looped = functools.partial(normalized_adjacency, **_NEIGHBORHOOD)


def _glorot_heads(key: jax.Array, shape: tuple[int, int, int]) -> jax.Array:
    """(inputs, heads, features), each head initialised as a matrix of its own."""
    return glorot_each(key, (shape[1], shape[0], shape[2])).swapaxes(0, 1)


class GATConv(linen.Module):
    """Graph attention: (senders, features in) to (receivers, `heads` × `features`). See `functional.gat_conv`.

    Attributes:
        features: The width of each head.
        heads: How many.
        concat: Join the heads; otherwise average them.
        negative_slope: The LeakyReLU's.
        input_dropout: The rate on the features. Like the next two, it has a mask of its own for each head.
        attention_dropout: The rate on the attention weights.
        value_dropout: The rate on W h, after the scores are computed.
        residual: Add a linear map of the receivers' features.
        use_bias: Add a bias to the result.
        score_bias: Give both terms of the score a bias, as the paper's code does.
        share_weights: Use one W for senders and receivers. Features that come as a pair always get two.
    """

    features: int
    heads: int = 1
    concat: bool = True
    negative_slope: float = 0.2
    input_dropout: Array = 0.0
    attention_dropout: Array = 0.0
    value_dropout: Array = 0.0
    residual: bool = False
    use_bias: bool = True
    score_bias: bool = False
    share_weights: bool = True

    @linen.compact
    def __call__(
        self,
        graph: GraphsTuple | Operator,
        x: Any = None,
        *,
        edge_features: Any = None,
        train: bool = False,
        return_attention: bool = False,
    ) -> Any:
        """`edge_features` are (edges, width). With `return_attention`, returns the result and an `Attention`."""
        operator, attention = operator_of(graph, x, _looped), []
        counts = feature_count(x, operator.shape[1]), receiver_feature_count(x, operator)
        rates = self.input_dropout, self.attention_dropout, self.value_dropout
        has_edge_features = edge_features is not None or operator.edge_features is not None

        @takes_vectors
        def apply(operator: Operator, x: Any) -> jax.Array:
            out = self.attend(
                operator,
                x,
                self.heads_param("kernel", counts[0]),
                entry_features(operator, edge_features).shape[1] if has_edge_features else None,
                receiver_weight=None
                if self.share_weights and not isinstance(x, tuple)
                else self.heads_param("receiver_kernel", counts[1]),
                edge_features=edge_features,
                negative_slope=self.negative_slope,
                drop=AttentionDropout(self.make_rng("dropout"), *rates)
                if train and not all(map(is_zero, rates))
                else None,
                return_attention=return_attention,
            )
            if return_attention:
                out, weights = out
                attention.append(weights)
            out = jax.lax.collapse(out, 1) if self.concat else out.mean(axis=1)
            if self.residual:
                out += project_receivers(operator, x, parameter(self, "residual_kernel", counts[1], out.shape[1]))
            return add_bias(out, optional_bias(self, out.shape[1]))

        out = apply(operator, x)
        return (out, *attention) if return_attention else out

    def attend(self, operator: Operator, x: Any, weight: jax.Array, edge_width: int | None, **options: Any) -> Any:
        vectors = self.vector_param("sender_vector"), self.vector_param("receiver_vector")
        if self.score_bias:
            options["score_bias"] = zeros(self, "score_bias", 2, self.heads).sum(axis=0)
        if edge_width:
            options["edge_vector"] = jnp.sum(
                self.heads_param("edge_kernel", edge_width) * self.vector_param("edge_vector"), axis=-1
            )
        return gat_conv(operator, x, weight, *vectors, **options)

    def heads_param(self, name: str, inputs: int) -> jax.Array:
        return parameter(self, name, inputs, self.heads, self.features, init=_glorot_heads)

    def vector_param(self, name: str) -> jax.Array:
        return parameter(
            self, name, self.heads, self.features, init=lambda key, shape: glorot_each(key, (*shape, 1))[..., 0]
        )


class GATv2Conv(GATConv):
    """`GATConv` with GATv2's score, a · LeakyReLU(W_r h_i + W h_j); `score_bias` has no part in it."""

    share_weights: bool = False

    def attend(self, operator: Operator, x: Any, weight: jax.Array, edge_width: int | None, **options: Any) -> Any:
        edge_weight = self.heads_param("edge_kernel", edge_width) if edge_width else None
        return gatv2_conv(operator, x, weight, self.vector_param("vector"), edge_weight=edge_weight, **options)


class GAT(Stack):
    """A stack of `GATConv` with ELU: `heads` heads of width `hidden`, joined, then `output_heads`, averaged.

    With `dropout_per_head`, as in the paper, each head drops its input under a mask of its own. Applied with
    `mutable="attention"`, the model also returns a {name: `Attention`} for each layer, under "layers".
    """

    hidden: int = 8
    heads: int = setting(8)
    output_heads: int = setting(1)
    negative_slope: float = setting(0.2)
    attention_dropout: Array = setting(0.0, traced=True, static_at_zero=True)
    value_dropout: Array = setting(0.0, traced=True, static_at_zero=True)
    dropout_per_head: bool = setting(False)
    use_edge_features: bool | None = setting(None, kw_only=True)

    traits = Traits("gat")
    activation = "elu"
    one_hop = True
    convolution: ClassVar[type[GATConv]] = GATConv

    @property
    def neighborhood(self) -> dict[str, Any]:
        return dict(_NEIGHBORHOOD)

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        reasons = super().ineffective_settings()
        if self.hidden_layers == self.layers:
            reasons["output_heads"] = "a linear layer gives the outputs"
        return reasons if self.hidden_layers or self.input_layer else reasons | {"heads": NEEDS_TWO_LAYERS}

    @property
    def hidden_width(self) -> int:
        return self.hidden * self.heads

    @property
    def layers_drop_input(self) -> bool:
        return self.dropout_per_head

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        shown = self.is_mutable_collection("attention") and not self.is_initializing()
        out = self.convolution(
            layer.features,
            self.output_heads if layer.last else self.heads,
            concat=not layer.last,
            negative_slope=self.negative_slope,
            input_dropout=layer.dropout if self.dropout_per_head else 0.0,
            attention_dropout=self.attention_dropout,
            value_dropout=self.value_dropout,
            use_bias=self.bias,
            score_bias=self.bias,
            name=layer.name,
        )(operator, x, train=layer.train, return_attention=shown)
        if shown:
            self.sow("attention", "layers", {layer.name: out[1]})
        return out[0] if shown else out


class GATv2(GAT):
    """`GAT` made of `GATv2Conv`."""

    traits = Traits("gatv2")
    convolution = GATv2Conv
