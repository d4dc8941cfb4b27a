"""Where experiments put their tables and pictures."""

import os
from collections.abc import Sequence
from pathlib import Path


def result_path(name: str) -> Path:
    """In experiments/results, or in the folder that RESULTS names."""
    folder = Path(os.environ.get("RESULTS") or Path(__file__).parent / "results")
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def write_table(name: str, rows: Sequence[dict[str, str]], method: str) -> None:
    """Prints rows as a Markdown table, followed by how they were made, and saves it."""
    columns = list(rows[0])
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{method}\n"
    result_path(f"{name}.md").write_text(text, encoding="utf-8")
    print(text)
