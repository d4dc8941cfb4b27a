"""Some rows of one graph's operator, taken from the whole operator or built without it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.graph.checks import checked_ends, count_nodes
from gcn_jax.operators.adjacency import rows_of_edges
from gcn_jax.operators.operator import Operator
from gcn_jax.sampling.neighbors import as_edge_ids, index_neighbors
from gcn_jax.threads import chunks


class Part(NamedTuple):
    """The entries of some rows, one row after another."""

    senders: np.ndarray
    values: np.ndarray
    edge_ids: np.ndarray
    edge_features: np.ndarray | None


class Entries(NamedTuple):
    """What it takes to cut an operator into shards.

    Attributes:
        offsets: Where each node's `senders` start. Loops may be left out of both.
        sizes: The number of entries in each row.
        part: Returns the rows of some nodes, which ascend.
    """

    offsets: np.ndarray
    senders: np.ndarray
    sizes: np.ndarray
    part: Callable[[np.ndarray], Part]


def of_operator(operator: Operator) -> Entries:
    whole = jax.tree.map(np.asarray, operator)
    offsets = whole.pattern.by_receiver.offsets

    def part(nodes: np.ndarray) -> Part:
        places = _received_by(nodes, whole.receivers[: offsets[-1]], whole.shape[0])
        features = None if whole.edge_features is None else whole.edge_features[places]
        return Part(whole.senders[places], whole.values[places], whole.edge_ids[places], features)

    return Entries(offsets, whole.senders, np.diff(offsets), part)


def of_graph(graph: GraphsTuple, **options: Any) -> Entries:
    """Those of `operator_with_features(graph, **options)`, of which only the parts that are asked for are built."""
    count = count_nodes(graph)
    senders, receivers, _ = checked_ends(graph, count)
    has_features = np.ndim(graph.edges) == 2
    index = index_neighbors(graph._replace(edges=None) if has_features else graph, **options)
    offsets, by_receiver, loops, factors = index.offsets, index.senders, index.loops, index.factors
    weights = None if index.weights is None else np.asarray(graph.edges)

    def part(nodes: np.ndarray) -> Part:
        edges = _received_by(nodes, receivers, count)
        if options.get("self_loops") == "remove":
            edges = edges[senders[edges] != receivers[edges]]
        looped = nodes[loops[nodes]]
        rows = np.concatenate([receivers[edges], looped])
        columns = np.concatenate([senders[edges], looped])
        values = np.ones(len(rows), np.float32)
        if weights is not None:
            values[: len(edges)] = weights[edges]
        if factors is not None:
            values *= factors[0][rows] * factors[1][columns]
        order = np.argsort(rows, kind="stable")
        ids = np.concatenate([edges, -1 - looped])[order]
        features = rows_of_edges(graph.edges, ids) if has_features else None
        return Part(columns[order], values[order], as_edge_ids(ids, len(senders)), features)

    return Entries(offsets, by_receiver, np.diff(offsets) + loops, part)


def agree(one: Entries, other: Entries) -> bool:
    """Whether two small operators have the same entries, with values of one type that differ only by rounding."""
    if not np.array_equal(one.sizes, other.sizes):
        return False
    nodes = np.arange(len(one.sizes), dtype=np.int32)
    first: Any = one.part(nodes)
    second: Any = other.part(nodes)
    if first.values.dtype != second.values.dtype or list(map(np.shape, first)) != list(map(np.shape, second)):
        return False
    return all(np.allclose(*pair, atol=0) for pair in zip(first, second, strict=True) if pair[0] is not None)


def _received_by(nodes: np.ndarray, receivers: np.ndarray, count: int) -> np.ndarray:
    """The places in `receivers` that hold one of the nodes."""
    is_chosen = np.zeros(count, bool)
    is_chosen[nodes] = True
    found = [stretch.start + np.flatnonzero(is_chosen[receivers[stretch]]) for stretch in chunks(len(receivers))]
    return np.concatenate([np.zeros(0, np.int64), *found])
