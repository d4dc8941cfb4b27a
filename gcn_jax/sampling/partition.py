"""One graph's operator, cut into a shard for each device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from gcn_jax.operators.halo import Shard
from gcn_jax.operators.operator import Operator
from gcn_jax.sampling.padding import FeatureRows, padded, padded_operator


class Partition(NamedTuple):
    """For some devices, their shard and its senders' features; and for every node, its device and its row there."""

    shards: list[tuple[Shard, Any]]
    owners: np.ndarray
    places: np.ndarray


class _Cut(NamedTuple):
    """Each device's own nodes, and in `wanted[device][k]` those that it needs of the device k + 1 before it."""

    own: list[np.ndarray]
    wanted: list[list[np.ndarray]]

    @staticmethod
    def of(entries: scipy.sparse.csr_array, owners: np.ndarray, devices: int) -> "_Cut":
        own, wanted = [np.flatnonzero(owners == device).astype(np.int32) for device in range(devices)], []
        for device, nodes in enumerate(own):
            reached = np.bincount(entries[nodes].indices, minlength=len(owners)) > 0
            wanted.append([theirs[reached[theirs]] for theirs in (own[device - back] for back in range(1, devices))])
        return _Cut(own, wanted)

    @property
    def lengths(self) -> list[int]:
        """Of the own rows and of each stretch of the halo, which are padded alike on all devices."""
        return [max(map(len, stretches)) for stretches in (self.own, *zip(*self.wanted, strict=True))]


def partition(operator: Operator, features: FeatureRows, devices: int, local: Sequence[int]) -> Partition:
    """Takes whichever of two ways to share the nodes out leaves a device fewer rows, with its halo."""
    whole = jax.tree.map(np.asarray, operator)
    count, offsets = whole.shape[0], whole.pattern.by_receiver.offsets
    # Each entry's number is stored one higher, as SciPy may drop a 0.
    entries = scipy.sparse.csr_array((np.arange(1, len(whole.senders) + 1), whole.senders, offsets), whole.shape)
    cuts = [(_Cut.of(entries, owners, devices), owners) for owners in _owners(entries, devices)]
    cut, owners = min(cuts, key=lambda pair: sum(pair[0].lengths))
    places, lengths = np.empty(count, np.int32), cut.lengths
    for nodes in cut.own:
        places[nodes] = np.arange(len(nodes))
    rows, senders = lengths[0], sum(lengths)
    size = max(int(np.bincount(owners, np.diff(offsets)).max()), 1)

    def sender_ids(device: int) -> np.ndarray:
        return np.concatenate(list(map(padded, [cut.own[device], *cut.wanted[device]], lengths)))

    def shard(device: int) -> Shard:
        columns, part = places.copy(), entries[cut.own[device]]
        for start, nodes in zip(np.cumsum(lengths), cut.wanted[device], strict=False):
            columns[nodes] = start + np.arange(len(nodes))
        values, edge_ids = whole.values[part.data - 1], whole.edge_ids[part.data - 1]
        block = padded_operator(part.indptr, columns[part.indices], values, edge_ids, (rows, senders), size)
        carried = None if whole.edge_features is None else padded(whole.edge_features[part.data - 1], size)
        sent = np.zeros(senders - rows, np.int32)
        for ahead, start in enumerate(np.cumsum(lengths[:-1]) - rows):
            nodes = cut.wanted[(device + ahead + 1) % devices][ahead]
            sent[start : start + len(nodes)] = places[nodes]
        ones = np.ones(len(sent), np.float32)
        outbox = padded_operator(np.arange(len(sent) + 1), sent, ones, sent, (len(sent), rows), len(sent))
        return Shard(replace(block, node_ids=sender_ids(device), edge_features=carried), outbox, tuple(lengths[1:]))

    nonzeros = max(features.nonzeros(sender_ids(device)) for device in range(devices))
    return Partition([(shard(one), features.take(sender_ids(one), senders, nonzeros)) for one in local], owners, places)


def _owners(entries: scipy.sparse.csr_array, devices: int) -> np.ndarray:
    """Runs of like work in a breadth-first order, for a graph with locality; and for one without, a deal by degree."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    count, degrees = entries.shape[0], np.diff(entries.indptr)
    owners, order = np.empty((2, count), np.int32), reverse_cuthill_mckee(entries, symmetric_mode=True)
    work = np.cumsum(1 + degrees[order] * count / max(entries.nnz, 1))
    owners[0, order] = np.minimum(work / work[-1] * devices, devices - 1)
    owners[1, np.argsort(degrees, kind="stable")] = np.arange(count) % devices
    return owners
