"""The raw layout of the Open Graph Benchmark's node-level data sets (Hu et al. 2020).

A folder is converted once, in bounded memory, into the cache, and is memory-mapped from there.
"""

import atexit
import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import filelock
import numpy as np

from gcn_jax import memory
from gcn_jax.cache import cache_folder
from gcn_jax.datasets.dataset import Dataset
from gcn_jax.datasets.formats import mapped, ogb_raw, undirected
from gcn_jax.datasets.links import Links
from gcn_jax.errors import InputError, explained
from gcn_jax.graph.checks import check_finite
from gcn_jax.threads import chunks

VERSION = 2  # Of the conversion, so that an older one in the cache is not used.
SIZES = "sizes.txt"
MEANS = "features_are_means"
PARTS = {"train": "train", "validation": "valid", "test": "test"}
SEVERAL_KINDS = ("relations", "triplet-type-list.csv.gz", "edge_index_dict.npz")


def holds(folder: Path) -> bool:
    return any((folder / "raw" / name).exists() for name in ("edge.csv.gz", "data.npz", *SEVERAL_KINDS))


def read(folder: Path, *, task: str | None = None) -> Dataset | Links:
    """The graph is made undirected, and repeats are merged. Nodes without features get the mean of their edges'."""
    _refuse_other_levels(folder)
    splits = sorted(path.parent for path in folder.glob("split/*/train.csv.gz"))
    if len(splits) != 1:
        raise InputError(f"{folder} must hold one split, as split/NAME/train.csv.gz and so on; it has {len(splits)}.")
    _refuse_unread_parts(splits[0])
    files = sorted([*folder.glob("raw/*"), *splits[0].iterdir()])
    with explained(f"Cannot read {folder}", OSError):
        stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    converted = _writable_cache() / hashlib.sha256(repr((VERSION, stamps)).encode()).hexdigest()[:16]
    with filelock.FileLock(converted.with_suffix(".lock")):
        if not _is_whole(converted):
            with tempfile.TemporaryDirectory(dir=converted.parent) as work:
                (out := Path(work) / "out").mkdir()
                _convert(folder / "raw", splits[0], Path(work), out)
                (out / SIZES).write_text(_sizes(out), encoding="utf-8")
                shutil.rmtree(converted, ignore_errors=True)
                out.rename(converted)
    note = f"undirected, mapped from {converted}"
    if (converted / MEANS).exists():
        note += "; each node's features are the mean of its edges'"
    return mapped.read(converted, folder, task=task, note=note)


def _refuse_other_levels(folder: Path) -> None:
    raw = folder / "raw"
    if any((raw / name).exists() for name in SEVERAL_KINDS):
        kind = "a graph with several kinds of node or edge, as ogbn-mag is"
        mend = "Save one kind of node and its edges as tables."
    elif any(folder.glob("split/*/*.pt")) and not any(raw.glob("node-label.*")):
        kind = "a link-level data set (ogbl-*)"
        mend = f"To predict its links on a split of ours, pass --edges {raw / 'edge.csv.gz'} --task link."
    else:
        return
    raise InputError(
        f"{folder} holds {kind}, and of OGB's layouts only those for nodes and for graphs are read. {mend}"
    )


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
    source, count, pairs, edge_features = ogb_raw.unpack(raw, work, out)
    if pairs.shape[1] != 2 or not all(_are_nodes(pairs[part], count) for part in chunks(len(pairs))):
        raise InputError(f"{source} must hold pairs of nodes from 0 to {count - 1}.")
    for ours, theirs in PARTS.items():
        path = split / f"{theirs}.csv.gz"
        if ours != "validation" or path.exists():
            np.save(out / f"{ours}.npy", ogb_raw.unpack_table(path, np.int64, work / f"{ours}.npy", count).ravel())
    with explained(str(raw), InputError):
        check_finite("edge features", edge_features)
    undirected.write_edges(pairs, count, edge_features, out)
    if edge_features is not None and not (out / "features.npy").exists():
        memory.require(12 * count * edge_features.shape[1], f"Averaging the edge features in {raw}")
        undirected.write_means_of_edges(count, out)
        (out / MEANS).touch()


def _are_nodes(ends: np.ndarray, count: int) -> bool:
    return ends.min() >= 0 and ends.max() < count and (ends.dtype.kind != "f" or not (ends % 1).any())
