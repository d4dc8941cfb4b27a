"""A graph, or a data set, from a table of edges and a table of nodes."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.dataset import Dataset
from gcn_jax.datasets.formats.tables.cells import MISSING, name_key
from gcn_jax.datasets.formats.tables.features import Feature, fit_features
from gcn_jax.datasets.formats.tables.labels import read_classes, read_label_sets, read_numbers, read_parts
from gcn_jax.datasets.formats.tables.layout import Hints
from gcn_jax.datasets.formats.tables.opening import open_table
from gcn_jax.datasets.formats.tables.options import TableOptions
from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.datasets.formats.tables.structure import Structure, open_structure
from gcn_jax.datasets.formats.tables.table import Table, connect, has_suffix, listed
from gcn_jax.datasets.labels import DEFAULT_METRICS, Split, has_label, random_split
from gcn_jax.datasets.links import Links
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.build import simplified

IMBALANCED = 0.6  # From this share of the largest class on, accuracy says little.


class Contents(NamedTuple):
    """What a pair of tables holds: the fields of a `Dataset`, but perhaps without labels."""

    graph: GraphsTuple
    ids: np.ndarray
    schema: Schema
    name: str
    notes: tuple[str, ...]
    repeats: int
    labels: np.ndarray | None = None
    classes: tuple[str, ...] | None = None
    splits: tuple[Split, ...] = ()


def read_tables(edges: Any, nodes: Any = None, *, task: str | None = None, **options: Any) -> Any:
    """A data set from two tables: CSV, TSV, Parquet or LINQS files, data frames, or dicts of columns.

    Args:
        edges: A row for each edge.
        nodes: A row for each node, with its id, its label and any features.
        task: "regression" or "multilabel" for such labels, and "link", which needs none, for `Links`.
        **options: `label`, and the other table flags of `gcn-jax train --help`, with _ for -.

    >>> nodes = {"id": ["c", "a", "b"], "kind": ["x", "y", None]}
    >>> read_tables({"from": ["a", "b"], "to": ["b", "c"]}, nodes, label="kind").labels.tolist()
    [0, 1, -1]
    """
    chosen = _options(options)
    if task == "link":
        if chosen.label or chosen.directed:
            raise InputError("Links are predicted without --label, and in an undirected graph; leave the flag out.")
        read = read_contents(edges, nodes, chosen)
        return Links(read.graph, name=read.name, notes=read.notes, ids=read.ids, schema=read.schema)
    task = "classification" if task in (None, "unsupervised") else task
    check_choice("task", task, DEFAULT_METRICS)
    if nodes is None or (chosen.label is None and not has_suffix(nodes, ".content")):
        raise InputError("Training needs --nodes, a table of the nodes, and --label, its column to predict.")
    contents: Any = read_contents(edges, nodes, chosen, str(task))
    metric = _fitting_metric(contents.labels, contents.splits[0]) if task == "classification" else None
    return Dataset(**contents._asdict(), metric=metric, task=task)


def from_tables(edges: Any, nodes: Any = None, **options: Any) -> GraphsTuple:
    """Just the graph of `read_tables`. Without a label, the features are fitted on all nodes.

    Nodes come in the order of their table, or else of their ids: shorter ones first, so that numbers count up.
    """
    return read_contents(edges, nodes, _options(options)).graph


def read_columns(table: Any, *names: str) -> list[np.ndarray]:
    """The text of some named columns of any one table, which is read as those of `read_tables` are."""
    with connect() as database:
        opened = open_table(database, "records", table, Hints(names, otherwise=True), None)
        return [opened.texts(opened.column(name, "Check its name.")) for name in names]


def read_contents(edges: Any, nodes: Any, options: TableOptions, task: str = "classification") -> Contents:
    label = "label" if options.label is None and has_suffix(nodes, ".content") else options.label
    split_column = None if options.split_column == "none" else options.split_column
    named = [
        name
        for name in (*_several(label), label, split_column, *options.ignore, *options.categorical)
        if name is not None
    ]
    if named and nodes is None:
        raise InputError(f"{named[0]!r} would be a column of the nodes; pass --nodes.")
    with open_structure(edges, nodes, options, named) as structure:
        table, notes, features, x = structure.nodes, list[str](), list[Feature](), None
        labelled: dict[str, Any] = {}
        if table is not None:
            several = task != "classification" and table.named(label) is None
            names = [] if label is None else _several(label) if several else [label]
            label_places = [
                table.column(name, "Name the one to predict with --label; several need --task.") for name in names
            ]
            split_place = _split_place(table, options.split_column, label_places)
            categorical = {table.column(name, "Check --categorical.") for name in options.categorical}
            train = np.arange(len(structure.ids))
            if label_places:
                if task == "classification":
                    classes, labels = read_classes(table, label_places[0], label_places[0] in categorical)
                else:
                    classes, labels = (read_numbers if task == "regression" else read_label_sets)(table, label_places)
                split = _split(structure, table, split_place, labels)
                labelled, train = {"labels": labels, "classes": tuple(classes), "splits": (split,)}, split.train
                notes += _label_notes(
                    classes, labels, split, None if split_place is None else table.columns[split_place]
                )
            taken = {structure.id_column, *label_places, split_place}
            taken |= {table.column(name, "Check --ignore.") for name in options.ignore}
            # A second id, or the row numbers that a data frame wrote, say nothing about a node.
            columns = [
                place
                for place, name in enumerate(table.columns)
                if place not in taken and (place in categorical or name_key(name) not in ("", "id", "unnamed:0"))
            ]
            features, x, feature_notes = fit_features(table, columns, categorical, train)
            notes += feature_notes
    graph, repeats, merged = simplified(structure.graph, options.directed)
    source = edges if nodes is None else nodes
    return Contents(
        graph if x is None else graph._replace(nodes=x),
        structure.ids,
        Schema(structure.columns, options.directed, features),
        Path(source).name if isinstance(source, str | os.PathLike) else "tables",
        (*structure.notes, *merged, *notes, *["no features, so X = I"] * (x is None)),
        repeats,
        **labelled,
    )


def _options(given: dict[str, Any]) -> TableOptions:
    for name in given:
        check_choice("An option", name, [field.name for field in fields(TableOptions)])
    return TableOptions(**given)


def _several(label: object) -> list[str]:
    return [] if label is None else [name.strip() for name in str(label).split(",")]


def _split_place(table: Table, asked: str | None, label_places: list[int]) -> int | None:
    if asked is None:
        return None if table.named("split") in label_places else table.named("split")
    return None if asked == "none" else table.column(asked, "Name the right one with --split-column.")


def _split(structure: Structure, table: Table, column: int | None, labels: np.ndarray) -> Split:
    if column is None:
        return Split(*(np.sort(structure.id_order[part]) for part in random_split(labels[structure.id_order])))
    parts = read_parts(table, column)
    split = Split(*(np.flatnonzero((parts == part) & has_label(labels)) for part in range(3)))
    if len(np.unique(labels[split.train], axis=0)) < 2:
        raise InputError(
            f"{table.name}, column {table.columns[column]!r}: the rows marked train hold fewer than two classes "
            "or values; mark more labelled rows, or pass --split-column none."
        )
    return split


def _label_notes(classes: list[str], labels: np.ndarray, split: Split, split_column: str | None) -> list[str]:
    kind = "classes" if labels.ndim == 1 else "targets"
    sizes = ", ".join(f"{len(nodes):,} {name}" for name, nodes in split._asdict().items())
    origin = (
        "drawn 60/20/20" + " from each class" * (labels.ndim == 1)
        if split_column is None
        else f"from the column {split_column!r}"
    )
    return [
        f"{kind}: {listed(classes)}; {np.sum(~has_label(labels)):,} nodes without a label",
        *(f"{name!r} is a class; empty its cells if it means no label" for name in classes if name.lower() in MISSING),
        f"split {origin}: {sizes}",
    ]


def _fitting_metric(labels: np.ndarray, split: Split) -> str:
    counts = np.bincount(labels[np.concatenate([split.train, split.validation])], minlength=labels.max() + 1)
    if counts.max() < IMBALANCED * counts.sum():
        return "accuracy"
    ranked = len(counts) == 2 and all(len(np.unique(labels[nodes])) != 1 for nodes in split[1:])
    return "roc_auc" if ranked else "f1"
