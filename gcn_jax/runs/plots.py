"""Pictures of results."""

from pathlib import Path
from typing import Any

from gcn_jax.errors import printable
from gcn_jax.runs.result import Result

__all__ = ["learning_curves", "new_figure"]
MOST_CURVES = 20


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (4.2, 3.2), **options: Any
) -> tuple[Any, Any]:
    """A figure that needs no display, and its axes; `size` is that of one panel, in inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained", dpi=110)
    return figure, figure.subplots(rows, columns, **options)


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
    metrics.set(xlabel="epoch", ylabel=f"validation {result.metric}")
    figure.suptitle(plain(f"{result.settings.model} on {result.dataset}: test {result.metric} {result.test}"))
    figure.savefig(path)
