"""Zachary's karate club from two labelled members and no features, after Appendix A of Kipf & Welling (2017)."""

import jax
import networkx
import numpy as np
from flax import linen

import gcn_jax as gj
from experiments.reporting import result_path, write_table


class Embedder(linen.Module):
    """Three tanh layers down to the plane, and a softmax layer on top."""

    classes: int

    @linen.compact
    def __call__(self, operator: gj.Operator, x: jax.Array | None, *, train: bool = False) -> jax.Array:
        for width in (4, 4, 2):
            x = jax.nn.tanh(gj.nn.GCNConv(width, use_bias=False)(operator, x))
        self.sow("intermediates", "embedding", x)
        return linen.Dense(self.classes)(x)


def main() -> None:
    data = gj.datasets.load("karate")
    result = gj.train(data, model=Embedder, epochs=300, weight_decay=0.0, seeds=20)
    row = {"Model": "GCN 4, 4, 2", "Accuracy on the other 32": str(result.test)}
    write_table("karate", [row], "`python -m experiments.karate`. Mean ± deviation of 20 seeds, in %.")

    edges = np.stack([data.graph.senders, data.graph.receivers], axis=1)
    layout = networkx.spring_layout(networkx.Graph(edges.tolist()), seed=0)
    panels = {"The club": np.array([layout[member] for member in range(data.num_nodes)])}
    untrained = gj.train(data, model=Embedder, epochs=1, learning_rate=0.0)
    for title, run in (("Untrained embedding", untrained.best), ("After 300 steps", result.best)):
        _, sown = result.model.apply(run.variables, data.graph, None, mutable="intermediates")
        panels[title] = np.asarray(sown["intermediates"]["embedding"][0])
    figure, axes = gj.plots.new_figure(1, 3, size=(3.4, 3.2))
    for axis, (title, points) in zip(axes, panels.items(), strict=True):
        axis.plot(*points[edges].T, color="0.85", linewidth=0.5, zorder=0)
        axis.scatter(*points.T, c=[f"C{label}" for label in data.labels], s=30)
        axis.scatter(*points[data.split.train].T, s=130, facecolors="none", edgecolors="black", label="labelled")
        axis.set(title=title, xticks=[], yticks=[])
    axes[0].legend()
    figure.savefig(result_path("karate.png"))


if __name__ == "__main__":
    gj.cache_compilations()
    main()
