"""Convolution over ordered neighbourhoods of fixed size (Hechtlinger et al. 2017)."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import Array, inverse_power, is_concrete, namespace, to_device
from gcn_jax.errors import InputError
from gcn_jax.functional.inputs import convolution, sender_features
from gcn_jax.functional.linear import add_bias, project
from gcn_jax.functional.sage import l2_normalize
from gcn_jax.kernels.sorting import make_pattern, sort_by
from gcn_jax.operators.adjacency import adjacency
from gcn_jax.operators.edge_list import read_edges
from gcn_jax.operators.features import as_features, dense
from gcn_jax.operators.messages import edge_dot
from gcn_jax.operators.operator import Operator


def ordered_neighbors(graph: GraphsTuple, k: int, *, similarity: Any = None, implementation: Any = "auto") -> Operator:
    """Each node at rank 0 and its k most similar neighbours at ranks 1 to k, with the ranks as `edge_features`.

    `similarity` has one number an edge. By default it is the edges' weights if there are any, and otherwise the
    cosine of the two nodes' features. In a tie the lower-numbered neighbour comes first; a repeated one counts once.
    """
    if k < 1:
        raise InputError(f"k is {k}; a neighbourhood needs at least 1 neighbour.")
    if similarity is None and (graph.edges is None or np.shape(graph.edges)[1:] > (1,)):
        similarity = cosines(graph)
    edges = read_edges(graph, similarity, None, None)
    xp, count = namespace(edges), edges.shape[0]
    senders, receivers, weights = (xp.asarray(array) for array in (edges.senders, edges.receivers, edges.weights))
    by_pair = _ranked(weights, (senders, receivers), count)
    repeated = (xp.diff(senders[by_pair], prepend=-1) == 0) & (xp.diff(receivers[by_pair], prepend=-1) == 0)
    rows = xp.where((senders != receivers)[by_pair] & ~repeated, receivers[by_pair], count)
    within = _ranked(weights[by_pair], (rows,), count)
    order, rows = by_pair[within], rows[within]
    places = xp.arange(order.shape[0])
    running_maximum = np.maximum.accumulate if xp is np else jax.lax.cummax
    row_starts = running_maximum(xp.where(xp.diff(rows, prepend=-1) != 0, places, 0))
    ranks = places - row_starts + 1
    kept = edges._replace(
        senders=senders[order],
        receivers=receivers[order],
        weights=ranks.astype(weights.dtype),
        ids=xp.asarray(edges.ids)[order],
        mask=(rows != count) & (ranks <= k),
        features=None,
    )
    ranked = kept.with_diagonal(0.0).sort(implementation)
    live = (ranked.receivers < count).astype(ranked.values.dtype)
    return to_device(replace(ranked, values=live, edge_features=ranked.values[:, None].astype(np.int32)))


def _ranked(weights: Array, nodes: Sequence[Array], count: int) -> Array:
    """The stable order by `nodes`, the last of them first, and then from the largest weight."""
    if not is_concrete(weights, nodes):
        return jnp.lexsort((-weights, *nodes))
    # NumPy's own takes ten times as long as counting sorts, here by 16 bits at a time of an integer in the same order.
    bits, order = (0 - weights).view(f"i{weights.itemsize}"), np.arange(len(weights), dtype=np.int32)
    bits = np.where(bits < 0, ~bits, bits ^ np.iinfo(bits.dtype).min)
    digits = [((bits >> shift & 0xFFFF).astype(np.int32), 0xFFFF) for shift in range(0, 8 * bits.itemsize, 16)]
    for keys, largest in (*digits, *((keys, count) for keys in nodes)):
        order = sort_by(keys[order], order, order, largest)[2]
    return order


@convolution
def ordered_conv(operator: Operator, x: Any, weight: jax.Array, bias: jax.Array | None = None) -> jax.Array:
    """Σ_r h_{neighbour of rank r} W_r + b. A node with fewer neighbours leaves the last ranks out.

    Args:
        operator: From `ordered_neighbors(graph, k)`.
        x: (senders, features): dense, sparse, or None for X = I.
        weight: (k + 1, features, out)
        bias: (out,)
    """
    x = sender_features(operator, x)
    if operator.edge_features is None or operator.edge_features.dtype != np.int32 or weight.ndim != 3:
        raise InputError(
            "Give an operator from ordered_neighbors(graph, k), and a weight of shape (k + 1, features, out)."
        )
    (receivers, senders), (slots, features, out), ranks = operator.shape, weight.shape, operator.edge_features[:, 0]
    options = {
        "mask": (operator.receivers < receivers) & (ranks < slots),
        "implementation": operator.pattern.implementation,
    }

    def spread(columns: Any, rows: Any, shape: tuple[int, int]) -> Operator:
        pattern, order = make_pattern(columns, rows, shape, **options)
        return Operator(pattern, operator.values[order], order)

    # A (node, rank) pair is a node of its own, on whichever side keeps the arrays narrower.
    if isinstance(x, Operator) or out < features:
        projected = project(x, weight.swapaxes(0, 1)).reshape(senders * slots, out)
        return add_bias(
            spread(operator.senders * slots + ranks, operator.receivers, (receivers, senders * slots)) @ projected, bias
        )
    gathered = spread(operator.senders, operator.receivers * slots + ranks, (receivers * slots, senders)) @ x
    return project(gathered.reshape(receivers, slots * x.shape[1]), weight.reshape(-1, out), bias)


def cosines(graph: GraphsTuple) -> Any:
    """For each edge; 0 where there are no features."""
    if graph.nodes is None or np.shape(graph.nodes)[1:] == (0,):
        return np.zeros(np.shape(graph.senders), np.float32)
    if scipy.sparse.issparse(graph.nodes):
        x = scipy.sparse.csr_array(graph.nodes, dtype=np.float32)
        scale = inverse_power((x * x).sum(axis=1), 0.5)
        return (x[graph.senders] * x[graph.receivers]).sum(axis=1) * scale[graph.senders] * scale[graph.receivers]
    with jax.ensure_compile_time_eval() if is_concrete(graph) else contextlib.nullcontext():
        x = jax.lax.stop_gradient(dense(as_features(graph.nodes, 0)))
        x, operator = l2_normalize(x.reshape(x.shape[0], -1)), adjacency(graph)
        return jnp.zeros(operator.pattern.size, x.dtype).at[operator.edge_ids].set(edge_dot(operator, x, x))
