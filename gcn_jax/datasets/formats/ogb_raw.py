"""The arrays in an OGB folder's raw/, which is either .csv.gz files or data.npz, unpacked into .npy files."""

import gzip
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gcn_jax import memory
from gcn_jax.arrays import MAX_COUNT
from gcn_jax.datasets import sizes
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import npy, unpacking
from gcn_jax.errors import InputError, explained

CHUNK_BYTES = 2**23
MOST_PAIRS = 2**32 - 1  # Beside a node's number, a pair's has 32 bits.
NODE_BYTES = 40  # Offsets, labels and their copies.
PAIR_BYTES = 16  # On disk, as two directed edges.


class Raw(NamedTuple):
    """A graph's arrays, mapped from disk. `source` is the file that held the edges."""

    source: Path
    num_nodes: int
    pairs: np.ndarray
    edge_features: np.ndarray | None


def unpack(raw: Path, work: Path, out: Path) -> Raw:
    """Labels and node features go straight to `out`, and the rest to `work`."""
    return _of_binary(raw, work, out) if (raw / "data.npz").exists() else _of_text(raw, work, out)


def unpack_table(path: Path, dtype: Any, target: Path, most_rows: int) -> np.ndarray:
    """A .csv.gz file of numbers, of which no more is unpacked than so many rows can be."""
    with explained(f"Cannot read {path}", *DAMAGE):
        blocks = blocks_of(path, dtype, most_rows)
        if (first := next(blocks, None)) is None:
            raise InputError("it is empty.")
        _check_disk(most_rows * first[0].nbytes, "it", target.parent)
        with npy.writing(target, dtype, first.shape[1:]) as append:
            for rows in itertools.chain([first], blocks):
                if rows.shape[1] != first.shape[1]:
                    raise InputError("its rows differ in length.")
                append(rows)
    return npy.map_file(target)


def blocks_of(path: Any, dtype: Any, most_rows: int) -> Iterator[np.ndarray]:
    """Yields the rows of a .csv.gz file of numbers, given by its path or open, a few megabytes at a time."""
    rows = blanks = 0
    with gzip.open(path, "rt", encoding="utf-8-sig") as text:
        while block := text.read(CHUNK_BYTES):
            if len(rest := text.readline(CHUNK_BYTES)) == CHUNK_BYTES:
                raise InputError(f"it has a line of over {CHUNK_BYTES:,} characters.")
            lines = (block + rest).split("\n")
            filled = list(filter(str.strip, lines))
            rows += len(filled)
            blanks += len(lines) - len(filled)
            if rows > most_rows:
                raise InputError(f"it has more rows than the {most_rows:,} that there can be.")
            if blanks > rows + sizes.MOST_UNLISTED:
                raise InputError("it is little else than empty lines.")
            if filled and len(numbers := np.loadtxt(filled, dtype, delimiter=",", ndmin=2, quotechar='"')):
                yield numbers


def _of_text(raw: Path, work: Path, out: Path) -> Raw:
    def declared(name: str) -> np.ndarray:
        return unpack_table(raw / f"{name}.csv.gz", np.int64, work / f"{name}.npy", sizes.MOST_UNLISTED)

    def table(name: str, dtype: Any, target: Path, rows: int, of: str) -> np.ndarray:
        array = unpack_table(raw / f"{name}.csv.gz", dtype, target, rows)
        _check_rows(raw, f"{name}.csv.gz", array.shape, rows, of)
        return array

    count = _one_count(raw, declared("num-node-list"))
    listed = _one_count(raw, declared("num-edge-list"))
    _check_graph(raw, count, listed)
    _check_disk(2 * PAIR_BYTES * listed, f"Converting {raw}", out)
    table("node-label", float, out / "labels.npy", count, "nodes")
    pairs = table("edge", np.int64, work / "pairs.npy", listed, "edges")
    if (raw / "node-feat.csv.gz").exists():
        table("node-feat", np.float32, out / "features.npy", count, "nodes")
    edge_features = None
    if (raw / "edge-feat.csv.gz").exists():
        edge_features = table("edge-feat", np.float32, work / "edge_features.npy", listed, "edges")
        _check_disk(2 * edge_features.nbytes + PAIR_BYTES * listed, f"Converting {raw}", out)
    return Raw(raw / "edge.csv.gz", count, pairs, edge_features)


def _of_binary(raw: Path, work: Path, out: Path) -> Raw:
    source = raw / "data.npz"
    places = {
        "edge_index": (source, work / "pairs.npy"),
        "edge_feat": (source, work / "edge_features.npy"),
        "node_feat": (source, out / "features.npy"),
        "node_label": (raw / "node-label.npz", out / "labels.npy"),
    }
    headers = {name: header for name, (path, _) in places.items() if (header := _header(path, name))}
    counts = {name: _counts(source, name) for name in ("num_nodes_list", "num_edges_list")}
    if not {"edge_index", "node_label"} <= set(headers) or counts["num_nodes_list"] is None:
        raise InputError(f"{source} needs edge_index and num_nodes_list, and node-label.npz needs node_label.")
    count = _one_count(raw, counts["num_nodes_list"])
    ends = headers["edge_index"]
    if len(ends.shape) != 2 or ends.shape[0] != 2 or ends.dtype.kind not in "iuf":
        raise InputError(f"edge_index in {source} must be (2, edges) nodes; got {ends.dtype} of shape {ends.shape}.")
    listed = ends.shape[1] if counts["num_edges_list"] is None else _one_count(raw, counts["num_edges_list"])
    _check_graph(raw, count, listed)
    _check_rows(raw, "edge_index", ends.shape[::-1], listed, "edges")
    for name, rows, of in (
        ("node_label", count, "nodes"),
        ("node_feat", count, "nodes"),
        ("edge_feat", listed, "edges"),
    ):
        if name in headers:
            _check_rows(raw, name, headers[name].shape, rows, of)
    if "edge_feat" in headers and (headers["edge_feat"].dtype.kind not in "iubf" or not headers["edge_feat"].nbytes):
        raise InputError(f"edge_feat in {source} must hold numbers.")
    sizes.check_filled(f"node_label in {raw}", headers["node_label"].shape)
    sizes.check_array(f"node_label in {raw}", *headers["node_label"])
    if "node_feat" in headers:
        sizes.check_columns(f"node_feat in {source}", headers["node_feat"].columns)
    converted = listed * (PAIR_BYTES + (8 * headers["edge_feat"].columns if "edge_feat" in headers else 0))
    _check_disk(converted + sum(header.nbytes for header in headers.values()), f"Converting {raw}", out)

    arrays = {name: _extracted(name, *places[name]) for name in headers}
    edge_features = arrays["edge_feat"].reshape(listed, -1) if "edge_feat" in arrays else None
    return Raw(source, count, arrays["edge_index"].T, edge_features)


def _header(path: Path, name: str) -> npy.Header | None:
    with explained(f"Cannot read {path}", *DAMAGE), unpacking.open_zip(path) as archive:
        return npy.header_of_member(archive, f"{name}.npy") if f"{name}.npy" in archive.namelist() else None


def _counts(path: Path, name: str) -> np.ndarray | None:
    if (header := _header(path, name)) is None:
        return None
    if header.nbytes > sizes.MOST_UNLISTED:
        raise InputError(f"{name} in {path} has shape {header.shape}, but must count the items of one graph.")
    with explained(f"Cannot read {path}", *DAMAGE), unpacking.open_zip(path) as archive:
        return npy.load_member(archive, f"{name}.npy")


def _extracted(name: str, path: Path, target: Path) -> np.ndarray:
    with explained(f"Cannot read {path}", *DAMAGE), unpacking.open_zip(path) as archive:
        with archive.open(f"{name}.npy") as packed, target.open("wb") as file:
            shutil.copyfileobj(packed, file, CHUNK_BYTES)
        return npy.map_file(target)


def _one_count(raw: Path, counts: Any) -> int:
    if counts.size != 1:
        raise InputError(f"{raw} holds {counts.size} graphs; only node-level data sets, of one graph, are read.")
    if counts.dtype.kind not in "iuf" or not (counts.item() > 0 and counts.item() % 1 == 0):
        raise InputError(f"{raw} must count its nodes and its edges with integers of 1 or more, not {counts.item()!r}.")
    return int(counts.item())


def _check_graph(raw: Path, count: int, pairs: int) -> None:
    for number, limit, of in ((count, MAX_COUNT, "nodes"), (pairs, MOST_PAIRS, "edges")):
        if number > limit:
            raise InputError(f"{raw} lists {number:,} {of}, and the limit is {limit:,}.")
    memory.require(NODE_BYTES * count, f"{raw}, with its {count:,} nodes,")


def _check_rows(raw: Path, name: str, shape: tuple[int, ...], rows: int, of: str) -> None:
    if shape[:1] != (rows,):
        raise InputError(f"{name} in {raw} has {shape[0] if shape else 0:,} rows, but there are {rows:,} {of}.")


def _check_disk(needed: int, what: str, folder: Path) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{what} needs {needed / 1e9:,.1f} GB of disk, and the cache has {free / 1e9:,.1f} GB free. Name a folder "
            "on a larger disk with GCN_JAX_CACHE."
        )
