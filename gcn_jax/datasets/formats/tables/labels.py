"""A node table's targets."""

import re
from collections.abc import Collection

import numpy as np

from gcn_jax.datasets.formats.tables import tokens
from gcn_jax.datasets.formats.tables.amounts import read_amounts
from gcn_jax.datasets.formats.tables.cells import MISSING, as_integer, factorize, folded, is_number, whole
from gcn_jax.datasets.formats.tables.table import Table, listed
from gcn_jax.errors import InputError

MAX_CLASSES = 1000
MAX_NUMBERED_CLASSES = 20  # More distinct integers than this may as well be ages or counts.
FLAGS = (
    dict.fromkeys(["1", "+1", "true", "t", "yes", "y"], 1)
    | dict.fromkeys(["0", "false", "f", "no", "n"], 0)
    | dict.fromkeys([*MISSING, "-1"], -1)
)
NO_LABEL = frozenset([*MISSING, "-1", "unlabelled", "unlabeled", "unk", "missing"])
MAY_BE_CLASSES = frozenset(["na", "none", "-"])  # North America, no symptoms, and the other of + and -.


def flags_of(texts: np.ndarray) -> np.ndarray:
    """1 or 0, -1 where a cell is empty, and -2 where it holds something else."""
    distinct, codes = factorize(texts)
    return np.array([FLAGS.get(folded(as_integer(text)), -2) for text in distinct], np.int8)[codes]


def read_classes(
    table: Table, columns: list[int], as_typed: bool, unlabelled: Collection[object]
) -> tuple[list[str], np.ndarray]:
    """The names of the classes, and each node's class or -1. Several columns, or a vector in one, are one-hot."""
    if len(columns) > 1:
        names, flags = read_label_sets(table, columns, unlabelled)
        return names, _of_one_hot(table, columns[0], flags)
    (column,) = columns
    distinct, codes = factorize(_texts(table, column, unlabelled))
    if not as_typed and (length := _one_hot_length(distinct)):
        return list(map(str, range(length))), _of_one_hot(table, column, tokens.read_vectors(table, column, length).T)
    if not as_typed:
        distinct = _plain_classes(table, column, distinct, codes, is_told=bool(unlabelled))
    numbered = all(text.removeprefix("-").isdecimal() for text in distinct if text)
    classes = sorted(set(distinct) - {""}, key=lambda text: (float(text) if numbered else 0, text))
    if len(classes) < 2:
        held = f"only the class {classes[0]!r}" if classes else "no labels"
        raise InputError(
            f"{table.where(column)} holds {held}; label nodes of at least two classes, or choose another --label."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{table.where(column)} holds {len(classes):,} classes, and the limit is {MAX_CLASSES:,}; merge the rare "
            "ones, or choose another --label."
        )
    places = {name: place for place, name in enumerate(classes)}
    return classes, np.array([places.get(text, -1) for text in distinct], np.int32)[codes]


def read_numbers(table: Table, columns: list[int], unlabelled: Collection[object]) -> tuple[list[str], np.ndarray]:
    """The columns' names, and (nodes, columns) numbers, NaN where a cell is empty."""
    targets = []
    for column in columns:
        skipped = _texts(table, column, unlabelled) == "" if unlabelled else None
        targets.append(read_amounts(table, column, "Correct or empty it.", skipped))
        if np.isnan(targets[-1]).all():
            raise InputError(f"{table.where(column)} holds no numbers; choose another --label.")
    return [table.columns[column] for column in columns], np.stack(targets, axis=1)


def read_label_sets(table: Table, columns: list[int], unlabelled: Collection[object]) -> tuple[list[str], np.ndarray]:
    """The labels' names, and (nodes, labels) of 1, 0, or -1 where a cell is empty.

    Several columns each say whether a node has their label. A single one lists each node's, apart by , ; or |.
    """
    texts = [_texts(table, column, unlabelled) for column in columns]
    if len(columns) > 1:
        flags = np.stack(list(map(flags_of, texts)), axis=1)
        if flags.min() == -2:
            row, place = np.argwhere(flags == -2)[0]
            mend = "To predict numbers, pass --task regression."
            raise table.fault(row, columns[place], f"{{}} is not 0, 1, true, false, yes, no or empty. {mend}")
        if not (flags == 0).any():  # Labels of 1 and -1.
            flags[np.isin(np.stack(texts, axis=1), ["-1", "-1.0"])] = 0
        return [table.columns[column] for column in columns], flags
    distinct, codes = factorize(texts[0])
    if length := _one_hot_length(distinct):
        vectors = tokens.read_vectors(table, columns[0], length).T
        return list(map(str, range(length))), np.nan_to_num(vectors, nan=-1).astype(np.int8)
    sets = list(map(_listed_labels, distinct))
    if not 0 < len(names := sorted(set().union(*sets))) <= MAX_CLASSES:
        where = table.where(columns[0])
        raise InputError(f"{where} holds {len(names):,} labels; it must hold from 1 to {MAX_CLASSES:,}.")
    places = {name: place for place, name in enumerate(names)}
    rows = np.zeros((len(sets), len(names)), np.int8)
    for row, text, some in zip(rows, distinct, sets, strict=True):
        if text:
            row[[places[name] for name in some]] = 1
        else:
            row[:] = -1
    return names, rows[codes]


def _listed_labels(text: str) -> set[str]:
    if text.startswith("[") and text.endswith("]"):
        return {name.strip().strip("'\"") for name in text[1:-1].split(",")} - {""}
    return {name.strip() for name in re.split("[,;|]", text)} - {""}


def _texts(table: Table, column: int, unlabelled: Collection[object]) -> np.ndarray:
    """With "" for the values that mean no label."""
    texts = table.texts(column)
    if not unlabelled:
        return texts
    marks = {folded(as_integer(str(value))) for value in unlabelled}
    distinct, codes = factorize(texts)
    return np.where(np.array([folded(as_integer(text)) in marks for text in distinct])[codes], "", texts)


def _one_hot_length(distinct: list[str]) -> int:
    """The length of the cells if they are all vectors of 0 and 1, and else 0."""
    lengths = set()
    for text in filter(None, distinct):
        entries = tokens.list_items(text)
        if is_number(text) or len(entries) < 2 or not {entry.rstrip(".") for entry in entries} <= {"0", "1"}:
            return 0
        lengths.add(len(entries))
    return lengths.pop() if len(lengths) == 1 else 0


def _of_one_hot(table: Table, column: int, flags: np.ndarray) -> np.ndarray:
    """A row of zeros has no label."""
    counts = np.sum(flags == 1, axis=1)
    if counts.max() > 1:
        line = table.store.line(int(counts.argmax()))
        raise InputError(f"{table.name}, row {line}: the node has several labels; pass --task multilabel.")
    labels = np.where(counts == 1, np.argmax(flags == 1, axis=1), -1).astype(np.int32)
    if len(np.unique(labels[labels >= 0])) < 2 or labels.max() < flags.shape[1] - 1:
        raise InputError(
            f"{table.where(column)}: no node has some of the one-hot classes; leave those out of --label, or label "
            "nodes of them."
        )
    return labels


def _plain_classes(table: Table, column: int, distinct: list[str], codes: np.ndarray, is_told: bool) -> list[str]:
    """Refuses what may not be classes, and gives "" for what means no label.

    `is_told` says that the user named the values that do, so that -1 and words are classes unless they were named.
    """
    name = table.title(column)
    distinct = [re.sub(r"^\+(?=[0-9]+$)", "", whole(as_integer(text))) for text in distinct]
    present = {text for text in distinct if text and text.lower() not in NO_LABEL}
    numbers = set(filter(is_number, present))
    if 2 * len(numbers) > len(present):
        labelled = np.isin(codes, [code for code, text in enumerate(distinct) if text in numbers]).sum()
        if _continuous(numbers, int(labelled)):
            raise InputError(
                f"{table.where(column)} holds continuous numbers, such as {listed(sorted(numbers)[:3])}. "
                f"Predict them with --task regression; if each value is a class, pass --categorical {name}."
            )
    if numbers and numbers == present:
        if "-1" in distinct and (is_told or _is_minus_one_a_class(table, column, numbers)):
            numbers.add("-1")
        return [text if text in numbers else "" for text in distinct]
    if len(present) >= 2 and not is_told:
        distinct = ["" if text.lower() in NO_LABEL - MAY_BE_CLASSES else text for text in distinct]
    spellings: dict[str, str] = {}
    for code, text in enumerate(distinct):
        if (first := spellings.setdefault(folded(text), text)) != text:
            message = f"{{}} may be the class {first!r}; spell them alike, or pass --categorical {name} to keep both."
            raise table.fault(int(np.argmax(codes == code)), column, message)
    return distinct


def _is_minus_one_a_class(table: Table, column: int, others: set[str]) -> bool:
    if others == {"0", "1"}:
        raise InputError(
            f"{table.where(column)} holds -1, 0 and 1. If -1 means no label, pass --unlabelled -1; if it is a class, "
            f"pass --categorical {table.title(column)}."
        )
    return len(others) == 1 or any(text.startswith("-") for text in others)


def _continuous(numbers: set[str], labelled: int) -> bool:
    if len(numbers) > MAX_NUMBERED_CLASSES or not all(text.lstrip("+-").isdecimal() for text in numbers):
        return True
    values = [float(text) for text in numbers]
    return len(numbers) > max(2, labelled / 2) and max(values) - min(values) >= len(numbers)
