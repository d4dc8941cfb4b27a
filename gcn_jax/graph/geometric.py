"""Graphs from points: nearest neighbours and grids."""

from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges, to_undirected
from gcn_jax.graph.checks import check_finite
from gcn_jax.threads import cores

TREE_DIMENSIONS = 15  # In more, a tree is no quicker than trying all pairs.


def knn_graph(
    points: Any, k: int, *, metric: str = "euclidean", weighted: bool = False, directed: bool = False
) -> GraphsTuple:
    """Joins each point to its k nearest others. The points become the node features.

    Args:
        points: (nodes, dimensions)
        k: Neighbours for each point.
        metric: Any distance that scikit-learn's `NearestNeighbors` knows.
        weighted: Weigh an edge exp(-d² / σ²), where σ is the mean distance to the k-th neighbour.
        directed: Keep only the edges from each neighbour to its point, nearest first.
    """
    points = np.asarray(points)
    if points.ndim != 2 or not 0 < k < len(points):
        raise InputError(f"k is {k} for points of shape {points.shape}; give a matrix with more than k >= 1 rows.")
    check_finite("points", points)
    distances, neighbors = _nearest(points, k, metric)
    weights = np.exp(-((distances / (distances[:, -1].mean() or 1)) ** 2)).astype(np.float32).ravel()
    receivers = np.repeat(np.arange(len(points)), k)
    graph = from_edges(neighbors.ravel(), receivers, nodes=points, weights=weights if weighted else None)
    return graph if directed else to_undirected(graph)


def _nearest(points: np.ndarray, k: int, metric: str) -> tuple[np.ndarray, np.ndarray]:
    if metric != "euclidean" or points.shape[1] > TREE_DIMENSIONS:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=k, metric=metric).fit(points).kneighbors()
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False)
    found = tree.query(points[tree.indices], k + 1, workers=cores() if len(points) > 2000 else 1)  # Near ones in turn.
    places = np.empty(len(points), int)
    places[tree.indices] = np.arange(len(points))
    distances, neighbors = (array[places] for array in found)
    own = neighbors == np.arange(len(points))[:, None]
    own[:, -1] |= ~own.any(axis=1)  # Its duplicates may crowd a point out of its own list.
    return distances[~own].reshape(-1, k), neighbors[~own].reshape(-1, k)


def grid_graph(rows: int, columns: int, *, diagonals: bool = False) -> GraphsTuple:
    """A grid in row-major order, each node joined to its 4 neighbours, or 8. The features are (row, column)."""
    if min(rows, columns) < 1:
        raise InputError(f"A grid needs at least one row and one column, not {rows} by {columns}.")
    ids = np.arange(rows * columns).reshape(rows, columns)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    if diagonals:
        pairs += [(ids[:-1, :-1], ids[1:, 1:]), (ids[:-1, 1:], ids[1:, :-1])]
    senders, receivers = (np.concatenate([end.ravel() for end in ends]) for ends in zip(*pairs, strict=True))
    positions = np.stack(np.divmod(ids.ravel(), columns), axis=1).astype(np.float32)
    return to_undirected(from_edges(senders, receivers, nodes=positions))
