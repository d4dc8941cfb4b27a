"""Graph attention: GAT (Veličković et al. 2018) and GATv2 (Brody et al. 2022)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array, is_zero, sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.functional.dropout import check_rate, dropout, project_each
from gcn_jax.functional.inputs import convolution, entry_features, receiver_features, sender_features
from gcn_jax.functional.linear import project
from gcn_jax.kernels.attention import attend
from gcn_jax.kernels.dropout import make_mask
from gcn_jax.operators.features import Features
from gcn_jax.operators.message_passing import PerEntry, map_edges
from gcn_jax.operators.messages import edge_add, edge_score, edge_softmax, neighbor_sum
from gcn_jax.operators.operator import Operator


class Attention(NamedTuple):
    """For each entry: its ends, its (entries, heads) weights before dropout, and its `Operator.edge_ids`."""

    senders: Array
    receivers: Array
    weights: jax.Array
    edge_ids: Array


class AttentionDropout(NamedTuple):
    """GAT's three dropouts, each with a mask of its own for each head. Rates may be traced.

    Attributes:
        key: A JAX random key.
        input: On the features, before W.
        attention: On the attention weights, which are not normalised again.
        value: On W h, after the scores are computed.
    """

    key: jax.Array
    input: Array = 0.0
    attention: Array = 0.0
    value: Array = 0.0


@convolution
def gat_conv(
    operator: Operator,
    x: Any,
    weight: jax.Array,
    sender_vector: jax.Array,
    receiver_vector: jax.Array,
    *,
    receiver_weight: jax.Array | None = None,
    score_bias: jax.Array | None = None,
    edge_features: Any = None,
    edge_vector: jax.Array | None = None,
    negative_slope: float = 0.2,
    drop: AttentionDropout | None = None,
    return_attention: bool = False,
) -> Any:
    """Σ_j α_ij W h_j, (receivers, heads, out), with α_i = softmax_j LeakyReLU(a_r · W h_i + a_s · W h_j).

    Args:
        operator: Usually `adjacency(graph, self_loops="fill")`. Its weights play no part.
        x: (senders, features): dense, sparse, or None for X = I. Or a pair: the senders' and the receivers'.
        weight: (features, heads, out)
        sender_vector: (heads, out)
        receiver_vector: (heads, out)
        receiver_weight: (features, heads, out) for the receivers, if they are not to share `weight`.
        score_bias: (heads,), added inside the LeakyReLU.
        edge_features: (edges, edge width) in the graph's edge order; an added loop has zeros.
        edge_vector: (edge width, heads), which turns those into a term inside the LeakyReLU.
        negative_slope: The LeakyReLU's.
        drop: None for no dropout.
        return_attention: Return the result and an `Attention`.
    """
    senders, receivers = _project_both(operator, x, weight, receiver_weight, drop)
    from_receivers = _dot_heads(receivers, receiver_vector) + (0 if score_bias is None else score_bias)
    from_senders = _dot_heads(senders, sender_vector)
    if edge_vector is None and not return_attention:
        dtype, mask = sum_dtype(senders), None
        if drop is not None and not is_zero(drop.attention):
            check_rate(drop.attention)
            mask = make_mask(jax.random.fold_in(drop.key, 1), drop.attention, operator.edge_ids, dtype)
        ends, values = (from_receivers.astype(dtype), from_senders.astype(dtype)), _drop_values(operator, senders, drop)
        return attend(operator.pattern, mask, *ends, values.astype(dtype), float(negative_slope)).astype(values.dtype)
    scores = edge_add(operator, from_receivers, from_senders)
    if edge_vector is not None:
        scores += project(entry_features(operator, edge_features), edge_vector)
    return _attend(operator, jnp.where(scores > 0, scores, negative_slope * scores), senders, drop, return_attention)


@convolution
def gatv2_conv(
    operator: Operator,
    x: Any,
    weight: jax.Array,
    vector: jax.Array,
    *,
    receiver_weight: jax.Array | None = None,
    edge_features: Any = None,
    edge_weight: jax.Array | None = None,
    negative_slope: float = 0.2,
    drop: AttentionDropout | None = None,
    return_attention: bool = False,
) -> Any:
    """As `gat_conv`, but with α_i = softmax_j a · LeakyReLU(W_r h_i + W h_j + W_e e_ij).

    `vector` is a, (heads, out), and `edge_weight` is W_e, (edge width, heads, out).
    """
    senders, receivers = _project_both(operator, x, weight, receiver_weight, drop)
    if edge_weight is None:
        scores = edge_score(operator, receivers, senders, vector, negative_slope=negative_slope)
        return _attend(operator, scores, senders, drop, return_attention)

    matrix = edge_weight.reshape(len(edge_weight), -1)

    def score(sender: jax.Array, receiver: jax.Array, edge: jax.Array) -> jax.Array:
        total = sender + receiver + (edge @ matrix).reshape(sender.shape)
        return jnp.sum(vector * jnp.where(total > 0, total, negative_slope * total), axis=-1)

    scores = map_edges(operator, score, senders, receivers, PerEntry(entry_features(operator, edge_features)))
    return _attend(operator, scores, senders, drop, return_attention)


def _project_both(
    operator: Operator, x: Any, weight: jax.Array, receiver_weight: jax.Array | None, drop: AttentionDropout | None
) -> tuple[jax.Array, jax.Array]:
    if weight.ndim != 3:
        raise InputError(f"The weight has shape {weight.shape}; it must be (features, heads, out).")
    features = sender_features(operator, x)
    senders = _project_heads(features, weight, drop, operator.node_ids)
    if isinstance(x, tuple) or operator.bipartite:
        own = weight if receiver_weight is None else receiver_weight
        drop = drop and drop._replace(key=jax.random.fold_in(drop.key, 3))
        return senders, _project_heads(receiver_features(operator, x), own, drop, None)
    own = senders if receiver_weight is None else _project_heads(features, receiver_weight, drop, operator.node_ids)
    return senders, own[: operator.shape[0]]


def _project_heads(x: Features, weight: jax.Array, drop: AttentionDropout | None, ids: Array | None) -> jax.Array:
    return (
        project(x, weight)
        if drop is None
        else project_each(jax.random.fold_in(drop.key, 0), x, weight, drop.input, ids)
    )


def _dot_heads(x: jax.Array, vector: jax.Array) -> jax.Array:
    """(nodes, heads), as one product with a block-diagonal matrix, which beats a sum over a short last axis."""
    heads, width = vector.shape
    return project(
        x.reshape(x.shape[0], heads * width),
        (vector[..., None] * jnp.eye(heads, dtype=vector.dtype)[:, None]).reshape(-1, heads),
    )


def _attend(
    operator: Operator, scores: jax.Array, values: jax.Array, drop: AttentionDropout | None, return_attention: bool
) -> Any:
    kept = weights = edge_softmax(operator, scores)
    if drop is not None and not is_zero(drop.attention):
        kept = dropout(jax.random.fold_in(drop.key, 1), weights, drop.attention, ids=operator.edge_ids)
    out = neighbor_sum(operator, _drop_values(operator, values, drop), kept)
    return (
        (out, Attention(operator.senders, operator.receivers, weights, operator.edge_ids)) if return_attention else out
    )


def _drop_values(operator: Operator, values: jax.Array, drop: AttentionDropout | None) -> jax.Array:
    if drop is None or is_zero(drop.value):
        return values
    return dropout(jax.random.fold_in(drop.key, 2), values, drop.value, ids=operator.node_ids)
