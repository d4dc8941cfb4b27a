"""Many graphs, each with a target."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.labels import Labelled, Split, stratified_folds
from gcn_jax.errors import InputError
from gcn_jax.graph.batching import batch
from gcn_jax.graph.checks import check_graph


@dataclass(frozen=True, eq=False)
class Graphs(Labelled):
    """A checked problem of predicting something about whole graphs.

    Attributes:
        graph: A list of GraphsTuples, which is kept as one batch; or that batch. Nodes without features get their
            degree, one-hot. `graph.edges` holds weights, or rows of features for the models that take them.
        labels: One for each graph, as in `Dataset`; by default `graph.globals`.
        splits: By default, ten `stratified_folds`.
        columns: The names of the feature columns of "nodes" and "edges", by which a saved model matches others'.

    The other fields are as in `Dataset`.
    """

    graph: Any
    labels: Any = None
    splits: tuple[Split, ...] = ()
    name: str = "graphs"
    metric: str | None = None
    notes: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None
    task: str | None = None
    columns: dict[str, tuple[str, ...]] | None = None
    draw_validation: bool = True

    def __post_init__(self) -> None:
        graph = as_batch(self.graph)
        labels = graph.globals if self.labels is None else self.labels
        if labels is None:
            raise InputError("The graphs need labels: pass Graphs(graphs, labels), or put each one's in its globals.")
        if self.labels is None and np.shape(labels)[1:] == (1,):
            labels = np.ravel(labels)
        vars(self).update(graph=graph._replace(globals=None), labels=labels)
        self._check(len(graph.n_node), "graph", stratified_folds)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Any:
        """Returns one graph, with its label in `globals`. A slice, numbers or a mask give a list of them."""
        numbers = self._numbers[index]
        if np.ndim(numbers):
            return [self[number] for number in numbers]
        graph = _between(self.graph, self._ends[0], self._ends[1], numbers, numbers + 1)
        return graph._replace(globals=self.labels[numbers : numbers + 1])

    def __iter__(self) -> Iterator[GraphsTuple]:
        return map(self.__getitem__, range(len(self)))

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        return np.arange(len(self))

    @functools.cached_property
    def _ends(self) -> list[np.ndarray]:
        return _running_totals(self.graph)

    def __repr__(self) -> str:
        return f"Graphs({self.name!r}, graphs={len(self.labels)}, {self.task}, outputs={self.num_classes})"


def as_batch(graphs: Any) -> GraphsTuple:
    """One checked batch on the host, from a batch or a list of graphs."""
    graph = batch([graphs] if isinstance(graphs, GraphsTuple) else list(graphs))
    check_graph(graph)
    if not graph.n_node.all():
        raise InputError(f"Graph {graph.n_node.argmin()} has no nodes; leave it out.")
    return graph


def in_chunks(graph: GraphsTuple, nodes: int) -> Iterator[GraphsTuple]:
    """A batch, as batches of at most so many nodes, or of one graph."""
    node_ends, edge_ends = _running_totals(graph)
    first = 0
    while first < len(graph.n_node):
        last = max(int(np.searchsorted(node_ends, node_ends[first] + nodes, "right")) - 1, first + 1)
        yield _between(graph, node_ends, edge_ends, first, last)
        first = last


def _running_totals(graph: GraphsTuple) -> list[np.ndarray]:
    return [np.cumulative_sum(counts, dtype=np.int64, include_initial=True) for counts in (graph.n_node, graph.n_edge)]


def _between(graph: GraphsTuple, node_ends: np.ndarray, edge_ends: np.ndarray, first: int, last: int) -> GraphsTuple:
    rows = slice(*node_ends[[first, last]])
    edges = slice(*edge_ends[[first, last]])
    receivers, senders = (ends[edges] - np.int32(rows.start) for ends in (graph.receivers, graph.senders))
    arrays = (None if array is None else array[part] for array, part in ((graph.nodes, rows), (graph.edges, edges)))
    return GraphsTuple(*arrays, receivers, senders, None, graph.n_node[first:last], graph.n_edge[first:last])


def matched(graph: GraphsTuple, columns: dict[str, Any], wanted: dict[str, Any]) -> tuple[GraphsTuple, tuple[str, ...]]:
    """The graph with the `wanted` feature columns, and notes. A label that it lacks is a column of zeros."""
    notes = []
    for kind, count in (("nodes", np.sum(graph.n_node)), ("edges", len(graph.senders))):
        theirs = {name: place for place, name in enumerate(columns[kind])}
        lacking = [name for name in wanted[kind] if name not in theirs and not (theirs and name.startswith("label"))]
        if lacking:
            raise InputError(
                f"The model was trained with {lacking[0]!r} among the features of the {kind}, and these lack it."
            )
        unseen = [name for name in theirs if name not in wanted[kind] and name.startswith("label")]
        if unseen and wanted[kind]:
            notes.append(f"{len(unseen):,} labels of {kind} are new to the model, and count as none")
        padded = np.c_[
            getattr(graph, kind) if theirs else np.zeros((count, 0), np.float32), np.zeros(count, np.float32)
        ]
        picked = padded[:, [theirs.get(name, -1) for name in wanted[kind]]]
        graph = graph._replace(**{kind: picked if wanted[kind] or kind == "nodes" else None})
    return graph, tuple(notes)
