"""Loads a file or a data frame into DuckDB."""

import collections
import contextlib
import glob
import gzip
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.datasets.formats.tables.layout import Hints
from gcn_jax.datasets.formats.tables.table import PARQUET, Table, has_suffix, head
from gcn_jax.datasets.formats.tables.text import from_text
from gcn_jax.errors import InputError


def open_table(database: Any, role: str, source: Any, hints: Hints, decimal: str | None) -> Table:
    """Loads a file or a data frame as the SQL table `role`."""
    if not isinstance(source, str | os.PathLike):
        name = f"The table of {role}"
        # By default DuckDB types a column of Python objects from a sample, and rounds the values that do not fit.
        database.execute(f"set pandas_analyze_sample = {2**31 - 1}")
        with _explained(name, "Its columns must be plain numbers or text, all of one length."):
            frame = _scannable(source)
            table = _from_relation(database, role, name, database.register("frame", frame).table("frame"))
        names = list(getattr(frame, "column_names", None) or getattr(frame, "columns", frame))
        if len(names) == len(table.columns):  # DuckDB renames a column whose name it has already seen.
            table.columns = [str(ours).strip() * bool(kept) for ours, kept in zip(names, table.columns, strict=True)]
    else:
        path = Path(source).expanduser()
        if not path.is_file():
            raise InputError(f"{source} is not a file; check the path of the {role}.")
        with _explained(str(source), "Save it again as CSV in UTF-8, or as Parquet."):
            if has_suffix(path, *PARQUET):
                relation = database.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False)
                table = _from_relation(database, role, str(source), relation)
            else:
                table = from_text(database, role, str(source), path, hints)
    for column, count in collections.Counter(filter(None, table.columns)).items():
        if count > 1:
            raise InputError(f"{table.name} has {count} columns named {column!r}; rename all but one.")
    table.decimal = decimal or table.decimal
    return table


@contextlib.contextmanager
def _explained(name: str, mend: str) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, UnicodeDecodeError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        cause = " ".join(line for line in str(error).splitlines()[:3] if not line.startswith("Original Line"))
        raise InputError(f"{name} cannot be read ({cause[:200].strip()}). {mend}") from None


def _scannable(frame: Any) -> Any:
    if isinstance(frame, Mapping):
        return {
            str(name): column
            if isinstance(column, np.ndarray) and column.dtype.kind not in "UT"
            else np.array(column, object)
            for name, column in frame.items()
        }
    if not hasattr(frame, "columns"):
        raise InputError(f"A table is a path, a data frame or a dict of columns, not {type(frame).__name__}.")
    index = getattr(getattr(frame, "index", None), "name", None)  # pandas users often keep the ids there.
    return frame if index is None or index in frame.columns else frame.reset_index()


def _from_relation(database: Any, role: str, name: str, relation: Any) -> Table:
    numeric = r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal"
    typed = frozenset(place for place, kind in enumerate(relation.types) if re.fullmatch(numeric, kind.id))
    kept = (f"#{place + 1}{'' if place in typed else '::varchar'} as c{place}" for place in range(len(relation.types)))
    relation.select(f"row_number() over () as line, {', '.join(kept)}").create(role)
    decimal = cells.decimal_of(cell.strip() for row in head(database, role) for cell in row if isinstance(cell, str))
    # pandas stores an index that has no name as a column.
    columns = [re.sub(r"^__index_level_\d+__$", "", column.strip()) for column in relation.columns]
    return Table(database, role, name, columns, decimal, typed=typed)
