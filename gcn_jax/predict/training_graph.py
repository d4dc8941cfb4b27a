"""The one graph that some models are tied to."""

from dataclasses import dataclass

import numpy as np
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.spectral import FourierBasis
from gcn_jax.storage.digest import digest


@dataclass(frozen=True)
class TrainingGraph:
    """Its nodes' ids, a digest of its edges or None if they may change, and any Fourier basis."""

    ids: list[str]
    edges: str | None
    basis: FourierBasis | None

    def renumbered(self, graph: GraphsTuple, ids: np.ndarray) -> tuple[np.ndarray, GraphsTuple]:
        """Returns each node's number in training, and the graph in that numbering."""
        known = {id: place for place, id in enumerate(self.ids)}
        places = np.array([known.get(id, -1) for id in ids], np.int32)
        if (places < 0).any():
            difference = f"the node {ids[places.argmin()]!r} is new"
        elif len(places) != len(known):
            difference = f"this one has {len(places):,} of its {len(known):,} nodes"
        else:
            graph = graph._replace(senders=places[graph.senders], receivers=places[graph.receivers])
            if self.edges is None or edge_digest(graph) == self.edges:
                x = graph.nodes.tocsr() if hasattr(graph.nodes, "tocsr") else graph.nodes  # type: ignore[union-attr]
                return places, graph._replace(nodes=None if x is None else x[np.argsort(places)])  # type: ignore[index]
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


def edge_digest(graph: GraphsTuple) -> str:
    keys = np.asarray(graph.senders, np.int64) << 32 | np.asarray(graph.receivers)
    if np.ndim(graph.edges) != 1:
        return digest(np.sort(keys))
    weights = np.asarray(graph.edges, np.float32)
    order = np.lexsort((weights, keys))
    return digest([keys[order], weights[order]])
