"""Convolutions whose message is more than a weighted row. Each is a few lines on `message_passing`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.functional.inputs import convolution, entry_features, sender_features
from gcn_jax.functional.linear import add_bias, project, project_receivers, project_sum
from gcn_jax.operators.message_passing import PerEntry, message_passing
from gcn_jax.operators.operator import Operator

GATE_EPSILON = 1e-6
LEAST_VARIANCE = 1e-5


def edge_term(edge: jax.Array | None, weight: jax.Array | None) -> Any:
    """One edge's features times their weight, or 0 without any."""
    return 0 if edge is None or weight is None else edge @ weight


def edges_for(operator: Operator, edge_features: Any, weight: jax.Array | None) -> PerEntry | None:
    """The `edges` of a layer that reads them only if it has a weight for them."""
    return None if weight is None else PerEntry(entry_features(operator, edge_features))


@convolution
def gcn_edge_conv(
    operator: Operator,
    x: Any,
    weight: jax.Array,
    edge_weight: jax.Array,
    bias: jax.Array | None = None,
    *,
    edge_features: Any = None,
) -> jax.Array:
    """Σ_j Â_ij ReLU(h_j W + b + e_ij W_e), the GCN of Hu et al. 2020. An added self-loop has no edge features.

    Args:
        operator: Usually `normalized_adjacency(graph)`.
        x: (senders, features): dense, sparse, or None for X = I.
        weight: (features, out)
        edge_weight: (edge width, out)
        bias: (out,)
        edge_features: (edges, edge width) in the graph's edge order; by default the operator's own.
    """
    projected = project(sender_features(operator, x), weight, bias)
    edges = PerEntry((operator.values, entry_features(operator, edge_features)))

    def message(sender: jax.Array, _: None, edge: tuple[jax.Array, jax.Array]) -> jax.Array:
        return edge[0] * jax.nn.relu(sender + edge[1] @ edge_weight)

    return message_passing(operator, message, projected, edges=edges).astype(projected.dtype)


@convolution
def gated_gcn_conv(
    operator: Operator,
    x: Any,
    own_weight: jax.Array,
    value_weight: jax.Array,
    gate_weights: tuple[jax.Array, jax.Array],
    bias: jax.Array | None = None,
    *,
    gate_bias: jax.Array | None = None,
    edge_features: Any = None,
    edge_weight: jax.Array | None = None,
    normalize: bool = True,
) -> jax.Array:
    """h_i W + Σ_j η_ij ⊙ h_j V + b, with gates η_ij = σ(h_j A + h_i B + e_ij W_e + c) (Bresson & Laurent 2017).

    Args:
        operator: Usually `adjacency(graph)`. Its weights play no part.
        x: (senders, features): dense, sparse, or None for X = I. Or a pair: the senders' and the receivers'.
        own_weight: W, (features, out)
        value_weight: V, (features, out)
        gate_weights: A for the senders and B for the receivers, each (features, out).
        bias: b, (out,)
        gate_bias: c, (out,)
        edge_features: (edges, edge width) in the graph's edge order; by default the operator's own.
        edge_weight: W_e, (edge width, out), or None to ignore the edges' features.
        normalize: Divides by the sum of a receiver's gates, as Dwivedi et al. 2020 do.
    """
    features = sender_features(operator, x)
    senders = project(features, gate_weights[0], gate_bias), project(features, value_weight)
    receivers = project_receivers(operator, x, gate_weights[1])

    def message(sender: tuple[jax.Array, jax.Array], receiver: jax.Array, edge: Any) -> tuple[jax.Array, jax.Array]:
        gate = jax.nn.sigmoid(sender[0] + receiver + edge_term(edge, edge_weight))
        return gate * sender[1], gate

    total, gates = message_passing(
        operator, message, senders, receivers, edges_for(operator, edge_features, edge_weight)
    )
    aggregate = total / (gates + GATE_EPSILON) if normalize else total
    return add_bias(project_receivers(operator, x, own_weight) + aggregate.astype(receivers.dtype), bias)


@convolution
def pna_conv(
    operator: Operator,
    x: Any,
    message_weights: tuple[jax.Array, jax.Array],
    own_weight: jax.Array,
    weight: jax.Array,
    bias: jax.Array | None = None,
    *,
    message_bias: jax.Array | None = None,
    edge_features: Any = None,
    edge_weight: jax.Array | None = None,
    mean_log_degree: float = 1.0,
) -> jax.Array:
    """Principal neighbourhood aggregation (Corso et al. 2020) of the messages h_j A + h_i B + e_ij W_e + c.

    It takes their mean, minimum, maximum and standard deviation, each as it is, times log(degree + 1) / δ, and divided
    by that. The result is a linear map of those twelve arrays, plus h_i W + b.

    Args:
        operator: Usually `adjacency(graph)`. Its weights play no part.
        x: (senders, features): dense, sparse, or None for X = I. Or a pair: the senders' and the receivers'.
        message_weights: A for the senders and B for the receivers, each (features, width).
        own_weight: W, (features, out)
        weight: (3 scalers, 4 aggregators, width, out)
        bias: b, (out,)
        message_bias: c, (width,)
        edge_features: (edges, edge width) in the graph's edge order; by default the operator's own.
        edge_weight: W_e, (edge width, width), or None to ignore the edges' features.
        mean_log_degree: δ, which in the paper is the mean of log(degree + 1) over the training nodes.
    """
    senders = project(sender_features(operator, x), message_weights[0], message_bias)
    receivers = project_receivers(operator, x, message_weights[1])

    def message(sender: jax.Array, receiver: jax.Array, edge: Any) -> tuple[jax.Array, jax.Array]:
        value = sender + receiver + edge_term(edge, edge_weight)
        return value, value * value

    edges = edges_for(operator, edge_features, edge_weight)
    means, lows, highs = message_passing(operator, message, senders, receivers, edges, ("mean", "min", "max"))
    variance = means[1] - means[0] ** 2
    deviation = jnp.where(variance > LEAST_VARIANCE, jnp.sqrt(jnp.maximum(variance, LEAST_VARIANCE)), 0)
    aggregates = [one.astype(senders.dtype) for one in (means[0], lows[0], highs[0], deviation)]
    degrees = jnp.diff(operator.pattern.by_receiver.offsets)[:, None]
    scale = (jnp.log1p(jnp.maximum(degrees, 1)) / mean_log_degree).astype(senders.dtype)
    plain, amplified, attenuated = (_projected(aggregates, matrices) for matrices in weight)
    return add_bias(project_receivers(operator, x, own_weight) + plain + amplified * scale + attenuated / scale, bias)


def _projected(arrays: Sequence[jax.Array], matrices: jax.Array) -> jax.Array:
    return project_sum(list(zip(arrays, matrices, strict=True)))


@convolution
def edge_conv(
    operator: Operator,
    x: Any,
    own_weight: jax.Array,
    offset_weight: jax.Array,
    weight: jax.Array,
    bias: jax.Array | None = None,
    *,
    hidden_bias: jax.Array | None = None,
) -> jax.Array:
    """max_j (ReLU(h_i A + (h_j - h_i) B + c) W + b), or 0 without neighbours (Wang et al. 2019).

    Args:
        operator: Usually `adjacency(knn_graph(points, k))`. Its weights play no part.
        x: (senders, features): dense, sparse, or None for X = I. Or a pair: the senders' and the receivers'.
        own_weight: A, (features, hidden)
        offset_weight: B, (features, hidden)
        weight: W, (hidden, out)
        bias: b, (out,)
        hidden_bias: c, (hidden,)
    """
    senders = project(sender_features(operator, x), offset_weight, hidden_bias)
    receivers = project_receivers(operator, x, own_weight) - project_receivers(operator, x, offset_weight)

    def message(sender: jax.Array, receiver: jax.Array, _: None) -> jax.Array:
        return jax.nn.relu(sender + receiver) @ weight + (0 if bias is None else bias)

    return message_passing(operator, message, senders, receivers, reduce="max").astype(senders.dtype)
