"""A table from a data frame, a dict of columns or a Parquet file."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax import memory
from gcn_jax.datasets.formats.tables import cells
from gcn_jax.datasets.formats.tables.database import MAX_COLUMNS, path_pattern
from gcn_jax.datasets.formats.tables.stores import ArrayStore, SqlStore, cleaned, plain_or_none
from gcn_jax.datasets.formats.tables.table import HEAD_ROWS, WIDE_HEAD_ROWS, Table
from gcn_jax.errors import InputError

CELL_BYTES = 16  # In DuckDB, and then as an array.
_NUMERIC = r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal"


def from_frame(database: Any, role: str, name: str, frame: Any) -> Table:
    if isinstance(frame, Mapping):
        frame = {str(key): _as_array(column) for key, column in frame.items()}
    elif not hasattr(frame, "columns"):
        raise InputError(f"A table is a path, a data frame or a dict of columns, not {type(frame).__name__}.")
    elif hasattr(frame, "reset_index"):  # DuckDB does not know pandas' periods and intervals.
        unknown = [key for key, kind in frame.dtypes.items() if kind.name.startswith(("period", "interval"))]
        frame = frame.astype(dict.fromkeys(unknown, "string")) if unknown else frame
    has_bare_index = False
    if index := [level for level in getattr(getattr(frame, "index", None), "names", []) if level is not None]:
        frame = frame.reset_index([level for level in index if level not in frame.columns])
    elif hasattr(frame, "reset_index"):  # pandas users often keep the ids there.
        has_bare_index = role == "nodes" and frame.index.nlevels == 1 and "" not in frame.columns
    if has_bare_index:
        frame = frame.reset_index(names="").iloc[:, [*range(1, frame.shape[1] + 1), 0]]
    keys = list(getattr(frame, "column_names", None) or getattr(frame, "columns", frame))
    names = [str(key).strip() for key in keys]  # DuckDB renames a column whose name it has already seen.
    if len(names) > MAX_COLUMNS and len(set(names)) == len(names):
        return _from_arrays(database, role, name, names, [np.asarray(frame[key]) for key in keys])
    # By default DuckDB types a column of Python objects from a sample, and rounds the values that do not fit.
    database.execute(f"set pandas_analyze_sample = {2**31 - 1}")
    return _from_relation(database, role, name, names, database.register("frame", frame).table("frame"))


def from_parquet(database: Any, role: str, name: str, path: Path) -> Table:
    if (pattern := path_pattern(path)) is None:
        with tempfile.TemporaryDirectory() as folder:
            return from_parquet(database, role, name, shutil.copyfile(path, Path(folder, "table.parquet")))
    relation = database.read_parquet(pattern, hive_partitioning=False)
    names = [column.strip() for column in relation.columns]
    # Parquet stores a run of equal cells as its length.
    [(rows,)] = database.execute("select sum(num_rows) from parquet_file_metadata($1)", [pattern]).fetchall()
    memory.require(CELL_BYTES * rows * len(names), f"{name}, with {rows:,} rows of {len(names):,} columns,")
    if len(names) > MAX_COLUMNS:
        return _from_arrays(database, role, name, names, list(relation.fetchnumpy().values()))
    return _from_relation(database, role, name, names, relation)


def _as_array(column: Any) -> np.ndarray:
    is_array = isinstance(column, np.ndarray) or hasattr(column, "__array_namespace__")
    if is_array and column.ndim == 1 and column.dtype.kind not in "UT":
        # DuckDB takes no coarser units of time than seconds.
        is_coarse = column.dtype.kind in "mM" and np.datetime_data(column.dtype)[0] in ("Y", "M", "W", "D", "h", "m")
        return column.astype(f"{column.dtype.kind}8[s]") if is_coarse else np.asanyarray(column)
    if isinstance(column, str) or not hasattr(column, "__len__"):
        raise InputError(f"A column is a list or an array with a cell for each row, not {type(column).__name__}.")
    return cells.as_objects(column.tolist() if is_array else column)


def _from_relation(database: Any, role: str, name: str, names: list[str], relation: Any) -> Table:
    typed = frozenset(place for place, kind in enumerate(relation.types) if re.fullmatch(_NUMERIC, kind.id))
    kept = (f"#{place + 1}{'' if place in typed else '::varchar'} as c{place}" for place in range(len(names)))
    relation.select(", ".join(kept)).create(role)
    rows = database.execute(f"select columns(*)::varchar from {role} limit {HEAD_ROWS}").fetchall()
    head = [[(cell or "").strip() for cell in row] for row in rows]
    decimal = cells.decimal_of(cell for row in head for place, cell in enumerate(row) if place not in typed)
    return Table(SqlStore.of(database, role, typed, first_line=1), name, _without_index_names(names), decimal, head)


def _from_arrays(database: Any, role: str, name: str, names: list[str], arrays: list[np.ndarray]) -> Table:
    rows = len(arrays[0])
    if any(len(array) != rows for array in arrays):
        raise InputError(f"{name} cannot be read. Its columns must all have one length.")
    arrays = [array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array for array in arrays]
    typed = frozenset(place for place, array in enumerate(arrays) if array.dtype.kind in "iuf")
    numbers = {place: np.ma.filled(arrays[place].astype(float), np.nan) for place in typed}
    texts = {place: _spelt(array) for place, array in enumerate(arrays) if place not in typed}
    for place, column in texts.items():
        if (values := plain_or_none(column.tolist())) is not None:
            numbers[place] = values

    def load_texts(places: Sequence[int]) -> list[np.ndarray]:
        return [_spelt(arrays[place]) for place in places]

    store = ArrayStore(database, role, rows, typed, range(1, rows + 1), load_texts, numbers, texts)
    head = list(zip(*(_spelt(array[:WIDE_HEAD_ROWS]) for array in arrays), strict=True))
    decimal = cells.decimal_of(itertools.chain.from_iterable(column[:HEAD_ROWS] for column in texts.values()))
    return Table(store, name, _without_index_names(names), decimal, head)


def _spelt(array: np.ndarray) -> np.ndarray:
    """The text that DuckDB gives for the same values."""
    values = np.datetime_as_string(array).tolist() if array.dtype.kind == "M" else array.tolist()
    return cleaned([_spelt_cell(value) for value in values])


def _spelt_cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def _without_index_names(names: list[str]) -> list[str]:
    """pandas stores an index that has no name under one of its own."""
    return [re.sub(r"^__index_level_\d+__$", "", name) for name in names]
