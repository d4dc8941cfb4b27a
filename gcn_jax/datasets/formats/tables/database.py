"""The DuckDB database that holds the tables, and the SQL that reads a cell."""

import contextlib
import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.threads import chunks, cores, side_by_side

FETCHED_COLUMNS = 32
MAX_COLUMNS = 1000  # DuckDB's time grows faster than the number of columns, so wider tables are kept as arrays.
TEXT = np.inf
"""The value of a cell that holds no number."""
MISFIT = -np.inf
"""The value of a number that does not fit the table's decimal mark."""
# Naming the characters to trim is ten times slower.
CLEAN = "coalesce(nfc_normalize(trim(if(contains({0}, '\t'), trim({0}, ' \t'), {0}))), '')"
# A cell that starts with a space, or with a zero that pads it, needs a closer look.
PLAIN = (
    f"if({{0}} < '!' or ({{0}} >= '00' and {{0}} < '0:'), '{TEXT}'::double, "
    f"coalesce(try_cast(coalesce({{0}}, 'nan') as double), '{TEXT}'))"
)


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


def path_pattern(path: Path) -> str | None:
    """The pattern by which DuckDB finds just this file, or None if it cannot take the name."""
    name = str(path.absolute())
    has_backslash = os.sep == "/" and "\\" in name
    return None if has_backslash or not name.isprintable() else glob.escape(name)


def fetch(database: Any, table: str, expressions: Sequence[str]) -> list[np.ndarray]:
    """DuckDB shares out only long tables among its threads, so a wide one is fetched in groups of columns."""

    def fetch_group(group: slice) -> list[np.ndarray]:
        named = ", ".join(f"{expression} as v{place}" for place, expression in enumerate(expressions[group]))
        with database.cursor() as cursor:
            return list(_quiet(cursor).execute(f"select {named} from {table}").fetchnumpy().values())

    groups = list(chunks(len(expressions), FETCHED_COLUMNS))
    return list(itertools.chain.from_iterable(side_by_side(fetch_group, groups, cores())))


def evaluate(database: Any, expression: str, texts: np.ndarray) -> np.ndarray:
    """An SQL expression of `cell`, for each of some texts."""
    database.register("given", {"text": texts})
    query = f"select {expression} as value from (select text::varchar as cell from given)"
    return database.execute(query).fetchnumpy()["value"]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def number_sql(text: str, decimal: str | None, codes: bool = False) -> str:
    """NaN where a clean text is empty or says so, and `TEXT` or `MISFIT` where it cannot be read.

    With `codes`, a whole number with leading zeros is `TEXT` too.
    """
    cases = [f"when lower({text}) in {cells.MISSING} then 'nan'::double"]
    if codes:
        cases.append(f"when regexp_full_match({text}, '{cells.PADDED}') then '{TEXT}'::double")
    if decimal:
        bare = f"replace(regexp_replace({text}, {literal(cells.THOUSANDS[decimal])}, '', 'g'), ',', '.')"
        cases.append(
            f"when regexp_full_match({text}, {literal(cells.NUMBER[decimal])}) then try_cast({bare} as double)"
        )
    plain = "null" if decimal == "comma" else f"try_cast({text} as double)"
    unread = f"if(regexp_full_match({text}, {literal(cells.ANY_NUMBER)}), '{MISFIT}', '{TEXT}')::double"
    return f"coalesce(case {' '.join(cases)} else {plain} end, {unread})"
