"""GraphSAGE (Hamilton et al. 2017)."""

import functools
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp

from gcn_jax.arrays import inverse_power, is_symbolic, sum_dtype
from gcn_jax.eager import compiled_if_eager
from gcn_jax.errors import InputError, check_choice
from gcn_jax.functional.gcn import aggregate_neighbors
from gcn_jax.functional.gin import gin_conv
from gcn_jax.functional.inputs import convolution, sender_features
from gcn_jax.functional.linear import Aggregate, project, with_own_term
from gcn_jax.kernels.meshes import alike
from gcn_jax.kernels.portable import uniform
from gcn_jax.operators.adjacency import non_negative
from gcn_jax.operators.messages import neighbor_max
from gcn_jax.operators.operator import Operator

Aggregator = Literal["mean", "gcn", "pool", "lstm"]
LSTM_BLOCKS = 32


class Pool(NamedTuple):
    """The layer before the maximum: `weight` (features, hidden) and `bias` (hidden,)."""

    weight: jax.Array
    bias: jax.Array


class LSTM(NamedTuple):
    """`weight` (features, 4 hidden), `recurrent` (hidden, 4 hidden) and `bias`, gated in PyTorch's order."""

    weight: jax.Array
    recurrent: jax.Array
    bias: jax.Array


@functools.partial(convolution, by_degrees=True)
def sage_conv(
    operator: Operator,
    x: Any,
    self_weight: jax.Array | None,
    neighbor_weight: jax.Array,
    bias: jax.Array | None = None,
    *,
    aggregator: Aggregator = "mean",
    inner: Pool | LSTM | None = None,
    normalize: bool = False,
    max_neighbors: int = 25,
    key: jax.Array | None = None,
) -> jax.Array:
    """h_i W_self + aggregate(h_j) W_neighbor + b. A node without neighbours aggregates to 0.

    Args:
        operator: Usually `adjacency(graph)`.
        x: (senders, features): dense, sparse, or None for X = I. Or a pair: the senders' and the receivers'.
        self_weight: (features, out), or None to leave the term out, as the paper does with "gcn".
        neighbor_weight: (features, out), or (hidden, out) after `inner`.
        bias: (out,)
        aggregator: "mean" is weighted by the edges. "gcn" is that mean with the node itself at weight 1. "pool" is
            the maximum of ReLU(h_j W + b), and "lstm" the last output of an LSTM over the neighbours.
        inner: The weights of "pool" or of "lstm".
        normalize: Scale each output row to length 1.
        max_neighbors: The LSTM reads at most this many, evenly spaced among a node's edges.
        key: Shuffles what the LSTM reads, as in training. Without it, neighbours come in the order of the edges.
    """
    check_choice("aggregator", aggregator, get_args(Aggregator))
    features = sender_features(operator, x)
    if aggregator == "pool" and isinstance(inner, Pool):
        pooled = neighbor_max(operator, project(features, inner.weight, inner.bias))
        aggregate = Aggregate(jax.nn.relu(pooled), neighbor_weight)  # The maximum of ReLUs is the ReLU of the maximum.
    elif aggregator == "lstm" and isinstance(inner, LSTM):
        gates = project(features, inner.weight, inner.bias)
        aggregate = Aggregate(_lstm(operator, gates, inner.recurrent, max_neighbors, key), neighbor_weight)
    elif aggregator == "mean" and inner is None:
        aggregate = aggregate_neighbors(operator, features, neighbor_weight)
        aggregate = aggregate._replace(x=_mean(operator, aggregate.x))
    elif aggregator == "gcn" and inner is None:
        aggregate = Aggregate(_mean(operator, gin_conv(operator, x, neighbor_weight), extra=1), None)
    else:
        raise InputError('inner must be a Pool for the aggregator "pool", an LSTM for "lstm", and otherwise None.')
    out = with_own_term(operator, x, self_weight, aggregate, bias)
    return l2_normalize(out) if normalize else out


def _mean(operator: Operator, total: jax.Array, extra: float = 0) -> jax.Array:
    """Divides each row of a neighbour sum by its total weight."""
    degrees = non_negative(operator) @ jnp.ones((operator.shape[1], 1), sum_dtype(total)) + extra
    return (total * inverse_power(degrees, 1)).astype(total.dtype)


@compiled_if_eager
def l2_normalize(x: jax.Array) -> jax.Array:
    """Rows of length 1. A zero row stays zero, with a zero gradient."""
    return (x * inverse_power(jnp.sum(x.astype(sum_dtype(x)) ** 2, axis=-1, keepdims=True), 0.5)).astype(x.dtype)


def _lstm(operator: Operator, gates: jax.Array, recurrent: jax.Array, most: int, key: jax.Array | None) -> jax.Array:
    rows, count, hidden = operator.pattern.by_receiver, operator.shape[0], len(recurrent)
    if most < 1:
        raise InputError(f"max_neighbors is {most}; it must be at least 1.")
    if operator.pattern.size == 0:
        return jnp.zeros((count, hidden), gates.dtype)
    if not is_symbolic(operator.pattern.size):
        most = min(most, operator.pattern.size)
    # Under shard_map, the gradient must not be added up over the devices inside a step that some of them skip.
    gates, recurrent, _ = alike([gates, recurrent.astype(gates.dtype), rows.columns])
    ids = jnp.arange(count) if operator.node_ids is None else operator.node_ids[:count]
    degrees, steps = jnp.diff(rows.offsets), jnp.arange(most)[:, None]

    @jax.checkpoint
    def run(nodes: jax.Array) -> jax.Array:
        length, turn, shift = jnp.minimum(degrees[nodes], most), steps, jnp.zeros(())
        if key is not None:
            draws = uniform(jax.random.key_data(key)[:2], ids[nodes] * (most + 1) + jnp.arange(most + 1)[:, None])
            turn, shift = jnp.argsort(jnp.where(steps < length, draws[1:], 2), axis=0), draws[0]
        spaced = ((turn + shift) * (degrees[nodes] / jnp.maximum(length, 1))).astype(jnp.int32)
        places = jnp.where(degrees[nodes] > most, jnp.minimum(spaced, degrees[nodes] - 1), turn)
        senders = jnp.where(steps < length, rows.columns[rows.offsets[nodes] + places], 0)

        def read(state: Any, inputs: jax.Array, live: jax.Array) -> Any:
            let_in, forget, candidate, let_out = jnp.split(inputs + state[0] @ recurrent, 4, axis=-1)
            cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(let_in) * jnp.tanh(candidate)
            return jnp.where(live[:, None], jax.nn.sigmoid(let_out) * jnp.tanh(cell), state[0]), cell

        def step(state: Any, one: Any) -> tuple[Any, None]:
            return jax.lax.cond(one[1].any(), read, lambda state, *_: state, state, *one), None

        zeros = jnp.zeros_like(gates, shape=(nodes.shape[0], hidden))
        inputs = jnp.asarray(gates).at[senders].get(mode="fill", fill_value=jnp.nan)
        return jax.lax.scan(step, (zeros, zeros), (inputs, steps < length))[0][0]

    if is_symbolic(count):
        return run(jnp.arange(count))
    # Nodes of like degree share a block, which then skips the steps that none of them needs.
    order = jnp.argsort(degrees)
    size = min(max(-(-count // LSTM_BLOCKS), 128), count)
    outputs = jax.lax.map(run, jnp.pad(order, (0, -count % size), mode="edge").reshape(-1, size))
    return outputs.reshape(-1, hidden)[jnp.argsort(order)]
