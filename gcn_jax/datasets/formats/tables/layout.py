"""Where the table is in a text file, judged by its first rows.

DuckDB's own guess is not used: on a ragged or commented file it takes rows of data for a title, and skips them.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from gcn_jax.datasets.formats.tables.cells import MISSING, header_key, is_number
from gcn_jax.errors import InputError

FENCE = "```"
COMMENT = rf"[#%]+(\s|$)|[#%][#%]|{FENCE}"
NAMED_WITHIN = 20  # A header that is known by its names is among this many rows.
Row = Sequence[str]


@dataclass(frozen=True)
class Hints:
    """What tells a header from a row of data.

    Attributes:
        names: A row that holds `needed` of these is the header.
        is_data: Says so for the first row, or gives None.
        otherwise: Whether the first row is a header where nothing tells; None refuses the file.
        texts: The columns whose text will be needed even if it is numbers.
    """

    names: Collection[object]
    needed: int = 1
    is_data: Callable[[Row], bool | None] = lambda row: None
    otherwise: bool | None = True
    texts: Collection[object] = ()


def separator_of(lines: Sequence[str]) -> str:
    """The mark that most lines hold. Spaces and bars also stand inside cells, so they come last."""
    lines = [line.strip(" ") for line in lines if line.strip() and not re.match(COMMENT, line)]
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;,| "}
    best = max("\t;,", key=counts.__getitem__)
    if 2 * counts[best] >= len(lines):
        return best
    return next((mark for mark in "| " if lines and mark in lines[0] and 2 * counts[mark] >= len(lines)), best)


def comment_pattern(rows: Sequence[Row]) -> str:
    """#word is a comment above numbered ids, but may be an id itself among others."""
    ids = [row[0] for row in rows if row[0] and row[0][0] not in "#%"]
    return f"{COMMENT}|[#%]" if ids and all(map(is_number, ids)) else COMMENT


def find_start(file: str, rows: Sequence[Row], comment: str, hints: Hints) -> tuple[int, bool]:
    """The place of the table's first row, below any title and comments, and whether it is a header."""
    body = [place for place, row in enumerate(rows) if any(row) and not re.match(comment, row[0])]
    if not body:
        raise InputError(f"{file} has no rows; export it again.")
    least = min(2, max(_filled(rows[place]) for place in body))
    keys = set(map(header_key, hints.names))
    matches = [len(keys & _name_keys(row)) if _filled(row) >= least else 0 for row in rows[:NAMED_WITHIN]]
    start, *below = (place for place in body if _filled(rows[place]) >= least)
    named = matches.index(max(matches))
    if max(matches) >= hints.needed and not _lies_below_data(rows, named, start, hints):
        return named, True
    is_data = hints.is_data(rows[start])
    headed = _is_header(rows[start], [rows[place] for place in below], hints) if is_data is None else not is_data
    if headed is None:
        raise InputError(
            f"Cannot tell whether the first row of {file}, {list(filter(None, rows[start]))}, is a header. If it is, "
            "name its columns with --source and --target; if it is an edge, pass --source 1 --target 2."
        )
    return start, headed


def _name_keys(row: Row) -> set[str]:
    return {header_key(cell) for cell in set(row) if cell.strip("0123456789.-")}


def _lies_below_data(rows: Sequence[Row], place: int, start: int, hints: Hints) -> bool:
    """A row of data may hold a column's usual name too, as the edge from,to of a graph of words does."""
    above = [row for row in rows[start:place] if _filled(row) >= _filled(rows[place])]
    if not above:
        return False
    cells = [cell for row in above for cell in set(row) if cell]
    below = {cell for row in rows[place + 1 :] for cell in row}
    return hints.otherwise is False or len(set(cells)) < len(cells) or not below.isdisjoint(cells)


def _is_header(first: Row, below: Sequence[Row], hints: Hints) -> bool | None:
    above_numbers = [
        cell
        for cell, *column in zip(first, *below, strict=True)
        if cell.lower() not in MISSING
        and any(column)
        and all(is_number(other) or other.lower() in MISSING for other in column)
    ]
    if above_numbers:
        return not all(map(is_number, above_numbers))
    return False if {cell for row in below for cell in row if cell} & set(first) else hints.otherwise


def _filled(row: Row) -> int:
    return len(row) - row.count("")
