"""Graphs made from other graphs. These run on the host."""

from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.graph.build import require_concrete
from gcn_jax.graph.checks import checked_ends, checked_indices, count_nodes


class Subgraph(NamedTuple):
    """A part of a graph, with the number that each of its nodes and edges has in the whole."""

    graph: GraphsTuple
    node_ids: np.ndarray
    edge_ids: np.ndarray


def subgraph(graph: GraphsTuple, nodes: Any) -> Subgraph:
    """Returns one graph of these nodes, in the order given, and of the edges among them, with all their features.

    Args:
        graph: One graph or a batch.
        nodes: Distinct node numbers, or a boolean for each node.

    >>> from gcn_jax import from_edges
    >>> part = subgraph(from_edges([0, 1, 2], [1, 2, 0]), [2, 1])
    >>> print(part.graph.senders, part.graph.receivers, part.edge_ids)
    [1] [0] [1]
    """
    senders, receivers, count = _ends(graph)
    node_ids = _node_ids(nodes, count)
    numbers = np.full(count, -1, np.int32)
    numbers[node_ids] = np.arange(len(node_ids))
    senders = numbers[senders]
    receivers = numbers[receivers]
    edge_ids = np.flatnonzero((senders >= 0) & (receivers >= 0))
    part = GraphsTuple(
        nodes=_rows(graph.nodes, node_ids),
        edges=_rows(graph.edges, edge_ids),
        senders=senders[edge_ids],
        receivers=receivers[edge_ids],
        globals=graph.globals if np.size(graph.n_node) == 1 else None,
        n_node=np.array([len(node_ids)], np.int32),
        n_edge=np.array([len(edge_ids)], np.int32),
    )
    return Subgraph(part, node_ids, edge_ids)


def k_hop_subgraph(graph: GraphsTuple, nodes: Any, hops: int) -> Subgraph:
    """Returns the `subgraph` of all nodes whose messages reach these within so many hops. The given nodes come first.

    >>> from gcn_jax import from_edges
    >>> print(k_hop_subgraph(from_edges([0, 1, 2], [1, 2, 3]), [3], 2).node_ids)
    [3 2 1]
    """
    if not isinstance(hops, int | np.integer) or hops < 0:
        raise InputError(f"hops is {hops!r}; it must be an integer from 0.")
    senders, receivers, count = _ends(graph)
    rings = [_node_ids(nodes, count)]
    is_reached = np.zeros(count, bool)
    while len(rings) <= hops and len(rings[-1]):
        is_reached[rings[-1]] = True
        rings.append(np.unique(senders[is_reached[receivers] & ~is_reached[senders]]))
    return subgraph(graph, np.concatenate(rings))


def add_virtual_node(graph: GraphsTuple) -> GraphsTuple:
    """Gives each graph a last node that is joined both ways to all its others (Gilmer et al. 2017).

    The new nodes and edges have features of 0, and weights of 1. The new edges follow each graph's own.

    >>> from gcn_jax import from_edges
    >>> print(add_virtual_node(from_edges([0], [1])).receivers)
    [1 2 2 0 1]
    """
    senders, receivers, count = _ends(graph)
    n_node, n_edge = (np.asarray(counts, np.int32).reshape(-1) for counts in (graph.n_node, graph.n_edge))
    graphs = np.arange(len(n_node))
    owners = np.repeat(graphs, n_node)
    renumbered = np.arange(count) + owners
    virtual = (np.cumsum(n_node) + graphs)[owners]
    edge_order = np.argsort(np.concatenate([np.repeat(graphs, n_edge), owners, owners]), kind="stable")
    node_order = np.argsort(np.concatenate([owners, graphs]), kind="stable")

    def extended(array: Any, added: int, order: np.ndarray, fill: int) -> Any:
        if scipy.sparse.issparse(array):
            blank = scipy.sparse.csr_array((added, array.shape[1]), dtype=array.dtype)
            return scipy.sparse.vstack([array, blank], "csr")[order]
        return np.concatenate([array, np.full((added, *array.shape[1:]), fill, array.dtype)])[order]

    return graph._replace(
        nodes=jax.tree.map(lambda array: extended(array, len(graphs), node_order, 0), graph.nodes),
        edges=jax.tree.map(lambda array: extended(array, 2 * count, edge_order, int(array.ndim == 1)), graph.edges),
        senders=np.concatenate([renumbered[senders], renumbered, virtual], dtype=np.int32)[edge_order],
        receivers=np.concatenate([renumbered[receivers], virtual, renumbered], dtype=np.int32)[edge_order],
        n_node=n_node + 1,
        n_edge=n_edge + 2 * n_node,
    )


def _ends(graph: GraphsTuple) -> tuple[np.ndarray, np.ndarray, int]:
    require_concrete(graph)
    count = count_nodes(graph)
    senders, receivers, _ = checked_ends(graph, count)
    return senders, receivers, count


def _node_ids(nodes: Any, count: int) -> np.ndarray:
    nodes = np.atleast_1d(nodes)
    if nodes.dtype == bool and nodes.shape == (count,):
        nodes = np.flatnonzero(nodes)
    message = f"nodes must be distinct numbers from 0 to {count - 1}, or {count} booleans."
    try:
        nodes = checked_indices(nodes, nodes, (count, count))[0]
    except InputError:
        raise InputError(message) from None
    if len(np.unique(nodes)) < len(nodes):
        raise InputError(message)
    return nodes


def _rows(tree: Any, ids: np.ndarray) -> Any:
    return jax.tree.map(lambda array: (array.tocsr() if scipy.sparse.issparse(array) else np.asarray(array))[ids], tree)
