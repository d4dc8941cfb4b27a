"""The ids of the nodes, and the node that each end of an edge names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables.cells import as_integer, as_objects, factorize, folded
from gcn_jax.datasets.formats.tables.database import CLEAN
from gcn_jax.datasets.formats.tables.table import Table
from gcn_jax.errors import InputError

_FRACTION = re.compile(r"(?m)^-?[0-9]+\.[0-9]+$")
_ROUNDED = re.compile(r"(?m)^-?[0-9](\.[0-9]+)?e\+(1[6-9]|[2-9][0-9])$")


@dataclass(frozen=True)
class End:
    """A column of the edge table. `prefix` goes before its ids, where the two ends are different kinds of node."""

    table: Table
    column: int
    prefix: str = ""


def respelt(ids: np.ndarray, where: str) -> np.ndarray:
    """With 5 for 5.0, unless there are ids such as 5.1 too. The same array if nothing changes."""
    joined = "\n".join(ids.tolist())
    if not _may_hold_floats(joined):
        return ids
    if rounded := _ROUNDED.search(joined):
        raise InputError(
            f"{where}: the id {rounded[0]!r} was held as a float, which rounds such long numbers. Export the ids as "
            "text or as integers."
        )
    integers = as_objects(map(as_integer, ids))
    return ids if _FRACTION.search("\n".join(integers.tolist())) else integers


def id_set(ids: Iterable[str]) -> set[str]:
    """For comparing the ids of columns."""
    found = set(ids) - {""}
    return set(map(as_integer, found)) if _may_hold_floats("\n".join(found)) else found


def of_nodes(table: Table, column: int, as_typed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The checked ids of a node table and their `id_order`. They become the SQL table `ids`."""
    ids = table.texts(column)
    if (empty := ids == "").any():
        raise table.fault(int(empty.argmax()), column, "the id is empty; fill it in, or name another column with --id.")
    ids = ids if as_typed else respelt(ids, table.where(column))
    _store(table, ids)
    order = table.database.execute("select rowid from ids order by length(id), id").fetchnumpy()["rowid"]
    ordered = ids[order]
    if (ordered[1:] == ordered[:-1]).any():
        repeat = int(np.argmax(factorize(ids)[1] != np.arange(len(ids))))
        message = "the id {} is repeated; keep one row for each node, or name another column with --id."
        raise table.fault(repeat, column, message)
    return ids, order


def of_edges(source: End, target: End, as_typed: bool) -> np.ndarray:
    """The ids that the ends name, by length and then by text. They become the SQL table `ids`."""
    table = source.table
    if source.prefix:
        found = [end.prefix + respelt(table.distinct(end.column), table.name) for end in (source, target)]
        return _store_in_order(table, np.concatenate(found))
    # Cleaning the distinct cells is quicker than cleaning all.
    cells = " union ".join(f"select cell from {table.store.query(end.column)}" for end in (source, target))
    texts = f"select distinct {CLEAN.format('cell')} as id from ({cells})"
    table.database.execute(f"create table ids as from ({texts}) where id <> '' order by length(id), id")
    typed = table.database.execute("from ids").fetchnumpy()["id"]
    ids = typed if as_typed else respelt(typed, table.name)
    return ids if ids is typed else _store_in_order(table, ids)


def id_order(ids: Iterable[str]) -> np.ndarray:
    """The nodes by the length and then the text of their ids, which no order of rows changes."""
    keys = [(len(id), id) for id in ids]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def node_numbers(end: End, ids: np.ndarray) -> np.ndarray:
    """For each edge, the node that it names, or -1."""
    database = end.table.database
    cells = end.table.store.query(end.column)
    if not end.prefix and (looked_up := _look_up_integers(database, cells, ids)) is not None:
        return looked_up
    numbers = np.full(len(end.table), -1, np.int32)
    if not end.prefix:  # Most files match without being cleaned.
        query = f"select place, ids.rowid::int as node from {cells} join ids on cell = id"
        joined = database.execute(query).fetchnumpy()
        numbers[joined["place"]] = joined["node"]
    if numbers.min(initial=0) >= 0:
        return numbers
    distinct = f"select distinct cell from {cells} where cell is not null"
    database.execute(
        f"create or replace table spellings as select cell, {CLEAN.format('cell')} as text from ({distinct})"
    )
    texts = database.execute("select text from spellings").fetchnumpy()["text"]
    places = {as_integer(id): place for place, id in enumerate(ids)} | {id: place for place, id in enumerate(ids)}
    nodes = [places.get(end.prefix + text, places.get(end.prefix + as_integer(text), -1)) for text in texts]
    query = f"select place, spellings.rowid::int as spelling from {cells} join spellings using (cell)"
    joined = database.execute(query).fetchnumpy()
    numbers[joined["place"]] = np.array(nodes, np.int32)[joined["spelling"]]
    return numbers


def _look_up_integers(database: Any, cells: str, ids: np.ndarray) -> np.ndarray | None:
    """Where ids and cells are all small integers in plain spelling, an array takes the place of the join."""
    if not ids[0].isdecimal():
        return None
    plain = "coalesce(if(try_cast({0} as int)::varchar = {0}, try_cast({0} as int), -1), -1) as number"
    values = database.execute(f"select {plain.format('id')} from ids").fetchnumpy()["number"]
    if values.min() < 0 or values.max() > 16 * len(ids):
        return None
    nodes = np.full(values.max() + 2, -1, np.int32)  # The last entry serves every other cell.
    nodes[values] = np.arange(len(ids))
    wanted = database.execute(f"select {plain.format('cell')} from {cells}").fetchnumpy()["number"]
    numbers = nodes[wanted.clip(-1, len(nodes) - 1)]
    return numbers if numbers.min(initial=0) >= 0 else None


def unknown_id(end: End, numbers: np.ndarray, nodes: Table | None, ids: np.ndarray, mend: str) -> InputError:
    """The error about the first edge without a node. It advises dropping edges only where few are astray."""
    unknown = np.flatnonzero(numbers < 0)
    text = end.table.store.text(int(unknown[0]), end.column)
    if not text or nodes is None:
        return end.table.fault(unknown[0], end.column, "the id is empty; fill it in, or pass --drop-unknown.")
    key = _loose(end.prefix + text)
    if alike := next((id for id in ids if _loose(id) == key), None):
        advice = f", which has {alike!r}. Spell the ids alike in both tables, or name the column of ids with --id"
    elif end.prefix:
        advice = f". With --node-kinds two, that table names it {end.prefix + text!r}. {mend}"
    elif 2 * len(unknown) > len(numbers):
        advice = f". {mend}, or name the right columns with --id, --source and --target"
    else:
        advice = f". {mend}, name the column of ids with --id, or pass --drop-unknown"
    count = f"rows with an unknown id in this column: {len(unknown):,} of {len(numbers):,}"
    return end.table.fault(unknown[0], end.column, f"the id {{}} is not in {nodes.name}{advice} ({count}).")


def _may_hold_floats(text: str) -> bool:
    return any(part in text for part in (".0", ",0", "e+"))


def _loose(id: str) -> str:
    return re.sub(r"[\s_#-]", "", folded(id)).lstrip("0")


def _store(table: Table, ids: np.ndarray) -> None:
    table.database.register("given", {"id": ids})
    table.database.execute("create or replace table ids as select id::varchar as id from given")


def _store_in_order(table: Table, ids: np.ndarray) -> np.ndarray:
    distinct = as_objects(set(ids))
    ordered = distinct[id_order(distinct)]
    _store(table, ordered)
    return ordered
