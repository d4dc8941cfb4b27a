"""GraphSAGE's layer and model."""

import functools
from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.functional.sage import LSTM, Aggregator, Pool, sage_conv
from gcn_jax.nn.inputs import feature_count, operator_of, optional_bias, parameter, receiver_feature_count, zeros
from gcn_jax.nn.model import Traits, setting
from gcn_jax.nn.stack import NEEDS_TWO_LAYERS, Layer, Stack
from gcn_jax.operators.adjacency import non_negative, operator_with_features
from gcn_jax.operators.operator import Operator


def _neighborhood(aggregator: Aggregator) -> dict[str, Any]:
    # The "gcn" aggregator counts the node itself, once.
    options = {"normalization": None, "self_loops": "remove" if aggregator == "gcn" else "keep"}
    return options | {"weights": False} if aggregator in ("pool", "lstm") else options


def _neighbors(graph: GraphsTuple, aggregator: Aggregator) -> Operator:
    return non_negative(operator_with_features(graph, **_neighborhood(aggregator)))


class SAGEConv(linen.Module):
    """h_i W_self + aggregate(h_j) W_neighbor + b; see `functional.sage_conv`. "gcn" has no W_self.

    `inner_features` is the width of the pooling layer or of the LSTM, by default that of the input. In training the
    LSTM's order is drawn from the "dropout" stream.
    """

    features: int
    aggregator: Aggregator = "mean"
    normalize: bool = False
    use_bias: bool = True
    inner_features: int | None = None
    max_neighbors: int = 25

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None, *, train: bool = False) -> jax.Array:
        operator = operator_of(
            graph, x, lambda graph: _neighbors(graph, self.aggregator), (_neighbors, self.aggregator)
        )
        count = feature_count(x, operator.shape[1])
        width = self.inner_features or count if self.aggregator in ("pool", "lstm") else count

        matrix = functools.partial(parameter, self)
        inner: Pool | LSTM | None = None
        if self.aggregator == "pool":
            inner = Pool(matrix("pool_kernel", count, width), zeros(self, "pool_bias", width))
        elif self.aggregator == "lstm":
            bias = zeros(self, "lstm_bias", 4 * width)
            inner = LSTM(matrix("lstm_kernel", count, 4 * width), matrix("recurrent_kernel", width, 4 * width), bias)
        return sage_conv(
            operator,
            x,
            None
            if self.aggregator == "gcn"
            else matrix("self_kernel", receiver_feature_count(x, operator), self.features),
            matrix("neighbor_kernel", width, self.features),
            optional_bias(self, self.features),
            aggregator=self.aggregator,
            inner=inner,
            normalize=self.normalize,
            max_neighbors=self.max_neighbors,
            key=self.make_rng("dropout") if train and self.aggregator == "lstm" else None,
        )


class SAGE(Stack):
    """A stack of `SAGEConv`. With `l2_normalize`, every hidden layer's rows have length 1."""

    aggregator: Aggregator = setting("mean")
    l2_normalize: bool = setting(False)

    traits = Traits("sage")
    one_hop = True

    @property
    def neighborhood(self) -> dict[str, Any]:
        return _neighborhood(self.aggregator)

    @property
    def depends_on_node_order(self) -> bool:
        return self.aggregator == "lstm"

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return _neighbors(graph, self.aggregator)

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        reasons = super().ineffective_settings()
        if self.aggregator in ("pool", "lstm"):
            reasons.pop("hidden", None)  # It is also the width of the aggregator.
        return reasons | {"l2_normalize": NEEDS_TWO_LAYERS} if not self.hidden_layers else reasons

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        normalize = self.l2_normalize and not layer.last
        convolution = SAGEConv(layer.features, self.aggregator, normalize, self.bias, self.hidden, name=layer.name)
        return convolution(operator, x, train=layer.train)
