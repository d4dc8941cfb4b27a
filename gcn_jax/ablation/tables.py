"""An ablation's summary as text, Markdown, CSV and LaTeX. Labels stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from gcn_jax.errors import printable
from gcn_jax.experiment.result import score_text

Records = Sequence[dict[str, Any]]
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


def text(records: Records, part: str, in_own_units: Collection[str] = ()) -> str:
    lines = _cells(records, part, in_own_units, printable, "{} *".format)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return f"{table}\n{_note(records, part, in_own_units, 'The star')}"


def markdown(records: Records, part: str, in_own_units: Collection[str] = ()) -> str:
    def escaped(cell: str) -> str:
        # An underscore inside a word is no emphasis, and settings are full of them.
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(cell))

    header, *body = _cells(records, part, in_own_units, escaped, "**{}**".format)
    table = "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *body))
    return f"{table}\n{escaped(_note(records, part, in_own_units, 'Bold'))}\n"


def latex(records: Records, part: str, in_own_units: Collection[str] = ()) -> str:
    """A `tabular` that needs no package."""
    cells = _cells(
        records,
        part,
        in_own_units,
        lambda cell: printable(cell).translate(str.maketrans(_LATEX)),
        r"\textbf{{{}}}".format,
    )
    header, *body = (" & ".join(line) + r" \\" for line in cells)
    lines = [
        f"% {_note(records, part, in_own_units, 'Bold')}",
        rf"\begin{{tabular}}{{ll{'r' * (len(cells[0]) - 2)}}}",
        r"\hline",
        header,
    ]
    return "\n".join([*lines, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def csv_text(records: Records) -> str:
    """Full precision. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(records[0])
    for record in records:
        writer.writerow(
            re.sub(r"^(?=\s*[=+\-@])", "'", printable(value)) if isinstance(value, str) else value
            for value in record.values()
        )
    return buffer.getvalue()


def _note(records: Records, part: str, in_own_units: Collection[str], mark: str) -> str:
    names = dict.fromkeys(record["metric"] for record in records)
    metrics = " or ".join(printable(name) if name in in_own_units else f"{printable(name)} in %" for name in names)
    return (
        f"Mean ± standard deviation of {metrics}. The difference from the baseline is paired by seed, on the {part} "
        f"set, ± its 95% margin. {mark} marks the best on validation."
    )


def _cells(
    records: Records,
    part: str,
    in_own_units: Collection[str],
    escaped: Callable[[str], str],
    marked: Callable[[str], str],
) -> list[list[str]]:
    parts = ["validation", "test"] if part == "test" else ["validation"]
    header = ["Data", "Row", "Runs", *map(str.title, parts), "95% interval", "Difference"]
    lines = [list(map(escaped, header))]
    for record in records:
        cells = list(map(escaped, _row(record, parts, record["metric"] not in in_own_units)))
        if record["winner"]:
            cells[1] = marked(cells[1])
        lines.append(cells)
    return lines


def _row(record: dict[str, Any], parts: Sequence[str], is_fraction: bool) -> list[str]:
    def pair(first: float | None, joint: str, second: float | None, sign: str = "") -> str:
        if first is None:
            return ""
        text = score_text(first, is_fraction, sign)
        return text if second is None else f"{text} {joint} {score_text(second, is_fraction)}"

    has_several = record["runs"] - record["failed"] > 1
    runs = f"{record['runs']}, {record['failed']} failed" if record["failed"] else str(record["runs"])
    scores = [pair(record[f"{part}_mean"], "±", record[f"{part}_std"] if has_several else None) for part in parts]
    interval = pair(record["interval_low"], "to", record["interval_high"])
    difference = "baseline" if record["baseline"] else pair(record["difference"], "±", record["difference_margin"], "+")
    return [record["dataset"], record["row"], runs, *scores, interval, difference]
