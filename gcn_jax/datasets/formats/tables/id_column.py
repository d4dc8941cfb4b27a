"""Which column of a node table holds the ids: the one in which the edges' ends are found."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gcn_jax.datasets.formats.tables import names
from gcn_jax.datasets.formats.tables.cells import is_number
from gcn_jax.datasets.formats.tables.ids import id_set
from gcn_jax.datasets.formats.tables.table import Table
from gcn_jax.errors import InputError


@dataclass(frozen=True)
class Candidates:
    """The columns that may hold the ids, the likeliest first. `settled` says that the first does."""

    table: Table
    columns: Sequence[int]
    settled: bool

    @functools.cached_property
    def ids(self) -> dict[int, set[str]]:
        """The ids of each candidate that has one for every row."""
        return _id_sets(self.table, self.columns)

    def hold(self, cell: str) -> bool:
        """Whether some candidate has this id."""
        spellings = id_set([cell]) | {cell}
        return any((self.table.texts(column) == id).any() for column in self.columns for id in spellings if id)


def candidates(table: Table, asked: str | None, earlier: str | None, taken: Collection[object]) -> Candidates:
    """`earlier` is the id column of training, and `taken` names columns that have another role."""
    if asked is not None:
        return Candidates(table, [table.column(asked, "Name the right one with --id.")], True)
    usual = _usual(table)
    # Every frame has a nameless index, so one that served by default does not pass over a column of ids.
    if earlier or (earlier == "" and not usual):
        place = table.named(earlier, "") if earlier == "index" else table.named(earlier)
        if place is not None:
            return Candidates(table, [place], True)
    others = {table.named(name) for name in taken if name is not None}
    named = [place for place, name in enumerate(table.columns) if _names_nodes(name) and place not in others]
    nameless = [place for place, name in enumerate(table.columns) if names.is_nameless(name)]
    first = next((place for place in range(len(table.columns)) if place not in nameless), 0)
    by_place = [] if usual or first in others else [first]
    columns = list(dict.fromkeys([*usual, *named, *by_place, *nameless])) or [0]
    return Candidates(table, columns, False)


def choose(found: Candidates, edges: Table, ends: Sequence[int]) -> int:
    """Where no column holds most of the ends, the likeliest, so that the error names an id that it lacks."""
    table = found.table
    usual = _usual(table)
    rivals = [column for column in found.columns if not (usual and names.is_nameless(table.columns[column]))]
    if found.settled or (len(rivals) == 1 and (usual or not table.headed)):
        return found.columns[0]
    wanted = id_set(np.concatenate([edges.distinct(end) for end in ends]))
    held = {column: len(wanted & ids) for column, ids in found.ids.items()}
    fitting = [column for column, count in held.items() if 2 * count >= len(wanted)]
    # Row numbers hold many ends by chance, so beside other candidates they count only if they hold all.
    if any(not names.is_nameless(table.columns[column]) for column in held):
        nameless = [column for column in fitting if names.is_nameless(table.columns[column])]
        chance = [
            column for column in nameless if usual or (held[column] < len(wanted) and _counts_rows(found, column))
        ]
        fitting = [column for column in fitting if column not in chance]
    if not fitting and not all(map(is_number, wanted)):  # Text does not match by chance, so any column may be tried.
        held = {column: len(wanted & ids) for column, ids in _id_sets(table, _text_columns(table)).items()}
        fitting = [column for column, count in held.items() if 2 * count >= len(wanted)]
    if not fitting:
        return found.columns[0]
    best = [column for column in fitting if held[column] == max(held[other] for other in fitting)]
    end_names = [edges.columns[end] for end in ends]
    likely = _likeliest(table, best, usual, end_names)
    # A likelier column that lacks a few ends is not passed over in silence, since the fault may be in the edges.
    likely += [column for column in _likeliest(table, fitting, usual, end_names) if column not in best]
    if any(not np.array_equal(table.texts(column), table.texts(likely[0])) for column in likely[1:]):
        raise InputError(
            f"{table.name}: each of {table.titles(likely)} could be the column of ids that the edges refer to. "
            "Name the right one with --id."
        )
    return likely[0]


def _counts_rows(found: Candidates, column: int) -> bool:
    return all(id.isdecimal() and int(id) <= len(found.table) for id in found.ids[column])


def _likeliest(table: Table, best: list[int], usual: list[int], end_names: list[str]) -> list[int]:
    """Of some columns, those whose names say most."""
    end_words = {word for name in end_names for word in names.words(name)} & names.NODES
    titles = {column: table.columns[column] for column in best}
    ranks = (
        [column for column, name in titles.items() if column in usual or names.says(name, frozenset(end_words))],
        [column for column, name in titles.items() if _names_nodes(name)],
        [column for column, name in titles.items() if not names.is_measure(name)],
        best,
    )
    return next(filter(None, ranks))


def _usual(table: Table) -> list[int]:
    return [place for place in map(table.named, names.USUAL["id"]) if place is not None]


def _names_nodes(name: str) -> bool:
    return names.is_id(name) or (0 < len(names.words(name)) <= 2 and set(names.words(name)) <= names.NODES)


def _text_columns(table: Table) -> list[int]:
    first_row = table.head[0] if table.head else ()
    return [place for place, cell in enumerate(first_row[: len(table.columns)]) if cell and not is_number(cell)]


def _id_sets(table: Table, columns: Sequence[int]) -> dict[int, set[str]]:
    """A column with a usual name stays though it repeats an id, so that the repeat is reported."""
    usual = _usual(table)
    sets = {column: id_set(texts) for column, texts in zip(columns, table.store.texts(columns), strict=True)}
    return {column: ids for column, ids in sets.items() if column in usual or len(ids) >= 0.9 * len(table)}
