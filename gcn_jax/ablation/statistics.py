"""An ablation's statistics."""

import collections
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gcn_jax.ablation import tables
from gcn_jax.errors import check_choice
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.result import Scores, environment, or_null
from gcn_jax.experiment.settings import Settings


class Outcome(NamedTuple):
    diverged: bool
    validation: float
    test: float


class Estimate(NamedTuple):
    """A mean, and half the width of its 95% interval, which is NaN for a single value."""

    mean: float
    margin: float


def estimate(values: Iterable[tuple[int, float]]) -> Estimate:
    """Student's interval from (split, value) pairs. Runs on one split are alike, so with several, each counts once."""
    from scipy.special import stdtrit

    by_split = collections.defaultdict(list)
    for split, value in values:
        if math.isfinite(value):
            by_split[split].append(value)
    units = (
        next(iter(by_split.values())) if len(by_split) == 1 else [statistics.fmean(part) for part in by_split.values()]
    )
    scores = Scores(units)
    count = len(units)
    return Estimate(scores.mean, stdtrit(count - 1, 0.975) * scores.std / count**0.5 if count > 1 else math.nan)


@dataclass
class Row:
    """One combination of settings on one data set.

    Attributes:
        dataset: The data set's name.
        label: The row's.
        varied: The settings that set it apart.
        settings: All of them.
        runs: Each (split, seed)'s outcome.
        curves: The first run's, thinned out.
        outputs: With `keep="all"`, each (split, seed)'s outputs.
    """

    dataset: str
    label: str
    varied: dict[str, Any]
    settings: Settings = field(repr=False)
    plan: Plan = field(repr=False)
    runs: dict[tuple[int, int], Outcome] = field(default_factory=dict, repr=False)
    curves: dict[str, list[Any]] = field(default_factory=dict, repr=False)
    outputs: dict[tuple[int, int], Any] = field(default_factory=dict, repr=False)

    def add(self, record: dict[str, Any]) -> None:
        scores = (math.nan if record[part] is None else float(record[part]) for part in ("validation", "test"))
        self.runs[record["split"], record["seed"]] = Outcome(record["diverged"], *scores)
        self.curves = record.get("curves", self.curves)

    @property
    def validation(self) -> Scores:
        return Scores([run.validation for _, run in sorted(self.runs.items())], self.plan.metric.is_fraction)

    @property
    def test(self) -> Scores:
        return Scores([run.test for _, run in sorted(self.runs.items())], self.plan.metric.is_fraction)

    @property
    def failed(self) -> int:
        return sum(run.diverged for run in self.runs.values())

    def estimate(self, part: str, against: "Row | None" = None) -> Estimate:
        """Of the mean score, or of its mean difference from another row's runs with the same split and seed."""
        if against is None:
            return estimate((key[0], getattr(run, part)) for key, run in self.runs.items())
        paired = self.runs.keys() & against.runs.keys()
        return estimate(
            (key[0], getattr(self.runs[key], part) - getattr(against.runs[key], part)) for key in sorted(paired)
        )


@dataclass(frozen=True)
class Ablation:
    """The rows of an ablation. Print it, or use `to_markdown`, `to_csv`, `to_latex` or `to_json`."""

    rows: Sequence[Row]
    baseline: str

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(row.dataset for row in self.rows))

    @property
    def part(self) -> str:
        """What the interval and the difference are of: "test", or "validation" where no test set was scored."""
        return "test" if any(row.test.finite for row in self.rows) else "validation"

    def on(self, dataset: str | None = None) -> list[Row]:
        """The rows of a data set, by default the first."""
        check_choice("dataset", dataset, [None, *self.datasets])
        return [row for row in self.rows if row.dataset == (dataset or self.rows[0].dataset)]

    def winner(self, dataset: str | None = None) -> Row | None:
        """The best mean on validation among the rows with the fewest failures. None if none can be compared."""
        scored = [row for row in self.on(dataset) if row.validation.finite]
        if len({row.settings.metric for row in scored}) > 1:
            return None
        return max(scored, key=lambda row: (-row.failed, row.plan.metric.sign * row.validation.mean), default=None)

    def summary(self) -> list[dict[str, Any]]:
        """A flat record for each row, with scores as fractions and None for what is undefined."""
        records = []
        part = self.part
        for dataset in self.datasets:
            rows = self.on(dataset)
            winner = self.winner(dataset)
            baseline = next(row for row in rows if row.label == self.baseline)
            for row in rows:
                record = {"dataset": dataset, "row": row.label, "metric": row.settings.metric, "runs": len(row.runs)}
                record |= {"failed": row.failed, "winner": row is winner, "baseline": row is baseline}
                numbers = {
                    f"{name}_{statistic}": getattr(getattr(row, name), statistic)
                    for name in ("validation", "test")
                    for statistic in ("mean", "std")
                }
                comparable = row is not baseline and row.settings.metric == baseline.settings.metric
                own = row.estimate(part)
                difference = row.estimate(part, baseline) if comparable else Estimate(math.nan, math.nan)
                numbers |= {"interval_low": own.mean - own.margin, "interval_high": own.mean + own.margin}
                numbers |= {"difference": difference.mean, "difference_margin": difference.margin}
                records.append(record | {name: or_null(value) for name, value in numbers.items()})
        return records

    def to_json(self) -> dict[str, Any]:
        rows = [
            record | {"settings": row.settings.given()} for record, row in zip(self.summary(), self.rows, strict=True)
        ]
        return {"part": self.part, "rows": rows, **environment()}

    @property
    def _in_own_units(self) -> set[str]:
        return {row.plan.metric.name for row in self.rows if not row.plan.metric.is_fraction}

    def to_markdown(self) -> str:
        return tables.markdown(self.summary(), self.part, self._in_own_units)

    def to_csv(self) -> str:
        return tables.csv_text(self.summary())

    def to_latex(self) -> str:
        return tables.latex(self.summary(), self.part, self._in_own_units)

    def __str__(self) -> str:
        return tables.text(self.summary(), self.part, self._in_own_units)
