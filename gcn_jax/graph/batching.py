"""Many graphs as one, and one graph at a fixed size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jraph
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.errors import InputError, explained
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
    try:
        return _on_host(_joined(graphs))
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        for position, graph in enumerate(graphs):  # Checking them one by one is slow, but tells where the fault is.
            with explained(f"Graph {position} of the batch", InputError):
                _on_host(graph)
        raise InputError(f"The graphs of a batch need features of the same kinds and widths: {error}") from None


def _joined(graphs: Sequence[GraphsTuple]) -> GraphsTuple:
    nodes, edges, receivers, senders, globals_, n_node, n_edge = zip(*graphs, strict=True)
    sizes, lengths = (np.array([np.add.reduce(one, None) for one in counts], np.int64) for counts in (n_node, n_edge))
    if any(getattr(one, "ndim", None) == 1 for one in edges):
        edges = tuple(
            np.ones(size, np.float32) if one is None else one for one, size in zip(edges, lengths, strict=True)
        )

    def joined(trees: Sequence[Any], counts: np.ndarray | None) -> Any:
        def join(*arrays: Any) -> np.ndarray:
            if counts is not None and [-1 if one is None else len(one) for one in arrays] != counts.tolist():
                raise ValueError("their arrays differ in kind")  # Or a graph's own check names the fault.
            return np.concatenate(arrays)

        return jax.tree.map(join, *trees)

    def indices(ends: Any) -> np.ndarray:
        ends = np.asarray([] if ends is None else ends)
        if len(ends) and ends.dtype.kind not in "iu":
            raise TypeError  # The graph's own check names the fault.
        return ends.astype(np.int64, copy=False)

    shifts = np.repeat(sizes.cumsum() - sizes, lengths)
    ends = (joined(list(map(indices, side)), lengths) + shifts for side in (receivers, senders))
    counts = (np.concatenate(each, axis=None) for each in (n_node, n_edge))
    return GraphsTuple(joined(nodes, sizes), joined(edges, lengths), *ends, joined(globals_, None), *counts)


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
    padded = padded._replace(senders=np.int32(padded.senders), receivers=np.int32(padded.receivers))
    return Padded(padded, *(np.arange(size) < count for size, count in zip(sizes, real, strict=True)))


def _on_host(graph: GraphsTuple) -> GraphsTuple:
    require_concrete(graph)
    if scipy.sparse.issparse(graph.nodes):
        raise InputError("Sparse node features cannot be batched or padded; pass nodes=features.toarray().")
    senders, receivers, _ = checked_ends(graph, count_nodes(graph))
    n_node, n_edge = (np.asarray(counts, np.int32).reshape(-1) for counts in (graph.n_node, graph.n_edge))
    for leaf in jax.tree.leaves(graph.globals):
        if np.shape(leaf)[:1] != n_node.shape:
            raise InputError(f"globals has shape {np.shape(leaf)}; it needs a row for each of {len(n_node)} graphs.")
    return jax.tree.map(np.asarray, graph._replace(senders=senders, receivers=receivers, n_node=n_node, n_edge=n_edge))
