"""Notices a feature that arrives at prediction unlike it was in training."""

import collections
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables.feature import MAX_SCALED, Feature
from gcn_jax.datasets.formats.tables.options import WARNING
from gcn_jax.datasets.formats.tables.table import listed

ENOUGH_ROWS = 30  # Fewer may all be alike by chance.
EMPTY = "is empty, or holds nothing that the model knows, far more often than in training"
OUTSIDE = "has values far outside the range of training, perhaps in another unit"
SHRUNK = "varies far less than in training, perhaps because it is in another unit or was filled with one value"


def blank_share(block: Any) -> float:
    """The share of a sparse block's rows that hold nothing."""
    return float(np.mean(np.diff(block.indptr) == 0))


def fault(feature: Feature, values: np.ndarray, block: Any) -> str | None:
    """What is wrong with a column's values and the features that they gave, if anything."""
    if not len(values):
        return None
    blank = float(np.isnan(values).mean()) if feature.categories is None else blank_share(block)
    if blank == 1 and (feature.blank or 0) ** len(values) < 0.01:
        return EMPTY
    if feature.blank is not None and len(values) >= ENOUGH_ROWS and blank > feature.blank + 0.3:
        return EMPTY
    if feature.categories is not None or blank == 1:
        return None
    known = feature.compressed(values[~np.isnan(values)])
    if feature.low is None or feature.high is None:  # A model that was saved without its ranges.
        return OUTSIDE if np.mean(np.abs(known - feature.shift) > MAX_SCALED * feature.scale) > 0.1 else None
    margin = max(feature.high - feature.low, 3 * feature.scale)
    if known.min() < feature.low - margin or known.max() > feature.high + margin:
        return OUTSIDE
    # Later dates lie outside as a matter of course, and may all be one day.
    if len(known) < ENOUGH_ROWS or feature.kind == "time":
        return None
    if np.mean((known < feature.low) | (known > feature.high)) > 0.25:
        return OUTSIDE
    is_standardised = feature.shift != 0 and feature.high - feature.low >= 2 * feature.scale
    if is_standardised and feature.knee and abs(known.mean() - feature.shift) > 1.5 * feature.scale:
        return OUTSIDE
    return SHRUNK if is_standardised and known.std() < 0.05 * feature.scale else None


def warn(table: str, faults: Sequence[tuple[str, str]]) -> list[str]:
    """One warning for each kind of fault, with its columns; and the same as notes."""
    names: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for name, what in faults:
        names[what][name] = None
    notes = []
    for what, columns in names.items():
        subject = "the feature" if len(columns) == 1 else "each of the features"
        message = f"{table}: {subject} {listed(list(columns), 20)} {what}. The predictions may be wrong."
        warnings.warn(message, stacklevel=2)
        notes.append(WARNING + message)
    return notes
