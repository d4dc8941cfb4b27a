"""A graph, or a data set, from a table of edges and a table of nodes."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.dataset import Dataset
from gcn_jax.datasets.formats.tables import names, splits
from gcn_jax.datasets.formats.tables.cells import MISSING
from gcn_jax.datasets.formats.tables.database import connect
from gcn_jax.datasets.formats.tables.features import Fitted, fit_features
from gcn_jax.datasets.formats.tables.labels import read_classes, read_label_sets, read_numbers
from gcn_jax.datasets.formats.tables.layout import Hints
from gcn_jax.datasets.formats.tables.opening import open_table
from gcn_jax.datasets.formats.tables.options import KIND_FLAGS, TableOptions
from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.datasets.formats.tables.structure import Rules, Structure, open_structure
from gcn_jax.datasets.formats.tables.table import Table, has_suffix, listed
from gcn_jax.datasets.labels import DEFAULT_METRICS, Split, has_label
from gcn_jax.datasets.links import Links
from gcn_jax.errors import InputError, check_choice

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


class Targets(NamedTuple):
    """`fields` holds those of `Contents`, and `columns` the ones of the node table that are no features."""

    fields: dict[str, Any]
    train: Any
    columns: set[int]
    notes: list[str]


def read_tables(edges: Any, nodes: Any = None, *, task: str | None = None, **options: Any) -> Any:
    """A data set from two tables: CSV, TSV, Parquet or LINQS files, data frames, or dicts of columns.

    Args:
        edges: A row for each edge; or a graph file, such as GraphML, which may hold the nodes too.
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
    if chosen.label is None and not has_suffix(nodes, ".content"):
        raise InputError("Training needs --nodes, a table of the nodes, and --label, its column to predict.")
    contents: Any = read_contents(edges, nodes, chosen, str(task))
    metric = _fitting_metric(contents.labels, contents.splits[0]) if task == "classification" else None
    return Dataset(**contents._asdict(), metric=metric, task=task)


def from_tables(edges: Any, nodes: Any = None, **options: Any) -> GraphsTuple:
    """Just the graph of `read_tables`. Without a label, the features are fitted on all nodes.

    Nodes come in the order of their table, or else of their ids: shorter ones first, so that numbers count up.
    """
    return read_contents(edges, nodes, _options(options)).graph


def read_columns(table: Any, *columns: str) -> list[np.ndarray]:
    """The text of some named columns of any one table, which is read as those of `read_tables` are."""
    with connect() as database:
        opened = open_table(database, "records", table, Hints(columns, otherwise=True), None)
        return [opened.texts(opened.column(name, "Check its name.")) for name in columns]


def read_contents(edges: Any, nodes: Any, options: TableOptions, task: str = "classification") -> Contents:
    label = "label" if options.label is None and has_suffix(nodes, ".content") else options.label
    split_column = None if options.split_column == "none" else options.split_column
    of_nodes = [*_several(label), *_several(split_column), *options.ignore]
    described = [name for flag in KIND_FLAGS for name in getattr(options, flag) if name not in options.edge_features]
    rules = Rules(options.edge_features, options.node_kinds)
    with open_structure(edges, nodes, options, [*of_nodes, label, *described], rules=rules) as structure:
        if of_nodes and structure.nodes is None:
            raise InputError(f"{of_nodes[0]!r} would be a column of the nodes; pass --nodes.")
        node_kinds, listed_kinds, edge_kinds = _asked_kinds(structure, options)
        targets = Targets({}, slice(None), set(), [])
        own = listed_features = Fitted([], [], [])
        if structure.nodes is not None:
            targets = _read_targets(structure, structure.nodes, label, options, task, node_kinds)
            columns = _feature_columns(structure.nodes, {structure.id_column, *targets.columns}, node_kinds)
            own = fit_features(structure.nodes, columns, node_kinds, targets.train, options.dates)
        if structure.listed_features is not None:
            listed_features = fit_features(structure.listed_features, [0], listed_kinds, targets.train, None)
        of_edges = _fit_edge_features(structure, edge_kinds, options.dates)
    tables = {"nodes": structure.nodes, "edges": structure.edges}
    schema = Schema(
        structure.columns,
        options.directed,
        own.features + listed_features.features,
        of_edges.features,
        listed_features=len(listed_features.features),
        combine=options.combine_edges or "max",
        decimal=options.decimal,
        decimals={role: table.decimal for role, table in tables.items() if table is not None and table.decimal},
        drop_unknown=options.drop_unknown,
    )
    graph, repeats, merged = schema.assembled(structure, own.blocks + listed_features.blocks, of_edges.blocks)
    if repeats and options.combine_edges is None:
        merged.append("a repeated edge keeps its largest weight; --combine-edges sum adds them up")
    notes = [*structure.notes, *merged, *of_edges.notes, *targets.notes, *own.notes, *listed_features.notes]
    if not schema.features:
        notes.append("no features, so X = I")
    source = edges if nodes is None else nodes
    name = Path(source).name if isinstance(source, str | os.PathLike) else "tables"
    return Contents(graph, structure.ids, schema, name, tuple(notes), repeats, **targets.fields)


def _options(given: dict[str, Any]) -> TableOptions:
    for name in given:
        check_choice("An option", name, [field.name for field in fields(TableOptions)])
    for name in ("label", "split_column"):
        if isinstance(given.get(name), list | tuple):
            given[name] = ",".join(map(str, given[name]))
    return TableOptions(**given)


def _several(label: object) -> list[str]:
    return [] if label is None else [name.strip() for name in str(label).split(",")]


def _asked_kinds(structure: Structure, options: TableOptions) -> Sequence[dict[int, str]]:
    """For the node table, the feature file and the edge table: the flag that names each column, if one does."""
    tables = structure.nodes, structure.listed_features, structure.edges
    kinds: Sequence[dict[int, str]] = {}, {}, {}
    for flag in KIND_FLAGS:
        for name in getattr(options, flag):
            places = [None if table is None else table.named(name) for table in tables]
            if places[2] not in structure.edge_features:
                places[2] = None
            if places == [None] * 3:
                if structure.nodes is None:
                    raise InputError(f"{name!r} would be a column of the nodes; pass --nodes.")
                places[0] = structure.nodes.column(name, f"Check --{flag}.")
            for asked, place in zip(kinds, places, strict=True):
                if place is not None and asked.setdefault(place, flag) != flag:
                    raise InputError(f"{name!r} is in both --{asked[place]} and --{flag}; name it in one.")
    return kinds


def _read_targets(
    structure: Structure, table: Table, label: object, options: TableOptions, task: str, kinds: dict[int, str]
) -> Targets:
    labels_named = _several(label) if table.named(label) is None or label is None else [label]
    columns = [table.column(name, "Name the one to predict with --label.") for name in labels_named]
    ignored = {table.column(name, "Check --ignore.") for name in options.ignore}
    # A split is the user's even if --ignore keeps its columns from the features.
    split_columns = splits.find_columns(table, options, {*columns, *kinds}, is_needed=bool(columns))
    reserved = {*split_columns.used, *split_columns.unused} - set(kinds)
    taken = {*columns, *ignored, *reserved}
    if not columns:
        return Targets({}, slice(None), taken, [])
    if task == "classification":
        classes, labels = read_classes(table, columns, kinds.get(columns[0]) == "categorical", options.unlabelled)
    else:
        classes, labels = (read_numbers if task == "regression" else read_label_sets)(
            table, columns, options.unlabelled
        )
    split, split_notes = splits.read_split(table, split_columns, options, labels, structure.id_order)
    kind = "classes" if labels.ndim == 1 else "targets"
    notes = [f"{kind}: {listed(classes)}; {np.sum(~has_label(labels)):,} nodes without a label"]
    notes += [f"{name!r} is a class; pass --unlabelled {name} if it means none" for name in classes if _is_gap(name)]
    labelled = {"labels": labels, "classes": tuple(classes), "splits": (split,)}
    return Targets(labelled, split.train, taken, notes + split_notes)


def _is_gap(name: str) -> bool:
    return name.lower() in MISSING


def _feature_columns(table: Table, taken: set[int | None], kinds: dict[int, str]) -> list[int]:
    """A second id, or the row numbers that a data frame wrote, say nothing about a node."""
    return [
        place
        for place, name in enumerate(table.columns)
        if place not in taken and (place in kinds or not (names.is_nameless(name) or name.lower() == "id"))
    ]


def _fit_edge_features(structure: Structure, kinds: dict[int, str], dates: str | None) -> Fitted:
    """The user named each of these columns, so none is passed over."""
    table = structure.edges
    fitted = fit_features(table, structure.edge_features, kinds, structure.edge_rows, dates)
    used = {feature.name for feature in fitted.features}
    if unusable := [column for column in structure.edge_features if table.columns[column] not in used]:
        raise InputError(
            f"{table.where(unusable[0])} is empty or looks like an id, so it gives no features. Leave it out of "
            "--edge-features, or also name it in --numeric or --categorical."
        )
    return fitted._replace(notes=[f"of the edges, {note}" for note in fitted.notes])


def _fitting_metric(labels: np.ndarray, split: Split) -> str:
    counts = np.bincount(labels[np.concatenate([split.train, split.validation])], minlength=labels.max() + 1)
    if counts.max() < IMBALANCED * counts.sum():
        return "accuracy"
    ranked = len(counts) == 2 and all(len(np.unique(labels[nodes])) != 1 for nodes in split[1:])
    return "roc_auc" if ranked else "f1"
