"""The primitives and their derivatives. Each derivative is made of primitives, so any order works."""

from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import sum_dtype
from gcn_jax.kernels import portable
from gcn_jax.kernels.primitive import SparseOp
from gcn_jax.kernels.rows import Pattern

neighbor_sum = SparseOp(portable.neighbor_sum, "eh,shw->rhw", folds_into_width=1)
_edge_dot = SparseOp(portable.edge_dot, "rhw,shw->eh")
edge_add = SparseOp(portable.edge_add, "rh,sh->eh")
edge_sum = SparseOp(portable.edge_sum, "eh->rh")
edge_softmax = SparseOp(portable.edge_softmax, "eh->eh")
_softmax_tangent = SparseOp(portable.softmax_tangent, "eh,eh->eh")


def edge_dot(pattern: Pattern, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    if pattern.stored_by_receiver:  # Writes its results in sequence.
        return _edge_dot(pattern, at_receivers, at_senders)
    return _edge_dot(pattern.T, at_senders, at_receivers)


neighbor_sum.define_bilinear(
    lambda pattern, cotangent, _, x: edge_dot(pattern, cotangent.astype(sum_dtype(x)), x.astype(sum_dtype(x))),
    lambda pattern, cotangent, weights, _: neighbor_sum(pattern.T, weights, cotangent),
)
_edge_dot.define_bilinear(
    lambda pattern, cotangent, _, at_senders: neighbor_sum(pattern, cotangent, at_senders),
    lambda pattern, cotangent, at_receivers, _: neighbor_sum(pattern.T, cotangent, at_receivers),
)


def _spread(pattern: Pattern, at_receivers: jax.Array) -> jax.Array:
    """Each entry gets its receiver's value."""
    return edge_add(pattern, at_receivers, jnp.zeros((pattern.shape[1], at_receivers.shape[1]), at_receivers.dtype))


def _filled(operands: Any, tangents: Any) -> list[jax.Array]:
    return [
        jnp.zeros_like(operand) if tangent is None else tangent
        for operand, tangent in zip(operands, tangents, strict=True)
    ]


edge_add.define_jvp(lambda pattern, out, operands, tangents: edge_add(pattern, *_filled(operands, tangents)))
edge_add.define_transposes(
    lambda pattern, cotangent, *_: edge_sum(pattern, cotangent),
    lambda pattern, cotangent, *_: edge_sum(pattern.T, cotangent),
)
edge_sum.define_linear(0, lambda pattern, cotangent, _: _spread(pattern, cotangent))


def _softmax_tangent_jvp(pattern: Pattern, out: jax.Array, operands: Any, tangents: Any) -> jax.Array:
    weights, tangent = operands
    total = jnp.zeros_like(out) if tangents[1] is None else _softmax_tangent(pattern, weights, tangents[1])
    if tangents[0] is None:
        return total
    mean, d_mean = (_spread(pattern, edge_sum(pattern, w * tangent)) for w in (weights, tangents[0]))
    return total + tangents[0] * (tangent - mean) - weights * d_mean


edge_softmax.define_jvp(lambda pattern, out, operands, tangents: _softmax_tangent(pattern, out, tangents[0]))
_softmax_tangent.define_jvp(_softmax_tangent_jvp)
_softmax_tangent.define_transposes(
    None, lambda pattern, cotangent, weights, _: _softmax_tangent(pattern, weights, cotangent)
)
