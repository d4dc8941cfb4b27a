"""One table, from a file or a data frame. Users' text reaches a query only as a parameter or as data."""

import collections
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.datasets.formats.tables.database import MISFIT
from gcn_jax.datasets.formats.tables.stores import Store
from gcn_jax.errors import InputError

HEAD_ROWS = 200
WIDE_HEAD_ROWS = 20  # Of a table with over `MAX_COLUMNS` columns.
PARQUET = ".parquet", ".pq"


@dataclass
class Table:
    """Columns go by their place from 0.

    Attributes:
        name: The file, for messages.
        columns: The names; without a header, the numbers from 1. A nameless column has "".
        head: The text of the first rows, which spares a look at whole columns.
    """

    store: Store
    name: str
    columns: list[str]
    decimal: str | None
    head: Sequence[Sequence[str]]
    headed: bool = True
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.store.rows

    @property
    def database(self) -> Any:
        return self.store.database

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in reversed(list(enumerate(self.columns)))}

    @functools.cached_property
    def _places_by_key(self) -> dict[str, list[int]]:
        places = collections.defaultdict(list)
        for place, name in enumerate(self.columns):
            places[cells.name_key(name) if place else cells.header_key(name)].append(place)
        return dict(places)

    def named(self, *names: object) -> int | None:
        """The column of the first of these names that the table has: as typed, or else in one other spelling."""
        for name in map(str, names):
            if name in self._places:
                return self._places[name]
            if len(found := self._places_by_key.get(cells.name_key(name), [])) == 1:
                return found[0]
        return None

    def column(self, name: object, mend: str) -> int:
        """By its name, or else by its number from 1. A nameless column also goes by "index"."""
        if (place := self.named(name)) is not None:
            return place
        if str(name).isdecimal() and 1 <= int(str(name)) <= len(self.columns):
            return int(str(name)) - 1
        if name == "index" and "" in self._places:
            return self._places[""]
        raise self.lacks(name, mend)

    def title(self, column: int) -> str:
        """What a flag calls the column."""
        return self.columns[column] or ("index" if self.named("index", "") == column else str(column + 1))

    def titles(self, columns: Sequence[int]) -> str:
        return listed([self.title(column) for column in columns])

    def where(self, column: int) -> str:
        return f"{self.name}, column {self.title(column)!r}"

    def lacks(self, name: object, mend: str) -> InputError:
        has = f"its columns are {listed(self.columns)}"
        has = has if self.headed else f"it has no header, so its columns go by the numbers 1 to {len(self.columns)}"
        return InputError(f"{self.name} has no column {name!r}: {has}. {mend}")

    def fault(self, row: int, column: int, message: str) -> InputError:
        """An error about one cell, whose text stands for {} in the message."""
        text = self.store.text(int(row), column)
        message = message.replace("{}", repr(text[:60]) if text else "an empty cell", 1)
        return InputError(f"{self.name}, row {self.store.line(int(row))}, column {self.title(column)!r}: {message}")

    def texts(self, column: int) -> np.ndarray:
        return self.store.texts([column])[0]

    def distinct(self, column: int) -> np.ndarray:
        return self.store.distinct(column)

    def numbers(self, columns: Sequence[int], codes: bool = False) -> dict[int, np.ndarray]:
        """As `number_sql` reads them."""
        typed = self.store.typed
        plain = [column for column in columns if column in typed or self.decimal != "comma"]
        values = dict(zip(plain, self.store.plain_numbers(plain), strict=True))
        odd = [c for c in columns if c not in typed and (c not in values or np.isinf(values[c]).any())]
        return values | dict(zip(odd, self.store.numbers(odd, self.decimal, codes), strict=True))

    def check_numbers(self, column: int, values: np.ndarray, mend: str) -> None:
        if np.isinf(values).any():
            row = int(np.isinf(values).argmax())
            if values[row] == MISFIT and column not in self.store.typed:
                mark = f"has a decimal {self.decimal}" if self.decimal else "shows no decimal mark"
                mend = f"The rest of the table {mark}; write numbers one way, or pass --decimal point or comma."
            raise self.fault(row, column, f"{{}} is not a clear, finite number. {mend}")


def listed(names: Sequence[str], most: int = 8) -> str:
    first = ", ".join(map(repr, names[:most]))
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first


def has_suffix(source: Any, *suffixes: str) -> bool:
    """In any letter case, and perhaps before .gz."""
    name = str(source).lower() if isinstance(source, str | os.PathLike) else ""
    return name.endswith(suffixes) or name.removesuffix(".gz").endswith(suffixes)
