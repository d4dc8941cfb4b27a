"""The TU collection's format (Morris et al. 2020): a folder or zip of NAME_A.txt and its companions."""

import functools
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jraph import GraphsTuple

from gcn_jax import memory
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import unpacking, unread
from gcn_jax.datasets.graphs import Graphs
from gcn_jax.errors import InputError, explained
from gcn_jax.graph.build import to_undirected

PARTS = (
    "A",
    "graph_indicator",
    *(f"{of}_{what}" for of in ("graph", "node", "edge") for what in ("labels", "attributes")),
)
MOST_ELEMENTS = 2**29  # Of one-hot labels.
ELEMENT_BYTES = 9  # As a boolean, as a number, and in the batch.


class Collection(NamedTuple):
    """The graphs as one batch, and the names of the feature columns of their "nodes" and "edges"."""

    graph: GraphsTuple
    columns: dict[str, tuple[str, ...]]


def holds(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def read(path: Path, *, name: str | None = None, attributes: bool = True, task: str | None = None) -> Graphs:
    """Graph labels are classes. Without them, or for regression, graph attributes are numbers to predict."""
    folder = _Folder(path)
    numbers = _graph_numbers(folder)
    graph, columns = _collection(folder, numbers, attributes)
    present = np.unique(numbers)
    fields: dict[str, Any] = {"name": name or folder.name, "columns": columns}
    if empty := present[-1] - len(present):
        first = np.argmax(present != np.arange(1, len(present) + 1)) + 1
        fields["notes"] = (f"left out {empty:,} graphs that have no nodes, the first being number {first}",)
    if task == "regression" or (folder.has("graph_attributes") and not folder.has("graph_labels")):
        return Graphs(graph, _of_graphs(folder, "graph_attributes", present), task="regression", **fields)
    values = _of_graphs(folder, "graph_labels", present, columns=1)[:, 0]
    known = ~np.isnan(values)
    classes = np.unique(values[known])
    if len(classes) < 2:
        raise InputError(f"{folder.where('graph_labels')} holds a single class, so there is nothing to tell apart.")
    labels = np.where(known, np.searchsorted(classes, values), -1)
    return Graphs(graph, labels, classes=tuple(str(int(value)) for value in classes), **fields)


def read_unlabelled(path: Path) -> Collection:
    folder = _Folder(path)
    return _collection(folder, _graph_numbers(folder), True)


def _graph_numbers(folder: "_Folder") -> np.ndarray:
    """Each node's graph. A number is skipped where a graph has no nodes."""
    numbers = folder.table("graph_indicator", int, columns=1)[:, 0]
    falls = np.diff(numbers, prepend=1) < 0
    if not len(numbers) or falls.any():
        row = falls.argmax() if len(numbers) else 0
        raise InputError(
            f"{folder.where('graph_indicator')}, row {row + 1}: the graphs must be numbered 1, 2, ... in order."
        )
    return numbers


def _of_graphs(folder: "_Folder", part: str, present: np.ndarray, columns: int | None = None) -> np.ndarray:
    """The rows of the graphs that have nodes, from a file that lists either those or all."""
    table = folder.table(part, float, columns=columns)
    if len(table) == len(present):
        return table
    has_gaps = present[-1] > len(present)
    if not has_gaps or len(table) < present[-1]:
        raise InputError(f"{folder.where(part)} has {len(table):,} rows, but there are {present[-1]:,} graphs.")
    return table[present - 1]


def _collection(folder: "_Folder", numbers: np.ndarray, attributes: bool) -> Collection:
    owners = np.unique(numbers, return_inverse=True)[1]
    ends = folder.table("A", int, columns=2) - 1
    if (stray := ((ends < 0) | (ends >= len(owners))).any(axis=1)).any():
        raise InputError(f"{folder.where('A')}, row {stray.argmax() + 1}: nodes are numbered from 1 to {len(owners)}.")
    if (crossing := owners[ends[:, 0]] != owners[ends[:, 1]]).any():
        raise InputError(f"{folder.where('A')}, row {crossing.argmax() + 1}: the edge joins two different graphs.")
    nodes, node_columns = _features(folder, "node", len(owners), attributes)
    edges, edge_columns = _features(folder, "edge", len(ends), attributes)
    order = np.argsort(owners[ends[:, 0]], kind="stable")
    n_node = np.bincount(owners).astype(np.int32)
    senders, receivers = ends[order].T.astype(np.int32)
    n_edge = np.bincount(owners[senders], minlength=len(n_node)).astype(np.int32)
    graph = GraphsTuple(nodes, edges[order] if edge_columns else None, receivers, senders, None, n_node, n_edge)
    return Collection(to_undirected(graph, combine="first"), {"nodes": node_columns, "edges": edge_columns})


def _features(folder: "_Folder", kind: str, count: int, attributes: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Attributes as they are, then each column of labels as one-hot."""
    blocks, names = [np.zeros((count, 0), np.float32)], []
    if attributes and folder.has(f"{kind}_attributes"):
        blocks.append(folder.table(f"{kind}_attributes", float, count, f"{kind}s").astype(np.float32))
        names += [f"attribute {column}" for column in range(blocks[-1].shape[1])]
    if folder.has(part := f"{kind}_labels"):
        table = folder.table(part, int, count, f"{kind}s").T
        distinct = list(map(np.unique, table))
        width = sum(map(len, distinct))
        if width * count > MOST_ELEMENTS:
            raise InputError(f"{folder.where(part)} has {width:,} labels, too many to encode one by one.")
        memory.require(ELEMENT_BYTES * width * count, f"{folder.where(part)}, as {width:,} one-hot columns,")
        for column, (labels, values) in enumerate(zip(table, distinct, strict=True)):
            blocks.append(labels[:, None] == values)
            names += [f"label {column} = {value}" for value in values]
    return np.concatenate(blocks, axis=1, dtype=np.float32), tuple(names)


class _Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.is_dir():
                found = (file for depth in ("*", "*/*") for file in path.glob(depth))
                files = {str(file): functools.partial(unpacking.read_text, file) for file in found}
            else:
                archive = unpacking.open_zip(path)
                files = {name: functools.partial(unpacking.read_member, archive, name) for name in archive.namelist()}
        except DAMAGE as error:
            raise InputError(f"Cannot read {path} as a folder or zip in the TU format: {error}") from None
        stems = [
            name[: -len("_A.txt")] for name in files if name.endswith("_A.txt") and not Path(name).name.startswith(".")
        ]
        if not stems:
            for name in files:
                unread.refuse(Path(name), Path(name).suffix.lower(), b"")
        if len(stems) != 1:
            raise InputError(
                f"{path} must hold one file named NAME_A.txt, the edges in the TU format; it has {len(stems)}. "
                "Other folders hold .npy files or OGB's raw/edge.csv.gz, and tables go to --edges and --nodes."
            )
        self.name = Path(stems[0]).name
        self.files = {part: files[name] for part in PARTS if (name := f"{stems[0]}_{part}.txt") in files}

    def has(self, part: str) -> bool:
        return part in self.files

    def where(self, part: str) -> str:
        return f"{self.name}_{part}.txt in {self.path}"

    def table(
        self, part: str, kind: type, rows: int | None = None, of: str = "", columns: int | None = None
    ) -> np.ndarray:
        if not self.has(part):
            raise InputError(f"{self.where(part)} is missing.")
        with explained(f"Cannot read {self.where(part)}", *DAMAGE):
            content = self.files[part]()
        try:
            lines = content.decode("utf-8-sig").splitlines()
            with warnings.catch_warnings(action="ignore"):  # A file may be empty, if there are no edges.
                table: np.ndarray = np.loadtxt(filter(str.strip, lines), comments=None, delimiter=",", ndmin=2)
        except ValueError as error:
            # NumPy counts from 0 in this message alone.
            cause = re.sub(r"(?<=at row )\d+(?=, column)", lambda row: str(int(row[0]) + 1), str(error))
            raise InputError(f"{self.where(part)} must be UTF-8 rows of numbers with commas between: {cause}") from None
        table = table if len(table) else table.reshape(0, columns or 1)
        if rows is not None and len(table) != rows:
            raise InputError(f"{self.where(part)} has {len(table):,} rows, but there are {rows:,} {of}.")
        if columns and table.shape[1] != columns:
            raise InputError(f"{self.where(part)} has {table.shape[1]} numbers in a row; it must have {columns}.")
        must_be_whole = kind is int or part == "graph_labels"
        valid = np.abs(table) < 1e18
        if must_be_whole:
            valid &= table == np.round(table)
        if part in ("graph_labels", "graph_attributes"):
            valid |= np.isnan(table)
        if not (valid := valid.all(axis=1)).all():
            what = "whole" if must_be_whole else "finite"
            raise InputError(
                f"{self.where(part)}, row {valid.argmin() + 1}: its numbers must be {what} and below 1e18."
            )
        return table.astype(kind)
