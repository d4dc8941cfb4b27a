"""Opens a file or a data frame as a `Table`."""

import collections
import contextlib
import csv
import gzip
import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gcn_jax.datasets.formats import unread
from gcn_jax.datasets.formats.tables.frames import from_frame, from_parquet
from gcn_jax.datasets.formats.tables.layout import Hints
from gcn_jax.datasets.formats.tables.table import PARQUET, Table, has_suffix
from gcn_jax.datasets.formats.tables.text import from_text
from gcn_jax.errors import InputError


def open_table(database: Any, role: str, source: Any, hints: Hints, decimal: str | None) -> Table:
    """Loads a file or a data frame. `role` is "nodes", "edges", or another name that no SQL table has yet."""
    if not isinstance(source, str | os.PathLike):
        name = f"The table of {role}"
        with _explained(name, "Its columns must be plain numbers or text, all of one length."):
            table = from_frame(database, role, name, source)
    else:
        path = Path(source).expanduser()
        if not path.is_file():
            raise InputError(f"{source} is not a file; check the path of the {role}.")
        with path.open("rb") as file:
            unread.refuse(path, path.suffix.lower(), file.read(512), unread.UNREAD + unread.UNREAD_OTHERWISE)
        with _explained(str(source), "Save it again as CSV in UTF-8, or as Parquet."):
            if has_suffix(path, *PARQUET):
                table = from_parquet(database, role, str(source), path)
            else:
                table = from_text(database, role, str(source), path, hints, decimal)
    if role == "edges" and len(table.columns) == 2 and table.columns[0] == table.columns[1]:
        table = replace(table, columns=["1", "2"])
    for column, count in collections.Counter(filter(None, table.columns)).items():
        if count > 1:
            raise InputError(f"{table.name} has {count} columns named {column!r}; rename all but one.")
    return replace(table, decimal=decimal or table.decimal)


@contextlib.contextmanager
def _explained(name: str, mend: str) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, csv.Error, UnicodeDecodeError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        cause = " ".join(line for line in str(error).splitlines()[:3] if not line.startswith("Original Line"))
        raise InputError(f"{name} cannot be read ({cause[:200].strip()}). {mend}") from None
