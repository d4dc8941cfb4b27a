"""The primitives over an operator's entries, from which layers are made.

Node arrays are (nodes, width) or (nodes, heads, width); entry arrays are (entries,) or (entries, heads).
Sums run in float32 or wider, and a result has the floating type of its input.
"""

import functools

import jax
import jax.numpy as jnp

from gcn_jax.arrays import check_real, float_dtype, sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.kernels import ops
from gcn_jax.operators.message_passing import PerEntry, map_edges, message_passing
from gcn_jax.operators.operator import Operator, as_columns, check_rows


@jax.jit
def neighbor_sum(operator: Operator, x: jax.Array, weights: jax.Array | None = None) -> jax.Array:
    """out[i, h] = Σ over entries e = (j → i) of weights[e, h] · x[j, h]. The weights default to the operator's."""
    if weights is None or weights.ndim == 1:
        return (operator if weights is None else operator.with_values(weights)) @ x
    check_rows("x", x, operator.shape[1], "senders")
    if x.ndim != 3 or weights.shape != (operator.pattern.size, x.shape[1]):
        raise InputError(
            f"With heads, weights must be ({operator.pattern.size} entries, heads) and x (senders, heads, width); "
            f"got {weights.shape} and {x.shape}."
        )
    check_real("weights", weights)
    dtype = sum_dtype(x)
    return ops.neighbor_sum(operator.pattern, weights.astype(dtype), x.astype(dtype)).astype(float_dtype(x))


@jax.jit
def edge_dot(operator: Operator, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    """out[e, h] = at_receivers[i, h] · at_senders[j, h] for each entry e = (j → i)."""
    dots = ops.edge_dot(operator.pattern, *_node_pair(operator, at_receivers, at_senders, axes=3))
    return (dots if at_senders.ndim == 3 else dots[:, 0]).astype(float_dtype(at_senders))


@jax.jit
def edge_add(operator: Operator, at_receivers: jax.Array, at_senders: jax.Array) -> jax.Array:
    """out[e, h] = at_receivers[i, h] + at_senders[j, h], from arrays of shape (nodes,) or (nodes, heads)."""
    sums = ops.edge_add(operator.pattern, *_node_pair(operator, at_receivers, at_senders, axes=2))
    return (sums if at_senders.ndim == 2 else sums[:, 0]).astype(float_dtype(at_senders))


@functools.partial(jax.jit, static_argnames="negative_slope")
def edge_score(
    operator: Operator,
    at_receivers: jax.Array,
    at_senders: jax.Array,
    vector: jax.Array,
    *,
    negative_slope: float = 0.2,
) -> jax.Array:
    """GATv2's out[e, h] = vector[h] · LeakyReLU(at_receivers[i, h] + at_senders[j, h])."""
    pair = _node_pair(operator, at_receivers, at_senders, axes=3)
    if vector.shape != at_senders.shape[1:]:
        raise InputError(f"vector has shape {vector.shape}, but a node's row has shape {at_senders.shape[1:]}.")
    check_real("vector", vector)
    vector = vector.reshape(pair[1].shape[1:]).astype(pair[1].dtype)

    def score(sender: jax.Array, receiver: jax.Array, _: None) -> jax.Array:
        total = sender + receiver
        return jnp.sum(vector * jnp.where(total > 0, total, negative_slope * total), axis=-1)

    scores = map_edges(operator, score, pair[1], pair[0], PerEntry(None))
    return (scores if at_senders.ndim == 3 else scores[:, 0]).astype(float_dtype(at_senders))


@jax.jit
def edge_softmax(operator: Operator, logits: jax.Array) -> jax.Array:
    """The softmax over each receiver's entries. A logit of -inf masks an entry; if all are masked, all get 0."""
    check_rows("logits", logits, operator.pattern.size, "entries")
    columns = as_columns(logits)
    return ops.edge_softmax(operator.pattern, columns).reshape(logits.shape).astype(float_dtype(logits))


@jax.jit
def neighbor_max(operator: Operator, x: jax.Array) -> jax.Array:
    """The elementwise maximum over a receiver's senders, or 0 for none. In a tie, the first gets the gradient."""
    check_rows("x", x, operator.shape[1], "senders")
    largest = message_passing(operator, lambda sender, *_: sender, as_columns(x), reduce="max")
    return largest.reshape(operator.shape[0], *x.shape[1:]).astype(float_dtype(x))


def _node_pair(operator: Operator, at_receivers: jax.Array, at_senders: jax.Array, axes: int) -> list[jax.Array]:
    """Both arrays, checked, with a head axis and in the type to sum in."""
    check_rows("at_receivers", at_receivers, operator.shape[0], "receivers")
    check_rows("at_senders", at_senders, operator.shape[1], "senders")
    if at_receivers.shape[1:] != at_senders.shape[1:] or at_senders.ndim not in (axes - 1, axes):
        raise InputError(
            f"Both node arrays need {axes - 1} axes, or {axes} with heads, and rows of one shape; "
            f"got {at_receivers.shape} and {at_senders.shape}."
        )
    dtype = jnp.promote_types(sum_dtype(at_receivers), sum_dtype(at_senders))
    return [(x if x.ndim == axes else x[:, None]).astype(dtype) for x in (at_receivers, at_senders)]
