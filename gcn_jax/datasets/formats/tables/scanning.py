"""Loads the cells of a text file whose layout is known. All the ways give the same cells."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables.database import CLEAN
from gcn_jax.datasets.formats.tables.stores import ArrayStore, SqlStore, Store, cleaned, plain_or_none
from gcn_jax.errors import InputError

_SCAN = (
    "read_csv($path, delim = $separator, quote = '\"', escape = '\"', columns = $columns, auto_detect = false, "
    "hive_partitioning = false, {})"
)
# Left to itself, DuckDB takes the line ending from the first line, and then misreads any other.
_LENIENT = _SCAN.format(r"header = false, null_padding = true, strict_mode = false, parallel = false, new_line = '\n'")
_STRICT = _SCAN.format("header = $headed, strict_mode = true, buffer_size = 4000000{}")
# Most rows start with a letter or a digit, which settles the matter quickly.
_STARTS_AS_DATA = "c0 >= '0' and c0 < '{' and c0 not like '`%'"


@dataclass(frozen=True)
class TextFile:
    """Where the table is in its file.

    Attributes:
        pattern: See `path_pattern`.
        aligned: Whether empty cells close up, as between runs of spaces.
        comment: The pattern that starts a comment.
        above: The number of rows above the data.
        count: The number of columns.
        width: That and some spare ones.
    """

    name: str
    pattern: str | None
    separator: str
    aligned: bool
    comment: str
    above: int
    count: int
    width: int

    def overflow(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, row {line}: it has more than the table's {self.count} columns. Put quotes round a cell that "
            f"holds {self.separator!r}, or name every column in the header."
        )

    def parameters(self, width: int, **others: Any) -> dict[str, Any]:
        columns = {f"c{place}": "varchar" for place in range(width)}
        return {"path": self.pattern, "separator": self.separator, "columns": columns, **others}


def load(database: Any, role: str, file: TextFile) -> Store:
    """Any file that DuckDB can take, on one thread."""
    scan = _LENIENT
    if file.aligned:
        filled = f"list_filter([{_cells(0, file.width)}], lambda cell: cell is not null) as filled"
        picked = ", ".join(f"filled[{place + 1}] as c{place}" for place in range(file.width))
        scan = f"(select {picked} from (select {filled} from {scan}))"
    spare = _cells(file.count, file.width)
    database.execute("set threads = 1")  # The scan takes no more, and a wide one is slower beside an idle thread.
    database.execute(
        f"create table {role} as select line, if(coalesce({spare}) is null, false, trim(concat({spare})) <> '') "
        f"as overflows, {_cells(0, file.count)} from (select row_number() over () as line, * from {scan}) "
        f"where line > {file.above} and if({_STARTS_AS_DATA}, true, "
        f"not regexp_matches(coalesce(c0, ''), $comment) and regexp_matches(concat({_cells(0, file.width)}), "
        "'[^\\s\\pZ]'))",
        file.parameters(file.width, comment=f"^({file.comment})"),
    )
    database.execute("reset threads")
    if line := database.execute(f"select min(line) filter (overflows) from {role}").fetchall()[0][0]:
        raise file.overflow(line)
    return SqlStore.of(database, role, frozenset())


def load_tidy(database: Any, role: str, file: TextFile) -> Store | None:
    """On all threads; or None if a row is ragged, or may be blank or a comment."""
    if _run_strictly(database, f"create table {role} as select *", file) is None:
        return None
    if database.execute(f"select bool_or({_may_be_no_data(file)}) from {role}").fetchall()[0][0]:
        database.execute(f"drop table {role}")
        return None
    return SqlStore.of(database, role, frozenset(), first_line=file.above + 1)


def fetch_tidy(database: Any, role: str, file: TextFile, numeric: Collection[int]) -> Store | None:
    """As `load_tidy`, but straight into arrays, so that the text of the `numeric` columns is never stored.

    It also gives None if one of those holds a word.
    """

    def fetch(expressions: Iterable[str], numeric: Collection[int]) -> list[np.ndarray] | None:
        named = ", ".join(f"{expression} as v{place}" for place, expression in enumerate(expressions))
        fetched = _run_strictly(database, f"select {named}", file, numeric)
        return None if fetched is None else list(fetched.values())

    def load_texts(columns: Sequence[int]) -> list[np.ndarray]:
        texts = fetch([CLEAN.format(f"c{column}") for column in columns], ())
        if texts is None or len(texts[0]) != rows:
            raise InputError(f"{file.name} changed while it was read; try again.")
        return texts

    readings = [f"c{column}" if column in numeric else CLEAN.format(f"c{column}") for column in range(file.count)]
    arrays = fetch([*readings, _may_be_no_data(file)], numeric)
    if arrays is None or arrays.pop().any():
        return None
    rows = len(arrays[0])
    numbers = {column: np.ma.filled(array, np.nan) for column, array in enumerate(arrays) if column in numeric}
    texts = {column: array for column, array in enumerate(arrays) if column not in numeric}
    lines = range(file.above + 1, file.above + 1 + rows)
    return ArrayStore(database, role, rows, frozenset(), lines, load_texts, numbers, texts)


def read_rows(database: Any, role: str, file: TextFile, rows: Iterable[list[str]]) -> Store:
    """From the rows of Python's reader, whose time is linear in the number of columns."""
    kept = {}
    for line, row in enumerate(rows, 1):
        if line > file.above and any(map(str.strip, row)) and not re.match(file.comment, row[0]):
            if any(map(str.strip, row[file.count :])):
                raise file.overflow(line)
            kept[line] = row[: file.count] + [""] * (file.count - len(row))
    columns = list(zip(*kept.values(), strict=True)) or [()] * file.count
    numbers = {place: values for place, values in enumerate(map(plain_or_none, columns)) if values is not None}

    def load_texts(places: Sequence[int]) -> list[np.ndarray]:
        return [cleaned(columns[place]) for place in places]

    return ArrayStore(database, role, len(kept), frozenset(), list(kept), load_texts, numbers)


def _run_strictly(
    database: Any, query: str, file: TextFile, numeric: Collection[int] = ()
) -> dict[str, np.ndarray] | None:
    import duckdb

    parameters = file.parameters(file.count, headed=bool(file.above))
    options = ""
    if numeric:
        parameters["columns"] |= {f"c{place}": "double" for place in numeric}
        texts = [f"c{place}" for place in range(file.count) if place not in numeric]
        options = f", nullstr = ['', 'NA', 'N/A', 'NULL', 'null'], force_not_null = {texts}"
    query = f"{query} from {_STRICT.format(options)}"
    try:
        return database.execute(query, parameters).fetchnumpy()
    except duckdb.Error:
        return None  # The lenient scan copes, or says what is wrong.


def _may_be_no_data(file: TextFile) -> str:
    blank_or_comment = rf"^([\s\pZ]*$|{file.comment})"
    return f"if({_STARTS_AS_DATA}, false, regexp_matches(coalesce(c0, ''), '{blank_or_comment}'))"


def _cells(first: int, end: int) -> str:
    return ", ".join(f"c{place}" for place in range(first, end))
