"""Pictures of an ablation."""

import collections
from pathlib import Path

import numpy as np

from gcn_jax.ablation.statistics import Ablation
from gcn_jax.errors import check_choice
from gcn_jax.reports.plots import MOST_CURVES, new_figure, plain, save_figure


def ablation_curves(table: Ablation, path: str | Path) -> None:
    """The first run's validation loss and metric for each data set's best rows."""
    figure, axes = new_figure(len(table.datasets), 2, size=(5.2, 3.4), squeeze=False)
    for (losses, metrics), dataset in zip(axes, table.datasets, strict=True):
        rows = [row for row in table.on(dataset) if row.curves]
        rows = sorted(rows, key=lambda row: -np.nan_to_num(row.plan.metric.sign * row.validation.mean, nan=-np.inf))[
            :MOST_CURVES
        ]
        for axis, name in ((losses, "validation_loss"), (metrics, "validation_metric")):
            lines = [
                axis.plot(row.curves["epoch"], np.array(row.curves[name], float), linewidth=1.2)[0] for row in rows
            ]
        losses.set(title=plain(dataset), xlabel="epoch", ylabel="validation loss")
        metrics.set(xlabel="epoch", ylabel=plain(f"validation {table.on(dataset)[0].settings.metric}"))
        metrics.legend(lines, [_short(row.label) for row in rows], fontsize="x-small", loc="lower right")
    save_figure(figure, path)


def metric_against(table: Ablation, setting: str, path: str | Path) -> None:
    """The mean score and its 95% interval against one setting, a line for each combination of the others."""
    check_choice("setting", setting, dict.fromkeys(name for row in table.rows for name in row.varied))
    figure, axes = new_figure(1, len(table.datasets), size=(5, 3.6), squeeze=False)
    for axis, dataset in zip(axes[0], table.datasets, strict=True):
        rows = [row for row in table.on(dataset) if setting in row.varied]
        lines = collections.defaultdict(list)
        is_fraction = rows[0].plan.metric.is_fraction
        values = [row.varied[setting] for row in rows]
        numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
        names = list(dict.fromkeys(map(plain, values)))
        for row, value in zip(rows, values, strict=True):
            others = ", ".join(f"{name}={other}" for name, other in row.varied.items() if name != setting)
            place = value if numeric else names.index(plain(value))
            lines[others].append((place, *np.multiply(row.estimate(table.part), 100 if is_fraction else 1)))
        # A random search has a point for each combination, and no lines to draw.
        joined = len(lines) <= MOST_CURVES
        handles = []
        for points in lines.values() if joined else [[point for line in lines.values() for point in line]]:
            x, mean, margin = np.array(sorted(points)).T
            handles.append(
                axis.errorbar(x, mean, margin, fmt="o-" if joined and numeric else "o", markersize=4, capsize=2)
            )
        if joined and len(lines) > 1:
            axis.legend(handles, [_short(others) for others in lines], fontsize="x-small")
        if not numeric:
            axis.set_xticks(range(len(names)), names, rotation=30, horizontalalignment="right")
        elif min(values) > 0 and max(values) >= 30 * min(values):
            axis.set_xscale("log")
        label = plain(f"{table.part} {rows[0].settings.metric}")
        axis.set(title=plain(dataset), xlabel=setting, ylabel=f"{label}, %" if is_fraction else label)
    save_figure(figure, path)


def _short(label: str) -> str:
    return plain(label if len(label) <= 60 else f"{label[:59]}…")
