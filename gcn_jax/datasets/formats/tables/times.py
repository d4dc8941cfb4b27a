"""Dates, times of day and durations, as seconds. DuckDB parses them."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.datasets.formats.tables.database import evaluate
from gcn_jax.datasets.formats.tables.table import Table
from gcn_jax.errors import InputError

DAY = 86_400.0
PERIODS = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
ORDERS = {"dmy": ("%d", "%m", "%y"), "mdy": ("%m", "%d", "%y"), "ymd": ("%y", "%m", "%d")}
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_SPELT = ("%d %b %Y", "%b %d, %Y", "%b %d %Y", "%d-%b-%y", "%d-%b-%Y", "%d%b%Y", "%b %Y", "%b-%Y", "%A, %b %d, %Y")
_OTHERS = ("%Y-%m", "%m/%Y", "%Y%m%d", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S %Z")
_DURATION = "try_cast(replace(cell, '+', '') as interval)"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_NUMBERED = r"[0-9]{1,2}(?P<mark>[-/.])[0-9]{1,2}(?P=mark)([0-9]{2}|[0-9]{4})"
_VERSION = r"([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}"
_SHAPE = re.compile(
    rf"(?i)(?!{_VERSION}$)({_NUMBERED}|[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}})([ T,].*)?"
    r"|(19|20)[0-9]{2}-[01][0-9]"
    rf"|[01]?[0-9]/(19|20)[0-9]{{2}}|[\w, -]{{0,12}}{_MONTH}[\w ,:+-]{{0,24}}[0-9]{{2}}[\w ,:+-]{{0,16}}"
    r"|[0-9]+:[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?( ?[ap]m)?|(-?[0-9]+ (year|month|day)s? ?)+[-+]?[0-9:.]*"
)


def are_times(table: Table, sample: Sequence[str]) -> bool:
    """Whether most of these cells are dates or times, in some order of day and month."""
    shaped = cells.as_objects(text for text in sample if _SHAPE.fullmatch(text))
    if 2 * len(shaped) <= len(sample):
        return False
    return any(2 * np.isfinite(seconds(table, shaped, order)).sum() > len(sample) for order in ORDERS)


def order_of(table: Table, column: int, asked: str | None) -> str | None:
    """The order of day, month and year that fits the column, or None if its dates need none."""
    if asked:
        return asked
    numbered = cells.as_objects(text for text in table.distinct(column) if re.match(_NUMBERED, text))
    if not len(numbered):
        return None
    readings = {order: seconds(table, numbered, order) for order in ORDERS}
    # Hardly anyone writes a year of two digits first, so that is tried only if nothing else fits.
    counts = {order: np.isfinite(values).sum() for order, values in readings.items()}
    best = [order for order, count in counts.items() if count == max(counts.values())]
    if best[:2] == ["dmy", "mdy"] and not np.array_equal(readings["dmy"], readings["mdy"], equal_nan=True):
        example = min(numbered[readings["dmy"] != readings["mdy"]])
        raise InputError(
            f"{table.where(column)}: in {example!r} the day or the month may come first; pass --dates dmy or "
            "--dates mdy."
        )
    return best[0]


def read_times(table: Table, column: int, order: str | None, mend: str) -> np.ndarray:
    """Seconds since 1970 in UTC, or since midnight for a time of day; NaN where a cell is empty."""
    distinct, codes = cells.factorize(table.texts(column))
    values = seconds(table, cells.as_objects(distinct), order or order_of(table, column, None))
    unread = np.isnan(values) & np.array([text.lower() not in cells.MISSING for text in distinct], bool)
    if unread.any():
        raise table.fault(int(unread[codes].argmax()), column, f"{{}} is not a date or a time like the others. {mend}")
    return values[codes]


def seconds(table: Table, texts: np.ndarray, order: str | None) -> np.ndarray:
    """NaN for a text that is no date or time."""
    table.database.execute("set TimeZone = 'UTC'")
    month_names = [*_SPELT, *(form.replace("%b", "%B") for form in _SPELT)]
    cases = [
        "when regexp_matches(cell, '^[0-9]{4}[-/][0-9]+[-/]') and try_cast(cell as timestamptz) is not null "
        "then epoch(try_cast(cell as timestamptz))",
        f"when regexp_matches(cell, '^[0-9]{{4}}[-/.][0-9]+[-/.]') then {_parsed(_numbered(('%Y', '%m', '%d')))}",
        f"when regexp_matches(cell, '(?i)^[0-9:]+ ?[ap]m$') then {_parsed(_CLOCKS)} - epoch(date '1900-01-01')",
        # DuckDB spells a frame's duration in years of 360 days, but counts them as 365.25.
        f"when regexp_matches(cell, '^-?[0-9]+(:| year| month| day)') then epoch({_DURATION}) "
        f"- {5.25 * DAY} * year({_DURATION})",
    ]
    if order:
        long_year = [part.replace("%y", "%Y") for part in ORDERS[order]]
        forms = [*_numbered(ORDERS[order]), *([] if order == "ymd" else _numbered(long_year))]
        cases.append(f"when regexp_matches(cell, '^[0-9]+[-/.][0-9]+[-/.]') then {_parsed(forms)}")
    other = f"coalesce({_parsed(_with_clocks(month_names))}, {_parsed(_OTHERS)})"
    return evaluate(table.database, f"coalesce(case {' '.join(cases)} else {other} end, 'nan')::double", texts)


def _numbered(parts: Sequence[str]) -> list[str]:
    return _with_clocks([separator.join(parts) for separator in "/.-"])


def _with_clocks(dates: Sequence[str]) -> list[str]:
    return [*dates, *map("".join, itertools.product(dates, (" ", ", "), _CLOCKS))]


def _parsed(forms: Sequence[str]) -> str:
    return f"epoch(try_strptime(cell, {list(forms)}))"
