"""Writes a result into a folder: its model, its predictions, its scores and plots."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables.writing import write_table
from gcn_jax.errors import InputError
from gcn_jax.experiment import memory
from gcn_jax.experiment.ahead import compile_ahead
from gcn_jax.experiment.planning import make_plan
from gcn_jax.experiment.result import Result
from gcn_jax.experiment.settings import Settings
from gcn_jax.experiment.train import as_dataset
from gcn_jax.predict.model_file import MODEL_FILE, write_model
from gcn_jax.predict.prediction import interpreted
from gcn_jax.predict.sources import ids_of
from gcn_jax.predict.trained import TrainedModel
from gcn_jax.reports import plots
from gcn_jax.reports.comparison import draw_classes
from gcn_jax.reports.evaluation import evaluate, graph_blind_plan
from gcn_jax.storage.atomic import claimed
from gcn_jax.storage.digest import digest
from gcn_jax.storage.replacement import Replacement

FORMAT = 1
FILES = (MODEL_FILE, "predictions.csv", "curves.png", "classes.png", "result.json")


def save(result: Result, folder: str | Path, *, overwrite: bool = False) -> dict[str, Any]:
    """Writes the model, its predictions, its scores beside the baselines, and plots. Returns what is in result.json.

    A result whose runs all diverged never replaces a model.
    """
    folder = Path(folder).expanduser()
    writer = digest([result.dataset, result.settings.given(), *(run.outputs for run in result.runs)])
    with opened(folder, overwrite, writer) as files:
        if would_lose_model(result, folder):
            raise InputError(f"Every run diverged, so the earlier model in {folder} is kept and nothing is written.")
        return save_result(result, evaluate(result), files)


@contextlib.contextmanager
def opened(folder: Path, overwrite: bool, writer: str) -> Iterator[Replacement]:
    """Claims a folder for a result, and clears up after any kill. See `Replacement` for `writer`."""
    files = Replacement(folder, FILES, writer)
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}; choose another folder.")
    with claimed(folder, "training"):
        files.recover()
        check_folder(files, overwrite)
        yield files
        files.close()


def prepare_report(data: Any, settings: Settings, with_plots: bool) -> None:
    """Does the part of the report that needs no result, so that it can run while the model compiles."""
    plan = make_plan(as_dataset(data, settings.task), settings, {})
    baseline = graph_blind_plan(plan, settings.split)
    if baseline is not None and baseline is not plan:
        compile_ahead(baseline)
    if with_plots:
        plots.new_figure()  # Matplotlib takes half a second to load.


def check_folder(files: Replacement, overwrite: bool) -> None:
    """Refuses before the training what would fail after it. A command that was killed may replace its own files."""
    folder = files.folder
    if (folder / "sweep.json").exists():
        raise InputError(f"{folder} holds an ablation; choose another folder.")
    for name in FILES:
        if (folder / name).is_dir():
            raise InputError(f"{folder / name} is a folder, and a file of that name is to be written; move it.")
    if overwrite or files.interrupted_writer() == files.writer:
        return
    earlier = [name for name in reversed(FILES) if (folder / name).exists()]
    if earlier:
        raise InputError(f"{folder} already holds {earlier[0]}; choose another folder or pass --overwrite.")


def would_lose_model(result: Result, folder: Path) -> bool:
    return len(result.diverged) == len(result.runs) and (folder / MODEL_FILE).exists()


def save_result(result: Result, evaluation: dict[str, Any] | None, files: Replacement) -> dict[str, Any]:
    """No file is replaced until all are written."""
    record = {"format": FORMAT, **result.to_json(), "evaluation": evaluation}
    with files.writing() as path:
        path("result.json").write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
        plots.learning_curves(result, path("curves.png"))
        if evaluation and "classes" in evaluation["model"]:
            draw_classes(evaluation, path("classes.png"))
        if len(result.diverged) < len(result.runs):
            model = TrainedModel.of(result)
            write_model(model, path(MODEL_FILE))
            write_table(path("predictions.csv"), _predictions(result, model))
    return record


def _predictions(result: Result, model: TrainedModel) -> dict[str, np.ndarray]:
    """Returns a row for every node or graph, or for links each test pair, with its part of the split and its label."""
    plan = result.plan
    data = plan.data
    best = result.best
    if plan.task.scores_pairs:
        graph, _, pairs = data.split_at(best.split)
        table = model.predict(replace(data, graph=graph), pairs=pairs).table()
        is_edge = plan.task.held_out(data, best.split, "test")[1].astype(bool)
        return table | {"is_edge": is_edge, "split": np.full(len(pairs), "test", object)}
    if plan.task.is_sampled or memory.is_tight(data.graph, plan.settings):  # A large graph is not gone through again.
        ids = ids_of(getattr(data, "ids", None), len(best.outputs))
        table = interpreted(ids, best.outputs, best.outputs, plan.task.targets, model.classes, model.threshold).table()
    else:
        table = model.predict(data).table()
    parts = np.full(len(data.labels), "", object)
    for name, rows in data.splits[best.split]._asdict().items():
        parts[rows] = name
    return table | {"split": parts} | plan.task.targets.as_text(data.labels, model.classes)
