"""Opens the table of edges and the table of nodes, which may both come from one graph file."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gcn_jax.datasets.formats.graph_columns import GraphFile
from gcn_jax.datasets.formats.tables import feature_file, id_column, ids, names
from gcn_jax.datasets.formats.tables.cells import is_number
from gcn_jax.datasets.formats.tables.layout import Hints, Row
from gcn_jax.datasets.formats.tables.opening import open_table
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.table import Table, has_suffix
from gcn_jax.errors import InputError

END_ROLES = ("source", "target")
PAIRED_NAMES = ("head", "tail", "subject", "object", "src_id", "dst_id")


def open_tables(
    database: Any,
    edges: Any,
    nodes: Any,
    reading: Reading,
    node_columns: Sequence[object],
    earlier: dict[str, str],
    decimals: Mapping[str, str],
    has_two_kinds: bool,
) -> tuple[Table | None, id_column.Candidates | None, Table]:
    """The node table, the columns of it that may hold the ids, and the edge table."""
    from gcn_jax.datasets.formats.graph_files import read_graph_file  # It imports `Dataset`, which imports this.

    is_path = isinstance(edges, str | os.PathLike)
    ends_named = reading.source is not None and reading.target is not None
    # Text that was an edge list without a header in training is one again.
    file = read_graph_file(edges, ends_named=ends_named or earlier.get("source", "").isdecimal()) if is_path else None
    node_table = None
    candidates = None
    if nodes is not None:
        node_table = _open_nodes(database, nodes, reading, node_columns, earlier)
    elif file is not None and not has_two_kinds:
        node_table = replace(open_table(database, "nodes", file.nodes, Hints(()), reading.decimal), name=str(edges))
    elif reading.feature_file is not None and not has_two_kinds:
        listed_ids = feature_file.read_lists(reading.feature_file)["id"]
        own = {"id": listed_ids[ids.id_order(listed_ids)]}
        node_table = replace(open_table(database, "nodes", own, Hints(()), None), name="--feature-file")
    if node_table is not None:
        node_table = replace(node_table, decimal=node_table.decimal or decimals.get("nodes"))
        asked = "id" if nodes is None and reading.id is None else reading.id
        candidates = id_column.candidates(node_table, asked, earlier.get("id"), node_columns)
    if file is None:
        edge_table = open_table(database, "edges", edges, _edge_hints(reading, earlier, candidates), reading.decimal)
    else:
        file = file if nodes is None or candidates is None else _numbered_alike(file, candidates)
        edge_table = open_table(database, "edges", file.edges, Hints(()), reading.decimal)
        edge_table = replace(edge_table, name=str(edges), notes=file.notes)
    return node_table, candidates, replace(edge_table, decimal=edge_table.decimal or decimals.get("edges"))


def _numbered_alike(file: GraphFile, candidates: id_column.Candidates) -> GraphFile:
    """A matrix's rows count from 0 or from 1, as the node table's ids do."""
    if not file.numbered:
        return file
    for node_ids in candidates.ids.values():
        with contextlib.suppress(InputError):
            return file.numbered_like(node_ids)
    return file.numbered_like(candidates.table.texts(candidates.columns[0]))


def names_among(columns: Sequence[object]) -> list[object]:
    return [column for column in columns if column and not str(column).isdecimal()]


def _open_nodes(
    database: Any, source: Any, reading: Reading, columns: Sequence[object], earlier: dict[str, str]
) -> Table:
    if has_suffix(source, ".content"):  # LINQS: an id, the features and a label, with no header.
        table = open_table(database, "nodes", source, Hints((), is_data=lambda row: True), reading.decimal)
        return replace(table, columns=[*table.columns[:-1], "label"])
    if has_suffix(source, ".json"):
        table = open_table(database, "nodes", feature_file.read_lists(source), Hints(()), None)
        return replace(table, name=str(source))
    asked = [column for column in (*columns, reading.id) if column is not None]
    named = names_among(asked)
    of_ids = names_among([reading.id, earlier.get("id"), *names.USUAL["id"]])
    texts = of_ids if earlier else [*of_ids, *named]  # At prediction, the named columns are the features.
    hints = Hints([*named, *of_ids], otherwise=bool(named) or not asked, texts=texts)
    return open_table(database, "nodes", source, hints, reading.decimal)


def _edge_hints(reading: Reading, earlier: dict[str, str], nodes: id_column.Candidates | None) -> Hints:
    asked = [reading.source, reading.target]
    named = names_among(asked)

    def is_data(row: Row) -> bool | None:
        if nodes is None or named:
            return None
        known = any(map(nodes.hold, row[:2]))
        return None if not known and any(map(is_number, row)) else known

    usual = [*map(earlier.get, END_ROLES), *names.USUAL["source"], *names.USUAL["target"], *PAIRED_NAMES]
    return Hints(names_among([*named, *usual]), 2, is_data, None if asked == [None, None] else bool(named))
