"""Dropout whose mask is a hash of the key and of each element's identity."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jraph import GraphsTuple

from gcn_jax.arrays import Array, float_dtype, is_concrete, is_zero, namespace
from gcn_jax.errors import InputError
from gcn_jax.functional.linear import project
from gcn_jax.kernels.dropout import drop, make_mask
from gcn_jax.kernels.portable import mix, uniform
from gcn_jax.operators.adjacency import operator_with_features
from gcn_jax.operators.messages import neighbor_sum
from gcn_jax.operators.operator import Operator


def dropout[X: (jax.Array, Operator)](
    key: jax.Array, x: X, rate: Array, *, ids: Array | None = None, relu: bool = False
) -> X:
    """Zeroes each element with probability `rate`, which may be traced, and scales the rest by 1 / (1 - rate).

    Args:
        key: A JAX random key.
        x: An array, or an operator, whose entries are then dropped.
        rate: From 0 to 1.
        ids: (rows,) the original node or edge of each row, so that a slice gets the mask it has in the whole.
        relu: Apply ReLU first. That is quicker, and keeps less for the backward pass, than applying it apart.
    """
    check_rate(rate)
    if isinstance(x, Operator):
        return x.with_values(dropout(key, x.values, rate, ids=x.edge_ids, relu=relu))
    return _dropout(key, x, rate, ids, relu)


def drop_edges(key: jax.Array, graph: GraphsTuple, rate: Array, *, num_nodes: int | None = None) -> Operator:
    """DropEdge (Rong et al. 2020): the adjacency of the edges left, to normalise. Both directions go together."""
    check_rate(rate)
    kept = _kept_edges(key, *(namespace(ends).asarray(ends) for ends in (graph.senders, graph.receivers)), rate)
    return operator_with_features(graph, normalization=None, self_loops="keep", edge_mask=kept, num_nodes=num_nodes)


@jax.jit
def _kept_edges(key: jax.Array, senders: jax.Array, receivers: jax.Array, rate: Array) -> jax.Array:
    ends, words = (senders.astype(jnp.uint32), receivers.astype(jnp.uint32)), jax.random.key_data(key)[:2]
    return uniform(words, mix(jnp.minimum(*ends), words[::-1]) + jnp.maximum(*ends)) >= rate


def check_rate(rate: Array) -> None:
    if is_concrete(rate) and not 0 <= np.asarray(rate) <= 1:
        raise InputError(f"The dropout rate is {rate}; it must be from 0 to 1.")


def project_each(key: jax.Array, x: Any, weight: jax.Array, rate: Array, ids: Array | None = None) -> jax.Array:
    """X W for a weight of shape (features, heads, out), where each head drops X under a mask of its own."""
    heads = weight.shape[1]
    if is_zero(rate):
        return project(x, weight)
    if isinstance(x, Operator):
        values = jnp.broadcast_to(x.values[:, None], (x.values.shape[0], heads))
        return neighbor_sum(x, weight, dropout(key, values, rate, ids=x.edge_ids))
    copies = dropout(key, jnp.broadcast_to(x[..., None], (*x.shape, heads)), rate, ids=ids)
    return jnp.einsum("nih,iho->nho", copies, weight.astype(x.dtype))


@functools.partial(jax.jit, static_argnums=4)
def _dropout(key: jax.Array, x: jax.Array, rate: Array, ids: Array | None, relu: bool) -> jax.Array:
    rows = x.reshape(math.prod(x.shape[:1]), math.prod(x.shape[1:])).astype(float_dtype(x))
    ids = jnp.arange(rows.shape[0]) if ids is None else ids
    if ids.shape != rows.shape[:1]:
        raise InputError(f"x has {rows.shape[0]} rows, but ids has shape {ids.shape}; give one id a row.")
    return drop(rows, make_mask(key, rate, ids, rows.dtype), relu).reshape(x.shape)
