"""What a model's class says about how it may be called. The trainer checks these claims for users' own classes."""

import dataclasses
import inspect
from typing import Any

from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import is_zero
from gcn_jax.nn.inputs import accepts
from gcn_jax.nn.model import Model, setting_of
from gcn_jax.nn.nnx import NNXModel
from gcn_jax.nn.prepared import for_every_layer
from gcn_jax.nn.stack import Stack
from gcn_jax.operators.adjacency import operator_with_features


def prepare_graph(module: linen.Module, graph: GraphsTuple) -> Any:
    """Returns what the module is called with in place of the graph."""
    if isinstance(module, Stack):
        return for_every_layer(module.prepare(graph))
    if isinstance(module, Model):
        return module.prepare(graph)
    for name in ("prepare", "operator"):
        if _has_method(module, name):
            return getattr(module, name)(graph)
    return operator_with_features(graph)


def takes_blocks(module: Any) -> bool:
    """Whether the model claims that each layer computes its receivers' rows from one block."""
    if not (isinstance(module, Stack) and module.one_hop):
        return False
    sees_all_nodes = module.norm == "batch" or module.virtual_node
    return not sees_all_nodes and is_zero(module.edge_dropout) and not module.both_directions


def can_sample(module: Any) -> bool:
    """Whether the layers take blocks, and no subclass has replaced the operator that `neighborhood` describes."""
    if not takes_blocks(module):
        return False
    hooks = {"neighborhood", "operator", "prepare"}
    latest = next(vars(kind) for kind in type(module).__mro__ if hooks & vars(kind).keys())
    return "neighborhood" in latest


def has_first_hop(module: Any) -> bool:
    """Whether the first layer starts with a propagation that has no weights and no randomness."""
    if not (isinstance(module, Stack) and _has_method(module, "propagate")):
        return False
    if (
        module.input_layer
        or module.linear_residual
        or module.node_categories
        or setting_of(module, "use_edge_features")
    ):
        return False
    input_dropout = module.dropout if module.input_dropout is None else module.input_dropout
    return is_zero(input_dropout) and is_zero(module.edge_dropout) and not module.both_directions


def takes_node_mask(module: linen.Module) -> bool:
    return accepts(module.kind.__call__ if isinstance(module, NNXModel) else module, "node_mask")


def _has_method(module: linen.Module, name: str) -> bool:
    is_field = any(field.name == name for field in dataclasses.fields(module))
    return not is_field and inspect.isroutine(getattr(type(module), name, None))
