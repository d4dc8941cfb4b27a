"""A graph file's content, as the columns of a table of edges and a table of nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.graph.convert import from_scipy

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class GraphFile:
    """What a graph file holds. An edge that the file calls undirected is listed both ways.

    Attributes:
        edges: "source" and "target", which hold ids; perhaps "weight"; and any other attributes of the edges.
        nodes: "id", and any attributes of the nodes. Isolated nodes are included.
        notes: How the file was read.
        numbered: Whether the ids are only places, as a matrix's rows are; see `numbered_like`.
    """

    edges: Columns
    nodes: Columns
    notes: tuple[str, ...] = ()
    numbered: bool = False

    def numbered_like(self, ids: Iterable[object]) -> "GraphFile":
        """The same graph with the ids of a node table, which may count a matrix's rows from 0 or from 1."""
        if not self.numbered:
            return self
        texts = {str(one) for one in ids}
        own = self.nodes["id"]
        for first in (0, 1):
            if texts == {str(first + place) for place in range(len(own))}:
                shift = first - own[0]
                ends = {end: self.edges[end] + shift for end in ("source", "target")}
                return replace(self, edges=self.edges | ends, nodes=self.nodes | {"id": own + shift})
        raise InputError(
            f"The file of edges numbers its {len(own):,} nodes and does not name them, and the node table has "
            f"{len(texts):,} ids. Give that table a row for each node, and a column that numbers them from 0 or "
            "from 1 in the file's order; name that column with --id."
        )


def of_ends(
    senders: np.ndarray, receivers: np.ndarray, weights: np.ndarray | None, count: int | None, first: int = 0
) -> GraphFile:
    """From edges between the places 0 to count - 1, whose ids count from `first`. Without a count, the ends are ids."""
    edges = {"source": senders.astype(np.int64) + first, "target": receivers.astype(np.int64) + first}
    if weights is not None:
        edges["weight"] = np.asarray(weights, np.float64)
    if count is None:
        return GraphFile(edges, {"id": np.union1d(edges["source"], edges["target"])})
    return GraphFile(edges, {"id": np.arange(count) + first}, numbered=True)


def of_matrix(matrix: Any, names: Sequence[str] | None = None, first: int = 0) -> GraphFile:
    """`matrix[i, j]` is the weight of the edge i -> j."""
    check_square(matrix.shape)
    graph: Any = from_scipy(matrix)
    read = of_ends(graph.senders, graph.receivers, graph.edges, matrix.shape[0], first if names is None else 0)
    if names is None:
        return read
    ids = np.array(names, object)
    return GraphFile(read.edges | {"source": ids[graph.senders], "target": ids[graph.receivers]}, {"id": ids})


def check_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"its matrix has shape {shape}, and an adjacency matrix is square. If the rows and the columns are two "
            "kinds of node, list the edges in a table, with ids that differ between the kinds."
        )


def of_networkx(graph: Any) -> GraphFile:
    ids = [str(node) for node in graph]
    if len(set(ids)) < len(ids):
        raise InputError("two of its nodes have ids that are spelt alike; rename one.")
    edges = list(graph.edges(data=True))
    if not graph.is_directed():
        edges += [(target, source, values) for source, target, values in edges if source != target]
    ends = {
        "source": np.array([str(edge[0]) for edge in edges], object),
        "target": np.array([str(edge[1]) for edge in edges], object),
    }
    edge_defaults = {"weight": 1.0, "Weight": 1.0, **graph.graph.get("edge_default", {})}
    of_edges = _attributes([edge[2] for edge in edges], edge_defaults, taken=("source", "target"))
    of_nodes = _attributes(
        [values for _, values in graph.nodes(data=True)], graph.graph.get("node_default", {}), ("id",)
    )
    return GraphFile(ends | of_edges, {"id": np.array(ids, object)} | of_nodes)


def _attributes(rows: list[Mapping[str, Any]], defaults: Mapping[str, Any], taken: Sequence[str]) -> Columns:
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name, defaults.get(name)) for row in rows]
        if any(isinstance(value, Mapping) for value in values):  # Such attributes say how to draw the graph.
            continue
        is_taken = str(name).lower() in taken
        columns[f"attribute_{name}" if is_taken else str(name)] = _column(values)
    return columns


def _column(values: list[Any]) -> np.ndarray:
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return np.array(values)
    return np.array([None if value is None else str(value) for value in values], object)
