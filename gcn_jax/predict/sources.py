"""Reads what a trained model of nodes is asked about: a graph from tables or arrays, and pairs of its nodes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets import Dataset, Graphs, Links
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.datasets.formats.tables.structure import open_structure
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.checks import check_graph, checked_indices, count_nodes


def read_graph(
    edges: Any, nodes: Any, schema: Schema | None, reading: dict[str, Any]
) -> tuple[GraphsTuple, np.ndarray, Sequence[str]]:
    """Returns the graph, its nodes' ids, and notes. `schema` says how the model's own tables were read."""
    if isinstance(edges, Graphs):
        raise InputError(f"The model predicts for the nodes of a graph, and {edges.name} holds many graphs.")
    if not isinstance(edges, GraphsTuple | Dataset | Links):
        if schema is None:
            raise InputError(
                "The model was trained on arrays, so it knows no columns; pass --dataset, or a GraphsTuple."
            )
        for name in reading:
            check_choice("An option", name, vars(Reading()))
        return schema.read(edges, nodes, Reading(**reading))
    if nodes is not None or reading:
        raise InputError("A graph comes alone, with its features in graph.nodes; the other arguments are for tables.")
    data = None if isinstance(edges, GraphsTuple) else edges
    if getattr(schema, "features", []) != getattr(data and data.schema, "features", []):
        raise InputError(
            "These features were not scaled and encoded as the model's were. Give it what it was trained on: "
            "tables of edges and nodes for a model of tables, and arrays for a model of arrays."
        )
    graph = edges if data is None else data.graph
    check_graph(graph)
    return graph, ids_of(data and data.ids, count_nodes(graph)), ()


def read_pairs(pairs: Any, ids: np.ndarray, schema: Schema | None, reading: dict[str, Any]) -> tuple[Any, Any]:
    """Returns the numbers of the sources and of the targets."""
    if isinstance(pairs, np.ndarray | jax.Array | list):
        if np.shape(pairs)[1:] != (2,):
            raise InputError(f"pairs has shape {np.shape(pairs)}; it must be (pairs, 2).")
        return checked_indices(np.asarray(pairs)[:, 0], np.asarray(pairs)[:, 1], (len(ids), len(ids)))
    options = Reading(
        source=reading.get("source"),
        target=reading.get("target"),
        weight="none",
        drop_unknown=reading.get("drop_unknown", False),
    )
    named = {role: name for role, name in (schema.columns if schema else {}).items() if role != "id"}
    with open_structure(pairs, {"id": ids}, options, (), named) as structure:
        return structure.graph.senders, structure.graph.receivers


def ids_of(ids: Any, count: int) -> np.ndarray:
    """Without ids, rows go by their numbers."""
    return np.array(list(map(str, range(count))), object) if ids is None else ids
