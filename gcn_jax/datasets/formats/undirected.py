"""Writes a graph that may exceed memory as the undirected graph of a `mapped` folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gcn_jax import memory
from gcn_jax.datasets.formats import npy
from gcn_jax.threads import chunks

ENTRY_BYTES = 48  # A key and a receiver are 12, and they get a quarter of what is free.
FEATURE_ROWS = 2**18


def write_edges(pairs: np.ndarray, count: int, features: np.ndarray | None, out: Path) -> None:
    """Saves (edges, 2) nodes from 0 to count - 1 in both directions, sorted by receiver and without repeats.

    A pair that is listed several times keeps its first row of `features`.
    """
    # A key is a sender, and below that the number of the pair if its features have to be found again.
    shift = 0 if features is None else len(pairs).bit_length()
    with contextlib.ExitStack() as files:
        add_senders = files.enter_context(npy.writing(out / "senders.npy", np.int32))
        add_receivers = files.enter_context(npy.writing(out / "receivers.npy", np.int32))
        if features is not None:
            add_features = files.enter_context(npy.writing(out / "edge_features.npy", np.float32, features.shape[1:]))
        for receivers, keys in _in_order(pairs, count, shift):
            add_receivers(receivers)
            for part in chunks(len(keys), FEATURE_ROWS):
                add_senders(keys[part] >> shift)
                if features is not None:
                    add_features(features[keys[part] & (2**shift - 1)])


def write_means_of_edges(count: int, out: Path) -> None:
    """Gives each node the mean of its edges' features, or zeros if it has no edge."""
    receivers = npy.map_file(out / "receivers.npy")
    features = npy.map_file(out / "edge_features.npy")
    sums = np.zeros((count, features.shape[1]))
    degrees = np.zeros(count)
    for part in chunks(len(receivers), FEATURE_ROWS):
        nodes, starts, counts = np.unique(receivers[part], return_index=True, return_counts=True)
        sums[nodes] += np.add.reduceat(features[part], starts, dtype=float)
        degrees[nodes] += counts
    sums /= np.maximum(degrees, 1)[:, None]
    np.save(out / "features.npy", sums.astype(np.float32))


def _in_order(pairs: np.ndarray, count: int, shift: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Receivers and keys, as many as memory holds at a time. Scattered writes to a file would be far slower."""
    from gcn_jax.sampling import loops

    offsets = np.zeros(count + 1, np.int64)
    for _, _, receivers in _directions(pairs):
        loops.count_into(offsets[1:], receivers)
    offsets = offsets.cumsum()
    most = memory.available_bytes() // ENTRY_BYTES
    first = 0
    while first < count:
        last = max(int(np.searchsorted(offsets, offsets[first] + most, "right")) - 1, first + 1)
        starts = offsets[first : last + 1] - offsets[first]
        cursors = starts.copy()
        keys = np.empty(starts[-1], np.int64 if shift else np.int32)
        for part, senders, receivers in _directions(pairs):
            listed = senders.astype(np.int64) << shift | np.arange(part.start, part.stop) if shift else senders
            chosen = slice(None) if last - first == count else (receivers >= first) & (receivers < last)
            loops.distribute(cursors, receivers[chosen] - first, listed[chosen], keys)
        kept = loops.merge_repeats(starts, keys, shift)
        yield np.repeat(np.arange(first, last, dtype=np.int32), kept), keys[: kept.sum()]
        first = last


def _directions(pairs: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    for part in chunks(len(pairs)):
        one, other = np.array(pairs[part].T, np.int32, order="C")
        yield part, one, other
        yield part, other, one
