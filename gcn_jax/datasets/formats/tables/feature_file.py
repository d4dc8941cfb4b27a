"""A JSON file of features for each id, as MUSAE's data sets have."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import unpacking
from gcn_jax.datasets.formats.tables.cells import as_integer, as_objects
from gcn_jax.errors import InputError, explained

COLUMN = "features"


def read_lists(source: Any) -> dict[str, np.ndarray]:
    """The columns of a node table, from a path or from a dict of the same content."""
    name = "The dict of features" if isinstance(source, Mapping) else str(source)
    if not isinstance(source, Mapping):
        with explained(f"Cannot read {name} as JSON", *DAMAGE, RecursionError):
            source = json.loads(unpacking.read_text(Path(source).expanduser()))
    if not isinstance(source, Mapping) or not all(isinstance(row, list | np.ndarray) for row in source.values()):
        raise InputError(f'{name} must give each id a list of numbers, as {{"0": [3, 17], "1": [5]}} does.')
    lists = (f"[{', '.join(map(str, row))}]" for row in source.values())
    return {"id": as_objects(str(id).strip() for id in source), COLUMN: as_objects(lists)}


def aligned(source: Any, ids: np.ndarray) -> dict[str, np.ndarray]:
    """The same with a row for each of these ids."""
    columns = read_lists(source)
    lists = dict(zip(map(as_integer, columns["id"]), columns[COLUMN], strict=True))
    if lacking := [id for id in ids if as_integer(id) not in lists]:
        raise InputError(
            f"--feature-file has no entry for {len(lacking):,} nodes, such as {lacking[0]!r}. Give every node a list, "
            "if need be an empty one, or name the column that holds the file's ids with --id."
        )
    return {COLUMN: as_objects(lists[as_integer(id)] for id in ids)}
