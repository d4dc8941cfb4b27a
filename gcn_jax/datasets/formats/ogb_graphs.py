"""The raw layout of the Open Graph Benchmark's graph-level data sets (Hu et al. 2020), as a folder or as its zip."""

import csv
import functools
import gzip
import io
import itertools
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax import memory
from gcn_jax.datasets import sizes
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import ogb_raw, unpacking
from gcn_jax.datasets.graphs import Graphs
from gcn_jax.datasets.labels import Split, has_label
from gcn_jax.errors import InputError, explained

LABELS = "raw/graph-label.csv.gz"
MOST_GRAPHS = 2**24
LONGEST_LINE = 2**16
NODE_BYTES = EDGE_BYTES = 100
BY_AVERAGE_PRECISION = ("pcba", "muv")  # The folders do not record their metric, and these two have another.


def holds(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("raw/graph-label.*"))
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return False
    with explained(f"Cannot read {path}", *DAMAGE), unpacking.open_zip(path) as archive:
        return any(name.endswith(LABELS) for name in archive.namelist())


def read(path: Path, *, name: str | None = None, task: str | None = None) -> Graphs:
    """Labels of 0 and 1 are scored by ROC-AUC, other integers from 0 are classes, and the rest is scored by RMSE."""
    root = _root(path)
    graph = read_unlabelled(path)
    name = name or path.resolve().stem
    labels, found_task, metric = _decoded(_labels(root / LABELS, len(graph.n_node)), task)
    if metric == "roc_auc" and name.lower().endswith(BY_AVERAGE_PRECISION):
        metric = "average_precision"
    folders = [folder for folder in _children(root / "split") if (folder / "train.csv.gz").exists()]
    if len(folders) != 1:
        raise InputError(f"{path} must hold one split, as split/NAME/train.csv.gz and so on; it has {len(folders)}.")
    parts = [
        _table(folders[0] / f"{part}.csv.gz", np.int64, len(labels)).ravel() for part in ("train", "valid", "test")
    ]
    if any(part.min() < 0 or part.max() >= len(labels) for part in parts):
        raise InputError(f"The split in {folders[0]} must list graphs from 0 to {len(labels) - 1}.")
    is_labelled = has_label(labels)
    left_out = sum(np.count_nonzero(~is_labelled[part]) for part in parts)
    notes = (f"left {left_out:,} graphs without any label out of the split",) if left_out else ()
    split = Split(*(part[is_labelled[part]] for part in parts))
    with explained(str(path), InputError):
        return Graphs(graph, labels, (split,), name, metric, notes, task=found_task)


def read_unlabelled(path: Path) -> GraphsTuple:
    """Returns the graphs as one batch. Each edge is listed once in the files, and gets its reverse."""
    raw = _root(path) / "raw"
    n_node, n_edge = (_table(raw / f"num-{of}-list.csv.gz", np.int64, MOST_GRAPHS).ravel() for of in ("node", "edge"))
    if len(n_node) != len(n_edge) or n_node.min() < 1 or n_edge.min() < 0 or max(n_node.max(), n_edge.max()) >= 2**30:
        raise InputError(f"The two lists in {raw} must count each graph's nodes, from 1, and its edges.")
    nodes, edges = int(n_node.sum()), int(n_edge.sum())
    memory.require(NODE_BYTES * nodes + EDGE_BYTES * edges, f"{path}, with its {nodes:,} nodes and {edges:,} edges,")
    pairs = _rows(raw / "edge.csv.gz", np.int64, edges)
    if pairs.shape[1] != 2 or pairs.min() < 0 or np.any(pairs.max(axis=1) >= np.repeat(n_node, n_edge)):
        raise InputError(f"{raw / 'edge.csv.gz'} must hold pairs of nodes, numbered from 0 within each graph.")
    pairs += np.repeat(np.cumsum(n_node) - n_node, n_edge)[:, None]
    node_features = _features(raw / "node-feat.csv.gz", nodes)
    edge_features = _features(raw / "edge-feat.csv.gz", edges)
    if node_features is None:
        with explained(f"Cannot read {path}", InputError):
            sizes.check_unlisted(nodes, edges)
    return GraphsTuple(
        nodes=np.zeros((nodes, 0), np.float32) if node_features is None else node_features,
        edges=None if edge_features is None else np.repeat(edge_features, 2, axis=0),
        senders=np.int32(pairs.ravel()),
        receivers=np.int32(pairs[:, ::-1].ravel()),
        globals=None,
        n_node=np.int32(n_node),
        n_edge=np.int32(2 * n_edge),
    )


def _root(path: Path) -> Any:
    """Returns the folder that holds raw/, which may lie inside a zip."""
    if path.is_dir():
        return path
    with explained(f"Cannot read {path}", *DAMAGE):
        archive = unpacking.open_zip(path)
    member = min((name for name in archive.namelist() if name.endswith(LABELS)), key=len, default=LABELS)
    return zipfile.Path(archive, member.removesuffix(LABELS))


def _children(folder: Any) -> list[Any]:
    return [child for child in folder.iterdir() if child.is_dir()] if folder.exists() and folder.is_dir() else []


def _table(file: Any, dtype: Any, most_rows: int) -> np.ndarray:
    with explained(f"Cannot read {file}", KeyError, *DAMAGE), file.open("rb") as packed:
        blocks = list(ogb_raw.blocks_of(packed, dtype, most_rows))
        if not blocks:
            raise InputError("it is empty.")
        return np.concatenate(blocks)


def _rows(file: Any, dtype: Any, count: int) -> np.ndarray:
    table = _table(file, dtype, count)
    if len(table) != count:
        raise InputError(f"{file} has {len(table):,} rows, and the lists of counts call for {count:,}.")
    return table


def _features(file: Any, count: int) -> np.ndarray | None:
    """Whole numbers are codes, as OGB's own reader takes them."""
    if not file.exists():
        return None
    table = _rows(file, np.float64, count)
    are_codes = np.all(np.abs(table) < 2**31) and not np.any(table % 1)
    return table.astype(np.int32 if are_codes else np.float32)


def _labels(file: Any, count: int) -> np.ndarray:
    """An empty cell, or an empty line, is a label that is missing."""
    with explained(f"Cannot read {file}", KeyError, csv.Error, *DAMAGE), file.open("rb") as packed:
        text = io.TextIOWrapper(gzip.GzipFile(fileobj=packed), encoding="utf-8-sig")
        lines = itertools.islice(iter(functools.partial(text.readline, LONGEST_LINE), ""), 2 * count + 1)
        rows = [np.array([cell.strip() or "nan" for cell in row or [""]], float) for row in csv.reader(lines)]
    while len(rows) > count and np.isnan(rows[-1]).all():
        rows.pop()
    if len(rows) != count or len(set(map(len, rows))) > 1:
        raise InputError(f"{file} must have {count:,} rows of equal length, one for each graph.")
    labels = np.array(rows)
    while labels.shape[1] > 1 and np.isnan(labels[:, -1]).all():  # The lines end in a comma.
        labels = labels[:, :-1]
    return labels


def _decoded(labels: np.ndarray, task: str | None) -> tuple[np.ndarray, str, str]:
    """Returns the labels, the task and the metric."""
    known = labels[~np.isnan(labels)]
    are_classes = np.all((known >= 0) & (known < 2**16) & (known % 1 == 0))
    is_binary = np.isin(known, (0, 1)).all()
    if task == "regression" or not (is_binary or (are_classes and labels.shape[1] == 1)):
        return labels, "regression", "rmse"
    codes = np.nan_to_num(labels, nan=-1).astype(np.int32)
    if labels.shape[1] > 1:
        return codes, "multilabel", "roc_auc"
    return codes[:, 0], "classification", "roc_auc" if is_binary else "accuracy"
