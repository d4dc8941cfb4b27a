"""Fits the rule of one column whose kind is known. `train` holds the rows to fit on."""

import collections
import math
from dataclasses import replace
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables import tokens
from gcn_jax.datasets.formats.tables.cells import as_integer
from gcn_jax.datasets.formats.tables.feature import Feature, splitter
from gcn_jax.datasets.formats.tables.times import DAY, PERIODS

MAX_CATEGORIES = 256  # Of one column; the rarer values share the row of zeros.
MAX_CODES = 2048
FEW_VALUES = 20  # Fewer tell nothing of their distribution.
HEAVY_TAIL = 2.0  # The deviation over the interquartile range: 0.74 if normal, and 1.5 if log-normal with σ = 1.


def fit_number(name: str, values: np.ndarray, train: Any, **fields: Any) -> Feature | None:
    """None if the training rows are empty. Sorted values give the same sums in any order of the rows."""
    known = np.sort(values[train])
    known = known[: np.searchsorted(known, np.nan)]
    if not len(known):
        return None
    is_sparse = 2 * np.count_nonzero(known) <= len(known)  # Word counts and flags keep their zeros and their weight.
    spread = 0.0 if is_sparse else known.std()
    shape = Feature(name)
    if fields.get("kind") != "time":
        shape = _tail_of_sparse(name, known) if is_sparse else _tail_of_dense(name, known, spread)
    compressed = shape.compressed(known)
    if is_sparse:
        present = compressed[compressed != 0]
        fields["scale"] = float(np.abs(present).mean()) if len(present) else 1.0
    else:
        fields["fill"] = float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2
        fields["shift"] = float(compressed.mean())
        spread = spread if shape.knee is None else compressed.std()
        fields["scale"] = float(spread) if compressed[0] < compressed[-1] else 1.0
    return Feature(
        name,
        origin=shape.origin,
        knee=shape.knee,
        low=float(shape.compressed(np.fmin.reduce(values))),
        high=float(shape.compressed(np.fmax.reduce(values))),
        blank=np.count_nonzero(np.isnan(values)) / len(values),
        **fields,
    )


def _tail_of_dense(name: str, ordered: np.ndarray, spread: float) -> Feature:
    count = len(ordered)
    middle_half = ordered[3 * count // 4] - ordered[count // 4]
    if count < FEW_VALUES or not middle_half or spread <= HEAVY_TAIL * middle_half:
        return Feature(name)
    origin = float(np.clip(0, ordered[count // 100], ordered[-1 - count // 100]))
    distances = np.abs(ordered[ordered != origin] - origin)
    # With tails on both sides, a wider linear part keeps the middle from falling apart.
    has_two_sides = ordered[count // 10] < origin < ordered[-1 - count // 10]
    return Feature(name, origin=origin, knee=float(np.quantile(distances, 0.25 if has_two_sides else 0.02)))


def _tail_of_sparse(name: str, values: np.ndarray) -> Feature:
    sizes = np.abs(values[values != 0])
    if len(sizes) < FEW_VALUES or sizes.mean() <= 3 * np.median(sizes):
        return Feature(name)
    return Feature(name, knee=float(np.quantile(sizes, 0.1)))


def fit_time(name: str, values: np.ndarray, train: Any, order: str | None) -> Feature | None:
    """A cycle counts where the training rows go round it twice, and not all at one phase."""
    feature = fit_number(name, values, train, kind="time", order=order)
    if feature is None:
        return None
    known = values[train][~np.isnan(values[train])]
    cycles = [cycle for cycle, period in PERIODS.items() if np.ptp(known) >= 2 * period and np.ptp(known % period)]
    if known.min() >= 0 and known.max() < 10 * PERIODS["year"]:  # Times of day, or durations.
        cycles = ["day"] if known.max() < DAY and np.ptp(known) else []
    return replace(feature, cycles=cycles)


def fit_categories(name: str, texts: np.ndarray, train: Any, kind: str = "plain") -> Feature | None:
    vocabulary = tokens.commonest(tokens.document_counts(texts[train], splitter(kind)), MAX_CATEGORIES)
    return Feature(name, vocabulary, kind=kind) if vocabulary else None


def fit_code(name: str, texts: np.ndarray, train: Any) -> Feature | None:
    """The first characters of the codes count too, unless the whole codes repeat often enough to learn from."""
    lengths = [len(code) for code in map(as_integer, set(texts)) if code.isdecimal()]
    length = collections.Counter(sorted(lengths)).most_common(1)[0][0] if lengths else 0
    counts = tokens.document_counts(texts[train], splitter("code", length))
    codes = collections.Counter({code: count for code, count in counts.items() if not code.endswith("*")})
    if len(codes) <= min(MAX_CATEGORIES, max(codes.total() / 5, FEW_VALUES)):
        vocabulary = sorted(codes)
    else:
        vocabulary = tokens.commonest(_repeated(counts), MAX_CODES)
    return Feature(name, vocabulary, kind="code", length=length) if vocabulary else None


def fit_list(name: str, texts: np.ndarray) -> Feature | None:
    """Feature numbers keep their places, so that number 17 is column 17."""
    counts = tokens.document_counts(texts, splitter("list"))
    if not counts:
        return None
    if all(item.isdecimal() and len(item) < 10 and item == str(int(item)) for item in counts):
        width = max(map(int, counts)) + 1
        if width <= min(tokens.MAX_ITEMS, max(tokens.MAX_WORDS, 4 * len(counts))):
            return Feature(name, list(map(str, range(width))), kind="list")
    vocabulary = tokens.commonest(_repeated(counts), tokens.MAX_ITEMS)
    return Feature(name, vocabulary, kind="list") if vocabulary else None


def fit_text(name: str, texts: np.ndarray) -> Feature | None:
    """TF-IDF as scikit-learn's, with sublinear counts. A word in one cell, or in all, tells no nodes apart."""
    filled = np.count_nonzero(texts != "")
    counts = _repeated(tokens.document_counts(texts, splitter("text")))
    telling = collections.Counter({word: count for word, count in counts.items() if count < filled})
    vocabulary = tokens.commonest(telling, tokens.MAX_WORDS)
    weights = [math.log((1 + len(texts)) / (1 + counts[word])) + 1 for word in vocabulary]
    return Feature(name, vocabulary, kind="text", weights=weights) if vocabulary else None


def _repeated(counts: collections.Counter[str]) -> collections.Counter[str]:
    return collections.Counter({token: count for token, count in counts.items() if count > 1})
