"""The raw layout of the Open Graph Benchmark's node-level data sets (Hu et al. 2020).

A folder is converted once, in bounded memory, into the cache, and is memory-mapped from there.
"""

import atexit
import contextlib
import gzip
import hashlib
import itertools
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from gcn_jax.arrays import MAX_COUNT
from gcn_jax.cache import cache_folder
from gcn_jax.datasets.dataset import Dataset
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import mapped
from gcn_jax.datasets.links import Links
from gcn_jax.errors import InputError, explained
from gcn_jax.threads import chunks

CHUNK_BYTES = 2**23
SIZES = "sizes.txt"
PARTS = {"train": "train", "validation": "valid", "test": "test"}
SEVERAL_KINDS = ("relations", "triplet-type-list.csv.gz", "edge_index_dict.npz")


def holds(folder: Path) -> bool:
    return any((folder / "raw" / name).exists() for name in ("edge.csv.gz", "data.npz", *SEVERAL_KINDS))


def read(folder: Path, *, task: str | None = None) -> Dataset | Links:
    """The graph is made undirected, and repeats are merged. Edge features are left out."""
    _refuse_other_levels(folder)
    splits = sorted(path.parent for path in folder.glob("split/*/train.csv.gz"))
    if len(splits) != 1:
        raise InputError(f"{folder} must hold one split, as split/NAME/train.csv.gz and so on; it has {len(splits)}.")
    _refuse_unread_parts(splits[0])
    files = sorted([*folder.glob("raw/*"), *splits[0].iterdir()])
    stamps = repr([(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    converted = _writable_cache() / hashlib.sha256(stamps.encode()).hexdigest()[:16]
    with filelock.FileLock(converted.with_suffix(".lock")):
        if not _is_whole(converted):
            with tempfile.TemporaryDirectory(dir=converted.parent) as work:
                (out := Path(work) / "out").mkdir()
                _convert(folder / "raw", splits[0], Path(work), out)
                (out / SIZES).write_text(_sizes(out), encoding="utf-8")
                shutil.rmtree(converted, ignore_errors=True)
                out.rename(converted)
    note = f"undirected, mapped from {converted}"
    if (folder / "raw" / "edge-feat.csv.gz").exists():
        note += "; left out the edge features"
    return mapped.read(converted, folder, task=task, note=note)


def _refuse_other_levels(folder: Path) -> None:
    raw = folder / "raw"
    if any((raw / name).exists() for name in SEVERAL_KINDS):
        kind = "a graph with several kinds of node or edge, as ogbn-mag is"
        mend = "Save one kind of node and its edges as tables."
    elif any(raw.glob("graph-label.*")):
        kind = "a graph-level data set (ogbg-*)"
        mend = "Build gcn_jax.datasets.Graphs from its graphs in Python, or save them in the TU format."
    elif any(folder.glob("split/*/*.pt")) and not any(raw.glob("node-label.*")):
        kind = "a link-level data set (ogbl-*)"
        mend = f"To predict its links on a split of ours, pass --edges {raw / 'edge.csv.gz'} --task link."
    else:
        return
    raise InputError(f"{folder} holds {kind}, and of OGB's layouts only the node-level one is read. {mend}")


def _refuse_unread_parts(split: Path) -> None:
    if not (split / "valid.csv.gz").exists() and (others := sorted(split.glob("val*"))):
        raise InputError(f"{others[0]} is not read; OGB's validation set is valid.csv.gz.")


def _writable_cache() -> Path:
    """The cache's folder, or else one that lasts as long as the process."""
    with contextlib.suppress(OSError):
        (folder := cache_folder("mapped")).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    atexit.register(shutil.rmtree, temporary := tempfile.mkdtemp(), ignore_errors=True)
    return Path(temporary)


def _is_whole(converted: Path) -> bool:
    """Most of its files are optional, so one that a cleaner has removed would not be missed."""
    return (converted / SIZES).is_file() and (converted / SIZES).read_bytes() == _sizes(converted).encode()


def _sizes(converted: Path) -> str:
    return repr(sorted((path.name, path.stat().st_size) for path in converted.glob("*.npy")))


def _convert(raw: Path, split: Path, work: Path, out: Path) -> None:
    if (source := raw / "data.npz").exists():
        if (listed := _member(source, "num_edges_list", work)) is not None:
            _check_size(int(listed.sum()))  # Unpacking a graph that is too large would take an hour.
        edges = _member(source, "edge_index", work)
        features = _member(source, "node_feat", work)
        sizes = _member(source, "num_nodes_list", work)
        labels = _member(raw / "node-label.npz", "node_label", work)
        if edges is None or sizes is None or labels is None:
            raise InputError(f"{source} needs edge_index and num_nodes_list, and node-label.npz needs node_label.")
        edges = edges.T
    else:
        source = raw / "edge.csv.gz"
        edges = _csv(source, np.int64, work)
        sizes = _csv(raw / "num-node-list.csv.gz", np.int64, work)
        labels = _csv(raw / "node-label.csv.gz", float, work)
        path = raw / "node-feat.csv.gz"
        features = _csv(path, np.float32, work) if path.exists() else None
        if (expected := _csv(raw / "num-edge-list.csv.gz", np.int64, work).sum()) != len(edges):
            raise InputError(f"{source} has {len(edges):,} rows, but num-edge-list.csv.gz says {expected:,}.")
    if sizes.size != 1:
        raise InputError(f"{raw} holds {sizes.size} graphs; only node-level data sets, of one graph, are read.")
    count = int(sizes.sum())
    for name, array in (("node-label", labels), ("node-feat", features)):
        if array is not None and len(array) != count:
            raise InputError(f"{name} in {raw} has {len(array):,} rows, but there are {count:,} nodes.")
    if edges.shape[1:] != (2,) or edges.min() < 0 or edges.max() >= count:
        raise InputError(f"{source} must hold pairs of nodes from 0 to {count - 1}.")
    if features is not None:
        np.save(out / "features.npy", features)
    np.save(out / "labels.npy", labels)
    for ours, theirs in PARTS.items():
        path = split / f"{theirs}.csv.gz"
        if ours != "validation" or path.exists():
            np.save(out / f"{ours}.npy", _csv(path, np.int64, work).ravel())
    write_undirected(edges, count, work, out)


def write_undirected(pairs: np.ndarray, count: int, work: Path, out: Path) -> None:
    """Saves (edges, 2) nodes from 0 to count - 1 in both directions, sorted by receiver and without repeats."""
    from gcn_jax.sampling import loops

    _check_size(len(pairs))

    def directions() -> Iterator[np.ndarray]:
        return (np.array(pairs[part].T[::step], np.int32, order="C") for part in chunks(len(pairs)) for step in (1, -1))

    offsets = np.zeros(count + 1, np.int64)
    for _, receivers in directions():
        loops.count_into(offsets[1:], receivers)
    offsets = offsets.cumsum()
    ends = {
        name: np.asarray(np.memmap(work / name, np.int32, "w+", shape=offsets[-1])) for name in ("senders", "receivers")
    }
    cursors = offsets.copy()
    for senders, receivers in directions():
        loops.distribute(cursors, receivers, senders, ends["senders"])
    distinct = loops.merge_repeats(offsets, *ends.values())
    for name, array in ends.items():
        np.save(out / f"{name}.npy", array[:distinct])


def _check_size(pairs: int) -> None:
    if 2 * pairs > MAX_COUNT:
        raise InputError(f"The graph has {2 * pairs:,} directed edges, and the limit is {MAX_COUNT:,}.")


def _csv(path: Path, dtype: Any, work: Path) -> np.ndarray:
    widths, binary = set(), work / path.name
    with (
        explained(f"Cannot read {path}", *DAMAGE),
        gzip.open(path, "rt", encoding="utf-8-sig") as text,
        binary.open("wb") as file,
    ):
        for lines in itertools.takewhile(bool, (text.readlines(CHUNK_BYTES) for _ in itertools.count())):
            if lines := list(filter(str.strip, lines)):
                rows = np.loadtxt(lines, dtype, delimiter=",", ndmin=2, quotechar='"')
                widths.add(rows.shape[1])
                rows.tofile(file)
        if len(widths) != 1:
            raise ValueError("it is empty, or its rows differ in length")
    return np.memmap(binary, dtype, "r").reshape(-1, *widths)


def _member(path: Path, name: str, work: Path) -> np.ndarray | None:
    with explained(f"Cannot read {path}", *DAMAGE), zipfile.ZipFile(path) as archive:
        if f"{name}.npy" not in archive.namelist():
            return None
        with archive.open(f"{name}.npy") as packed, (work / name).open("wb") as file:
            shutil.copyfileobj(packed, file)
        return np.load(work / name, "r", allow_pickle=False)
