"""The rule that turns a column into features. It is plain data, which a model saves as JSON."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.datasets.formats.tables import tokens
from gcn_jax.datasets.formats.tables.cells import folded
from gcn_jax.datasets.formats.tables.times import PERIODS

MAX_SCALED = 10.0  # One stray value must not swamp its neighbours.


@dataclass(frozen=True)
class Feature:
    """A feature for each of `categories`, or else (value - `shift`) / `scale` with `fill` for a gap.

    Attributes:
        name: The column.
        kind: How its cells are read. Without categories: "plain", "amount", "time" or "vector". With them: "plain",
            "code", "list", "text", or "unit" for the currencies of an amount.
        knee: For a heavy tail, the value is first replaced by asinh((value - `origin`) / `knee`).
        low: The least value in the table of training, after that replacement.
        high: The greatest.
        blank: The share of that table's rows that gave no value.
        order: The order of day, month and year.
        cycles: The `PERIODS` in which a time's phase is a feature too, as its sine and cosine.
        length: The length of a vector or a code.
        entry: Which of a vector's numbers this rule is for.
        weights: Each word's inverse document frequency.
    """

    name: str
    categories: Sequence[str] | None = None
    fill: float = 0.0
    shift: float = 0.0
    scale: float = 1.0
    kind: str = "plain"
    origin: float = 0.0
    knee: float | None = None
    low: float | None = None
    high: float | None = None
    blank: float | None = None
    order: str | None = None
    cycles: Sequence[str] | None = None
    length: int = 0
    entry: int = 0
    weights: Sequence[float] | None = None

    def compressed(self, values: Any) -> Any:
        return values if self.knee is None else np.arcsinh((values - self.origin) / self.knee)

    def encode(self, values: np.ndarray) -> Any:
        """(rows, features) from a column's numbers, or if there are categories from its texts."""
        return self._of_numbers(values) if self.categories is None else self._of_texts(values, self.categories)

    def _of_numbers(self, values: np.ndarray) -> np.ndarray:
        gaps = np.isnan(values)
        scaled = self.compressed(np.where(gaps, self.fill, values) if gaps.any() else values) - self.shift
        scaled /= self.scale
        column = scaled.clip(-MAX_SCALED, MAX_SCALED, out=scaled).astype(np.float32)[:, None]
        if not self.cycles:
            return column
        angles = [2 * np.pi * (values % PERIODS[cycle]) / PERIODS[cycle] for cycle in self.cycles]
        phases = [np.where(gaps, 0, wave(angle)) for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([column, *phases]).astype(np.float32)

    def _of_texts(self, texts: np.ndarray, vocabulary: Sequence[str]) -> Any:
        counts = tokens.count_matrix(texts, splitter(self.kind, self.length), vocabulary)
        if self.weights is None:
            return counts.minimum(1)
        counts.data = (1 + np.log(counts.data)) * np.asarray(self.weights, np.float32)[counts.indices]
        counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
        return scipy.sparse.csr_array(counts, dtype=np.float32)


def splitter(kind: str, length: int = 0) -> Callable[[str], list[str]]:
    """What gives the tokens of a cell."""
    splitters: dict[str, Callable[[str], list[str]]] = {
        "code": functools.partial(tokens.code_levels, length=length),
        "list": tokens.list_items,
        "text": tokens.words,
    }
    return splitters.get(kind, lambda text: [folded(text)])
