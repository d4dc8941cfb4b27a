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
neighbor_max = SparseOp(portable.neighbor_max, "shw->rhw", folds_into_width=0)
_neighbor_argmax = SparseOp(portable.neighbor_argmax, "shw->rhw", dtype=jnp.int32, folds_into_width=0)
_receivers_choice = SparseOp(portable.chosen_sum, "rhw,shw->rhw")
_senders_choice = SparseOp(portable.chosen_sum, "shw,shw->rhw")
edge_score = SparseOp(portable.edge_score, "1hw,rhw,shw->eh")
_gated_dot = SparseOp(portable.gated_dot, "rhw,rhw,shw->eh")
_gated_sum = SparseOp(portable.gated_sum, "eh,rhw,shw->rhw")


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

neighbor_max.define_jvp(
    lambda pattern, out, operands, tangents: _receivers_choice(
        pattern, _neighbor_argmax(pattern, jax.lax.stop_gradient(operands[0])), tangents[0], by_sender=False
    )
)
_receivers_choice.define_linear(
    1, lambda pattern, cotangent, choices, _, by_sender: _senders_choice(pattern.T, choices, cotangent, by_sender=True)
)
_senders_choice.define_linear(
    1,
    lambda pattern, cotangent, choices, _, by_sender: _receivers_choice(pattern.T, choices, cotangent, by_sender=False),
)


def _edge_score_jvp(pattern: Pattern, out: jax.Array, operands: Any, tangents: Any, slope: float) -> jax.Array:
    """The score is Σ slopes · vector · (receiver + sender), and the slopes are constant almost everywhere."""
    (vector, receivers, senders), (d_vector, d_receivers, d_senders) = operands, _filled(operands, tangents)
    return _gated_dot(
        pattern, vector * d_receivers + d_vector * receivers, receivers, senders, slope=slope
    ) + _gated_dot(pattern.T, vector * d_senders + d_vector * senders, senders, receivers, slope=slope)


edge_score.define_jvp(_edge_score_jvp)
_gated_dot.define_linear(
    0, lambda pattern, cotangent, _, *gates, slope: _gated_sum(pattern, cotangent, *gates, slope=slope)
)
_gated_sum.define_linear(
    0, lambda pattern, cotangent, _, *gates, slope: _gated_dot(pattern, cotangent, *gates, slope=slope)
)
