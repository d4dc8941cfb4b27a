"""An evaluation as a table for the terminal, and as a picture of each class's F1."""

from typing import Any

import numpy as np

from gcn_jax.errors import printable
from gcn_jax.experiment.result import score_text
from gcn_jax.reports.evaluation import RIVALS
from gcn_jax.reports.plots import new_figure, plain, save_figure
from gcn_jax.training.metrics import METRICS

MOST_CLASSES = 30  # In the terminal and in the picture; the record has all.


def evaluation_text(evaluation: dict[str, Any]) -> str:
    rivals = _rivals(evaluation)
    model = evaluation["model"]
    title = f"{evaluation['part']} set, seed {evaluation['seed']}"
    if evaluation["split"] is not None:
        title += f", fold {evaluation['split']}"
    rows = [(title, list(rivals))]
    for name in dict.fromkeys([evaluation["metric"], *(name for name in model if name != "classes")]):
        is_fraction = name in METRICS and METRICS[name].is_fraction
        values = [scores[name] for scores in rivals.values()]
        rows.append((printable(name), ["" if value is None else score_text(value, is_fraction) for value in values]))
    for place in _largest(model):
        cells = [score_text(scores["classes"][place]["f1"], True) for scores in rivals.values()]
        rows.append((f"  f1 of {printable(model['classes'][place]['class'])}", cells))
    lines = [f"  {name[:32]:32}" + "".join(f"{cell:>19}" for cell in cells) for name, cells in rows]
    if evaluation["threshold"] is not None:
        second = printable(model["classes"][1]["class"])
        threshold = evaluation["threshold"]
        lines.append(f"  '{second}' is predicted above a probability of {threshold:.3f}, the best cut on validation")
    if evaluation["verdict"]:
        lines.append(printable(evaluation["verdict"]))
    return "\n".join(lines)


def draw_classes(evaluation: dict[str, Any], path: Any) -> None:
    rivals = _rivals(evaluation)
    classes = evaluation["model"]["classes"]
    shown = _largest(evaluation["model"])
    figure, axis = new_figure(size=(7, 1.6 + 0.5 * len(shown)))
    height = 0.8 / len(rivals)
    for place, (name, scores) in enumerate(rivals.items()):
        values = [100 * scores["classes"][one]["f1"] for one in shown]
        axis.barh(np.arange(len(shown)) + height * (place - (len(rivals) - 1) / 2), values, height, label=name)
    names = [plain(f"{classes[one]['class'][:30]} ({classes[one]['support']:,})") for one in shown]
    axis.set_yticks(range(len(shown)), names)
    axis.invert_yaxis()
    axis.set(xlabel=f"F1 on the {evaluation['part']} set, %", ylabel="class (count)", xlim=(0, 100))
    figure.legend(loc="outside upper center", ncols=len(rivals), frameon=False)
    save_figure(figure, path)


def _rivals(evaluation: dict[str, Any]) -> dict[str, Any]:
    return {RIVALS.get(key, key): scores for key, scores in evaluation.items() if isinstance(scores, dict)}


def _largest(scores: dict[str, Any]) -> list[int]:
    supports = [one["support"] for one in scores.get("classes", ())]
    return sorted(np.argsort(np.negative(supports), kind="stable")[:MOST_CLASSES])
