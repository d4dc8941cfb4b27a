"""From a node table's columns to a matrix of features, by rules that are fitted on the training nodes."""

import collections
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.datasets.formats.tables.cells import factorize, folded
from gcn_jax.datasets.formats.tables.table import TEXT, Table, listed

MAX_CATEGORIES = 256  # Of one column; the rarer values share the row of zeros.
MAX_SCALED = 10.0  # One stray value must not swamp its neighbours.
DENSE_PER_COLUMN = 8  # With more features than this for each column, the matrix is sparse.


@dataclass(frozen=True)
class Feature:
    """One column's rule: one-hot over `categories`, or else (value - `shift`) / `scale` with `fill` for a gap."""

    name: str
    categories: Sequence[str] | None = None
    fill: float = 0.0
    shift: float = 0.0
    scale: float = 1.0


def fit_features(
    table: Table, columns: Sequence[int], categorical: Collection[int], train: np.ndarray
) -> tuple[list[Feature], Any, list[str]]:
    """The rules, the matrix that they give, and notes."""
    numbers = table.numbers([column for column in columns if column not in categorical])
    features, blocks, gaps, unusable = [], [], 0, []
    for column in columns:
        name, values = table.columns[column], numbers.pop(column, None)
        if values is not None and 2 * np.sum(values == TEXT) <= np.sum(~np.isnan(values)):
            table.check_numbers(column, values, "Correct or empty it, or name the column in --categorical or --ignore.")
            feature = _fit_number(name, values[train])
            gaps += int(np.isnan(values).sum()) if feature else 0
        else:
            values = table.texts(column)
            feature = _fit_categories(name, values, train, column in categorical)
        if feature:
            features.append(feature)
            blocks.append(_encode(feature, values))
        else:
            unusable.append(name)
    kinds = {
        "numeric features": [feature.name for feature in features if feature.categories is None],
        "categorical features": [feature.name for feature in features if feature.categories is not None],
        "ignored, as free text or empty on the training nodes": unusable,
    }
    notes = [f"{kind}: {listed(names)}" for kind, names in kinds.items() if names]
    return features, _joined(blocks), notes + [f"filled {gaps:,} empty cells with the training median"] * bool(gaps)


def encode_features(table: Table, features: Sequence[Feature]) -> tuple[Any, list[str]]:
    """The matrix of another table, whose columns are matched by name, and notes."""
    places = {}
    for feature in features:
        if (place := table.named(feature.name)) is None:
            raise table.lacks(feature.name, "The model was trained with it; add it, if need be with empty cells.")
        places[feature.name] = place
    numbers = table.numbers([places[feature.name] for feature in features if feature.categories is None])
    blocks, notes = [], []
    for feature in features:
        column = places[feature.name]
        if feature.categories is None:
            table.check_numbers(column, numbers[column], "Correct or empty it.")
            blocks.append(_encode(feature, numbers.pop(column)))
        else:
            blocks.append(_encode(feature, texts := table.texts(column)))
            if unseen := np.count_nonzero(texts != "") - blocks[-1].nnz:
                notes.append(
                    f"{unseen:,} values of {feature.name!r} are none of the model's categories, and count as empty"
                )
    return _joined(blocks), notes


def _fit_number(name: str, values: np.ndarray) -> Feature | None:
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    present = values[values != 0]
    if 2 * len(present) <= len(values):  # Word counts and flags stay sparse, and keep their weight however rare.
        return Feature(name, scale=float(np.abs(present).mean()) if len(present) else 1.0)
    spread = float(values.std()) if np.ptp(values) else 1.0
    return Feature(name, fill=float(np.median(values)), shift=float(values.mean()), scale=spread)


def _fit_categories(name: str, texts: np.ndarray, train: np.ndarray, asked: bool) -> Feature | None:
    filled = np.count_nonzero(texts != "")
    distinct = len(set(texts)) - (filled < len(texts))
    if not asked and (distinct == filled or distinct > max(MAX_CATEGORIES, filled / 2)):
        return None
    counts: collections.Counter[str] = collections.Counter()
    for text, count in collections.Counter(texts[train]).items():
        counts[folded(text)] += count
    commonest = sorted(filter(None, counts), key=lambda text: (-counts[text], text))[:MAX_CATEGORIES]
    return Feature(name, sorted(commonest)) if commonest else None


def _encode(feature: Feature, values: np.ndarray) -> Any:
    if feature.categories is None:
        scaled = (np.where(np.isnan(values), feature.fill, values) - feature.shift) / feature.scale
        return scaled.clip(-MAX_SCALED, MAX_SCALED).astype(np.float32)[:, None]
    places = {category: place for place, category in enumerate(feature.categories)}
    distinct, codes = factorize(values)
    columns = np.array([places.get(folded(text), -1) for text in distinct])[codes]
    rows = np.flatnonzero(columns >= 0)
    return scipy.sparse.coo_array((np.ones(len(rows), np.float32), (rows, columns[rows])), (len(codes), len(places)))


def _joined(blocks: list[Any]) -> Any:
    if not blocks:
        return None
    if sum(block.shape[1] for block in blocks) > DENSE_PER_COLUMN * len(blocks):
        return scipy.sparse.hstack([scipy.sparse.coo_array(block) for block in blocks], format="csr")
    return np.hstack([block.toarray() if scipy.sparse.issparse(block) else block for block in blocks])
