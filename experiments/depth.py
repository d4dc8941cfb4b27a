"""The depth study of Kipf & Welling (2017, Appendix B), with over-smoothing measured."""

import dataclasses
import itertools
from typing import Any

import jax
import numpy as np
from sklearn.model_selection import StratifiedKFold

import gcn_jax as gj
from experiments.reporting import result_path, write_table

DEPTHS, DATASETS, FOLDS = range(1, 11), ("cora",), 5


class DroppedAtTheEnds(gj.nn.GCN):
    """Dropout before the first and the last layer only."""

    layers_drop_input = True

    def convolve(self, operator: Any, x: Any, layer: Any) -> jax.Array:
        if layer.last or layer.name == "layer_0":
            x = gj.nn.Dropout(layer.dropout)(x, train=layer.train)
        return super().convolve(operator, x, layer)


def folds(labels: np.ndarray) -> list[gj.Split]:
    """Of equal size, so that they share a compilation; at most four nodes are left over."""
    nodes = np.flatnonzero(labels >= 0)
    nodes = nodes[: len(nodes) // FOLDS * FOLDS]
    parts = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(nodes, labels[nodes])
    return [gj.Split(nodes[train], test=nodes[test]) for train, test in parts]


def roughness(laplacian: gj.Operator, x: np.ndarray) -> float:
    """The Rayleigh quotient of all columns together: 0 if neighbours are alike, about 1 if they are unrelated."""
    return float(gj.spectral.dirichlet_energy(laplacian, x).sum() / max(np.sum(x**2), 1e-30))


def main() -> None:
    figure, axes = gj.plots.new_figure(2, len(DATASETS), sharex=True, squeeze=False, size=(5, 3))
    rows = [{"Layers": str(depth)} for depth in DEPTHS]
    for (accuracy, smoothing), name in zip(axes.T, DATASETS, strict=True):
        data = gj.datasets.load(name)
        data = dataclasses.replace(data, draw_validation=False).with_splits(*folds(data.labels))
        laplacian = gj.laplacian(data.graph, self_loops="add")
        for residual, label in ((False, "plain"), (True, "residual")):
            scores, quotients = np.zeros((len(DEPTHS), FOLDS)), np.zeros(len(DEPTHS))
            for (place, depth), fold in itertools.product(enumerate(DEPTHS), range(FOLDS)):
                result = gj.train(
                    data,
                    model=DroppedAtTheEnds,
                    recipe="paper",
                    layers=depth,
                    residual=residual and depth > 2,
                    epochs=400,
                    split=fold,
                    first_seed=fold,
                )
                scores[place, fold] = 100 * result.test.mean
                if fold == 0:
                    quotients[place] = roughness(laplacian, result.embeddings()) if depth > 1 else np.nan
            accuracy.errorbar(DEPTHS, scores.mean(1), scores.std(1, ddof=1) / FOLDS**0.5, capsize=2, label=label)
            smoothing.plot(DEPTHS, quotients, "o-", markersize=3)
            for row, score, quotient in zip(rows, scores.mean(1), quotients, strict=True):
                row[f"{name}, {label}"] = f"{score:.1f}" + f" ({quotient:.3f})" * bool(np.isfinite(quotient))
        accuracy.set(title=name, ylabel="test accuracy, %")
        smoothing.set(xlabel="layers", ylabel="Rayleigh quotient, last hidden layer", ylim=(0, None), xticks=DEPTHS)
        accuracy.legend()
    figure.savefig(result_path("depth.png"))
    write_table(
        "depth",
        rows,
        "`python -m experiments.depth`. Test accuracy in % over 5 folds of all labels, after 400 epochs. In brackets, "
        "the Rayleigh quotient of the last hidden layer in the first fold; lower is smoother. The paper has only a "
        "plot, in which 2 or 3 layers are best and the plain model is hard to train past 7.",
    )


if __name__ == "__main__":
    gj.cache_compilations()
    main()
