"""The graph-blind baseline."""

from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.graph.build import from_edges
from gcn_jax.graph.checks import count_nodes
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Traits
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.adjacency import adjacency
from gcn_jax.operators.operator import Operator


class MLP(Stack):
    """ReLU(X W₀) W₁, to any depth: a GCN that never looks at an edge."""

    traits = Traits("mlp", unused=("edge_dropout", "both_directions"))
    one_hop = True

    @property
    def neighborhood(self) -> dict[str, Any]:
        return {"normalization": None, "self_loops": "add", "edges": False}

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return adjacency(from_edges([], [], num_nodes=count_nodes(graph)), self_loops="add")

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return Linear(layer.features, self.bias, name=layer.name)(x)[: operator.shape[0]]
