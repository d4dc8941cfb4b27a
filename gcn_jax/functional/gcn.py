"""The graph convolution of Kipf & Welling (2017)."""

import math
from typing import Any

import jax

from gcn_jax.arrays import is_symbolic
from gcn_jax.functional.inputs import convolution, sender_features
from gcn_jax.functional.linear import Aggregate, add_bias, project, with_own_term
from gcn_jax.operators.features import Features, dense
from gcn_jax.operators.operator import Operator

SMALL_ELEMENTS = 2**22


@convolution
def gcn_conv(operator: Operator, x: Any, weight: jax.Array | None = None, bias: jax.Array | None = None) -> jax.Array:
    """Â X W + b, propagating on the narrower side of W.

    Args:
        operator: (receivers, senders), usually `normalized_adjacency(graph)`.
        x: (senders, features): dense, sparse, or None for X = I.
        weight: (features, out), or None to only propagate.
        bias: (out,)
    """
    x = sender_features(operator, x)
    if weight is None:
        return add_bias(operator @ dense(x), bias)
    return with_own_term(operator, x, None, aggregate_neighbors(operator, x, weight), bias)


def aggregate_neighbors(operator: Operator, x: Features, weight: jax.Array) -> Aggregate:
    """The first steps of A X W, in the cheaper order."""
    if isinstance(x, Operator) or not cheaper_to_propagate_first(operator, weight):
        return Aggregate(operator @ project(x, weight), None)
    return Aggregate(operator @ x, weight)


def cheaper_to_propagate_first(operator: Operator, weight: jax.Array) -> bool:
    """On a block, propagating first also leaves fewer rows for the dense product."""
    (receivers, senders), entries = operator.shape, operator.pattern.size
    features, out = len(weight), math.prod(weight.shape[1:])
    if is_symbolic(receivers, senders, entries):
        return features < out
    dense_per_sparse = 8  # Multiply-adds of a dense product in the time of one of a sparse product.
    first = entries * features * dense_per_sparse + receivers * features * out
    # Propagating first saves the bias a pass of its own, but keeps one more array for the backward pass.
    margin = 1.05 if senders * features <= SMALL_ELEMENTS else 0.95
    return first < margin * (entries * out * dense_per_sparse + senders * features * out)
