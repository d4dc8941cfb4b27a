"""Where a table's cells are kept: in DuckDB, or in arrays. Columns go by their place from 0."""

import abc
import contextlib
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables.cells import as_objects
from gcn_jax.datasets.formats.tables.database import CLEAN, PLAIN, TEXT, evaluate, fetch, number_sql
from gcn_jax.threads import chunks

EVALUATED_CELLS = 2**21
LONG = 5000  # With fewer rows, planning a query for each column takes longer than fetching its text.


@dataclass
class Store(abc.ABC):
    """`typed` holds the places of the columns that came as numbers and not as text."""

    database: Any
    name: str
    rows: int
    typed: frozenset[int]

    @abc.abstractmethod
    def texts(self, columns: Sequence[int]) -> list[np.ndarray]:
        """Without padding, and "" where a cell is empty."""

    @abc.abstractmethod
    def plain_numbers(self, columns: Sequence[int]) -> list[np.ndarray]:
        """Quickly, with a decimal point. A column that needs `numbers` gets an infinite value."""

    @abc.abstractmethod
    def query(self, column: int) -> str:
        """The SQL of a table with each row's `place` and its `cell`, which may not be clean yet."""

    @abc.abstractmethod
    def line(self, row: int) -> int:
        """The row's number for the user."""

    def numbers(self, columns: Sequence[int], decimal: str | None, codes: bool) -> list[np.ndarray]:
        """As `number_sql` reads them."""
        texts = self.texts(columns)
        values: list[np.ndarray] = []
        for group in chunks(len(texts), max(1, EVALUATED_CELLS // max(self.rows, 1))):
            joined = evaluate(self.database, number_sql("cell", decimal, codes), np.concatenate(texts[group]))
            values.extend(joined.reshape(len(texts[group]), self.rows))
        return values

    def distinct(self, column: int) -> np.ndarray:
        """The different texts of the filled cells, in no order."""
        return as_objects(set(self.texts([column])[0]) - {""})

    def text(self, row: int, column: int) -> str:
        return self.texts([column])[0][row]


@dataclass
class SqlStore(Store):
    """The SQL table `name`, with the columns c0, c1, ... It has a column `line` unless `first_line` is set."""

    first_line: int | None = None
    known_texts: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, database: Any, name: str, typed: frozenset[int], first_line: int | None = None) -> "SqlStore":
        (rows,) = database.execute(f"select count(*) from {name}").fetchall()[0]
        return cls(database, name, rows, typed, first_line)

    def texts(self, columns: Sequence[int]) -> list[np.ndarray]:
        def load(places: Sequence[int]) -> list[np.ndarray]:
            return fetch(self.database, self.name, [CLEAN.format(self._raw(place)) for place in places])

        return _remembered(self.known_texts, columns, load) if self.rows < LONG else load(columns)

    def plain_numbers(self, columns: Sequence[int]) -> list[np.ndarray]:
        casts = ["coalesce({}::double, 'nan')" if column in self.typed else PLAIN for column in columns]
        return fetch(self.database, self.name, [cast.format(f"c{c}") for c, cast in zip(columns, casts, strict=True)])

    def numbers(self, columns: Sequence[int], decimal: str | None, codes: bool) -> list[np.ndarray]:
        if self.rows < LONG:
            return super().numbers(columns, decimal, codes)
        expressions = [number_sql(CLEAN.format(f"c{column}"), decimal, codes) for column in columns]
        return fetch(self.database, self.name, expressions)

    def distinct(self, column: int) -> np.ndarray:
        if self.rows < LONG:
            return super().distinct(column)
        # Cleaning the distinct cells is quicker than cleaning all.
        texts = f"select distinct {CLEAN.format('cell')} as text from (select distinct cell from {self.query(column)})"
        return self.database.execute(f"from ({texts}) where text <> ''").fetchnumpy()["text"]

    def query(self, column: int) -> str:
        return f"(select rowid::int as place, {self._raw(column)} as cell from {self.name})"

    def line(self, row: int) -> int:
        return self._at(row, "line") if self.first_line is None else self.first_line + row

    def text(self, row: int, column: int) -> str:
        return self._at(row, CLEAN.format(self._raw(column)))

    def _raw(self, column: int) -> str:
        if column in self.typed:  # A frame keeps integers with gaps as floats.
            return f"regexp_replace(c{column}::varchar, '\\.0$|^-?nan$', '')"
        return f"c{column}"

    def _at(self, row: int, expression: str) -> Any:
        return self.database.execute(f"select {expression} from {self.name} where rowid = {int(row)}").fetchall()[0][0]


@dataclass
class ArrayStore(Store):
    """Columns as arrays.

    Attributes:
        lines: Each row's number for the user.
        load_texts: Gives the `texts` of some columns.
        known_numbers: The `plain_numbers` that are at hand.
        known_texts: The `texts` that are at hand.
    """

    lines: Sequence[int]
    load_texts: Callable[[Sequence[int]], list[np.ndarray]]
    known_numbers: dict[int, np.ndarray]
    known_texts: dict[int, np.ndarray] = field(default_factory=dict)

    def texts(self, columns: Sequence[int]) -> list[np.ndarray]:
        return _remembered(self.known_texts, columns, self.load_texts)

    def plain_numbers(self, columns: Sequence[int]) -> list[np.ndarray]:
        unread = np.broadcast_to(TEXT, self.rows)
        return [self.known_numbers.get(column, unread) for column in columns]

    def query(self, column: int) -> str:
        view = f"{self.name}_{column}"
        self.database.register(view, {"place": np.arange(self.rows, dtype=np.int32), "cell": self.texts([column])[0]})
        return f"(select place, cell::varchar as cell from {view})"

    def line(self, row: int) -> int:
        return self.lines[row]


def _remembered(
    known: dict[int, np.ndarray], columns: Sequence[int], load: Callable[[Sequence[int]], list[np.ndarray]]
) -> list[np.ndarray]:
    if lacking := [column for column in dict.fromkeys(columns) if column not in known]:
        known.update(zip(lacking, load(lacking), strict=True))
    return [known[column] for column in columns]


def cleaned(cells: Sequence[str]) -> np.ndarray:
    return as_objects(unicodedata.normalize("NFC", cell.strip()) for cell in cells)


def plain_or_none(cells: Sequence[str]) -> np.ndarray | None:
    """The `plain_numbers` of a column of text, if it has them."""
    with contextlib.suppress(ValueError):
        values = np.array([cell or "nan" for cell in cells] if "" in cells else cells, float)
        may_be_codes = not (np.floor(values) < values).any()
        if not (may_be_codes and any("00" <= cell < "0:" for cell in set(cells))):
            return values
    return None
