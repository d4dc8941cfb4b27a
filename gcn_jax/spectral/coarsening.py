"""Graclus coarsening and graph max pooling, as in Defferrard et al. (2016)."""

from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import Array, inverse_power
from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges, require_concrete
from gcn_jax.graph.checks import graph_ids
from gcn_jax.operators.adjacency import adjacency, bipartite
from gcn_jax.operators.features import to_scipy
from gcn_jax.operators.messages import neighbor_max
from gcn_jax.operators.operator import Operator, as_array


class Coarsening(NamedTuple):
    """The coarse graph, each fine node's coarse node, and the (coarse, fine) operator that joins them."""

    graph: GraphsTuple
    clusters: np.ndarray
    pooling: Operator


def graclus(graph: GraphsTuple, levels: int = 1, *, seed: int | None = 0) -> Coarsening:
    """Merges pairs of neighbours `levels` times, each time about halving the graph. Runs on the host.

    An unmatched node takes the unmatched neighbour with the largest w (1/dᵢ + 1/dⱼ). Coarse weights are sums, so a
    merged edge becomes a self-loop. The first level visits nodes in the seed's random order; later ones, and the
    first if `seed` is None, go by increasing degree.
    """
    require_concrete(graph)
    matrix = to_scipy(adjacency(graph)).astype(float)
    if levels < 1 or abs(matrix - matrix.T).sum() > 1e-6 * abs(matrix).sum() or (matrix.data < 0).any():
        raise InputError(
            "Graclus needs levels >= 1 and an undirected graph with no negative weights; see to_undirected."
        )
    clusters = np.arange(count := matrix.shape[0])
    for level in range(levels):
        degrees = matrix.sum(axis=1)
        random = level == 0 and seed is not None
        merged = _match(
            matrix,
            degrees,
            np.random.default_rng(seed).permutation(count) if random else np.argsort(degrees, kind="stable"),
        )
        entries, size = matrix.tocoo(), merged.max(initial=-1) + 1
        matrix = scipy.sparse.csr_array((entries.data, (merged[entries.row], merged[entries.col])), shape=(size, size))
        clusters = merged[clusters]
    entries, owner = matrix.tocoo(), np.zeros(size, int)
    owner[clusters] = graph_ids(graph.n_node, count)
    n_node, n_edge = (
        np.bincount(ids, minlength=len(graph.n_node)).astype(np.int32) for ids in (owner, owner[entries.row])
    )
    coarse = from_edges(entries.col, entries.row, num_nodes=size, weights=entries.data.astype(np.float32))
    return Coarsening(
        coarse._replace(n_node=n_node, n_edge=n_edge), clusters, bipartite(np.arange(count), clusters, (size, count))
    )


def max_pool(pooling: Operator | Coarsening, x: Array) -> jax.Array:
    """Each cluster's largest values: (fine nodes, ...) to (coarse nodes, ...)."""
    return neighbor_max(pooling.pooling if isinstance(pooling, Coarsening) else pooling, as_array(x))


def _match(matrix: scipy.sparse.csr_array, degrees: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Each node's cluster. Clusters are numbered in the order of their first nodes, which keeps a batch in order."""
    entries, inverse = matrix.tocoo(), inverse_power(degrees, 1)
    scores = entries.data * (inverse[entries.row] + inverse[entries.col])
    best_first = entries.col[np.lexsort((-scores, entries.row))].tolist()
    starts, partner = matrix.indptr.tolist(), [-1] * len(visits)
    for node in visits.tolist():
        if partner[node] < 0:
            partner[node] = node
            for neighbor in best_first[starts[node] : starts[node + 1]]:
                if partner[neighbor] < 0:
                    partner[node], partner[neighbor] = neighbor, node
                    break
    return np.unique(np.minimum(np.arange(len(visits)), partner), return_inverse=True)[1]
