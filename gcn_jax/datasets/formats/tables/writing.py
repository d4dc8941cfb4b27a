"""Writes columns as CSV or Parquet."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gcn_jax.datasets.formats.tables.database import connect, literal
from gcn_jax.datasets.formats.tables.table import PARQUET, has_suffix
from gcn_jax.errors import InputError


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front; Parquet keeps it as it is."""
    import duckdb

    parquet = has_suffix(path, *PARQUET)
    if parquet and len({name.lower() for name in columns}) < len(columns):
        raise InputError("Some columns' names differ only in letter case, which Parquet files lose here; write CSV.")
    arrays = {}
    selected = []
    for place, (name, column) in enumerate(columns.items()):
        key = f"c{place}"
        arrays[key] = np.ascontiguousarray(column)
        formula = rf"regexp_matches({key}, '^\s*[=+\-@]') and not regexp_full_match({key}, '-[0-9.]+')"
        guarded = f"if({formula}, '''' || {key}, {key})" if column.dtype == object and not parquet else key
        selected.append(duckdb.SQLExpression(guarded).alias(name if parquet else key))
    with connect() as database:
        rows = database.register("arrays", arrays).table("arrays").select(*selected)
        try:
            if parquet:
                rows.write_parquet(str(path.resolve()))
            else:
                # DuckDB would rename a column whose name differs from another only in letter case.
                separator = "\t" if has_suffix(path, ".tsv") else ","
                header = io.StringIO()
                csv.writer(header, delimiter=separator, lineterminator="\n").writerow(columns)
                ending = "\n" if len(arrays["c0"]) else ""
                options = f"header false, prefix {literal(header.getvalue())}, suffix {literal(ending)}"
                rows.create_view("written")
                database.execute(
                    f"copy written to {literal(str(path.resolve()))} (format csv, sep '{separator}', {options})"
                )
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
