"""Writes a result into a folder: its model, its predictions, its scores and plots."""

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax.datasets.formats.tables.writing import write_table
from gcn_jax.errors import InputError
from gcn_jax.experiment import memory
from gcn_jax.experiment.result import Result
from gcn_jax.predict.model_file import MODEL_FILE, write_model
from gcn_jax.predict.prediction import interpreted
from gcn_jax.predict.sources import ids_of
from gcn_jax.predict.trained import TrainedModel
from gcn_jax.reports import plots
from gcn_jax.reports.comparison import draw_classes
from gcn_jax.reports.evaluation import evaluate
from gcn_jax.storage.atomic import atomically

FORMAT = 1
FILES = ("result.json", MODEL_FILE, "predictions.csv", "curves.png", "classes.png")


def check_folder(folder: Path, overwrite: bool) -> None:
    """Makes the folder, so that a path that cannot be written fails before the training and not after."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}; choose another folder.")
    if (folder / "sweep.json").exists():
        raise InputError(f"{folder} holds an ablation; choose another folder.")
    if not overwrite and (earlier := [name for name in FILES if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {earlier[0]}; choose another folder or pass --overwrite.")


def save(result: Result, folder: str | Path, *, overwrite: bool = False) -> dict[str, Any]:
    """Writes the model, its predictions, its scores beside the baselines, and plots. Returns what is in result.json."""
    folder = Path(folder).expanduser()
    check_folder(folder, overwrite)
    return save_result(result, evaluate(result), folder, overwrite)


def save_result(result: Result, evaluation: dict[str, Any] | None, folder: Path, overwrite: bool) -> dict[str, Any]:
    """No file is replaced until all are written."""
    record = {"format": FORMAT, **result.to_json(), "evaluation": evaluation}
    with contextlib.ExitStack() as stack:
        written = set()

        def path(name: str) -> Path:
            written.add(name)
            return stack.enter_context(atomically(folder / name))

        path("result.json").write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
        plots.learning_curves(result, path("curves.png"))
        if evaluation and "classes" in evaluation["model"]:
            draw_classes(evaluation, path("classes.png"))
        if len(result.diverged) < len(result.runs):
            model = TrainedModel.of(result)
            write_model(model, path(MODEL_FILE))
            write_table(path("predictions.csv"), _predictions(result, model))
        check_folder(folder, overwrite)  # Another run may have finished there meanwhile.
        for stale in set(FILES) - written:
            (folder / stale).unlink(missing_ok=True)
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
