"""The nodes and the edges of a pair of tables."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.formats.tables.cells import factorize, is_number, name_key
from gcn_jax.datasets.formats.tables.layout import Hints, Row
from gcn_jax.datasets.formats.tables.opening import open_table
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.table import CLEAN, Table, connect, has_suffix, listed
from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges

USUAL_NAMES = {
    "id": ("id", "node_id", "node"),
    "source": ("source", "source_id", "src", "from", "from_id", "from_node_id", "sender", "node_1", "id_1"),
    "target": ("target", "target_id", "dst", "to", "to_id", "to_node_id", "receiver", "node_2", "id_2"),
    "weight": ("weight", "weights", "edge_weight"),
}


@dataclass(frozen=True)
class Structure:
    """What the tables say before any feature or label is read.

    Attributes:
        graph: The edges as they are listed, without features.
        ids: Each node's text, in the order of the node table, or else in `id_order`.
        id_order: The nodes by the length and then the text of their ids, which no order of rows changes.
        nodes: The node table, if there is one.
        id_column: The place of the ids in it.
        columns: The name of the column that served as each of `USUAL_NAMES`.
    """

    graph: GraphsTuple
    ids: np.ndarray
    id_order: np.ndarray
    nodes: Table | None
    id_column: int | None
    columns: dict[str, str]
    notes: tuple[str, ...]


@contextlib.contextmanager
def open_structure(
    edges: Any, nodes: Any, reading: Reading, node_columns: Sequence[object] = (), earlier: dict[str, str] | None = None
) -> Iterator[Structure]:
    """The node table can be read until the context ends.

    Args:
        edges: A path or a data frame.
        nodes: The same, or None.
        reading: The columns that the user named.
        node_columns: Other columns that the node table should have, by which its header is known.
        earlier: The `Structure.columns` of an earlier reading, which come before the usual names.
    """
    names = {role: list(usual) for role, usual in USUAL_NAMES.items()}
    for role, name in (earlier or {}).items():  # A number stands for a column only where no name does.
        names[role].insert(len(names[role]) if name.isdecimal() else 0, name)
    with connect() as database:
        node_table, id_column, ids = None, None, None
        if nodes is not None:
            node_table = _open_nodes(database, nodes, reading, [*node_columns, reading.id], names["id"])
            id_column = _pick(node_table, "id", reading, names, taken=())
            ids = _distinct_ids(node_table, id_column)
        if has_suffix(edges, ".cites") and reading.source is None and reading.target is None:
            reading = replace(reading, source="2", target="1")  # LINQS lists the cited paper first.
        edge_table = open_table(database, "edges", edges, _edge_hints(reading, names, ids), reading.decimal)
        ends = _end_columns(edge_table, reading, names)
        weight = _weight_column(edge_table, reading, names, ends)
        weights = None if weight is None else _weights(edge_table, weight)

        if node_table is None or id_column is None:
            # Cleaning the distinct cells is quicker than cleaning all.
            distinct = " union ".join(f"select {edge_table.raw_sql(end)} as cell from edges" for end in ends)
            query = f"select distinct {CLEAN.format('cell')} as id from ({distinct})"
            database.execute(f"create table ids as from ({query}) where id <> '' order by length(id), id")
        else:
            database.execute(f"create table ids as select {node_table.text_sql(id_column)} as id from nodes")
        ids = database.execute("from ids").fetchnumpy()["id"] if ids is None else ids
        if not len(ids):
            raise InputError(f"{(edge_table if node_table is None else node_table).name} has no rows below its header.")
        mend = "Add the node" if earlier is None else "A model does not keep its graph, so list old and new nodes alike"
        senders, receivers = (_node_numbers(edge_table, end, node_table, ids, reading, mend) for end in ends)
        order = database.execute("select rowid from ids order by length(id), id").fetchnumpy()["rowid"]
        database.execute("drop table edges; drop table ids")

        places = {"source": ends[0], "target": ends[1], "weight": weight}
        columns = {role: edge_table.columns[place] for role, place in places.items() if place is not None}
        unused = [name for place, name in enumerate(edge_table.columns) if name and place not in places.values()]
        notes = [_summary(edge_table, len(senders), columns) + f", ignored {listed(unused)}" * bool(unused)]
        if node_table is not None and id_column is not None:
            _refuse_totals(node_table, id_column, ids, max(senders.max(initial=-1), receivers.max(initial=-1)))
            columns["id"] = node_table.columns[id_column]
            notes.append(_summary(node_table, len(ids), {"id": columns["id"]}))
        if not (known := (senders >= 0) & (receivers >= 0)).all():
            notes.append(f"dropped {np.sum(~known):,} edges with unknown ids")
            senders, receivers, weights = senders[known], receivers[known], None if weights is None else weights[known]
        graph = from_edges(senders, receivers, num_nodes=len(ids), weights=weights)
        yield Structure(graph, ids, order, node_table, id_column, columns, tuple(notes))


def _summary(table: Table, rows: int, columns: dict[str, str]) -> str:
    roles = (f"{role} {name!r}" for role, name in columns.items())
    return ", ".join([f"{table.name}: {rows:,} rows", *table.notes, *roles])


def _names_among(columns: Sequence[object]) -> list[object]:
    return [column for column in columns if column is not None and not str(column).isdecimal()]


def _open_nodes(database: Any, source: Any, reading: Reading, asked: Sequence[object], usual: list[str]) -> Table:
    if has_suffix(source, ".content"):  # LINQS: an id, the features and a label, with no header.
        table = open_table(database, "nodes", source, Hints((), is_data=lambda row: True), reading.decimal)
        table.columns[-1] = "label"
        return table
    named = _names_among(asked)
    hints = Hints(_names_among([*named, *usual]), otherwise=bool(named) or all(column is None for column in asked))
    return open_table(database, "nodes", source, hints, reading.decimal)


def _edge_hints(reading: Reading, names: dict[str, list[str]], ids: np.ndarray | None) -> Hints:
    asked = [reading.source, reading.target]
    named = _names_among(asked)

    def is_data(row: Row) -> bool | None:
        if ids is None or named:
            return None
        known = any((ids == cell).any() for cell in row[:2])
        return None if not known and any(map(is_number, row)) else known

    otherwise = None if asked == [None, None] else bool(named)
    return Hints(_names_among([*named, *names["source"], *names["target"]]), 2, is_data, otherwise)


def _pick(table: Table, role: str, reading: Reading, names: dict[str, list[str]], taken: Sequence[int]) -> int:
    if (asked := getattr(reading, role)) is not None:
        return table.column(asked, f"Name the right one with --{role}.")
    if (place := table.named(*names[role])) is not None:
        return place
    passed_over = () if role == "id" else ("", "id", "edgeid")
    free = [
        place for place, name in enumerate(table.columns) if place not in taken and name_key(name) not in passed_over
    ]
    if not free:
        raise table.lacks(role, "An edge needs two columns, apart by a comma, a semicolon, a tab or spaces.")
    return free[0]


def _end_columns(table: Table, reading: Reading, names: dict[str, list[str]]) -> tuple[int, int]:
    known_target = (
        table.named(*names["target"]) if reading.target is None else _pick(table, "target", reading, names, ())
    )
    source = _pick(table, "source", reading, names, () if known_target is None else (known_target,))
    target = _pick(table, "target", reading, names, (source,))
    if source == target:
        raise InputError(
            f"{table.name}: {table.columns[source]!r} is both source and target; pass --source and --target."
        )
    return source, target


def _weight_column(table: Table, reading: Reading, names: dict[str, list[str]], ends: tuple[int, int]) -> int | None:
    if reading.weight is not None:
        return None if reading.weight == "none" else table.column(reading.weight, "Name the weights with --weight.")
    if not table.headed and len(table.columns) > 2:
        spare = min({0, 1, 2} - set(ends)) + 1
        raise InputError(
            f"{table.name} has no header, so column {spare} may hold weights or something else, such as times; "
            f"pass --weight {spare} or --weight none."
        )
    return table.named(*names["weight"])


def _weights(table: Table, column: int) -> np.ndarray:
    values = table.numbers([column])[column]
    table.check_numbers(column, values, "Correct it, or pass --weight none.")
    if not (valid := (values >= 0) & (values < 1e30)).all():
        raise table.fault(
            int(valid.argmin()), column, "{} is no weight; give a number from 0 to 1e30, or --weight none."
        )
    return values.astype(np.float32)


def _distinct_ids(table: Table, column: int) -> np.ndarray:
    ids = table.texts(column)
    if (empty := ids == "").any():
        raise table.fault(int(empty.argmax()), column, "the id is empty; fill it in, or name another column with --id.")
    if len(set(ids)) < len(ids):
        repeat = int(np.argmax(factorize(ids)[1] != np.arange(len(ids))))
        message = "the id {} is repeated; keep one row for each node, or name another column with --id."
        raise table.fault(repeat, column, message)
    return ids


def _refuse_totals(table: Table, column: int, ids: np.ndarray, last_joined: int) -> None:
    if name_key(ids[-1]) in ("total", "totals", "grandtotal", "sum") and last_joined < len(ids) - 1:
        raise table.fault(
            len(ids) - 1, column, "{} looks like a row of totals; delete it, or move it up if it is a node."
        )


def _node_numbers(
    edges: Table, column: int, nodes: Table | None, ids: np.ndarray, reading: Reading, mend: str
) -> np.ndarray:
    """For each edge, the node that a column names, or -1."""
    numbers = np.full(len(edges), -1, np.int32)
    for cell in (edges.raw_sql(column), edges.text_sql(column)):  # Most files match without being cleaned.
        if numbers.min(initial=0) < 0:
            query = f"select edges.rowid::int as edge, ids.rowid::int as node from edges join ids on {cell} = id"
            joined = edges.database.execute(query).fetchnumpy()
            numbers[joined["edge"]] = joined["node"]
    unknown = np.flatnonzero(numbers < 0)
    if reading.drop_unknown or not len(unknown):
        return numbers
    text = edges.text(int(unknown[0]), column)
    if not text or nodes is None:
        raise edges.fault(unknown[0], column, "the id is empty; fill it in, or pass --drop-unknown.")
    key = name_key(text).lstrip("0")
    alike = next((f", which has {id!r}; ids match only as typed" for id in ids if name_key(id).lstrip("0") == key), "")
    raise edges.fault(
        unknown[0],
        column,
        f"the id {{}} is not in {nodes.name}{alike}. {mend}, name the column of ids with --id, or pass "
        f"--drop-unknown (rows with an unknown id in this column: {len(unknown):,}).",
    )
