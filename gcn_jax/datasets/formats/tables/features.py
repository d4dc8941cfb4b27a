"""From a table's columns to a matrix of features, by rules that are fitted on the training rows."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gcn_jax.datasets.formats.tables import amounts, drift, fitting, times, tokens
from gcn_jax.datasets.formats.tables.cells import MISSING
from gcn_jax.datasets.formats.tables.feature import Feature
from gcn_jax.datasets.formats.tables.kinds import kind_of
from gcn_jax.datasets.formats.tables.table import Table, listed
from gcn_jax.errors import InputError
from gcn_jax.threads import chunks, cores, side_by_side

DENSE_PER_COLUMN = 8  # With more features than this for each column, the matrix is sparse.
LONG_COLUMN = 10_000  # From this many rows on, NumPy lets threads work side by side.
FLAG_KINDS = {"categorical": "category", "text": "text", "lists": "list"}
HEADINGS = {
    "number": "numeric features",
    "amount": "amounts",
    "time": "dates and times",
    "vector": "vectors",
    "category": "categorical features",
    "code": "codes, as categories",
    "list": "lists",
    "text": "free text, as TF-IDF",
    "id": "ignored, as ids or row numbers (--numeric or --categorical keeps one)",
    "empty": "ignored, as empty on the training nodes or without words that recur",
}
MEND = "Correct or empty it, or name the column in --categorical, --lists, --text or --ignore."


class Fitted(NamedTuple):
    """Some rules, and the block of features that each gives."""

    features: list[Feature]
    blocks: list[Any]
    notes: list[str]


def fit_features(
    table: Table, columns: Sequence[int], asked: Mapping[int, str], train: Any, dates: str | None
) -> Fitted:
    """`asked` gives the flag, if any, that says what a column holds, and `dates` is that of `Reading`."""
    numbers = table.numbers([column for column in columns if asked.get(column) not in FLAG_KINDS], codes=True)
    kinds = {
        column: FLAG_KINDS.get(asked.get(column, "")) or kind_of(table, column, numbers[column], asked.get(column))
        for column in columns
    }

    def fit_plain(column: int) -> list[tuple[Feature, Any]]:
        values = numbers.pop(column)
        return _encoded([(fitting.fit_number(table.columns[column], values, train), values)])

    plain = [column for column in numbers if kinds[column] == "number" and not np.isinf(numbers[column]).any()]
    threads = cores() if len(table) >= LONG_COLUMN else 1
    fitted = dict(zip(plain, side_by_side(fit_plain, plain, threads), strict=True))
    result = Fitted([], [], [])
    names = collections.defaultdict(list)
    for column, kind in kinds.items():
        rules = fitted[column] if column in fitted else _encoded(_fit(table, column, kind, train, dates))
        names[kind if rules or kind == "id" else "empty"].append(table.columns[column])
        for feature, block in rules:
            result.features.append(feature)
            result.blocks.append(block)
    result.notes.extend(f"{heading}: {listed(names[kind])}" for kind, heading in HEADINGS.items() if names[kind])
    if heavy := list(dict.fromkeys(feature.name for feature in result.features if feature.knee)):
        result.notes.append(f"heavy-tailed, so on a logarithmic scale: {listed(heavy)}")
    if gaps := round(len(table) * sum(one.blank or 0 for one in result.features if one.categories is None)):
        result.notes.append(f"filled {gaps:,} empty cells with the training median")
    return result


def _fit(
    table: Table, column: int, kind: str, train: Any, dates: str | None
) -> Sequence[tuple[Feature | None, np.ndarray]]:
    """The rules of a column, each with the values that it encodes."""
    name = table.columns[column]
    if kind == "id":
        return []
    if kind == "number":
        values = table.numbers([column])[column]
        table.check_numbers(column, values, MEND)
        return [(fitting.fit_number(name, values, train), values)]
    if kind == "amount":
        values = amounts.read_amounts(table, column, MEND)
        units = amounts.read_units(table, column)
        unit = fitting.fit_categories(name, units, train, "unit") if len(set(units) - {""}) > 1 else None
        return [(fitting.fit_number(name, values, train, kind="amount"), values), (unit, units)]
    if kind == "time":
        order = times.order_of(table, column, dates)
        values = times.read_times(table, column, order, MEND)
        return [(fitting.fit_time(name, values, train, order), values)]
    texts = table.texts(column)
    if kind == "vector":
        filled = (tokens.items(text) for text in texts if text.lower() not in MISSING)
        length = len(next(filter(None, filled), ()))
        return [
            (fitting.fit_number(name, values, train, kind="vector", length=length, entry=entry), values)
            for entry, values in enumerate(tokens.read_vectors(table, column, length))
        ]
    if kind in ("list", "text"):
        return [((fitting.fit_list if kind == "list" else fitting.fit_text)(name, texts), texts)]
    return [((fitting.fit_code if kind == "code" else fitting.fit_categories)(name, texts, train), texts)]


def _encoded(rules: Sequence[tuple[Feature | None, np.ndarray]]) -> list[tuple[Feature, Any]]:
    encoded = []
    for feature, values in rules:
        if feature is not None:
            block = feature.encode(values)
            if feature.categories is not None:
                feature = replace(feature, blank=drift.blank_share(block))
            encoded.append((feature, block))
    return encoded


def encode_features(table: Table, features: Sequence[Feature], dates: str | None) -> tuple[list[Any], list[str]]:
    """The blocks of another table, whose columns are matched by name, and notes. A column that has drifted warns."""
    places = _places(table, features)
    plain = [places[one.name] for one in features if one.categories is None and one.kind == "plain"]
    numbers = table.numbers(plain)
    vectors: dict[int, np.ndarray] = {}
    blocks = []
    notes = []
    faults = []
    mend = "Correct or empty it."
    for feature in features:
        column = places[feature.name]
        if feature.categories is not None:
            values = amounts.read_units(table, column) if feature.kind == "unit" else table.texts(column)
        elif feature.kind == "time":
            values = times.read_times(table, column, dates or feature.order, mend)
        elif feature.kind == "vector":
            if column not in vectors:
                vectors = {column: tokens.read_vectors(table, column, feature.length)}
            values = vectors[column][feature.entry]
        elif feature.kind == "amount":
            values = amounts.read_amounts(table, column, mend)
        else:
            values = numbers.pop(column)
            table.check_numbers(column, values, mend)
        block = feature.encode(values)
        blocks.append(block)
        if fault := drift.fault(feature, values, block):
            faults.append((feature.name, fault))
        if feature.categories is not None and feature.kind != "text":
            unseen = np.count_nonzero((values != "") & (np.diff(block.indptr) == 0))
            if unseen:
                notes.append(
                    f"{unseen:,} values of {feature.name!r} are none of the model's categories, and count as empty"
                )
    return blocks, [*drift.warn(table.name, faults), *notes]


def _places(table: Table, features: Sequence[Feature]) -> dict[str, int]:
    """No column serves two names."""
    wanted = dict.fromkeys(feature.name for feature in features)
    places: dict[str, int] = {}
    for name in wanted:
        place = table.named(name)
        if place is None or (table.columns[place] != name and table.columns[place] in wanted):
            raise table.lacks(name, "The model was trained with it; add it under that name.")
        places[name] = place
    if len(set(places.values())) < len(places):
        shared = collections.Counter(places.values()).most_common(1)[0][0]
        name = next(name for name, place in places.items() if place == shared)
        raise table.lacks(name, "The model was trained with it; add it under that name.")
    return places


def joined(blocks: list[Any]) -> Any:
    """The matrix of some blocks, or None for none."""
    if not blocks:
        return None
    if sum(block.shape[1] for block in blocks) > DENSE_PER_COLUMN * len(blocks):
        return scipy.sparse.hstack([scipy.sparse.coo_array(block) for block in blocks], format="csr")
    return _dense(blocks)


def joined_for_edges(blocks: list[Any]) -> np.ndarray:
    """Always dense. A single feature gets a column of ones beside it, since one column alone reads as weights."""
    width = sum(block.shape[1] for block in blocks)
    if width * blocks[0].shape[0] > 2**31:
        raise InputError(f"The edges would have {width:,} features each, too many; name fewer in --edge-features.")
    return _dense(blocks if width > 1 else [*blocks, np.ones(blocks[0].shape, np.float32)])


def _dense(blocks: list[Any]) -> np.ndarray:
    columns = [(block.toarray() if scipy.sparse.issparse(block) else block).T for block in blocks]
    matrix = np.empty((columns[0].shape[1], sum(map(len, columns))), np.float32)

    def fill(rows: slice) -> None:
        matrix[rows] = np.concatenate([column[:, rows] for column in columns]).T

    # Writing whole columns would fetch every row of the matrix again for each.
    side_by_side(fill, list(chunks(len(matrix), 4096)), cores())
    return matrix
