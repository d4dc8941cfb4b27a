"""Writes a result into a folder."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from gcn_jax.errors import InputError
from gcn_jax.runs import plots
from gcn_jax.runs.result import Result

FORMAT = 1
FILES = ("result.json", "curves.png")


def check_folder(folder: Path, overwrite: bool) -> None:
    """Makes the folder, so that a path that cannot be written fails before the training and not after."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}; choose another folder.")
    if not overwrite and (earlier := [name for name in FILES if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {earlier[0]}; choose another folder or pass --overwrite.")


def save_result(result: Result, folder: Path) -> None:
    with atomically(folder / "result.json") as path:
        path.write_text(json.dumps({"format": FORMAT, **result.to_json()}, indent=1) + "\n", encoding="utf-8")
    with atomically(folder / "curves.png") as path:
        plots.learning_curves(result, path)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` only once it is whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
