"""What a graph is like, before any training."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets import Dataset
from gcn_jax.errors import printable
from gcn_jax.experiment.result import or_null
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.graph.convert import to_scipy
from gcn_jax.reports.plots import new_figure, plain, save_figure

MOST_CLASSES = 20  # In the terminal and in the picture.


@dataclass(frozen=True)
class Inspection:
    """Degrees, components and homophily ignore direction, weights, loops and repeats.

    Attributes:
        edges: Distinct, without loops. A pair counts once unless the graph is directed.
        directed: Whether some edge lacks its reverse.
        repeats: Edges that were listed again in the same direction.
        degrees: How many nodes have each number of neighbours.
        classes: How many nodes have each label.
        homophily: The share of the edges between labelled nodes that stay within a class.
        adjusted_homophily: That above chance: 0 for random edges, and 1 at most (Platonov et al. 2023).
    """

    name: str
    nodes: int
    edges: int
    directed: bool
    features: int
    loops: int
    repeats: int
    isolated: int
    components: int
    largest_component: int
    degrees: dict[int, int]
    classes: dict[str, int]
    homophily: float | None
    adjusted_homophily: float | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        degrees = np.repeat(list(self.degrees), list(self.degrees.values())) if self.nodes else np.zeros(1, int)
        middle = f"median {np.median(degrees):g}, mean {degrees.mean():.1f}"
        rows = {
            "nodes": f"{self.nodes:,}, with {self.features:,} features",
            "edges": f"{self.edges:,}, {'directed' if self.directed else 'undirected'}",
            "loops": f"{self.loops:,}",
            "repeats": f"{self.repeats:,}",
            "degrees": f"{degrees.min():,} to {degrees.max():,}, {middle}",
            "isolated": f"{self.isolated:,}",
            "components": f"{self.components:,}, the largest of {self.largest_component:,} nodes",
        }
        if labelled := sum(self.classes.values()):
            shares = ", ".join(f"{name} {count / labelled:.1%}" for name, count in self._commonest().items())
            rows["labelled"] = f"{labelled:,}"
            rows["classes"] = f"{len(self.classes)}: {shares}"
            if len(self.classes) > MOST_CLASSES:
                rows["classes"] += ", ..."
        if self.homophily is not None:
            above = "" if self.adjusted_homophily is None else f", or {self.adjusted_homophily:.3f} adjusted for chance"
            rows["homophily"] = f"{self.homophily:.3f}{above}"
        return "\n".join(map(printable, [self.name, *(f"  {name:12}{text}" for name, text in rows.items())]))

    def draw(self, path: str | Path) -> None:
        """The distribution of the degrees, and the sizes of the classes."""
        figure, axes = new_figure(1, 1 + bool(self.classes), size=(4.8, 3.6), squeeze=False)
        at_least = np.cumsum(list(self.degrees.values())[::-1])[::-1]
        axes[0, 0].plot(list(self.degrees), at_least, ".-", drawstyle="steps-pre")
        axes[0, 0].set_xscale("symlog", linthresh=1, linscale=0.3)
        axes[0, 0].set(xlabel="neighbours", ylabel="nodes with at least as many", yscale="log", xlim=(0, None))
        if shown := self._commonest():
            axes[0, 1].barh(range(len(shown)), list(shown.values()))
            axes[0, 1].set_yticks(range(len(shown)), [plain(name[:30]) for name in shown])
            axes[0, 1].invert_yaxis()
            axes[0, 1].set(xlabel="nodes in the class")
        homophily = "" if self.homophily is None else f", homophily {self.homophily:.2f}"
        figure.suptitle(plain(f"{self.name}: {self.nodes:,} nodes, {self.edges:,} edges{homophily}"))
        save_figure(figure, path)

    def _commonest(self) -> dict[str, int]:
        return dict(sorted(self.classes.items(), key=lambda item: -item[1])[:MOST_CLASSES])


def inspect(data: Dataset | GraphsTuple) -> Inspection:
    """Size, degrees, components, loops, repeats, class balance and homophily.

    >>> import gcn_jax as gj
    >>> inspect(gj.datasets.load("karate")).edges
    78
    """
    if isinstance(data, Dataset) and data.task == "classification":
        return measure(data.name, data.graph, data.repeats, data.labels, data.class_names)
    return measure(getattr(data, "name", "graph"), getattr(data, "graph", data), getattr(data, "repeats", 0), None, ())


def measure(
    name: str, graph: GraphsTuple, merged: int, labels: np.ndarray | None, classes: Sequence[str]
) -> Inspection:
    from scipy.sparse import csgraph, diags_array

    count, matrix = count_nodes(graph), to_scipy(graph._replace(edges=None)).astype(bool)
    repeats, loops = len(graph.senders) - matrix.nnz, matrix.diagonal()
    matrix = matrix != diags_array(loops, dtype=bool)
    joined = matrix + matrix.T
    directed, degrees = joined.nnz > matrix.nnz, np.diff(joined.indptr)
    sizes = np.bincount(csgraph.connected_components(joined, connection="strong")[1])
    homophily = adjusted = np.nan
    if labels is not None:
        ours, theirs = np.repeat(labels, degrees), labels[joined.indices]
        if (known := (ours >= 0) & (theirs >= 0)).any():
            homophily, chance = np.mean((ours == theirs)[known]), np.sum((np.bincount(ours[known]) / known.sum()) ** 2)
            adjusted = (homophily - chance) / (1 - chance) if chance < 1 else np.nan
    return Inspection(
        name=name,
        nodes=count,
        edges=matrix.nnz if directed else matrix.nnz // 2,
        directed=directed,
        features=count_features(graph),
        loops=int(loops.sum()),
        repeats=merged + repeats,
        isolated=int(np.sum(degrees == 0)),
        components=len(sizes),
        largest_component=int(sizes.max(initial=0)),
        degrees={degree: nodes for degree, nodes in enumerate(np.bincount(degrees).tolist()) if nodes},
        classes={} if labels is None else dict(zip(classes, np.bincount(labels[labels >= 0]).tolist(), strict=True)),
        homophily=or_null(homophily),
        adjusted_homophily=or_null(adjusted),
    )
