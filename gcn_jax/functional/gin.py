"""The aggregation of the graph isomorphism network (Xu et al. 2019), with edge features as in Hu et al. 2020."""

from typing import Any

import jax
import numpy as np

from gcn_jax.arrays import Array
from gcn_jax.functional.gcn import aggregate_neighbors, cheaper_to_propagate_first
from gcn_jax.functional.inputs import convolution, entry_features, sender_features
from gcn_jax.functional.linear import Aggregate, project, project_receivers, with_own_term
from gcn_jax.operators.features import dense
from gcn_jax.operators.message_passing import PerEntry, message_passing
from gcn_jax.operators.operator import Operator


@convolution
def gin_conv(
    operator: Operator,
    x: Any,
    weight: jax.Array,
    bias: jax.Array | None = None,
    *,
    epsilon: Array = 0.0,
    edge_features: Any = None,
    edge_weight: jax.Array | None = None,
) -> jax.Array:
    """((1 + ε) h_i + Σ_j m_ij) W + b, the first layer of GIN's MLP. m_ij is h_j, or ReLU(h_j + e_ij W_e).

    Args:
        operator: Usually `adjacency(graph)`. Its weights scale the messages.
        x: (senders, features): dense, sparse, or None for X = I. Or a pair: the senders' and the receivers'.
        weight: (features, out)
        bias: (out,)
        epsilon: ε
        edge_features: (edges, edge width) in the graph's edge order; by default the operator's own.
        edge_weight: W_e, (edge width, features).
    """
    senders = sender_features(operator, x)
    alike = not (isinstance(x, tuple) or operator.bipartite)
    if edge_weight is not None:
        senders = dense(senders)
        edges = PerEntry((operator.values, entry_features(operator, edge_features)))
        total = message_passing(
            operator, lambda s, _, e: e[0] * jax.nn.relu(s + e[1] @ edge_weight), senders, edges=edges
        )
        aggregate = Aggregate(total.astype(senders.dtype), weight)
    elif np.ndim(epsilon):  # One for each feature or node belongs on this side of the weight.
        aggregate = Aggregate(operator @ (senders := dense(senders)), weight)
    elif not alike:
        aggregate = aggregate_neighbors(operator, senders, weight)
    elif isinstance(senders, Operator) or not cheaper_to_propagate_first(operator, weight):
        aggregate = Aggregate(operator @ (senders := project(senders, weight)), None)
    else:
        aggregate = Aggregate(operator @ senders, weight)
    if not alike:
        own = (1 + epsilon) * project_receivers(operator, x, weight)
        return with_own_term(operator, x, None, aggregate, bias) + own
    total = aggregate.x + ((1 + epsilon) * dense(senders)[: aggregate.x.shape[0]]).astype(aggregate.x.dtype)
    return with_own_term(operator, x, None, aggregate._replace(x=total), bias)
