"""An ablation's summary as text, Markdown, CSV and LaTeX. Labels stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from gcn_jax.errors import printable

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


def text(records: Records, part: str) -> str:
    lines = _cells(records, part, printable, "{} *".format)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return f"{table}\n{_note(records, part, 'The star')}"


def markdown(records: Records, part: str) -> str:
    def escaped(cell: str) -> str:
        # An underscore inside a word is no emphasis, and settings are full of them.
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(cell))

    header, *body = _cells(records, part, escaped, "**{}**".format)
    table = "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *body))
    return f"{table}\n{_note(records, part, 'Bold')}\n"


def latex(records: Records, part: str) -> str:
    """A `tabular` that needs no package."""
    cells = _cells(
        records, part, lambda cell: printable(cell).translate(str.maketrans(_LATEX)), r"\textbf{{{}}}".format
    )
    header, *body = (" & ".join(line) + r" \\" for line in cells)
    lines = [
        f"% {_note(records, part, 'Bold')}",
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


def _note(records: Records, part: str, mark: str) -> str:
    metrics = " or ".join(dict.fromkeys(record["metric"] for record in records))
    return (
        f"Mean ± deviation of {metrics}, in %. The difference from the baseline is paired by seed, on the {part} set, "
        f"± its 95% margin. {mark} marks the best on validation."
    )


def _cells(records: Records, part: str, escaped: Callable[[str], str], marked: Callable[[str], str]) -> list[list[str]]:
    def pair(first: float | None, second: float | None, pattern: str, sign: str = "") -> str:
        shown = "" if first is None else f"{100 * first:{sign}.1f}"
        return shown if second is None or first is None else pattern.format(shown, f"{100 * second:.1f}")

    parts = ["validation", "test"] if part == "test" else ["validation"]
    lines = [
        [
            escaped(name)
            for name in ("Data", "Row", "Runs", *(name.title() for name in parts), "95% interval", "Difference")
        ]
    ]
    for record in records:
        several = record["runs"] - record["failed"] > 1
        cells = [
            record["dataset"],
            record["row"],
            str(record["runs"]) + f", {record['failed']} failed" * bool(record["failed"]),
            *(pair(record[f"{name}_mean"], record[f"{name}_std"] if several else None, "{} ± {}") for name in parts),
            pair(record["interval_low"], record["interval_high"], "{} to {}"),
            "baseline"
            if record["baseline"]
            else pair(record["difference"], record["difference_margin"], "{} ± {}", "+"),
        ]
        lines.append(
            [
                marked(cell) if record["winner"] and place == 1 else cell
                for place, cell in enumerate(map(escaped, cells))
            ]
        )
    return lines
