"""The forms in which a `Stack` holds what it has prepared from a graph."""

from typing import Any, NamedTuple

import jax
from jraph import GraphsTuple

from gcn_jax.operators.operator import Operator


class Resampled(NamedTuple):
    """Under DropEdge, training draws its operator from the graph, and evaluation keeps the whole one."""

    graph: GraphsTuple
    operator: Any


class Directions(NamedTuple):
    """The operator of a graph, and that of the graph with its edges reversed."""

    along: Any
    against: Any


class _SharedTuple(tuple):
    pass


class _SharedList(list):
    pass


jax.tree_util.register_pytree_node(
    _SharedTuple, lambda items: (tuple(items), None), lambda _, items: _SharedTuple(items)
)
jax.tree_util.register_pytree_node(_SharedList, lambda items: (tuple(items), None), lambda _, items: _SharedList(items))


def for_every_layer(prepared: Any) -> Any:
    """Marks a list or tuple that each layer is to get whole. A plain one holds an operator for each layer."""
    if type(prepared) is tuple:
        return _SharedTuple(prepared)
    return _SharedList(prepared) if type(prepared) is list else prepared


def is_operator(node: Any) -> bool:
    return isinstance(node, Operator)


def first_operator(prepared: Any) -> Operator | None:
    return next(filter(is_operator, jax.tree.leaves(prepared, is_leaf=is_operator)), None)
