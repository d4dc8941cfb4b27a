"""From each graph's nodes to one row for the graph."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array, float_dtype, is_concrete, namespace, sum_dtype
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.checks import graph_ids
from gcn_jax.kernels.rows import Pattern, Rows
from gcn_jax.operators.messages import neighbor_max
from gcn_jax.operators.operator import Operator, as_array

Readout = Literal["sum", "mean", "max", "all"]
SCALES = {"sum": 1 / 20, "mean": 1.0, "max": 1 / 3}  # These make the three alike in size on a small molecule.


def readout(x: Array, n_node: Array, how: Readout = "mean") -> jax.Array:
    """(graphs, ...) from x (nodes, ...), whose graphs have `n_node` nodes in turn. Any further rows are padding.

    A graph with no nodes gives 0. "all" joins the sum over 20, the mean, and the maximum over 3 along the last axis.
    """
    check_choice("readout", how, get_args(Readout))
    x = as_array(x)
    if is_concrete(n_node) and (total := int(np.sum(np.asarray(n_node)))) > x.shape[0]:
        raise InputError(f"n_node adds up to {total}, but x has only {x.shape[0]} rows.")
    return _readout(x, namespace(n_node).asarray(n_node, np.int32), how)


def broadcast_to_nodes(rows: jax.Array, n_node: Array, count: int) -> jax.Array:
    """Gives each of `count` nodes its graph's row, and padding zeros. It is the transpose of the sum readout."""
    return _membership(jnp.asarray(n_node, np.int32), count).T @ rows


def _membership(n_node: jax.Array, count: int) -> Operator:
    nodes = jnp.arange(count + 1, dtype=jnp.int32)
    offsets = jnp.cumulative_sum(n_node, include_initial=True)
    graphs = graph_ids(jnp.append(n_node, 1), count)
    members = jnp.where(nodes[:-1] < offsets[-1], nodes[:-1], count)
    pattern = Pattern(
        Rows(offsets, graphs, members), Rows(jnp.minimum(nodes, offsets[-1]), members, graphs, nodes[:-1])
    )
    return Operator(pattern, jnp.ones(count), nodes[:-1], bipartite=True)


@jax.jit(static_argnums=2)
def _readout(x: jax.Array, n_node: jax.Array, how: Readout) -> jax.Array:
    if how == "all":
        parts = [_readout(x, n_node, one) * scale for one, scale in SCALES.items()]
        return jnp.concatenate(parts, axis=-1) if x.ndim > 1 else jnp.stack(parts, axis=-1)
    membership = _membership(n_node, x.shape[0])
    if how != "mean":
        return neighbor_max(membership, x) if how == "max" else membership @ x
    means = (membership @ x.astype(sum_dtype(x))).T / jnp.maximum(n_node, 1)
    return means.T.astype(float_dtype(x))
