"""Node features in any of their three forms: dense, sparse, or absent."""

from typing import Any

import jax
import numpy as np
import scipy.sparse

from gcn_jax.arrays import float_dtype, to_device
from gcn_jax.kernels.rows import Implementation
from gcn_jax.operators.edge_list import plain_edges
from gcn_jax.operators.operator import Operator, as_array

Features = jax.Array | Operator
"""Anything that multiplies a weight matrix: sparse features are an operator from features to nodes."""


def sparse_features(
    matrix: Any, *, node_ids: np.ndarray | None = None, implementation: Implementation = "auto"
) -> Operator:
    """A (nodes, features) matrix, dense or SciPy sparse, as an operator on its non-zeros.

    `node_ids` picks rows, which keep the dropout masks that they have in the whole matrix.
    """
    matrix = as_csr(matrix)
    entries = (matrix if node_ids is None else matrix[node_ids]).tocoo()
    edges = plain_edges(entries.col, entries.row, entries.data, entries.shape, bipartite=True)
    rows = entries.row if node_ids is None else node_ids[entries.row]
    # An entry is known by its position in the dense matrix, so that dropout treats both forms alike.
    positions = (rows.astype(np.int64) * matrix.shape[1] + entries.col).astype(np.int32)
    return to_device(edges._replace(ids=positions, num_edges=None).sort(implementation))


def as_csr(matrix: Any) -> scipy.sparse.csr_array:
    """SciPy's own way from a dense matrix takes several times as long."""
    if np.ndim(matrix) != 2 or scipy.sparse.issparse(matrix):
        return scipy.sparse.csr_array(matrix)
    matrix = np.asarray(matrix)
    (rows, width), places = matrix.shape, np.flatnonzero(matrix != 0)
    starts, columns = np.searchsorted(places, np.arange(rows + 1) * width), places % max(width, 1)
    return scipy.sparse.csr_array((matrix.take(places), columns, starts), matrix.shape)


def as_features(x: Any, num_nodes: int, implementation: Implementation = "auto") -> Features:
    """Dense features as floats and sparse ones as an operator. None, or no columns, means X = I."""
    if x is None or np.shape(x)[1:] == (0,):
        return sparse_features(scipy.sparse.eye_array(num_nodes, dtype=np.float32), implementation=implementation)
    if isinstance(x, Operator):
        return x
    if scipy.sparse.issparse(x):
        return sparse_features(x, implementation=implementation)
    x = as_array(x)
    return x.astype(float_dtype(x))


def dense(x: Features) -> jax.Array:
    return x.to_dense() if isinstance(x, Operator) else x


def to_scipy(operator: Operator) -> scipy.sparse.csr_array:
    """A concrete operator as a SciPy matrix."""
    senders, receivers, values = (np.asarray(a) for a in (operator.senders, operator.receivers, operator.values))
    live = (receivers < operator.shape[0]) & (senders < operator.shape[1])
    return scipy.sparse.csr_array((values[live], (receivers[live], senders[live])), shape=operator.shape)
