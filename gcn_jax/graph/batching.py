"""Many graphs as one, and one graph at a fixed size."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jraph
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.graph.build import require_concrete
from gcn_jax.graph.checks import checked_ends, count_nodes


class Padded(NamedTuple):
    """A padded graph, and masks that are true on what is real."""

    graph: GraphsTuple
    node_mask: np.ndarray
    edge_mask: np.ndarray
    graph_mask: np.ndarray


def batch(graphs: Sequence[GraphsTuple]) -> GraphsTuple:
    """The disjoint union of checked graphs. If only some have weights, the others get weights of 1."""
    if not graphs:
        raise InputError("There are no graphs to batch.")
    weighted = any(getattr(graph.edges, "ndim", None) == 1 for graph in graphs)
    parts = []
    for position, graph in enumerate(graphs):
        try:
            part = _on_host(graph)
        except InputError as error:
            raise InputError(f"Graph {position} of the batch: {error}") from None
        parts.append(
            part._replace(edges=np.ones(len(part.senders), np.float32)) if weighted and part.edges is None else part
        )
    try:
        whole = jraph.batch_np(parts)
    except ValueError as error:
        raise InputError(f"The graphs of a batch need features of the same kinds and widths: {error}") from None
    return whole._replace(senders=whole.senders.astype(np.int32), receivers=whole.receivers.astype(np.int32))


def pad(graph: GraphsTuple, *, num_nodes: int, num_edges: int, num_graphs: int | None = None) -> Padded:
    """Appends padding up to fixed sizes, so that graphs of different sizes share one compilation.

    The padding is a graph of its own, so it needs at least one node, and changes no real row.
    """
    graph = _on_host(graph)
    real = (count_nodes(graph), len(graph.senders), len(graph.n_node))
    sizes = (num_nodes, num_edges, real[2] + 1 if num_graphs is None else num_graphs)
    for name, size, least in zip(
        ("num_nodes", "num_edges", "num_graphs"), sizes, (real[0] + 1, real[1], real[2] + 1), strict=True
    ):
        if size < least:
            raise InputError(f"{name} is {size}, but the graph and its padding need at least {least}.")
    padded = jraph.pad_with_graphs(graph, *sizes)
    return Padded(_on_host(padded), *(np.arange(size) < count for size, count in zip(sizes, real, strict=True)))


def _on_host(graph: GraphsTuple) -> GraphsTuple:
    require_concrete(graph)
    if scipy.sparse.issparse(graph.nodes):
        raise InputError("Sparse node features cannot be batched or padded; pass nodes=features.toarray().")
    senders, receivers, _ = checked_ends(graph, count_nodes(graph))
    n_node, n_edge = (np.asarray(counts, np.int32) for counts in (graph.n_node, graph.n_edge))
    return jax.tree.map(np.asarray, graph._replace(senders=senders, receivers=receivers, n_node=n_node, n_edge=n_edge))
