"""Expands what an ablation varies into its rows."""

import itertools
import math
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from gcn_jax import memory
from gcn_jax.errors import InputError, name_of
from gcn_jax.experiment.settings import Settings, check_name, kind_of
from gcn_jax.training.footprint import check_run_count

MOST_ROWS = 100_000
ROW_BYTES = 8000  # Its settings and plans, and its record in the folder.
RUN_BYTES = 600  # Only its scores are kept.
SHARED = ("seeds", "first_seed")


class Range(NamedTuple):
    low: float
    high: float
    logarithmic: bool
    kind: type

    def draw(self, rng: random.Random) -> float:
        scale, unscale = (math.log, math.exp) if self.logarithmic else (float, float)
        if self.kind is int:
            return min(math.floor(unscale(rng.uniform(scale(self.low), scale(self.high + 1)))), int(self.high))
        # Three digits are enough to type again.
        return min(max(float(f"{unscale(rng.uniform(scale(self.low), scale(self.high))):.3g}"), self.low), self.high)


def expand(
    vary: Mapping[str, Any],
    rows: Sequence[Mapping[str, Any]] | None,
    samples: int | None,
    search_seed: int,
    fields: Mapping[str, Any] | None = None,
) -> dict[str, dict[str, Any]]:
    """Returns each row's label and settings: every one of `rows` with every combination of `vary`, or with draws.

    `fields` are the defaults of the model's own fields, which tell the type of values that are given as text.
    """
    if not isinstance(vary, Mapping) or not all(isinstance(row, Mapping) for row in rows or ()):
        raise InputError("vary must map settings to values, and rows must be a list of such mappings.")
    options = {name: _options(name, values, fields or {}) for name, values in vary.items()}
    if not options and not rows:
        raise InputError("There is nothing to compare; vary a setting, as in dropout=0.2,0.5, or list rows.")
    if samples is None:
        if ranges := [name for name, values in options.items() if isinstance(values, Range)]:
            raise InputError(f"{ranges[0]} is a range, which needs a number of samples to draw; or list its values.")
        check_size(math.prod(map(len, options.values())) * len(rows or [{}]))
        combinations: Iterable[Any] = itertools.product(*options.values())
    else:
        if not isinstance(samples, int) or samples < 1 or not options:
            raise InputError(f"samples is {samples!r}; it must be at least 1, with settings to vary.")
        check_size(samples * len(rows or [{}]))
        rng = random.Random(search_seed)
        combinations = [[_draw(values, rng) for values in options.values()] for _ in range(samples)]
    expanded: dict[str, dict[str, Any]] = {}
    for row, combination in itertools.product(rows or [{}], combinations):
        fixed = {name: value for name, value in row.items() if name != "name"}
        varied = dict(zip(options, combination, strict=True))
        for name in fixed:
            _check_may_vary(name)
            if name in varied:
                raise InputError(f"{name} is both varied and set by a row; leave one out.")
        label = ", ".join(filter(None, [str(row.get("name") or _describe(fixed)), _describe(varied)])) or "defaults"
        # A random search may draw a combination twice, and then runs it once.
        if label in expanded and (samples is None or expanded[label] != fixed | varied):
            raise InputError(
                f"Two rows are both {label!r}; list each value once, or tell them apart, as in "
                'rows=[{"name": ..., "model": ...}, ...].'
            )
        expanded[label] = fixed | varied
    return expanded


def check_size(rows: int, runs: int = 0) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"That makes {rows:,} rows, and the limit is {MOST_ROWS:,}; draw fewer samples instead.")
    check_run_count(runs)
    memory.require(rows * ROW_BYTES + runs * RUN_BYTES, f"An ablation of {rows:,} rows", "Split it into several.")


def _describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={name_of(value)}" for name, value in settings.items())


def _check_may_vary(name: str) -> None:
    if name in SHARED:
        raise InputError(f"{name} is shared by all rows, so that their runs can be paired; set it once.")


def _draw(values: list[Any] | Range, rng: random.Random) -> Any:
    return values.draw(rng) if isinstance(values, Range) else rng.choice(values)


def _options(name: str, values: Any, fields: Mapping[str, Any]) -> list[Any] | Range:
    """Takes a list, or text: "a,b,c", "low..high" or "log:low..high"."""
    _check_may_vary(name)
    if isinstance(values, str):
        if name not in fields:
            check_name(name)
        kind = type(fields[name]) if name in fields else kind_of(name)
        bounds = re.fullmatch(r"\s*(log:)?(.+?)\.\.(.+)", values)
        if bounds:
            low, high = (_from_text(name, kind, text) for text in bounds.group(2, 3))
            if name not in fields:
                Settings().updated(**{name: low}).updated(**{name: high})
            if kind not in (int, float) or not low < high or (bounds[1] and low <= 0):
                raise InputError(
                    f"{name}={values} is no range; it needs numbers, the lower first, and above 0 for log."
                )
            return Range(low, high, bool(bounds[1]), kind)
        if name in fields and kind not in (bool, int, float, str):
            raise InputError(f"The field {name} has no default that tells its type; give its values as a list.")
        values = [_from_text(name, kind, text) for text in values.split(",") if text.strip()]
    is_one_object = not isinstance(values, Iterable) or isinstance(values, Mapping) or hasattr(values, "_fields")
    values = [values] if is_one_object else list(itertools.islice(values, MOST_ROWS + 1))
    if len(values) > MOST_ROWS:
        raise InputError(f"{name} has over {MOST_ROWS:,} values, which is the limit; draw samples from low..high.")
    if not values:
        raise InputError(f"{name} has no values, so the grid is empty.")
    return values


def _from_text(name: str, kind: Any, text: str) -> Any:
    text = text.strip()
    try:
        if kind is bool:
            return {"true": True, "false": False}[text.lower()]
        return kind(text) if kind in (int, float) else text
    except (KeyError, ValueError):
        wanted = "true or false" if kind is bool else f"of type {kind.__name__}"
        raise InputError(f"{name} has the value {text!r}; it must be {wanted}.") from None
