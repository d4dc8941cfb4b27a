"""Graclus coarsening and graph max pooling, as in Defferrard et al. (2016)."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import Array, inverse_power
from gcn_jax.errors import InputError
from gcn_jax.graph.build import merge_edges, require_concrete
from gcn_jax.graph.checks import count_nodes
from gcn_jax.operators.adjacency import bipartite
from gcn_jax.operators.edge_list import read_edges
from gcn_jax.operators.messages import neighbor_max
from gcn_jax.operators.operator import Operator, as_array

SMALLEST_COMPILED = 20_000  # Edges. Python matches fewer in far less time than Numba takes to load.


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
    count = count_nodes(graph)
    edges = read_edges(graph, None, None, None)
    weights = np.ones(len(edges.senders)) if edges.weights is None else np.asarray(edges.weights, float)
    # Senders and receivers trade places, so that the coarse edges come out sorted by receiver.
    coarse = merge_edges(_flipped(graph)._replace(nodes=None, edges=weights, globals=None), combine="sum")
    matrix = _as_matrix(coarse, count)
    if levels < 1 or abs((matrix - matrix.T).data).sum() > 1e-6 * abs(matrix.data).sum() or (matrix.data < 0).any():
        raise InputError(
            "Graclus needs levels >= 1 and an undirected graph with no negative weights; see to_undirected."
        )
    clusters = np.arange(count)
    for level in range(levels):
        matrix = _as_matrix(coarse, count_nodes(coarse)) if level else matrix
        degrees, random = matrix @ np.ones(matrix.shape[0]), level == 0 and seed is not None
        visits = np.random.default_rng(seed).permutation(count) if random else np.argsort(degrees, stable=True)
        match = _match if matrix.nnz < SMALLEST_COMPILED else _compiled_match()
        firsts = match(matrix.indptr, matrix.indices, matrix.data, inverse_power(degrees, 1), visits)
        # Clusters are numbered in the order of their first nodes, which keeps a batch in order.
        before = np.cumulative_sum(firsts == np.arange(len(firsts)), dtype=np.int32, include_initial=True)
        merged, n_node = before[firsts], np.diff(before[np.cumsum([0, *coarse.n_node])])
        coarse = coarse._replace(senders=merged[coarse.senders], receivers=merged[coarse.receivers], n_node=n_node)
        coarse, clusters = merge_edges(coarse, combine="sum"), merged[clusters]
    size = count_nodes(coarse)
    coarse = _flipped(coarse)._replace(nodes=np.zeros((size, 0), np.float32), edges=np.float32(coarse.edges))
    return Coarsening(coarse, clusters, bipartite(np.arange(count), clusters, (size, count)))


def max_pool(pooling: Operator | Coarsening, x: Array) -> jax.Array:
    """Each cluster's largest values: (fine nodes, ...) to (coarse nodes, ...)."""
    return neighbor_max(pooling.pooling if isinstance(pooling, Coarsening) else pooling, as_array(x))


def _flipped(graph: GraphsTuple) -> GraphsTuple:
    return graph._replace(senders=graph.receivers, receivers=graph.senders)


def _as_matrix(merged: GraphsTuple, count: int) -> scipy.sparse.csr_array:
    starts = np.cumulative_sum(np.bincount(merged.senders, minlength=count), dtype=np.int32, include_initial=True)
    return scipy.sparse.csr_array((merged.edges, merged.receivers, starts), (count, count))


def _match(starts: Array, neighbors: Array, weights: Array, inverse_degrees: Array, visits: Array) -> np.ndarray:
    """The first node of each node's cluster."""
    firsts = np.full(len(visits), -1)
    for node in visits:
        if firsts[node] < 0:
            firsts[node] = node
            partner, best = node, -1.0
            for edge in range(starts[node], starts[node + 1]):
                neighbor = neighbors[edge]
                score = weights[edge] * (inverse_degrees[node] + inverse_degrees[neighbor])
                if firsts[neighbor] < 0 and score > best:
                    partner, best = neighbor, score
            firsts[node] = firsts[partner] = min(node, partner)
    return firsts


@functools.cache
def _compiled_match() -> Any:
    from gcn_jax.kernels.host_loop import host_loop

    return host_loop(_match)
