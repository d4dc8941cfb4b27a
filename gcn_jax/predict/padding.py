"""Inputs padded to a few sizes, so that graphs of like size share a compilation."""

from typing import Any

import numpy as np
import scipy.sparse
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import power_of_two
from gcn_jax.functional.ordered import cosines
from gcn_jax.graph.batching import pad
from gcn_jax.graph.checks import count_nodes
from gcn_jax.loaders.features import in_precision
from gcn_jax.nn import OrderedNet
from gcn_jax.nn.model import visible_graph
from gcn_jax.operators.adjacency import bipartite

LEAST_NODES = 256
LEAST_ENTRIES = 2048
DOUBLING_UP_TO = 2**18  # Above it, padding costs more than compiling, and sizes go up by eighths.


def bucket(size: int, least: int) -> int:
    power = max(least, power_of_two(size))
    step = power if power <= DOUBLING_UP_TO else power // 16
    return -(-max(size, 1) // step) * step


def padded_graph(module: linen.Module, graph: GraphsTuple) -> GraphsTuple:
    """Returns the graph without its features. A model builds its operator from it inside `jit`."""
    count = count_nodes(graph)
    graph = visible_graph(module, graph)
    rows = bucket(count + 1, LEAST_NODES)
    padded = pad(
        graph._replace(nodes=np.zeros((count, 0), np.float32), globals=None),
        num_nodes=rows,
        num_edges=bucket(len(graph.senders), LEAST_ENTRIES),
        num_graphs=bucket(len(graph.n_node) + 1, 2),
    ).graph
    if isinstance(module, OrderedNet) and graph.edges is None:  # Rounding breaks ties, so it must be as in training.
        return padded._replace(edges=cosines(padded._replace(nodes=_with_rows(graph.nodes, rows))))
    return padded


def padded_features(x: Any, rows: int, precision: str | None) -> Any:
    """Returns features with that many rows, of which the last is spare. The count of sparse entries is padded too."""
    if not scipy.sparse.issparse(x):
        return in_precision(_with_rows(x, rows), precision)
    entries = x.tocoo()
    spare = (0, bucket(entries.nnz, LEAST_ENTRIES) - entries.nnz)
    senders = np.pad(entries.col, spare)
    receivers = np.pad(entries.row, spare, constant_values=rows - 1)
    operator = bipartite(senders, receivers, (rows, x.shape[1]), weights=np.pad(entries.data, spare))
    return operator.with_values(operator.values.astype(precision)) if precision else operator


def _with_rows(x: Any, rows: int) -> Any:
    if scipy.sparse.issparse(x):
        return scipy.sparse.vstack([x, scipy.sparse.csr_array((rows - x.shape[0], x.shape[1]), dtype=x.dtype)], "csr")
    return np.pad(np.asarray(x).reshape(len(x), -1), ((0, rows - len(x)), (0, 0)))
