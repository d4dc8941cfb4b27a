"""The primitives and their derivatives. Each derivative is made of primitives, so any order works."""

import jax

from gcn_jax.kernels import portable
from gcn_jax.kernels.primitive import SparseOp
from gcn_jax.kernels.rows import Pattern

neighbor_sum = SparseOp(portable.neighbor_sum, "eh,shw->rhw", folds_into_width=1)
_edge_dot = SparseOp(portable.edge_dot, "rhw,shw->eh")


def edge_dot(pattern: Pattern, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    if pattern.stored_by_receiver:  # Writes its results in sequence.
        return _edge_dot(pattern, at_receivers, at_senders)
    return _edge_dot(pattern.T, at_senders, at_receivers)


neighbor_sum.define_bilinear(
    lambda pattern, cotangent, _, x: edge_dot(pattern, cotangent, x),
    lambda pattern, cotangent, weights, _: neighbor_sum(pattern.T, weights, cotangent),
)
_edge_dot.define_bilinear(
    lambda pattern, cotangent, _, at_senders: neighbor_sum(pattern, cotangent, at_senders),
    lambda pattern, cotangent, at_receivers, _: neighbor_sum(pattern.T, cotangent, at_receivers),
)
