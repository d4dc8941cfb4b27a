"""One table, from a file or a data frame, held in DuckDB. Users' text reaches a query only as a parameter."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.errors import InputError
from gcn_jax.threads import chunks, cores, side_by_side

HEAD_ROWS = 200
FETCHED_COLUMNS = 32
PARQUET = ".parquet", ".pq"
TEXT, MISFIT = np.inf, -np.inf
"""What `Table.numbers` gives for a word, and for a number that does not fit the table's decimal mark."""
# Naming the characters to trim is ten times slower.
CLEAN = "coalesce(nfc_normalize(trim(if(contains({0}, '\t'), trim({0}, ' \t'), {0}))), '')"


@contextlib.contextmanager
def connect() -> Iterator[Any]:
    """A database in memory that downloads nothing, prints nothing and leaves no files."""
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""}) as database:
        try:
            yield _quiet(database)
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's word for Ctrl-C.
                raise KeyboardInterrupt from None
            raise


def _quiet(connection: Any) -> Any:
    return connection.execute("set enable_progress_bar = false")


@dataclass
class Table:
    """Columns go by their place from 0; in SQL they are c0, c1, ..., beside `line`, the row's number for the user.

    Attributes:
        name: The file, for messages.
        columns: The names; without a header, the numbers from 1. A nameless column has "".
        typed: The places of the columns that hold numbers and not text.
    """

    database: Any
    sql: str
    name: str
    columns: list[str]
    decimal: str | None
    headed: bool = True
    typed: frozenset[int] = frozenset()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.database.execute(f"select count(*) from {self.sql}").fetchone()[0]

    def named(self, *names: object) -> int | None:
        """The column of the first of these names that the table has, in any letter case."""
        for name in map(str, names):
            if name in self.columns:
                return self.columns.index(name)
            key = cells.name_key(name)
            if found := [place for place, column in enumerate(self.columns) if cells.name_key(column) == key]:
                return found[0]
        return None

    def column(self, name: object, mend: str) -> int:
        """By its name, or else by its number from 1."""
        if (place := self.named(name)) is not None:
            return place
        if str(name).isdecimal() and 1 <= int(str(name)) <= len(self.columns):
            return int(str(name)) - 1
        raise self.lacks(name, mend)

    def lacks(self, name: object, mend: str) -> InputError:
        has = f"its columns are {listed(self.columns)}"
        has = has if self.headed else f"it has no header, so its columns go by the numbers 1 to {len(self.columns)}"
        return InputError(f"{self.name} has no column {name!r}: {has}. {mend}")

    def fault(self, row: int, column: int, message: str) -> InputError:
        """An error about one cell, whose text stands for {} in the message."""
        text = self.text(row, column)
        message = message.replace("{}", repr(text[:60]) if text else "an empty cell", 1)
        return InputError(f"{self.name}, row {self._at(row, 'line')}, column {self.columns[column]!r}: {message}")

    def text(self, row: int, column: int) -> str:
        return self._at(row, self.text_sql(column))

    def raw_sql(self, column: int) -> str:
        if column in self.typed:  # A frame keeps integers with gaps as floats.
            return f"regexp_replace(c{column}::varchar, '\\.0$|^-?nan$', '')"
        return f"c{column}"

    def text_sql(self, column: int) -> str:
        return CLEAN.format(self.raw_sql(column))

    def texts(self, column: int) -> np.ndarray:
        return self._fetch([self.text_sql(column)])[0]

    def numbers(self, columns: Sequence[int]) -> dict[int, np.ndarray]:
        """NaN where a cell is empty or says so, and `TEXT` or `MISFIT` where it cannot be read."""
        plain = [column for column in columns if column in self.typed or self.decimal != "comma"]
        typed, text = "coalesce(c{}::double, 'nan')", "coalesce(try_cast(coalesce(c{}, 'nan') as double), 'inf')"
        casts = [(typed if column in self.typed else text).format(column) for column in plain]
        values = dict(zip(plain, self._fetch(casts), strict=True))
        odd = [c for c in columns if c not in self.typed and (c not in values or np.isinf(values[c]).any())]
        return values | dict(zip(odd, self._fetch([self._number_sql(column) for column in odd]), strict=True))

    def check_numbers(self, column: int, values: np.ndarray, mend: str) -> None:
        if np.isinf(values).any():
            row = int(np.isinf(values).argmax())
            if values[row] == MISFIT and column not in self.typed:
                mark = f"has a decimal {self.decimal}" if self.decimal else "shows no decimal mark"
                mend = f"The rest of the table {mark}; write numbers one way, or pass --decimal point or comma."
            raise self.fault(row, column, f"{{}} is not a clear, finite number. {mend}")

    def _number_sql(self, column: int) -> str:
        def quoted(text: str) -> str:
            return "'" + text.replace("'", "''") + "'"

        text, cases = self.text_sql(column), ""
        if self.decimal:
            bare = f"replace(regexp_replace({text}, {quoted(cells.THOUSANDS[self.decimal])}, '', 'g'), ',', '.')"
            cases = (
                f"when regexp_full_match({text}, {quoted(cells.NUMBER[self.decimal])}) then try_cast({bare} as double)"
            )
        plain = "null" if self.decimal == "comma" else f"try_cast({text} as double)"
        return (
            f"coalesce(case when lower({text}) in {cells.MISSING} then 'nan'::double {cases} else {plain} end, "
            f"if(regexp_full_match({text}, {quoted(cells.ANY_NUMBER)}), '{MISFIT}', '{TEXT}')::double)"
        )

    def _at(self, row: int, expression: str) -> Any:
        return self.database.execute(f"select {expression} from {self.sql} where rowid = {int(row)}").fetchone()[0]

    def _fetch(self, expressions: Sequence[str]) -> list[np.ndarray]:
        """DuckDB shares out only long tables among its threads, so a wide one is fetched in groups of columns."""

        def fetch(group: slice) -> list[np.ndarray]:
            named = ", ".join(f"{expression} as v{place}" for place, expression in enumerate(expressions[group]))
            with self.database.cursor() as cursor:
                return list(_quiet(cursor).execute(f"select {named} from {self.sql}").fetchnumpy().values())

        groups = list(chunks(len(expressions), FETCHED_COLUMNS))
        return list(itertools.chain.from_iterable(side_by_side(fetch, groups, cores())))


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(repr, names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def head(database: Any, scan: str, parameters: dict[str, Any] | None = None) -> list[tuple[Any, ...]]:
    return database.execute(f"from {scan} limit {HEAD_ROWS}", parameters).fetchall()


def has_suffix(source: Any, *suffixes: str) -> bool:
    """In any letter case, and perhaps before .gz."""
    name = str(source).lower() if isinstance(source, str | os.PathLike) else ""
    return name.endswith(suffixes) or name.removesuffix(".gz").endswith(suffixes)
