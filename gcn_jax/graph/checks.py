"""What makes a graph valid. Concrete arrays are refused here; traced ones are judged when the program runs."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import Array, check_real, count_dtype, is_concrete, namespace
from gcn_jax.errors import InputError


def check_graph(graph: GraphsTuple) -> None:
    """Raises an `InputError` that names the first fault of a graph's structure, features or weights."""
    checked_ends(graph, count_nodes(graph))
    check_values(graph)


def check_values(graph: GraphsTuple) -> None:
    for name, tree in (("node features", graph.nodes), ("edge weights or features", graph.edges)):
        for leaf in jax.tree.leaves(tree):
            check_finite(name, leaf)


def count_nodes(graph: GraphsTuple, num_nodes: int | None = None) -> int:
    """The number of nodes as a Python integer, which inside `jit` only a shape can give."""
    if not isinstance(graph, GraphsTuple):
        raise InputError(f"Expected a jraph.GraphsTuple, not {type(graph).__name__}; make one with from_edges.")
    features = _arrays(graph.nodes)
    counts = {"the node features have": np.shape(features[0])[0]} if features else {}
    if is_concrete(graph.n_node):
        counts["n_node adds up to"] = int(np.sum(np.asarray(graph.n_node)))
    if num_nodes is not None:
        counts["the rows of x, or num_nodes, come to"] = num_nodes
    if not counts:
        raise InputError("Inside jit, a graph without node features does not tell its size; pass num_nodes=.")
    if len(set(counts.values())) > 1:
        raise InputError(f"The node counts differ: {'; '.join(f'{what} {count}' for what, count in counts.items())}.")
    return next(iter(counts.values()))


def is_batch(n_node: Array) -> bool:
    """Whether `n_node` may count several graphs."""
    return np.size(n_node) not in (0, 1)


def count_features(graph: GraphsTuple) -> int:
    return sum(math.prod(np.shape(array)[1:]) for array in _arrays(graph.nodes))


def checked_ends(graph: GraphsTuple, num_nodes: int) -> tuple[Array, Array, Array]:
    """Senders, receivers, and whether a traced graph agrees with its `n_node` and `n_edge`."""
    senders, receivers = checked_indices(graph.senders, graph.receivers, (num_nodes, num_nodes))
    for name, tree, count in (("node", graph.nodes, num_nodes), ("edge", graph.edges, senders.shape[0])):
        for leaf in _arrays(tree):
            if np.shape(leaf)[:1] != (count,):
                raise InputError(f"The graph has {count} {name}s, but its {name} array has shape {np.shape(leaf)}.")
    xp = namespace(senders, receivers, graph.n_node, graph.n_edge)
    n_node = xp.asarray(graph.n_node).reshape(-1).astype(np.int32)
    n_edge = xp.asarray(graph.n_edge).reshape(-1).astype(count_dtype(len(senders)) if xp is np else np.int32)
    if n_node.shape != n_edge.shape:
        raise InputError(f"n_node counts {n_node.size} graphs and n_edge {n_edge.size}; they must agree.")
    valid = (n_node.sum() == num_nodes) & (n_edge.sum() == senders.shape[0]) & (n_node >= 0).all() & (n_edge >= 0).all()
    if xp is np and not valid:
        raise InputError(f"n_node is {n_node} and n_edge {n_edge}, for {num_nodes} nodes and {senders.shape[0]} edges.")
    if is_batch(n_node):
        stops = xp.cumsum(n_node, dtype=np.int32)
        start, stop = (_repeated(ends, n_edge, senders.shape[0]) for ends in (stops - n_node, stops))
        stray = (xp.minimum(senders, receivers) < start) | (xp.maximum(senders, receivers) >= stop)
        if xp is np and stray.any():
            edge = stray.argmax()
            owner = graph_ids(n_edge, len(senders))[edge]
            raise InputError(
                f"Edge {edge} ({senders[edge]} -> {receivers[edge]}) leaves graph {owner} of the batch, "
                f"whose nodes are {start[edge]} to {stop[edge] - 1}. Check that graph's indices before batching."
            )
        valid &= ~stray.any()
    return senders, receivers, valid


def _arrays(tree: Any) -> list[Any]:
    """Sparse features are a pytree too, but count as one array."""
    return jax.tree.leaves(tree, is_leaf=lambda node: hasattr(node, "shape"))


def graph_ids(counts: Array, total: int) -> Array:
    """The graph of each node, given `n_node`, or of each edge, given `n_edge`."""
    return _repeated(namespace(counts).arange(np.shape(counts)[0], dtype=np.int32), counts, total)


def _repeated(values: Array, counts: Array, total: int) -> Array:
    if is_concrete(values, counts):
        return np.repeat(values, np.asarray(counts))
    return jnp.repeat(values, counts, total_repeat_length=total)


def checked_indices(senders: Any, receivers: Any, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Senders and receivers as int32, for a matrix of shape (receivers, senders)."""
    senders, receivers = _checked("sender", senders, shape[1]), _checked("receiver", receivers, shape[0])
    if senders.shape[0] != receivers.shape[0]:
        raise InputError(f"There are {senders.size} senders but {receivers.size} receivers; give one of each an edge.")
    return senders, receivers


def _checked(name: str, indices: Any, count: int) -> Array:
    xp = namespace(indices)
    indices = xp.asarray([] if indices is None else indices)
    if indices.ndim != 1:
        raise InputError(f"The {name}s must be one-dimensional, but have shape {indices.shape}.")
    if indices.size != 0 and indices.dtype.kind not in "iu":
        raise InputError(f"The {name}s must be integers, not {indices.dtype}; number the nodes from 0.")
    if xp is jnp:
        narrow = indices.astype(np.int32)
        return jnp.where(narrow == indices, narrow, -1)  # A huge index must not wrap round into range.
    # Read without its sign, a negative index is too large, so one pass finds both faults.
    highest = min(count, 2 ** (8 * indices.itemsize - (indices.dtype.kind == "i")))
    if indices.size and int(indices.view(indices.dtype.str.replace("i", "u")).max()) >= highest:
        edge = np.argmax((indices < 0) | (indices >= count))
        raise InputError(f"Edge {edge} has {name} {indices[edge]}, but there are {count} nodes, numbered from 0.")
    return indices.astype(np.int32, copy=False)


def check_finite(name: str, array: Any) -> None:
    check_real(f"The array of {name}", array)
    if not is_concrete(array):
        return
    sparse = scipy.sparse.issparse(array)
    values = array.tocoo().data if sparse else np.asarray(array)
    if not jnp.issubdtype(values.dtype, jnp.inexact):
        return
    step = max(2**18 * len(values := np.atleast_1d(values)) // max(values.size, 1), 1)  # It may exceed memory.
    for start in range(0, len(values), step):
        if not (finite := np.isfinite(values[start : start + step])).all():
            where = tuple(np.argwhere(~finite)[0])
            row = array.tocoo().row[start + where[0]] if sparse else start + where[0]
            raise InputError(f"The {name} hold {values[start:][where]} in row {row}; replace NaN and infinite values.")
