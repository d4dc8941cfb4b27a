"""One graph's operator, cut into a shard for each device. A process builds only the shards of its own devices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gcn_jax.arrays import MAX_COUNT
from gcn_jax.errors import InputError
from gcn_jax.operators.halo import Shard
from gcn_jax.sampling.entries import Entries
from gcn_jax.sampling.padding import FeatureRows, padded, padded_operator


class Partition(NamedTuple):
    """For some devices, their shard and its senders' features; and for every node, its device and its row there."""

    shards: list[tuple[Shard, Any]]
    owners: np.ndarray
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class _Cut:
    """A way to share the nodes out. All devices' halos together may be far larger than the graph, so none is kept."""

    entries: Entries
    owners: np.ndarray
    devices: int

    def stretches(self, device: int) -> list[np.ndarray]:
        """The device's own nodes, then those that it needs of the device before it, of the one before that, ..."""
        from gcn_jax.sampling import loops

        is_needed = self.owners == device
        loops.mark_senders(self.entries.offsets, self.entries.senders, np.flatnonzero(is_needed), is_needed)
        nodes = np.flatnonzero(is_needed).astype(np.int32)
        distances = (device - self.owners[nodes]) % self.devices
        ends = np.cumsum(np.bincount(distances, minlength=self.devices))
        return np.split(nodes[np.argsort(distances, kind="stable")], ends[:-1])

    def lengths(self) -> list[int]:
        """Of the stretches, which are padded alike on all devices."""
        return np.max([list(map(len, self.stretches(device))) for device in range(self.devices)], axis=0).tolist()


def partition(entries: Entries, features: FeatureRows, devices: int, local: Sequence[int]) -> Partition:
    """Takes whichever of two ways to share the nodes out leaves a device fewer rows, with its halo."""
    cuts = [_Cut(entries, owners, devices) for owners in _owners(entries, devices)]
    cut, lengths = min(((cut, cut.lengths()) for cut in cuts), key=lambda pair: sum(pair[1]))
    rows, senders = lengths[0], sum(lengths)
    size = max(int(np.bincount(cut.owners, entries.sizes).max()), 1)
    if size > MAX_COUNT:
        raise InputError(f"A device would get {size:,} edges, and the limit is {MAX_COUNT:,}. Use more, or sample.")

    def sender_ids(stretches: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(list(map(padded, stretches, lengths)))

    places = np.empty(len(cut.owners), np.int32)
    nonzeros = 0
    wanted = {}  # By the device that sends them, and how far ahead the one that gets them is.
    for device in range(devices):
        stretches = cut.stretches(device)
        places[stretches[0]] = np.arange(len(stretches[0]))
        nonzeros = max(nonzeros, features.nonzeros(sender_ids(stretches)))
        for source in local:
            ahead = (device - source) % devices
            wanted[source, ahead] = stretches[ahead].copy()

    def shard(device: int) -> tuple[Shard, Any]:
        stretches = cut.stretches(device)
        columns = np.empty_like(places)
        for start, nodes in zip(np.cumsum([0, *lengths]), stretches, strict=False):
            columns[nodes] = start + np.arange(len(nodes))
        part = entries.part(stretches[0])
        starts = np.concatenate([[0], np.cumsum(entries.sizes[stretches[0]])])
        block = padded_operator(starts, columns[part.senders], part.values, part.edge_ids, (rows, senders), size)
        carried = None if part.edge_features is None else padded(part.edge_features, size)
        ids = sender_ids(stretches)
        block = replace(block, node_ids=ids, edge_features=carried)

        sent = np.concatenate([padded(places[wanted[device, ahead]], lengths[ahead]) for ahead in range(devices)])[
            rows:
        ]
        ones = np.ones(len(sent), np.float32)
        outbox = padded_operator(np.arange(len(sent) + 1), sent, ones, sent, (len(sent), rows), len(sent))
        return Shard(block, outbox, tuple(lengths[1:])), features.take(ids, senders, nonzeros)

    return Partition(list(map(shard, local)), cut.owners, places)


def _owners(entries: Entries, devices: int) -> np.ndarray:
    """Runs of like work in a breadth-first order, for a graph with locality; and for one without, a deal by degree."""
    from gcn_jax.sampling import loops

    count = len(entries.sizes)
    by_degree = np.argsort(entries.sizes, kind="stable")
    order = loops.breadth_first(entries.offsets, entries.senders, by_degree)
    work = np.cumsum(1 + entries.sizes[order] * (count / max(entries.sizes.sum(), 1)))
    owners = np.empty((2, count), np.int32)
    owners[0, order] = np.minimum(work / work[-1] * devices, devices - 1)
    owners[1, by_degree] = np.arange(count) % devices
    return owners
