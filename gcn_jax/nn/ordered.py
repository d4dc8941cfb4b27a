"""The fixed-neighbourhood layer and model."""

from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.functional.ordered import ordered_conv, ordered_neighbors
from gcn_jax.nn.inputs import feature_count, operator_of, optional_bias, parameter
from gcn_jax.nn.model import Traits, setting
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.operator import Operator


class OrderedConv(linen.Module):
    """One weight matrix for a node and one for each of its most similar `neighbors`; see `ordered_neighbors`."""

    features: int
    neighbors: int = 5
    use_bias: bool = True

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None) -> jax.Array:
        operator = operator_of(graph, x, lambda graph: ordered_neighbors(graph, self.neighbors), False)
        kernel = parameter(self, "kernel", self.neighbors + 1, feature_count(x, operator.shape[1]), self.features)
        return ordered_conv(operator, x, kernel, optional_bias(self, self.features))


class OrderedNet(Stack):
    """A stack of `OrderedConv`, all in the order that the input features or the weights give."""

    neighbors: int = setting(5)

    traits = Traits("ordered", unused=("edge_dropout",))
    one_hop = True

    @property
    def depends_on_node_order(self) -> bool:
        return True

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return ordered_neighbors(graph, self.neighbors)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return OrderedConv(layer.features, self.neighbors, self.bias, name=layer.name)(operator, x)
