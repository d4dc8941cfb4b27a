"""Graphs from and to other libraries. Edges keep their direction, and nodes their order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges
from gcn_jax.graph.checks import checked_ends, count_nodes


def from_edge_index(
    edge_index: Any, x: Any = None, edge_weight: Any = None, *, num_nodes: int | None = None, edge_attr: Any = None
) -> GraphsTuple:
    """From PyG's (2, edges) senders and receivers. Weights may be a column, and `edge_attr` holds edge features.

    Tensors must be on the CPU.
    """
    ends = np.asarray(edge_index)
    if ends.ndim != 2 or len(ends) != 2:
        raise InputError(f"edge_index has shape {ends.shape}, but must be (2, edges); transpose a list of pairs.")
    return from_edges(*ends, num_nodes=num_nodes, nodes=x, weights=as_weights(edge_weight), edge_features=edge_attr)


def as_weights(weights: Any) -> Any:
    """Weights of shape (edges, 1) as (edges,), and anything else as it is."""
    return np.reshape(weights, -1) if np.shape(weights)[1:] == (1,) else weights


def from_scipy(matrix: Any, *, nodes: Any = None) -> GraphsTuple:
    """`matrix[i, j]` is the weight of the edge i -> j, as in `scipy.sparse.csgraph`. Weights of all 1 become None."""
    if len(shape := np.shape(matrix)) != 2 or shape[0] != shape[1]:
        raise InputError(f"The matrix has shape {shape}, but must be square; for two sets of nodes, use bipartite.")
    rows = scipy.sparse.csr_array(matrix, copy=True)
    rows.sum_duplicates()
    if not rows.data.all():
        rows.eliminate_zeros()
    entries = rows.tocoo(copy=False)
    weights = None if np.all(entries.data == 1) else entries.data
    return from_edges(entries.row, entries.col, num_nodes=shape[0], nodes=nodes, weights=weights)


def to_scipy(graph: GraphsTuple) -> scipy.sparse.csr_array:
    """The inverse of `from_scipy`, and so the transpose of `adjacency(graph)`. Repeated edges add up."""
    senders, receivers, weights = _weighted_edges(graph)
    weights = np.ones(len(senders), np.float32) if weights is None else weights
    return scipy.sparse.csr_array((weights, (senders, receivers)), shape=(count_nodes(graph),) * 2)


def from_networkx(graph: Any, *, features: str | Sequence[str] = (), weight: str | None = "weight") -> GraphsTuple:
    """Node i is `list(graph)[i]`. An undirected edge is listed both ways.

    Args:
        graph: Any networkx graph.
        features: The node attributes, numbers or vectors, that are joined into `nodes`.
        weight: The edge attribute that holds weights; an edge without it has 1.
    """
    places = {node: place for place, node in enumerate(graph)}
    edges = [(places[u], places[v], attributes.get(weight)) for u, v, attributes in graph.edges(data=True)]
    edges += [] if graph.is_directed() else [(v, u, value) for u, v, value in edges if u != v]
    senders, receivers, values = zip(*edges, strict=True) if edges else ((), (), ())
    weights = None if all(value is None for value in values) else [1.0 if value is None else value for value in values]
    blocks = [_attribute(graph, name) for name in ([features] if isinstance(features, str) else features)]
    return from_edges(
        senders, receivers, num_nodes=len(places), nodes=np.hstack(blocks) if blocks else None, weights=weights
    )


def to_networkx(graph: GraphsTuple, *, ids: Sequence[Any] | None = None) -> Any:
    """A `DiGraph`, or a `MultiDiGraph` if edges repeat, with the attributes "x" and "weight". `ids` name the nodes."""
    import networkx

    senders, receivers, weights = _weighted_edges(graph)
    count = count_nodes(graph)
    names = list(range(count) if ids is None else ids)
    if not len(names) == len(set(names)) == count:
        raise InputError(f"ids must be {count} distinct names, one a node.")
    pairs = [(names[u], names[v]) for u, v in zip(senders.tolist(), receivers.tolist(), strict=True)]
    result = networkx.DiGraph() if len(set(pairs)) == len(pairs) else networkx.MultiDiGraph()
    result.add_nodes_from(names)
    if weights is None:
        result.add_edges_from(pairs)
    else:
        result.add_weighted_edges_from((*pair, value) for pair, value in zip(pairs, weights.tolist(), strict=True))
    x: Any = graph.nodes
    if hasattr(x, "shape") and x.shape[1:] != (0,):
        rows = x.toarray() if scipy.sparse.issparse(x) else np.asarray(x)
        networkx.set_node_attributes(result, dict(zip(names, rows, strict=True)), "x")
    return result


def _weighted_edges(graph: GraphsTuple) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    senders, receivers, _ = checked_ends(graph, count_nodes(graph))
    weights = as_weights(graph.edges) if hasattr(graph.edges, "shape") else graph.edges
    if weights is not None and getattr(weights, "ndim", None) != 1:
        raise InputError("graph.edges is not one weight an edge; pass graph._replace(edges=None), or the weights.")
    return senders, receivers, None if weights is None else np.asarray(weights)


def _attribute(graph: Any, name: str) -> np.ndarray:
    if lacking := [node for node, attributes in graph.nodes(data=True) if name not in attributes]:
        raise InputError(
            f"Node {lacking[0]!r} has no attribute {name!r}; give every node one, or leave it out of features."
        )
    try:
        return np.array([np.ravel(value) for _, value in graph.nodes(data=name)], np.float32)
    except (TypeError, ValueError):
        raise InputError(
            f"The attribute {name!r} must be numbers of one length on every node; for categories, use from_tables."
        ) from None
