"""Labelled nodes of a graph, and labelled signals on one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.datasets.labels import Labelled, Split, checked_names
from gcn_jax.graph.build import from_edges, simplified
from gcn_jax.graph.checks import check_finite, check_graph, count_nodes

DENSE_ELEMENTS = 2**24  # Sparse features of a larger matrix stay a SciPy matrix.


@dataclass(frozen=True, eq=False)
class Dataset(Labelled):
    """A checked problem of predicting something about the nodes of a graph.

    Attributes:
        graph: `graph.nodes` holds the features.
        labels: (nodes,) classes from 0, or -1 for no label. Or (nodes, labels) of 0 and 1, or -1 for unknown.
            Or one-hot rows, with zeros for no label, which become classes unless `task` is "multilabel".
            Or for regression, (nodes,) or (nodes, targets) numbers, with NaN for unknown.
        splits: One `Split` or several. By default a stratified 60/20/20 one from seed 0.
        name: Picks the paper's recipe, for the data sets that have one.
        metric: By default "accuracy", "micro_f1" or "r2", by the task; see `Settings.metric`.
        notes: What the loader changed, such as repeated edges that it merged.
        repeats: How many those were.
        ids: (nodes,) the text that names each node; by default its number.
        classes: The same for each class.
        schema: For data from tables, how they were read.
        task: "classification" or "multilabel", by default as the labels' shape says; or "regression".
        unscored: For each split, the test nodes that `without_test` took out, which inductive training still hides.
        draw_validation: Whether a split with a test set but no validation set gives a fifth of each class's training
            nodes to one. False trains on them all, for every epoch.
    """

    graph: GraphsTuple
    labels: np.ndarray
    splits: tuple[Split, ...] = ()
    name: str = "custom"
    metric: str | None = None
    notes: tuple[str, ...] = ()
    repeats: int = 0
    ids: np.ndarray | None = None
    classes: tuple[str, ...] | None = None
    schema: Schema | None = None
    task: str | None = None
    unscored: tuple[np.ndarray, ...] = ()
    draw_validation: bool = True

    def __post_init__(self) -> None:
        check_graph(self.graph)
        self._check(self.num_nodes, "node")
        if self.ids is not None:
            object.__setattr__(self, "ids", np.array(checked_names("ids", self.ids, self.num_nodes), object))

    def with_splits(self, *splits: Split) -> "Dataset":
        return replace(self, splits=splits, unscored=())

    def without_test(self) -> "Dataset":
        return replace(super().without_test(), unscored=self.unscored or tuple(split.test for split in self.splits))

    @property
    def num_nodes(self) -> int:
        return count_nodes(self.graph)

    def __repr__(self) -> str:
        edges = len(self.graph.senders)
        return f"Dataset({self.name!r}, nodes={self.num_nodes}, edges={edges}, classes={self.num_classes})"


@dataclass(frozen=True, eq=False, repr=False)
class Signals(Labelled):
    """Many labelled signals on one graph, such as images on a grid, for your own model to classify in batches.

    Attributes:
        operators: Any pytree; the model gets it as it is.
        x: (examples, ...); the model gets a batch of these rows, and returns (batch, classes).
        labels: (examples,). The other fields are as in `Dataset`.
    """

    operators: Any
    x: np.ndarray
    labels: np.ndarray
    splits: tuple[Split, ...] = ()
    name: str = "signals"
    metric: str | None = None
    task: str | None = None
    notes: tuple[str, ...] = ()
    draw_validation: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "x", np.asarray(self.x))
        check_finite("signals", self.x)
        self._check(len(self.x), "signal")


def from_arrays(
    senders: Any,
    receivers: Any,
    features: Any,
    labels: np.ndarray,
    *,
    weights: Any = None,
    directed: bool = False,
    **fields: Any,
) -> Dataset:
    """What every loader ends with: repeated edges are merged and counted, and the graph is made undirected."""
    graph, repeats, notes = graph_of_arrays(senders, receivers, features, weights, len(labels), directed)
    if not fields.get("splits"):
        notes.append("no split, so drew a stratified 60/20/20 one")
    return Dataset(graph, labels, notes=(*notes, *fields.pop("notes", ())), repeats=repeats, **fields)


def graph_of_arrays(
    senders: Any, receivers: Any, features: Any, weights: Any, count: int | None, directed: bool = False
) -> tuple[GraphsTuple, int, list[str]]:
    """The graph of `from_arrays`, the count of its repeats, and notes."""
    if scipy.sparse.issparse(features) and features.shape[0] * features.shape[1] <= DENSE_ELEMENTS:
        features = features.toarray()
    listed = from_edges(senders, receivers, num_nodes=count, nodes=features, weights=weights)
    graph, repeats, notes = simplified(listed, directed)
    if features is None:
        notes.append("no features, so X = I")
    return graph, repeats, notes
