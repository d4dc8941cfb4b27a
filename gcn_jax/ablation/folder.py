"""Writes an ablation's tables and pictures."""

import warnings
from dataclasses import replace
from pathlib import Path

from gcn_jax.ablation.plots import ablation_curves, metric_against
from gcn_jax.ablation.statistics import Ablation
from gcn_jax.experiment.train import run_plan
from gcn_jax.reports.plots import embeddings
from gcn_jax.storage.atomic import atomically


def save_ablation(table: Ablation, folder: Path) -> None:
    for suffix, text in (("md", table.to_markdown()), ("csv", table.to_csv()), ("tex", table.to_latex())):
        with atomically(folder / f"table.{suffix}") as path:
            path.write_text(text, encoding="utf-8")
    with atomically(folder / "curves.png") as path:
        ablation_curves(table, path)
    for setting in dict.fromkeys(name for row in table.rows for name in row.varied):
        if len({str(row.varied[setting]) for row in table.rows if setting in row.varied}) > 1:
            with atomically(folder / f"versus_{setting}.png") as path:
                metric_against(table, setting, path)


def save_embeddings(table: Ablation, folder: Path) -> None:
    """Trains each data set's winner again from its first seed, since an ablation keeps no weights."""
    for place, dataset in enumerate(table.datasets):
        winner = table.winner(dataset)
        if winner is None:
            warnings.warn(f"{dataset} has no winner on validation, so no embeddings are drawn.", stacklevel=2)
            continue
        result = run_plan(replace(winner.plan, settings=replace(winner.plan.settings, seeds=1)))
        with atomically(folder / (f"embeddings_{place}.png" if place else "embeddings.png")) as path:
            embeddings(result, path)
