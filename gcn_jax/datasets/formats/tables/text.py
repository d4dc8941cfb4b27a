"""A table in a text file."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gcn_jax.datasets.formats import unpacking
from gcn_jax.datasets.formats.tables import cells, scanning
from gcn_jax.datasets.formats.tables.database import MAX_COLUMNS, path_pattern
from gcn_jax.datasets.formats.tables.layout import COMMENT, FENCE, Hints, comment_pattern, find_start, separator_of
from gcn_jax.datasets.formats.tables.table import HEAD_ROWS, WIDE_HEAD_ROWS, Table
from gcn_jax.errors import InputError, explained

MAX_LINE = 2_000_000  # DuckDB's limit.
NUMBER_ROWS = 10
_PLAIN_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")


def from_text(database: Any, role: str, name: str, path: Path, hints: Hints, decimal: str | None) -> Table:
    with explained(f"Cannot read {name}", InputError):
        content = unpacking.read_text(path)  # DuckDB would skip gzip's checksum.
    lines = list(itertools.islice(filter(None, (line.rstrip("\r\n") for line in _lines(content))), HEAD_ROWS))
    separator = separator_of(lines)
    _check_quotes(name, content, separator)
    aligned = separator == " " and any("  " in f" {line}" for line in lines if not re.match(COMMENT, line))
    is_wide = min((line.count(separator) for line in lines), default=0) > MAX_COLUMNS
    head = itertools.islice(_rows(content, separator, aligned), WIDE_HEAD_ROWS if is_wide else HEAD_ROWS)
    rows = [list(map(str.strip, row)) for row in head]
    # The spare columns catch a row that has too many cells.
    width = max(map(len, rows), default=0) + (8 if aligned else 2)
    rows = [row + [""] * (width - len(row)) for row in rows]
    comment = comment_pattern(rows)
    if separator == " ":  # A comment's words are no column names.
        rows = [[row[0], *[""] * (width - 1)] if re.match(comment, row[0]) else row for row in rows]
    start, headed = find_start(name, rows, comment, hints)
    if headed and not re.match(comment, rows[start][0]):  # Below a header, a row that starts with # is data.
        comment = FENCE
    body = [row for row in rows[start + headed :] if any(row) and not re.match(comment, row[0])]
    count = 1 + max(place for row in ([rows[start]] if headed else body) for place, cell in enumerate(row) if cell)
    columns = rows[start][:count] if headed else [str(place + 1) for place in range(count)]
    decimal = decimal or cells.decimal_of(itertools.chain.from_iterable(body))

    file = scanning.TextFile(name, path_pattern(path), separator, aligned, comment, start + headed, count, width)
    if file.pattern is None or count > MAX_COLUMNS or 2 * max(map(len, lines)) > MAX_LINE:
        store = scanning.read_rows(database, role, file, _rows(content, separator, aligned))
    else:
        may_be_tidy = start == 0 and not aligned and _has_plain_lines(content)
        has_features = may_be_tidy and role == "nodes" and decimal != "comma"
        numeric = _number_columns(content, separator, columns, body, hints) if has_features else set()
        del content
        tidy = scanning.fetch_tidy(database, role, file, numeric) if 2 * len(numeric) > count else None
        if may_be_tidy and tidy is None:
            tidy = scanning.load_tidy(database, role, file)
        store = tidy or scanning.load(database, role, file)
    notes = []
    if skipped := sum(map(any, rows[:start])):
        notes.append(f"skipped {skipped} rows of title or comment")
    if not headed:
        notes.append("no header")
    return Table(store, name, columns, decimal, body, headed, tuple(notes))


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")


def _rows(content: bytes, separator: str, aligned: bool) -> Iterator[list[str]]:
    """As DuckDB counts them: an empty line is no row."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    spaces_pad = aligned or separator != " "
    return filter(None, csv.reader(_lines(content), delimiter=separator, skipinitialspace=spaces_pad))


def _has_plain_lines(content: bytes) -> bool:
    """Whether the first line is filled, and all lines end alike."""
    if content[:4].removeprefix(codecs.BOM_UTF8).startswith((b"\r", b"\n")):
        return False
    return b"\r" not in content or content.count(b"\r") == content.count(b"\r\n") == content.count(b"\n")


def _number_columns(
    content: bytes, separator: str, columns: list[str], body: list[list[str]], hints: Hints
) -> set[int]:
    """The columns that seem to hold plain numbers, and whose text will hardly be needed."""
    asked = set(map(cells.name_key, hints.texts))
    fractions: set[int] = set()
    integers: set[int] = set()
    for place, (name, *column) in enumerate(zip(columns, *body[:NUMBER_ROWS], strict=False)):
        filled = [cell for cell in column if cell.lower() not in cells.MISSING]
        if place and filled and cells.name_key(name) not in asked and all(map(_PLAIN_NUMBER.fullmatch, filled)):
            (fractions if "." in "".join(filled) else integers).add(place)
    # Leading zeros mark a code, and only the text shows them.
    has_codes = integers and re.search(rf'[{separator} "]0[0-9]'.encode(), content)
    return fractions if has_codes else fractions | integers


def _check_quotes(name: str, content: bytes, separator: str) -> None:
    """Unless a quote that opens a cell closes at its end, DuckDB drops letters or joins rows without a word."""
    if b'"' not in content:
        return
    content = content.removeprefix(codecs.BOM_UTF8)
    edge = rf"{separator}\r\n"
    opening = rf'(?:(?<![^{edge}])|(?<=[{edge}] ))"'
    quoted = rf'{opening}(?:[^"]++|"")*+"(?=[ \t]*(?![^{edge}]))'
    comment = r"(?<![^\r\n])[#%][^\r\n]*+"
    sound: Any = re.match(rf'(?:[^"#%]++|{quoted}|{comment}|(?!{opening}).)*+'.encode(), content)
    if sound.end() < len(content):
        row = sum(map(bool, content[: sound.end() + 1].splitlines()))
        raise InputError(
            f"{name}, row {row}: a quote opens a cell and does not close at its end. Remove it, or put quotes round "
            "the whole cell and double those inside."
        )
