"""The graph convolutional network of Kipf & Welling (2017)."""

from collections.abc import Callable
from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.functional.edge_layers import gcn_edge_conv
from gcn_jax.functional.gcn import gcn_conv
from gcn_jax.nn.inputs import edge_kernel, feature_count, operator_of, optional_bias, parameter
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Traits, setting
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.adjacency import Normalization, normalized_adjacency, operator_with_features
from gcn_jax.operators.edge_list import SelfLoops
from gcn_jax.operators.operator import Operator


class GCNConv(linen.Module):
    """Â X W + b: (senders, features in) to (receivers, `features`). Without `use_weight`, Â X + b.

    With `use_edge_features` it is `functional.gcn_edge_conv`, on a matrix in `graph.edges` or the operator's features.
    """

    features: int | None = None
    use_bias: bool = True
    use_weight: bool = True
    use_edge_features: bool = False

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None) -> jax.Array:
        operator = operator_of(graph, x, operator_with_features if self.use_edge_features else normalized_adjacency)
        count = feature_count(x, operator.shape[1])
        out = self.features if self.use_weight and self.features is not None else count
        if self.use_edge_features:
            edge_weight = edge_kernel(self, operator, None, out)
            if edge_weight is None or not self.use_weight:
                raise InputError(
                    "use_edge_features needs use_weight, and a graph with a row of features for each edge."
                )
            return gcn_edge_conv(
                operator, x, parameter(self, "kernel", count, out), edge_weight, optional_bias(self, out)
            )
        weight = parameter(self, "kernel", count, out) if self.use_weight else None
        return gcn_conv(operator, x, weight, optional_bias(self, out))


class GCN(Stack):
    """Â ReLU(Â X W₀) W₁, to any depth. See `normalized_adjacency` for `normalization` and `self_loops`."""

    normalization: Normalization = setting("symmetric")
    self_loops: SelfLoops = setting("fill")
    use_edge_features: bool | None = setting(None, kw_only=True)

    traits = Traits("gcn")
    one_hop = True

    @property
    def neighborhood(self) -> dict[str, Any]:
        return {"normalization": self.normalization, "self_loops": self.self_loops}

    @linen.nowrap
    def propagate(self, operator: Operator, x: jax.Array) -> jax.Array:
        return operator @ x

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        if operator is None:
            return Linear(layer.features, self.bias, name=layer.name)(x)
        if not self.use_edge_features:
            return GCNConv(layer.features, self.bias, name=layer.name)(operator, x)
        # These messages end in a ReLU, which outputs must not.
        convolution = GCNConv(self.hidden if layer.last else layer.features, self.bias, True, True, name=layer.name)
        out = convolution(operator, x)
        return Linear(layer.features, self.bias, name=f"linear_{layer.name}")(out) if layer.last else out


class RuleGCN(GCN):
    """A GCN that propagates by `rule(graph)`."""

    rule: Callable[[GraphsTuple], Operator] = normalized_adjacency

    traits = Traits(
        reads_edge_features=True, unused=("normalization", "self_loops", "edge_dropout", "use_edge_features")
    )
    one_hop = True
    propagate = GCN.propagate

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        operator = self.rule(graph)
        if not isinstance(operator, Operator):
            raise InputError(f"A propagation rule must return an Operator, not {type(operator).__name__}.")
        return operator
