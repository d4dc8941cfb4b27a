"""Writes columns as CSV or Parquet."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gcn_jax.datasets.formats.tables.table import PARQUET, connect, has_suffix


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front; Parquet keeps it as it is."""
    import duckdb

    parquet = has_suffix(path, *PARQUET)
    arrays, selected = {}, []
    for place, (name, column) in enumerate(columns.items()):
        key = f"c{place}"
        arrays[key] = np.ascontiguousarray(column)
        formula = rf"regexp_matches({key}, '^\s*[=+\-@]') and not regexp_full_match({key}, '-[0-9.]+')"
        guarded = f"if({formula}, '''' || {key}, {key})" if column.dtype == object and not parquet else key
        selected.append(duckdb.SQLExpression(guarded).alias(name))
    with connect() as database:
        rows = database.register("arrays", arrays).table("arrays").select(*selected)
        try:
            if parquet:
                rows.write_parquet(str(path.resolve()))
            else:
                rows.write_csv(str(path.resolve()), sep="\t" if has_suffix(path, ".tsv") else ",")
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
