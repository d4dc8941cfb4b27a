"""A normalised adjacency that stays on the host, as little more than the graph's own edge list."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from jraph import GraphsTuple

from gcn_jax.arrays import MAX_COUNT, count_dtype, inverse_power
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.build import require_concrete
from gcn_jax.graph.checks import check_finite, checked_ends, count_nodes
from gcn_jax.memory import scratch
from gcn_jax.operators.adjacency import POWERS, Normalization
from gcn_jax.operators.edge_list import SelfLoops
from gcn_jax.threads import chunks


@dataclass(frozen=True, eq=False)
class Neighbors:
    """The edges by receiver. An entry's value is its weight times its receiver's and its sender's factor.

    Attributes:
        loops: (nodes,) whether each gets an added loop.
        factors: (2, nodes), or None for no normalisation.
        edge_features: (edges, width) in the order of `senders`, if the graph has any.
    """

    offsets: np.ndarray
    senders: np.ndarray
    weights: np.ndarray | None
    loops: np.ndarray
    factors: np.ndarray | None
    edge_features: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.loops)

    def sizes(self, fanout: int) -> np.ndarray:
        """How many entries each node draws."""
        return np.minimum(np.diff(self.offsets), fanout) + self.loops


def index_neighbors(
    graph: GraphsTuple,
    *,
    normalization: Normalization = "symmetric",
    self_loops: SelfLoops = "fill",
    weights: bool | None = None,
) -> Neighbors:
    """The options are those of `normalized_adjacency`. Edges that are sorted by receiver are used where they lie."""
    from gcn_jax.sampling import loops

    check_choice("normalization", normalization, POWERS)
    check_choice("self_loops", self_loops, get_args(SelfLoops))
    require_concrete(graph)
    count = count_nodes(graph)
    graph = without_edges(graph, loops=True) if self_loops == "remove" else graph
    senders, receivers, _ = checked_ends(graph, count)
    values = np.asarray(graph.edges, np.float32) if weights is not False and np.ndim(graph.edges) == 1 else None
    check_finite("edge weights", values)
    if values is not None and values.min(initial=0) < 0:
        raise InputError(f"Edge {values.argmin()} has the negative weight {values.min()}; sampling needs none below 0.")

    offsets = np.zeros(count + 1, np.int64)
    ascending = loops.count_into(offsets[1:], receivers)
    offsets = offsets.cumsum()

    def by_receiver(array: np.ndarray) -> np.ndarray:
        if ascending:
            return array
        ordered = scratch(array.shape, array.dtype)
        loops.distribute(offsets.copy(), receivers, array, ordered)
        return ordered

    senders, values = by_receiver(senders), None if values is None else by_receiver(values)
    looped, sums = np.zeros(count, bool), np.zeros((2, 1))
    if normalization or self_loops == "fill":
        sums = loops.degrees(offsets, senders, np.zeros(0, np.float32) if values is None else values, looped)
    added = ~looped if self_loops == "fill" else np.full(count, self_loops == "add")
    factors = None
    if normalization:
        sides = zip(sums + added, POWERS[normalization], strict=True)
        factors = np.array(
            [inverse_power(side, power) if power else np.ones(count) for side, power in sides], np.float32
        )
    edge_features = None
    if np.ndim(graph.edges) == 2:
        edge_features = np.asarray(graph.edges)
        if not ascending:
            edge_features = edge_features[by_receiver(np.arange(len(senders), dtype=count_dtype(len(senders))))]
    return Neighbors(offsets, senders, values, added, factors, edge_features)


def as_edge_ids(edges: np.ndarray, num_edges: int) -> np.ndarray:
    """An operator's ids have 32 bits, and the negative ones mean added loops, so those of later edges start again."""
    return edges if num_edges <= MAX_COUNT else np.fmod(edges, 2**31)


def without_edges(graph: GraphsTuple, *, at: np.ndarray | None = None, loops: bool = False) -> GraphsTuple:
    """One graph of the same nodes, less the edges that touch the mask `at`, or less the loops."""
    count = count_nodes(graph)
    senders, receivers, _ = checked_ends(graph, count)

    def kept(part: slice) -> np.ndarray:
        return senders[part] != receivers[part] if loops or at is None else ~(at[senders[part]] | at[receivers[part]])

    counts = np.cumsum([0, *(kept(part).sum() for part in chunks(len(senders)))])
    if counts[-1] == len(senders):
        return graph

    def filtered(array: np.ndarray) -> np.ndarray:
        out = scratch((counts[-1], *array.shape[1:]), array.dtype)
        for start, stop, part in zip(counts, counts[1:], chunks(len(array)), strict=False):
            out[start:stop] = array[part][kept(part)]
        return out

    edges = None if graph.edges is None else filtered(np.asarray(graph.edges))
    sizes = np.array([count], np.int32), np.array([counts[-1]], count_dtype(counts[-1]))
    return GraphsTuple(graph.nodes, edges, filtered(receivers), filtered(senders), None, *sizes)
