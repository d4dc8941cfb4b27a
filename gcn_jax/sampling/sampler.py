"""Neighbour sampling (Hamilton et al. 2017) into blocks of fixed shapes."""

import collections
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jraph import GraphsTuple

from gcn_jax import memory
from gcn_jax.arrays import MAX_COUNT
from gcn_jax.errors import InputError
from gcn_jax.operators.adjacency import rows_of_edges
from gcn_jax.operators.operator import Operator
from gcn_jax.sampling.neighbors import Neighbors, as_edge_ids, index_neighbors
from gcn_jax.sampling.padding import largest_total, padded, padded_operator

ALL = -1
ENTRY_BYTES = 28  # An entry of a block has seven numbers.


class Sample(NamedTuple):
    """A block for each layer, first layer first, and the real nodes among `blocks[0].node_ids`, targets first."""

    blocks: list[Operator]
    nodes: np.ndarray


class Hop(NamedTuple):
    fanout: int
    shape: tuple[int, int]
    entries: int


class NeighborSampler:
    """Draws blocks of `normalized_adjacency(graph, **options)` that all have the same shapes, so a step compiles once.

    Each node draws its edges uniformly and without replacement, and keeps a loop that the options add. Drawn edges
    are scaled by degree / fan-out, which makes a neighbour sum unbiased.

    Args:
        graph: Its arrays may be memory-mapped. If its edges are sorted by receiver, they are not copied.
        fanouts: The most edges for each target, then for each of their neighbours, and so on; -1 takes all.
        batch_size: The most targets in a sample, and the rows of the last block.
        **options: `normalization`, `self_loops`, and `weights=False`.
    """

    def __init__(self, graph: GraphsTuple | Neighbors, fanouts: Sequence[int], batch_size: int, **options: Any) -> None:
        if batch_size < 1 or not all(isinstance(one, int | np.integer) and one >= ALL for one in fanouts):
            raise InputError(
                f"Expected a batch size of 1 or more, and fan-outs of -1 or more; got {batch_size}, {fanouts}."
            )
        self.neighbors = graph if isinstance(graph, Neighbors) else index_neighbors(graph, **options)
        self.batch_size, self.hops = min(batch_size, len(self.neighbors)), []
        rows = self.batch_size
        for fanout in (MAX_COUNT if one == ALL else min(int(one), MAX_COUNT) for one in fanouts):
            entries = largest_total(self.neighbors.sizes(fanout), rows)
            if entries > MAX_COUNT:
                raise InputError(
                    f"A sample may have {entries:,} edges in a layer, and the limit is {MAX_COUNT:,}. Lower the "
                    "fan-outs or the batch size."
                )
            self.hops.append(Hop(fanout, (rows, rows := min(rows + entries, len(self.neighbors))), entries))
        needed = ENTRY_BYTES * sum(hop.entries for hop in self.hops)
        memory.require(needed, "One sample", "Lower the batch size or the fan-outs.")
        self._local = threading.local()

    def sample(self, targets: Any, seed: int | Sequence[int] = 0) -> Sample:
        """The blocks for distinct `targets`. Feed in `x[blocks[0].node_ids]`; the targets' rows come out first."""
        from gcn_jax.sampling import loops

        targets, graph = np.asarray(targets), self.neighbors
        valid = (
            targets.ndim == 1 and len(targets) <= self.batch_size and (targets.dtype.kind in "iu" or not len(targets))
        )
        if not valid or np.any((targets < 0) | (targets >= len(graph))) or len(np.unique(targets)) < len(targets):
            raise InputError(
                f"The targets must be at most {self.batch_size} distinct nodes from 0 to {len(graph) - 1}."
            )
        # Taken while in use, so that an interrupted call cannot leave a soiled one behind.
        places = vars(self._local).pop("places", None)
        places = np.full(len(graph), -1, np.int32) if places is None else places
        nodes = np.empty(1 + (self.hops[-1].shape[1] if self.hops else len(targets)), np.int32)
        count, blocks = loops.renumber(targets.astype(np.int32), nodes, 0, places), []
        for hop, key in zip(
            self.hops, np.random.SeedSequence(seed).generate_state(len(self.hops), np.uint64), strict=True
        ):
            receivers = nodes[:count]
            starts, edges, values = loops.choose(graph.offsets, receivers, hop.fanout, graph.loops, key, hop.entries)
            loops.follow(graph.senders, edges, columns := np.empty_like(edges))
            if graph.weights is not None and len(graph.weights):
                values *= np.where(edges < 0, 1, graph.weights.take(edges, mode="clip"))
            if graph.factors is not None:
                values *= np.repeat(graph.factors[0][receivers], np.diff(starts)) * graph.factors[1][columns]
            count = loops.renumber(columns, nodes, count, places)
            ids = as_edge_ids(edges, len(graph.senders))
            block = padded_operator(starts, columns, values, ids, hop.shape, hop.entries)
            if graph.edge_features is not None:
                block = block.with_features(padded(rows_of_edges(graph.edge_features, edges), hop.entries))
            blocks.append(replace(block, node_ids=padded(nodes[:count], hop.shape[1])))
        places[nodes[:count]] = -1
        self._local.places = places
        return Sample(blocks[::-1], nodes[:count])


def prefetched[T, U](prepare: Callable[[T], U], items: Iterable[T], workers: int = 1) -> Iterator[U]:
    """`map(prepare, items)`, with the next results made on other threads while the last is used."""
    with ThreadPoolExecutor(workers) as pool:
        ahead: collections.deque[Any] = collections.deque()
        for item in items:
            ahead.append(pool.submit(prepare, item))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
