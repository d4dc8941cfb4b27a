"""A model's exact output on a large graph: one layer at a time, and each in chunks of a bounded number of edges."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gcn_jax.arrays import MAX_COUNT, power_of_two
from gcn_jax.memory import scratch
from gcn_jax.operators.operator import Operator
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows, largest_total
from gcn_jax.sampling.sampler import Hop, NeighborSampler, prefetched

CHUNK_ENTRIES = 2**16
CHUNK_ROWS = 2**13
Layer = Callable[[int, list[tuple[Operator, Any]]], Sequence[np.ndarray]]
"""From a layer's number, and each local device's block and its senders' input, to the output of every device."""


class Devices(NamedTuple):
    """How many devices take a chunk each at a time, and the numbers of those that this process feeds."""

    total: int = 1
    local: Sequence[int] = (0,)


@dataclass(frozen=True, eq=False)
class _SomeRows:
    """A layer's output at some nodes, which ascend."""

    rows: FeatureRows
    nodes: np.ndarray

    def entries(self, rows: int) -> int:
        return 0

    def take(self, ids: np.ndarray, rows: int, entries: int) -> Any:
        return self.rows.take(np.searchsorted(self.nodes, ids), rows, entries)


def layer_by_layer(
    layer: Layer,
    depth: int,
    graph: Neighbors,
    features: FeatureRows,
    nodes: np.ndarray | None = None,
    chunk_entries: int | None = None,
    devices: Devices | None = None,
) -> tuple[np.ndarray, Any]:
    """Returns the last layer's output and its input at distinct `nodes`, by default all. One layer has no such input.

    With `chunk_entries`, every chunk has the same shape however few the nodes are, so that nothing new is compiled.
    """
    from gcn_jax.sampling import loops

    fields = [np.arange(len(graph), dtype=np.int32) if nodes is None else nodes]
    while len(fields) < depth:
        marks = np.full(len(graph), nodes is None)
        marks[fields[-1]] = True
        if not marks.all():
            loops.mark_senders(graph.offsets, graph.senders, fields[-1], marks)
        fields.append(np.flatnonzero(marks).astype(np.int32))
    inputs: Any = features
    out = last_input = None
    for index, targets in enumerate(reversed(fields)):
        last_input = out
        out = _joined(_outputs(layer, index, graph, inputs, targets, chunk_entries, devices or Devices()), len(targets))
        inputs = FeatureRows(out, dtype=out.dtype)
        if len(targets) < len(graph):
            inputs = _SomeRows(inputs, targets)
    if nodes is not None and last_input is not None:
        last_input = last_input[np.searchsorted(fields[1], nodes)]
    return np.asarray(out), last_input


def _joined(chunks: Iterator[np.ndarray], count: int) -> np.ndarray:
    out = None
    done = 0
    for rows in chunks:
        if out is None:
            out = scratch((count, *rows.shape[1:]), rows.dtype)
        out[done : done + len(rows)] = rows
        done += len(rows)
    assert out is not None
    return out


def _outputs(
    layer: Layer,
    index: int,
    graph: Neighbors,
    features: Any,
    targets: np.ndarray,
    chunk_entries: int | None,
    devices: Devices,
) -> Iterator[np.ndarray]:
    sizes = graph.offsets[1:][targets] - graph.offsets[targets] + graph.loops[targets]
    ends = np.concatenate([[0], np.cumsum(sizes)])
    # Powers of two, so that graphs of like size share a compilation.
    entries = power_of_two(max(chunk_entries or min(ends[-1] / devices.total, CHUNK_ENTRIES), largest_total(sizes, 1)))
    if chunk_entries:
        rows = chunk_entries // 4
    else:
        rows_that_fit = power_of_two(1.25 * len(targets) * entries / max(ends[-1], 1))
        rows = min(rows_that_fit, power_of_two(len(targets) / devices.total), CHUNK_ROWS)
    senders = max(min(rows + entries, power_of_two(len(graph))), rows)
    sampler = NeighborSampler(graph, [], rows)
    sampler.hops = [Hop(MAX_COUNT, (rows, senders), entries)]
    nonzeros = power_of_two(features.entries(senders))

    def chunks() -> Iterator[np.ndarray]:
        start = 0
        while start < len(targets):
            stop = min(np.searchsorted(ends, ends[start] + entries, "right") - 1, start + rows)
            yield targets[start:stop]
            start = stop

    def inputs_of(chunk: np.ndarray) -> tuple[Operator, Any]:
        (block,), nodes = sampler.sample(chunk)
        return block, features.take(nodes, senders, nonzeros)

    def prepare(turn: tuple[np.ndarray, ...]) -> tuple[list[int], list[tuple[Operator, Any]]]:
        return list(map(len, turn)), [inputs_of(turn[device]) for device in devices.local]

    # Each turn takes a chunk for every device, and the last is filled up with empty ones.
    turns = itertools.zip_longest(*[chunks()] * devices.total, fillvalue=targets[:0])
    # A few small chunks would not repay the threads, each of which numbers the whole graph's nodes afresh.
    prepared = map(prepare, turns) if chunk_entries else prefetched(prepare, turns, workers=2)
    for counts, inputs in prepared:
        for count, outputs in zip(counts, layer(index, inputs), strict=True):
            yield outputs[:count]
