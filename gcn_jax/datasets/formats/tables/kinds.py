"""What kind of thing a column holds, judged by its name and its cells."""

import re
import statistics
from collections.abc import Sequence

import numpy as np

from gcn_jax.datasets.formats.tables import amounts, cells, names, times, tokens
from gcn_jax.datasets.formats.tables.database import TEXT
from gcn_jax.datasets.formats.tables.fitting import FEW_VALUES, MAX_CATEGORIES
from gcn_jax.datasets.formats.tables.table import Table
from gcn_jax.errors import InputError

SAMPLE = 200
UNIX_SECONDS = (6e8, 2.2e9)  # From 1989 to 2039.


def kind_of(table: Table, column: int, values: np.ndarray, asked: str | None) -> str:
    """One of "number", "amount", "time", "vector", "list", "text", "code" and "category"; or "id", for no feature.

    Args:
        table: The table.
        column: The column's place.
        values: Its `Table.numbers`, with codes as text.
        asked: "numeric" if that flag names the column.
    """
    if column in table.store.typed or not np.isinf(values).any():
        return "number" if asked else _kind_of_numbers(table.columns[column], values)
    distinct = sorted(text for text in table.distinct(column) if text.lower() not in cells.MISSING)
    sample = distinct[:: len(distinct) // SAMPLE + 1]
    name = table.columns[column]
    is_mostly_numbers = 2 * np.sum(values == TEXT) <= np.sum(~np.isnan(values))
    filled = np.count_nonzero(~np.isnan(values))
    rarely_repeats = len(distinct) >= 0.9 * filled
    if not asked and _is_code_name(name) and all(len(text) <= 12 for text in sample):
        return "code"
    if all(map(cells.is_number, sample)) and any(re.fullmatch(cells.PADDED, text) for text in distinct):
        lengths = set(map(len, distinct))
        has_one_width = all(map(str.isdecimal, distinct)) and (len(lengths) == 1 or min(lengths) >= 3)
        if asked or not has_one_width or (names.is_measure(name) and len(distinct) > FEW_VALUES):
            return "number"
        return "id" if rarely_repeats and filled >= FEW_VALUES else "code"
    if not is_mostly_numbers and times.are_times(table, sample):
        return "time"
    if amounts.are_amounts([*sample, *_words_among(table, column, values)] if is_mostly_numbers else sample):
        return "amount"
    # A list of one entry, or of 136 354, reads as a number too.
    others = [text for text in sample if not cells.is_number(text)]
    lists = sum(map(tokens.is_number_list, others))
    if 2 * lists > len(others) >= len(sample) / 10 and not _is_key_name(name):
        return _kind_of_number_lists(table, column, distinct, asked)
    if is_mostly_numbers:
        return "number"
    if asked:
        return "number"
    return _kind_of_words(name, distinct, sample, int(filled))


def _words_among(table: Table, column: int, values: np.ndarray) -> Sequence[str]:
    return sorted(set(table.texts(column)[values == TEXT]))[:1]


def _is_code_name(name: str) -> bool:
    words = names.words(name)
    return bool(words) and words[-1 if not words[-1].isdecimal() else 0] in names.CODES


def _is_key_name(name: str) -> bool:
    return names.is_id(name) or "phone" in names.words(name)


def _kind_of_numbers(name: str, values: np.ndarray) -> str:
    first = values[:SAMPLE]
    if (np.floor(first) < first).any():
        return "number"
    known = values[~np.isnan(values)]
    if not len(known) or (np.floor(known) < known).any() or known.max() - known.min() <= 1:
        return "number"
    if _is_code_name(name) and known.min() >= 0:
        return "code"
    if names.says(name, names.TIMES) and known.min() >= 1e7 and _are_compact_dates(known):
        return "time"
    if names.is_measure(name):
        return "number"
    is_key = _is_key_name(name)
    if not is_key and known.max() - known.min() < len(known) - 1:  # Some value repeats.
        return "number"
    count = len(np.unique(known))
    if is_key:
        return "id" if count >= 0.9 * len(known) else "category"
    if count < len(values):
        return "number"
    words = set(names.words(name))
    is_row_name = name == "#" or (bool(words) and {word for word in words if word.isalpha()} <= names.ROW_NUMBERS)
    counts_rows = known.max() - known.min() == count - 1
    is_serial = known.min() >= 1e8 and len(f"{known.min():.0f}") == len(f"{known.max():.0f}") and not _are_unix(known)
    return "id" if count >= FEW_VALUES and (is_row_name or counts_rows or is_serial) else "number"


def _are_compact_dates(values: np.ndarray) -> bool:
    """As 20240131."""
    years = values // 10_000
    months = values // 100 % 100
    days = values % 100
    return bool(((years >= 1900) & (years < 2100) & (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())


def _are_unix(values: np.ndarray) -> bool:
    earliest, latest = UNIX_SECONDS
    return any(earliest * unit <= values.min() and values.max() <= latest * unit for unit in (1, 1e3, 1e6, 1e9))


def _kind_of_number_lists(table: Table, column: int, distinct: list[str], asked: str | None) -> str:
    if "..." in distinct[0]:
        raise InputError(
            f"{table.where(column)}: the vectors were cut short with ... when they were saved. Save them as lists, or "
            "as Parquet; or name the column in --ignore."
        )
    if asked or any("." in text or "-" in text for text in distinct):
        return "vector"
    lists = [found for found in map(tokens.items, distinct) if found]
    if len(set(map(len, lists))) != 1:
        return "list"
    if any(len(set(found)) < len(found) for found in lists):
        return "vector"
    name = table.title(column)
    raise InputError(
        f"{table.where(column)}: a cell such as {distinct[0][:60]!r} may be a vector, or may list the numbers of "
        f"features. Pass --numeric {name} for a vector, or --lists {name}."
    )


def _kind_of_words(name: str, distinct: list[str], sample: list[str], filled: int) -> str:
    if 2 * sum(map(tokens.is_bracketed, sample)) > len(sample):
        return "list"
    entries = [tokens.items(text) for text in sample]
    tags = {tag for found in entries for tag in found}
    are_short = statistics.mean(len(tag.split()) for tag in tags or {""}) <= 3
    # Tags recur in many combinations and places, which the parts of "Paris, France" do not.
    recur = {found[0] for found in entries if found} & {tag for found in entries for tag in found[1:]}
    if are_short and recur and 2 * len(tags) <= sum(map(len, entries)):
        return "list"
    has_many = len(distinct) > MAX_CATEGORIES
    rarely_repeats = len(distinct) > filled / 2
    length = statistics.mean(len(tokens.words(text)) for text in sample)
    is_spaced = any(" " in text or not text.isascii() for text in sample)
    if is_spaced and not _is_key_name(name):
        is_prose = length >= 4 and (has_many or rarely_repeats)
        if is_prose or (length > 1 and rarely_repeats and filled >= FEW_VALUES):
            return "text"
    is_unique = len(distinct) == filled or (len(distinct) >= 0.9 * filled and filled >= FEW_VALUES)
    return "id" if is_unique or (has_many and rarely_repeats) else "category"
