"""What some models keep of the graph that they were trained on, because they are tied to it or to its order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.formats.tables.ids import id_order
from gcn_jax.errors import InputError
from gcn_jax.graph.build import merge_edges
from gcn_jax.spectral import FourierBasis
from gcn_jax.storage.digest import digest


@dataclass(frozen=True)
class TrainingGraph:
    """Its nodes' ids, a digest of its edges or None if they may change, and any Fourier basis."""

    ids: list[str]
    edges: str | None
    basis: FourierBasis | None

    def renumbered(self, graph: GraphsTuple, ids: np.ndarray, is_from_tables: bool) -> tuple[np.ndarray, GraphsTuple]:
        """Returns each node's number in training, and the graph in that numbering. Tables' edges are sorted."""
        known = {id: place for place, id in enumerate(self.ids)}
        places = np.array([known.get(id, -1) for id in ids], np.int32)
        if (places < 0).any():
            difference = f"the node {ids[places.argmin()]!r} is new"
        elif len(places) != len(known):
            difference = f"this one has {len(places):,} of its {len(known):,} nodes"
        else:
            graph = renumbered(graph, places)
            if self.edges is None or edge_digest(graph) == self.edges:
                return places, merge_edges(graph) if is_from_tables else graph
            difference = "this one has other edges"
        if self.basis:
            cause = "Its filters belong to that graph's Fourier basis"
            remedy = "with a model such as cheb or gcn"
        else:
            cause = "Without features it learnt a vector for each node"
            remedy = "with node features"
        raise InputError(
            f"The model works only on the graph that it was trained on, and {difference}. {cause}. Train again on "
            f"this graph, or {remedy}."
        )


def in_training_order(graph: GraphsTuple, ids: np.ndarray, trained: Sequence[str]) -> tuple[np.ndarray, GraphsTuple]:
    """Numbers the nodes that training had as it did, and then the new ones by their ids, whatever the rows' order."""
    known = {id: place for place, id in enumerate(trained)}
    by_id = id_order(ids)
    order = by_id[np.argsort([known.get(id, len(known)) for id in ids[by_id]], kind="stable")]
    places = np.argsort(order).astype(np.int32)
    return places, merge_edges(renumbered(graph, places))


def renumbered(graph: GraphsTuple, places: np.ndarray) -> GraphsTuple:
    """Returns the graph in which node i has the number `places[i]`."""
    x: Any = graph.nodes
    if x is not None:
        x = (x.tocsr() if hasattr(x, "tocsr") else x)[np.argsort(places)]
    return graph._replace(nodes=x, senders=places[graph.senders], receivers=places[graph.receivers])


def edge_digest(graph: GraphsTuple) -> str:
    keys = np.asarray(graph.senders, np.int64) << 32 | np.asarray(graph.receivers)
    if np.ndim(graph.edges) != 1:
        return digest(np.sort(keys))
    weights = np.asarray(graph.edges, np.float32)
    order = np.lexsort((weights, keys))
    return digest([keys[order], weights[order]])
