"""Writes results, tables and plots into a folder."""

import contextlib
import json
import os
import uuid
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gcn_jax.errors import InputError
from gcn_jax.runs import plots
from gcn_jax.runs.report import Ablation
from gcn_jax.runs.result import Result
from gcn_jax.runs.train import run_plan

FORMAT = 1
FILES = ("result.json", "curves.png")


def check_folder(folder: Path, overwrite: bool) -> None:
    """Makes the folder, so that a path that cannot be written fails before the training and not after."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}; choose another folder.")
    if (folder / "sweep.json").exists():
        raise InputError(f"{folder} holds an ablation; choose another folder.")
    if not overwrite and (earlier := [name for name in FILES if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {earlier[0]}; choose another folder or pass --overwrite.")


def save_result(result: Result, folder: Path) -> None:
    with atomically(folder / "result.json") as path:
        path.write_text(json.dumps({"format": FORMAT, **result.to_json()}, indent=1) + "\n", encoding="utf-8")
    with atomically(folder / "curves.png") as path:
        plots.learning_curves(result, path)


def save_ablation(table: Ablation, folder: Path) -> None:
    for suffix, text in (("md", table.to_markdown()), ("csv", table.to_csv()), ("tex", table.to_latex())):
        with atomically(folder / f"table.{suffix}") as path:
            path.write_text(text, encoding="utf-8")
    with atomically(folder / "curves.png") as path:
        plots.ablation_curves(table, path)
    for setting in dict.fromkeys(name for row in table.rows for name in row.varied):
        if len({str(row.varied[setting]) for row in table.rows if setting in row.varied}) > 1:
            with atomically(folder / f"versus_{setting}.png") as path:
                plots.metric_against(table, setting, path)


def save_embeddings(table: Ablation, folder: Path) -> None:
    """Trains each data set's winner again from its first seed, since an ablation keeps no weights."""
    for place, dataset in enumerate(table.datasets):
        if not (winner := table.winner(dataset)):
            warnings.warn(f"{dataset} has no winner on validation, so no embeddings are drawn.", stacklevel=2)
        else:
            result = run_plan(replace(winner.plan, settings=replace(winner.settings, seeds=1)), None)
            with atomically(folder / f"embeddings{f'_{place}' * bool(place)}.png") as path:
                plots.embeddings(result, path)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` only once it is whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
