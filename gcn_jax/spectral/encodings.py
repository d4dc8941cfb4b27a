"""Positional encodings, to be joined to the nodes' features. They are computed on the host, for each graph apart."""

import itertools

import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.graph.build import require_concrete
from gcn_jax.graph.convert import from_scipy, to_scipy
from gcn_jax.operators.adjacency import laplacian
from gcn_jax.spectral.fourier import fourier_basis

WALKED_ELEMENTS = 2**24  # The most probabilities that are held at once.
DENSE_NODES = 400


def random_walk_encoding(graph: GraphsTuple, steps: int) -> np.ndarray:
    """Returns (nodes, steps): the chance that a walk from each node is back after 1, 2, ... steps.

    It is that of Dwivedi et al. 2022. The time grows with each graph's nodes × edges, which suits small graphs.

    >>> from gcn_jax import from_edges
    >>> print(random_walk_encoding(from_edges([0, 1], [1, 0]), 2)[0])
    [0. 1.]
    """
    matrix = _weights(graph, "steps", steps)
    degrees = matrix.sum(axis=1)
    walk = (scipy.sparse.diags_array(1 / np.where(degrees, degrees, 1)) @ matrix).tocsr()
    count = walk.shape[0]
    encoding = np.zeros((count, steps), np.float32)
    block = max(WALKED_ELEMENTS // int(np.max(graph.n_node, initial=1)), 1)
    for first in range(0, count, block):
        reached = walk[first : first + block]
        for step in range(steps):
            reached = reached @ walk if step else reached
            encoding[first : first + block, step] = reached.diagonal(first)
    return encoding


def laplacian_encoding(graph: GraphsTuple, k: int) -> np.ndarray:
    """Returns (nodes, k): the eigenvectors of each normalised Laplacian that follow its first (Dwivedi et al. 2020).

    A graph of k nodes or fewer gets zeros for those that it lacks. An eigenvector's sign is arbitrary, and here its
    entry of largest magnitude is positive; flip the signs at random in training for a model that ignores them.

    >>> from gcn_jax import grid_graph
    >>> laplacian_encoding(grid_graph(3, 4), 2).shape
    (12, 2)
    """
    matrix = _weights(graph, "k", k)
    if (abs(matrix - matrix.T) > 1e-5 * abs(matrix)).nnz:
        raise InputError("A Laplacian encoding needs an undirected graph; pass to_undirected(graph).")
    encoding = np.zeros((matrix.shape[0], k), np.float32)
    for first, last in itertools.pairwise(np.cumsum([0, *np.ravel(graph.n_node)])):
        if last > first:
            vectors = _lowest_eigenvectors(matrix[first:last, first:last], min(k + 1, last - first))[:, 1:]
            encoding[first:last, : vectors.shape[1]] = vectors
    return encoding


def _lowest_eigenvectors(matrix: scipy.sparse.csr_array, count: int) -> np.ndarray:
    if matrix.shape[0] > DENSE_NODES:
        return np.asarray(fourier_basis(laplacian(from_scipy(matrix), unit_diagonal=True), count).eigenvectors)
    weights = matrix.toarray()
    np.fill_diagonal(weights, 0)
    degrees = weights.sum(axis=1)
    scale = np.where(degrees, degrees, 1) ** -0.5
    vectors = np.linalg.eigh(np.eye(len(scale)) - scale[:, None] * weights * scale)[1][:, :count]
    return vectors * np.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1, -1)


def _weights(graph: GraphsTuple, name: str, width: int) -> scipy.sparse.csr_array:
    if not isinstance(width, int | np.integer) or width < 1:
        raise InputError(f"{name} is {width!r}; it must be an integer from 1.")
    require_concrete(graph)
    matrix = to_scipy(graph if np.ndim(graph.edges) == 1 else graph._replace(edges=None)).astype(float)
    if matrix.nnz and matrix.data.min() < 0:
        raise InputError("A positional encoding needs weights that are not negative.")
    return matrix
