"""A table in a text file."""

import codecs
import glob
import gzip
import re
from pathlib import Path
from typing import Any

from gcn_jax.datasets.formats.tables import cells
from gcn_jax.datasets.formats.tables.layout import COMMENT, FENCE, Hints, comment_pattern, find_start, separator_of
from gcn_jax.datasets.formats.tables.table import Table, has_suffix, head
from gcn_jax.errors import InputError

# Left to itself, DuckDB takes the line ending from the first line, and then misreads any other.
_FILE = (
    "read_csv($path, delim = $separator, quote = $quote, escape = $quote, columns = $columns, auto_detect = false, "
    "header = false, null_padding = true, strict_mode = false, parallel = false, hive_partitioning = false, "
    r"new_line = '\n')"
)


def from_text(database: Any, role: str, name: str, path: Path, hints: Hints) -> Table:
    content = path.read_bytes()
    content = gzip.decompress(content) if has_suffix(path, ".gz") else content  # DuckDB would skip the checksum.
    pattern = glob.escape(str(path.absolute()))
    lines = [line or "" for (line,) in head(database, *_scan(pattern, "\x01", 1, quote=""))]
    separator = separator_of(lines)
    _check_quotes(name, content, separator)
    del content
    aligned = separator == " " and any("  " in f" {line}" for line in lines if not re.match(COMMENT, line))
    # The spare columns catch a row that has too many cells.
    width = max((line.count(separator) for line in lines), default=0) + (9 if aligned else 3)
    scan, parameters = _scan(pattern, separator, width, aligned=aligned)
    rows = [[(cell or "").strip() for cell in row] for row in head(database, scan, parameters)]
    comment = comment_pattern(rows)
    if separator == " ":  # A comment's words are no column names.
        rows = [[row[0], *[""] * (width - 1)] if re.match(comment, row[0]) else row for row in rows]
    start, headed = find_start(name, rows, comment, hints)
    if headed and not re.match(comment, rows[start][0]):  # Below a header, a row that starts with # is data.
        comment = FENCE
    body = [row for row in rows[start + headed :] if not re.match(comment, row[0])]
    count = 1 + max(place for row in ([rows[start]] if headed else body) for place, cell in enumerate(row) if cell)

    spare, every = _cells(count, width), _cells(0, width)
    database.execute("set threads = 1")  # The scan takes no more, and a wide one is slower beside an idle thread.
    # Most rows start with a letter or a digit, which settles the matter quickly.
    database.execute(
        f"create table {role} as select line, if(coalesce({spare}) is null, false, trim(concat({spare})) <> '') "
        f"as overflows, {_cells(0, count)} from (select row_number() over () as line, * from {scan}) "
        f"where line > {start + headed} and if(c0 >= '0' and c0 < '{{' and c0 not like '`%', true, "
        f"not regexp_matches(coalesce(c0, ''), $comment) and regexp_matches(concat({every}), '[^\\s\\pZ]'))",
        parameters | {"comment": f"^({comment})"},
    )
    database.execute("reset threads")
    if overflowing := database.execute(f"select min(line) filter (overflows) from {role}").fetchone()[0]:
        raise InputError(
            f"{name}, row {overflowing}: it has more than the table's {count} columns. Put quotes round a cell that "
            f"holds {separator!r}, or name every column in the header."
        )
    columns = rows[start][:count] if headed else [str(place + 1) for place in range(count)]
    skipped = sum(map(any, rows[:start]))
    notes = [f"skipped {skipped} rows of title or comment"] * bool(skipped) + ["no header"] * (not headed)
    decimal = cells.decimal_of(cell for row in body for cell in row)
    return Table(database, role, name, columns, decimal, headed, notes=tuple(notes))


def _scan(
    pattern: str, separator: str, width: int, quote: str = '"', aligned: bool = False
) -> tuple[str, dict[str, Any]]:
    """The SQL that reads a text file into `width` columns, and its parameters. If aligned, empty cells close up."""
    columns = {f"c{place}": "varchar" for place in range(width)}
    parameters = {"path": pattern, "separator": separator, "quote": quote, "columns": columns}
    if not aligned:
        return _FILE, parameters
    filled = f"list_filter([{_cells(0, width)}], lambda cell: cell is not null) as filled"
    picked = ", ".join(f"filled[{place + 1}] as c{place}" for place in range(width))
    return f"(select {picked} from (select {filled} from {_FILE}))", parameters


def _cells(first: int, end: int) -> str:
    return ", ".join(f"c{place}" for place in range(first, end))


def _check_quotes(name: str, content: bytes, separator: str) -> None:
    """Unless a quote that opens a cell closes at its end, DuckDB drops letters or joins rows without a word."""
    if b'"' not in content:
        return
    content, edge = content.removeprefix(codecs.BOM_UTF8), rf"{separator}\r\n"
    opening = rf'(?:(?<![^{edge}])|(?<=[{edge}] ))"'
    quoted, comment = rf'{opening}(?:[^"]++|"")*+"(?=[ \t]*(?![^{edge}]))', r"(?<![^\r\n])[#%][^\r\n]*+"
    sound: Any = re.match(rf'(?:[^"#%]++|{quoted}|{comment}|(?!{opening}).)*+'.encode(), content)
    if sound.end() < len(content):
        row = sum(map(bool, content[: sound.end() + 1].splitlines()))
        raise InputError(
            f"{name}, row {row}: a quote opens a cell and does not close at its end. Remove it, or put quotes round "
            "the whole cell and double those inside."
        )
