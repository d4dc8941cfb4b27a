"""A model's exact output on a large graph: one layer at a time, and each in chunks of a bounded number of edges."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from gcn_jax.arrays import MAX_COUNT, power_of_two
from gcn_jax.operators.operator import Operator
from gcn_jax.sampling.memory import scratch
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows, largest_total
from gcn_jax.sampling.sampler import Hop, NeighborSampler, prefetched

CHUNK_ENTRIES = 2**16
CHUNK_ROWS = 2**13
Layer = Callable[[int, Operator, Any], jax.Array]
"""From a layer's number, a block and its senders' input, to its receivers' output."""


def layer_by_layer(
    layer: Layer, depth: int, graph: Neighbors, features: FeatureRows, nodes: np.ndarray | None = None
) -> tuple[np.ndarray, Any]:
    """The last layer's output at distinct `nodes`, by default all; and its input, where that was needed."""
    from gcn_jax.sampling import loops

    fields = [np.arange(len(graph), dtype=np.int32) if nodes is None else nodes]
    while len(fields) < depth:
        marks = np.full(len(graph), nodes is None)
        marks[fields[-1]] = True
        if not marks.all():
            loops.mark_senders(graph.offsets, graph.senders, fields[-1], marks)
        fields.append(np.flatnonzero(marks).astype(np.int32))
    for index, targets in enumerate(reversed(fields)):
        last, out, done = index == depth - 1, None, 0
        for chunk, rows in _outputs(layer, index, graph, features, targets):
            out = scratch((len(targets) if last else len(graph), *rows.shape[1:]), rows.dtype) if out is None else out
            out[slice(done, done := done + len(chunk)) if last else chunk] = rows[: len(chunk)]
        features = features if last else FeatureRows(out, dtype=features.dtype)
    return np.asarray(out), features.matrix


def _outputs(
    layer: Layer, index: int, graph: Neighbors, features: FeatureRows, targets: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    sizes = graph.sizes(MAX_COUNT)[targets]
    ends = np.concatenate([[0], np.cumsum(sizes)])
    # Powers of two, so that graphs of like size share a compilation.
    entries = power_of_two(max(min(ends[-1], CHUNK_ENTRIES), largest_total(sizes, 1)))
    rows = min(power_of_two(1.25 * len(targets) * entries / max(ends[-1], 1)), power_of_two(len(targets)), CHUNK_ROWS)
    senders = max(min(rows + entries, power_of_two(len(graph))), rows)
    sampler = NeighborSampler(graph, [], rows)
    sampler.hops = [Hop(MAX_COUNT, (rows, senders), entries)]
    nonzeros = power_of_two(features.entries(senders))

    def chunks() -> Iterator[np.ndarray]:
        start = 0
        while start < len(targets):
            stop = min(np.searchsorted(ends, ends[start] + entries, "right") - 1, start + rows)
            yield targets[start : (start := stop)]

    def prepare(chunk: np.ndarray) -> tuple[np.ndarray, Operator, Any]:
        (block,), nodes = sampler.sample(chunk)
        return chunk, block, features.take(nodes, senders, nonzeros)

    for chunk, block, x in prefetched(prepare, chunks(), workers=2):
        yield chunk, np.asarray(layer(index, block, x))
