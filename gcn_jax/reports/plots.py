"""Pictures of results."""

import contextlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gcn_jax.errors import printable
from gcn_jax.experiment.result import Result
from gcn_jax.storage.atomic import atomically
from gcn_jax.tasks.targets import ClassTargets

MOST_CURVES = 10
MOST_POINTS = 3000  # t-SNE gets a seeded sample of a larger graph.


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (4.2, 3.2), **options: Any
) -> tuple[Any, Any]:
    """A figure that needs no display, and its axes; `size` is that of one panel, in inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained", dpi=110)
    return figure, figure.subplots(rows, columns, **options)


def save_figure(figure: Any, path: str | Path) -> None:
    replaces = isinstance(path, str | Path) and Path(path).is_file() and Path(path).suffix
    with atomically(Path(path)) if replaces else contextlib.nullcontext(path) as target, warnings.catch_warnings():
        # There is one warning for each letter of a name in a script that the font lacks.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(target)


def plain(text: object) -> str:
    """Users' text, which matplotlib would otherwise read as mathematics between dollar signs."""
    return printable(text).replace("$", r"\$")


def learning_curves(result: Result, path: str | Path) -> None:
    """Losses and the validation metric against the epoch, a line for each of the first seeds."""
    figure, (losses, metrics) = new_figure(1, 2)
    runs = result.runs[:MOST_CURVES]
    for run in runs:
        style = {"linewidth": 1, "alpha": max(0.3, 1 / len(runs))}
        epochs = range(1, run.epochs + 1)
        losses.plot(epochs, run.curves["train_loss"], color="C0", **style)
        losses.plot(epochs, run.curves["validation_loss"], color="C1", **style)
        metrics.plot(epochs, run.curves["validation_metric"], color="C1", **style)
    losses.legend(["training", "validation"])
    losses.set(xlabel="epoch", ylabel="loss")
    metrics.set(xlabel="epoch", ylabel=plain(f"validation {result.metric}"))
    figure.suptitle(plain(f"{result.settings.model} on {result.dataset}: test {result.metric} {result.test}"))
    save_figure(figure, path)


def embeddings(result: Result, path: str | Path) -> None:
    """The best run's `embeddings()` laid out by t-SNE, coloured by class; unlabelled nodes are grey."""
    from matplotlib import colormaps
    from sklearn.manifold import TSNE

    points = result.embeddings()
    has_classes = isinstance(result.plan.task.targets, ClassTargets)
    labels = result.plan.data.labels if has_classes else np.full(len(points), -1)
    shown = np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]
    points = TSNE(perplexity=min(30, len(shown) / 4), init="random", random_state=0).fit_transform(points[shown])
    figure, axis = new_figure(size=(5, 4.6))
    palette = colormaps["tab10" if labels.max() < 10 else "tab20"]
    axis.scatter(
        *points.T, s=7, linewidths=0, c=[palette(label % palette.N) if label >= 0 else "0.8" for label in labels[shown]]
    )
    axis.set(title=plain(f"{result.settings.model} on {result.dataset}: t-SNE, by class"), xticks=[], yticks=[])
    save_figure(figure, path)
