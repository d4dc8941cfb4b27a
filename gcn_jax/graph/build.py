"""Graphs from lists of edges."""

from typing import Any, Literal, cast

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import MAX_COUNT, count_dtype, is_symbolic, namespace
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.checks import check_values, checked_ends, checked_indices, count_nodes
from gcn_jax.kernels.sorting import sort_by

Combine = Literal["max", "sum", "first"]


def from_edges(
    senders: Any,
    receivers: Any,
    *,
    num_nodes: int | None = None,
    nodes: Any = None,
    weights: Any = None,
    edge_features: Any = None,
) -> GraphsTuple:
    """A checked graph with the directed edges `senders[e] -> receivers[e]`.

    Args:
        senders: (edges,) integers.
        receivers: (edges,) integers.
        num_nodes: By default the rows of `nodes`, or else the largest index plus one.
        nodes: (nodes, features), dense or SciPy sparse. Without them `graph.nodes` has shape (nodes, 0), which
            tells the graph's size inside `jit`.
        weights: (edges,), kept as `graph.edges`.
        edge_features: (edges, width), kept as `graph.edges` in the place of weights. Integers stay integers.

    >>> from_edges([0, 1], [1, 2]).n_node
    array([3], dtype=int32)
    """
    if nodes is not None and not scipy.sparse.issparse(nodes):
        nodes = nodes if isinstance(nodes, jax.Array) else np.asarray(nodes)
        if nodes.ndim == 0 or nodes.dtype.kind in "OSU":
            raise InputError(
                f"The node features must be numbers, a row a node; got {nodes.dtype} of shape {nodes.shape}."
            )
    if num_nodes is None and nodes is not None:
        num_nodes = nodes.shape[0]
    is_count = isinstance(num_nodes, int | np.integer) and 0 <= num_nodes <= MAX_COUNT
    if not (num_nodes is None or is_count or is_symbolic(num_nodes)):
        raise InputError(f"num_nodes is {num_nodes!r}; it must be an integer from 0 to {MAX_COUNT:,}.")
    bound = int(num_nodes or 0) if is_count else MAX_COUNT
    senders, receivers = checked_indices(senders, receivers, (bound, bound))
    if num_nodes is None:
        if namespace(senders, receivers) is not np:
            raise InputError("Inside jit, the edges do not tell the graph's size; pass num_nodes= or nodes=.")
        num_nodes = 1 + int(max(senders.max(initial=-1), receivers.max(initial=-1)))
    num_edges = senders.shape[0]
    xp = jnp if is_symbolic(num_nodes, num_edges) else np
    n_node = xp.array([num_nodes], np.int32)
    graph = GraphsTuple(
        nodes=xp.zeros((num_nodes, 0), np.float32) if nodes is None else nodes,
        edges=_edge_values(weights, edge_features, num_edges),
        senders=namespace(senders, n_node).asarray(senders),
        receivers=namespace(receivers, n_node).asarray(receivers),
        globals=None,
        n_node=n_node,
        n_edge=xp.array([num_edges], count_dtype(num_edges) if xp is np else np.int32),
    )
    count_nodes(graph)
    check_values(graph)
    return graph


def _edge_values(weights: Any, features: Any, num_edges: int) -> Any:
    if features is None:
        return None if weights is None else checked_weights(weights, num_edges)
    if weights is not None:
        raise InputError("A graph holds weights or edge features; make the weights a column of the features.")
    features = namespace(features).asarray(features)
    if features.ndim not in (1, 2) or features.shape[0] != num_edges or features.dtype.kind in "OSUc":
        raise InputError(
            f"The edge features must be real numbers with a row for each of {num_edges} edges; got {features.dtype} "
            f"of shape {features.shape}."
        )
    return features[:, None] if features.ndim == 1 else features


def checked_weights(weights: Any, num_edges: int) -> Any:
    weights = namespace(weights).asarray(weights)
    if weights.shape != (num_edges,) or weights.dtype.kind in "OSUc":
        raise InputError(
            f"The weights must be {num_edges} real numbers, one an edge; got {weights.dtype} of shape {weights.shape}."
        )
    return weights


def to_undirected(graph: GraphsTuple, *, combine: Combine = "max") -> GraphsTuple:
    """The graph with every joined pair listed exactly once in each direction. Runs on the host.

    Args:
        graph: One graph or a batch.
        combine: What to keep of `graph.edges` where a pair is listed more than once, in either direction.
    """
    return with_mirror_images(joined_pairs(graph, combine))


def joined_pairs(graph: GraphsTuple, combine: Combine = "max") -> GraphsTuple:
    """Each joined pair once, from its lower node, in order."""
    senders, receivers = _concrete_ends(graph)
    return _merge(graph, np.minimum(senders, receivers), np.maximum(senders, receivers), combine)


def with_mirror_images(pairs: GraphsTuple) -> GraphsTuple:
    """From `joined_pairs`, or some of them."""
    origins, loops = np.arange(len(pairs.senders), dtype=np.int32), pairs.senders == pairs.receivers
    mirrored = ~loops if loops.any() else slice(None)
    # With the mirror images first, a stable sort by sender leaves the receivers in order too.
    senders, receivers, origins = (
        np.concatenate([mirror[mirrored], own])
        for mirror, own in ((pairs.receivers, pairs.senders), (pairs.senders, pairs.receivers), (origins, origins))
    )
    _, senders, receivers, origins = sort_by(senders, receivers, origins, count_nodes(pairs))
    return _with_sorted_edges(pairs, senders, receivers, jax.tree.map(lambda values: values[origins], pairs.edges))


def merge_edges(graph: GraphsTuple, *, combine: Combine = "max") -> GraphsTuple:
    """The graph with each directed edge listed once; `combine` is as in `to_undirected`. Runs on the host."""
    return _merge(graph, *_concrete_ends(graph), combine)


def simplified(
    listed: GraphsTuple, directed: bool, combine: Literal["max", "sum"] = "max"
) -> tuple[GraphsTuple, int, list[str]]:
    """The graph without repeats and, unless directed, with every reverse edge; the count of repeats; and notes."""
    values: Any = listed.edges
    adds_up = combine == "sum" and values is not None
    if adds_up:  # In double precision, the order of the rows does not show in the sums.
        listed = listed._replace(edges=values.astype(np.float64))
    if directed:
        graph = merge_edges(listed, combine=combine)
        distinct = len(graph.senders)
        mutual = 0
    else:
        # Merging each row's direction along with its values tells which pairs were listed both ways.
        senders, receivers = _concrete_ends(listed)
        directions = senders < receivers, senders > receivers
        pairs = joined_pairs(listed._replace(edges=(listed.edges, *directions)), combine)
        merged, upward, downward = cast(Any, pairs.edges)
        mutual = int(np.count_nonzero(np.logical_and(upward, downward)))
        distinct = len(pairs.senders) + mutual
        graph = with_mirror_images(pairs._replace(edges=merged))
    if adds_up:
        graph = graph._replace(edges=np.asarray(graph.edges, values.dtype))
    repeats = len(listed.senders) - distinct
    added = len(graph.senders) - distinct
    counts = {
        "merged {:,} repeated edges": repeats,
        "added {:,} reverse edges": added,
        "{:,} pairs listed both ways " + ("add up" if adds_up else "count once"): mutual,
    }
    return graph, repeats, [note.format(count) for note, count in counts.items() if count]


def _concrete_ends(graph: GraphsTuple) -> tuple[np.ndarray, np.ndarray]:
    require_concrete(graph)
    senders, receivers, _ = checked_ends(graph, count_nodes(graph))
    if len(senders) > MAX_COUNT:
        raise InputError(f"The graph has {len(senders):,} edges, and at most {MAX_COUNT:,} can be merged or mirrored.")
    return senders, receivers


def require_concrete(graph: GraphsTuple) -> None:
    if namespace(graph) is not np:
        raise InputError("This changes the graph's size, which jit does not allow; call it before the jitted function.")


def _merge(graph: GraphsTuple, senders: np.ndarray, receivers: np.ndarray, combine: Combine) -> GraphsTuple:
    check_choice("combine", combine, ("max", "sum", "first"))
    count = count_nodes(graph)
    _, receivers, senders, order = sort_by(receivers, senders, np.arange(len(senders), dtype=np.int32), count)
    _, senders, receivers, order = sort_by(senders, receivers, order, count)
    repeats = 1 + np.flatnonzero((senders[1:] == senders[:-1]) & (receivers[1:] == receivers[:-1]))
    firsts = np.ones(len(order), bool)
    firsts[repeats] = False

    def merged(values: Any) -> np.ndarray:
        values = np.asarray(values)[order]
        kept = values[firsts].astype(values[:0].sum().dtype if combine == "sum" else values.dtype, copy=False)
        if combine != "first":
            (np.maximum if combine == "max" else np.add).at(
                kept, repeats - np.arange(len(repeats)) - 1, values[repeats]
            )
        return kept

    senders, receivers = (array[firsts] if len(repeats) else array for array in (senders, receivers))
    return _with_sorted_edges(graph, senders, receivers, jax.tree.map(merged, graph.edges))


def _with_sorted_edges(graph: GraphsTuple, senders: np.ndarray, receivers: np.ndarray, edges: Any) -> GraphsTuple:
    n_edge = np.searchsorted(senders, np.cumsum(np.asarray(graph.n_node), dtype=np.int32))
    n_edge[1:] -= n_edge[:-1]
    return graph._replace(senders=senders, receivers=receivers, edges=edges, n_edge=n_edge.astype(np.int32))
