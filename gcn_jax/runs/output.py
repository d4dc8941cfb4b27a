"""Writes results, tables and plots into a folder."""

import contextlib
import json
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax.datasets import Links
from gcn_jax.datasets.formats.tables.writing import write_table
from gcn_jax.errors import InputError
from gcn_jax.runs import memory, plots
from gcn_jax.runs.evaluation import draw_classes, evaluate
from gcn_jax.runs.model_file import MODEL_FILE, write_model
from gcn_jax.runs.prediction import interpreted
from gcn_jax.runs.report import Ablation
from gcn_jax.runs.result import Result
from gcn_jax.runs.train import run_plan
from gcn_jax.runs.trained import TrainedModel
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
        if evaluation:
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
    """For every node or graph; for links, of the test pairs, from the graph that lacks them."""
    data: Any = result.plan.data
    if isinstance(data, Links):
        graph, _, pairs = data.split_at(result.best.split)
        table = model.predict(replace(data, graph=graph), pairs=pairs).table()
        return table | {"is_edge": np.arange(len(pairs)) < len(pairs) / 2}
    if result.settings.fanout or memory.is_tight(
        data.graph, result.settings
    ):  # A large graph is not gone through again.
        ids, outputs = getattr(data, "ids", None), result.best.outputs
        ids = np.arange(len(outputs)) if ids is None else ids
        return interpreted(ids, outputs, outputs, data.task, model.classes, model.threshold).table()
    return model.predict(data).table()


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
            result = run_plan(replace(winner.plan, settings=replace(winner.plan.settings, seeds=1)), None)
            with atomically(folder / f"embeddings{f'_{place}' * bool(place)}.png") as path:
                plots.embeddings(result, path)
