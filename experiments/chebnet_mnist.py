"""MNIST as signals on a graph, with the three filter families of Defferrard et al. (2016)."""

from typing import Any

import jax
import numpy as np
import optax
from flax import linen

import gcn_jax as gj
from experiments.local_data import mnist
from experiments.reporting import result_path, write_table

PAPER = {"free": 96.28, "spline": 97.15, "chebyshev": 99.14}
TERMS, BATCH, TRAIN = 25, 100, 9000


class Classifier(linen.Module):
    """GC32-P4-GC64-P4-FC512."""

    family: str

    @linen.compact
    def __call__(self, stages: Any, x: jax.Array, *, train: bool) -> jax.Array:
        start = linen.initializers.truncated_normal(0.1)
        x = x.T[..., None]  # (nodes, batch, features)
        for index, (width, (operator, pooling)) in enumerate(zip((32, 64), stages, strict=True)):
            options = {"kernel_init": start, "use_bias": False, "name": f"layer_{index}"}
            if self.family == "chebyshev":
                x = gj.nn.ChebConv(width, TERMS - 1, **options)(operator, x)
            else:
                x = gj.nn.SpectralConv(width, knots=TERMS if self.family == "spline" else None, **options)(operator, x)
            # Bias and ReLU commute with the maximum, and have a quarter of the work after it.
            x = jax.nn.relu(
                gj.spectral.max_pool(pooling, x)
                + self.param(f"bias_{index}", linen.initializers.constant(0.1), (width,))
            )
        dense = {"kernel_init": start, "bias_init": linen.initializers.constant(0.1)}
        x = linen.Dense(512, name="layer_2", **dense)(x.swapaxes(0, 1).reshape(x.shape[1], -1))
        return linen.Dense(10, name="layer_3", **dense)(gj.nn.Dropout(0.5)(x, train=train, relu=True))


def coarsened_grid() -> list[tuple[Any, gj.Operator]]:
    """For both stages, the graph to convolve on and the pooling after it."""
    grid = gj.knn_graph(gj.grid_graph(28, 28).nodes, 8, weighted=True)
    first = gj.spectral.graclus(grid, levels=2)
    return [(grid, first.pooling), (first.graph, gj.spectral.graclus(first.graph, levels=2, seed=None).pooling)]


def train(family: str, x: np.ndarray, labels: np.ndarray, split: gj.Split, **settings: Any) -> gj.Result:
    def prepare(graph: Any) -> Any:
        laplacian = gj.laplacian(graph, unit_diagonal=True)
        return (
            gj.spectral.scaled_laplacian(laplacian, 2)
            if family == "chebyshev"
            else gj.spectral.fourier_basis(laplacian)
        )

    data = gj.datasets.Signals(
        [(prepare(graph), pooling) for graph, pooling in coarsened_grid()], x, labels, split, "MNIST"
    )
    recipe = {
        "batch_size": BATCH,
        "epochs": 20,
        "learning_rate": 0.02,
        "decay_layers": "2,3",
        "stopping": "plateau",
        "early_stopping": False,
    }
    return gj.train(data, model=Classifier(family), optimizer=momentum, **recipe | settings)


def momentum(learning_rate: float) -> optax.GradientTransformation:
    return optax.sgd(lambda step: learning_rate * 0.95 ** (step // (TRAIN // BATCH)), momentum=0.9)


def main() -> None:
    x, labels = mnist()
    shuffled = np.random.default_rng(0).permutation(10_000)
    split = gj.Split(shuffled[:TRAIN], shuffled[TRAIN:], np.arange(10_000, len(x)))
    figure, axis = gj.plots.new_figure(size=(5, 3.4))
    rows = []
    for family, paper in PAPER.items():
        run = train(family, x, labels, split).best
        axis.plot(range(1, run.epochs + 1), 100 * run.curves["validation_metric"], label=family)
        rows.append({"Filter": family, "Test accuracy": f"{100 * run.test:.2f}", "Paper": str(paper)})
    axis.set(
        xlabel="epoch",
        ylabel="validation accuracy, %",
        title="MNIST as a graph",
        ylim=(80, 100),
        xticks=range(0, 21, 5),
    )
    axis.legend()
    figure.savefig(result_path("chebnet_mnist.png"))
    write_table(
        "chebnet_mnist",
        rows,
        "`python -m experiments.chebnet_mnist`. One seed, last weights, in %. Trained on 9,000 images, validated on "
        "1,000 and tested on 5,000 others; the paper uses MNIST's 60,000 training images and tests on its 10,000.",
    )


if __name__ == "__main__":
    gj.cache_compilations()
    main()
