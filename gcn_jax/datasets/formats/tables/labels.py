"""A node table's targets, and its split."""

import re

import numpy as np

from gcn_jax.datasets.formats.tables.cells import MISSING, factorize, folded, is_number, whole
from gcn_jax.datasets.formats.tables.table import Table, listed
from gcn_jax.errors import InputError

MAX_CLASSES = 1000
MAX_NUMBERED_CLASSES = 20  # More distinct integers than this may as well be ages or counts.
FLAGS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0} | dict.fromkeys(MISSING, -1)
PARTS = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "dev": 1, "test": 2, "testing": 2}


def read_classes(table: Table, column: int, as_typed: bool) -> tuple[list[str], np.ndarray]:
    """The names of the classes, and each node's class or -1."""
    where = f"{table.name}, column {table.columns[column]!r}"
    distinct, codes = factorize(table.texts(column))
    if not as_typed:
        distinct = _plain_classes(table, column, distinct, codes)
    numbered = all(text.removeprefix("-").isdecimal() for text in distinct if text)
    classes = sorted(set(distinct) - {""}, key=lambda text: (float(text) if numbered else 0, text))
    if len(classes) < 2:
        held = f"only the class {classes[0]!r}" if classes else "no labels"
        raise InputError(f"{where} holds {held}; label nodes of at least two classes, or choose another --label.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{where} holds {len(classes):,} classes, and the limit is {MAX_CLASSES:,}; merge the rare ones, or "
            "choose another --label."
        )
    places = {name: place for place, name in enumerate(classes)}
    return classes, np.array([places.get(text, -1) for text in distinct], np.int32)[codes]


def read_numbers(table: Table, columns: list[int]) -> tuple[list[str], np.ndarray]:
    """The columns' names, and (nodes, columns) numbers, NaN where a cell is empty."""
    numbers = table.numbers(columns)
    for column in columns:
        table.check_numbers(column, numbers[column], "Correct or empty it.")
        if np.isnan(numbers[column]).all():
            raise InputError(
                f"{table.name}, column {table.columns[column]!r} holds no numbers; choose another --label."
            )
    return [table.columns[column] for column in columns], np.stack([numbers[column] for column in columns], axis=1)


def read_label_sets(table: Table, columns: list[int]) -> tuple[list[str], np.ndarray]:
    """The labels' names, and (nodes, labels) of 1, 0, or -1 where a cell is empty.

    Several columns each say whether a node has their label. A single one lists each node's, apart by , ; or |.
    """
    cells = [factorize(table.texts(column)) for column in columns]
    if len(columns) > 1:
        flags = [
            np.array([FLAGS.get(folded(whole(text)), -2) for text in distinct])[codes] for distinct, codes in cells
        ]
        for column, found in zip(columns, flags, strict=True):
            if found.min() == -2:
                raise table.fault(int(found.argmin()), column, "{} is not 0, 1, true, false, yes, no or empty.")
        return [table.columns[column] for column in columns], np.stack(flags, axis=1)
    distinct, codes = cells[0]
    sets = [{name.strip() for name in re.split("[,;|]", text)} - {""} for text in distinct]
    if not 0 < len(names := sorted(set().union(*sets))) <= MAX_CLASSES:
        where = f"{table.name}, column {table.columns[columns[0]]!r}"
        raise InputError(f"{where} holds {len(names):,} labels; it must hold from 1 to {MAX_CLASSES:,}.")
    places, rows = {name: place for place, name in enumerate(names)}, np.zeros((len(sets), len(names)), np.int8)
    for row, text, some in zip(rows, distinct, sets, strict=True):
        row[[places[name] for name in some] if text else slice(None)] = 1 if text else -1
    return names, rows[codes]


def read_parts(table: Table, column: int) -> np.ndarray:
    """0, 1 or 2 for a node that trains, validates or tests, and -1 where its cell is empty."""
    distinct, codes = factorize(table.texts(column))
    parts = np.array([-1 if folded(text) in MISSING else PARTS.get(folded(text), -2) for text in distinct])[codes]
    if parts.min() == -2:
        message = "{} is not train, validation, test or empty; correct it, or pass --split-column none."
        raise table.fault(int(parts.argmin()), column, message)
    return parts


def _plain_classes(table: Table, column: int, distinct: list[str], codes: np.ndarray) -> list[str]:
    """Refuses what may not be classes; among numbers, NA and the like are no label."""
    name = table.columns[column]
    distinct = [whole(text) for text in distinct]
    present = {text for text in distinct if text.lower() not in MISSING}
    numbers = set(filter(is_number, present))
    if 2 * len(numbers) > len(present):
        labelled = np.isin(codes, [code for code, text in enumerate(distinct) if text in numbers]).sum()
        if _continuous(numbers, labelled):
            raise InputError(
                f"{table.name}, column {name!r} holds continuous numbers, such as {listed(sorted(numbers)[:3])}. "
                f"Predict them with --task regression; if each value is a class, pass --categorical {name}."
            )
    if numbers and numbers == present:
        return [text if text in numbers else "" for text in distinct]
    spellings: dict[str, str] = {}
    for code, text in enumerate(distinct):
        if (first := spellings.setdefault(folded(text), text)) != text:
            message = f"{{}} may be the class {first!r}; spell them alike, or pass --categorical {name} to keep both."
            raise table.fault(int(np.argmax(codes == code)), column, message)
    return distinct


def _continuous(numbers: set[str], labelled: int) -> bool:
    if len(numbers) > MAX_NUMBERED_CLASSES or not all(text.lstrip("+-").isdecimal() for text in numbers):
        return True
    values = [float(text) for text in numbers]
    return len(numbers) > max(2, labelled / 2) and max(values) - min(values) >= len(numbers)
