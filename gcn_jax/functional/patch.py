"""The patch operator, and MoNet's Gaussian kernels for it (Monti et al. 2017)."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array, inverse_power, sum_dtype
from gcn_jax.errors import InputError, check_choice
from gcn_jax.functional.inputs import convolution, entry_features, sender_features
from gcn_jax.functional.linear import add_bias, project
from gcn_jax.graph.checks import count_nodes
from gcn_jax.operators.adjacency import non_negative
from gcn_jax.operators.messages import edge_softmax, neighbor_sum
from gcn_jax.operators.operator import Operator, as_array


@convolution
def patch_conv(
    operator: Operator,
    x: Any,
    weight: jax.Array,
    bias: jax.Array | None = None,
    *,
    kernels: Callable[[jax.Array], jax.Array],
    coordinates: Any = None,
) -> jax.Array:
    """Σ_k Σ_j a_ij w_k(u_ij) h_j W_k + b, where a is the operator's weight.

    Args:
        operator: Usually `adjacency(graph, self_loops="fill")`.
        x: (senders, features): dense, sparse, or None for X = I.
        weight: (kernels, features, out)
        bias: (out,)
        kernels: Any weight function w, from (entries, dimensions) to (entries, kernels).
        coordinates: The pseudo-coordinates u, (edges, dimensions) in the graph's edge order; an added loop has
            zeros. By default `operator.edge_features`.
    """
    return add_bias(
        _patches(operator, x, weight, kernels(entry_features(operator, coordinates)) * operator.values[:, None]), bias
    )


@functools.partial(convolution, by_degrees=True)
def monet_conv(
    operator: Operator,
    x: Any,
    weight: jax.Array,
    means: jax.Array,
    inverse_widths: jax.Array,
    bias: jax.Array | None = None,
    *,
    coordinates: Any = None,
    normalize: bool = False,
) -> jax.Array:
    """`patch_conv` with w_k(u) = exp(-½ Σ_d (u_d - μ_kd)² / σ_kd²); `means` and `inverse_widths` are (kernels, d).

    With `normalize`, each kernel's weights add up to 1 over a node's neighbours.
    """
    u = entry_features(operator, coordinates)
    if means.shape != (len(weight), u.shape[1]) or inverse_widths.shape != means.shape:
        raise InputError(f"means and inverse_widths must be ({len(weight)} kernels, {u.shape[1]} dimensions).")
    # With the entries on the last axis, XLA vectorises along them.
    exponents = -0.5 * sum(
        ((column - means[:, d, None]) * inverse_widths[:, d, None]) ** 2 for d, column in enumerate(u.T)
    )
    if normalize:
        values = non_negative(operator).values
        logarithms = jnp.where(values == 0, -jnp.inf, jnp.log(jnp.where(values == 0, 1, values)))
        return add_bias(_patches(operator, x, weight, edge_softmax(operator, (exponents + logarithms).T)), bias)
    return add_bias(_patches(operator, x, weight, (jnp.exp(exponents) * operator.values).T), bias)


def _patches(operator: Operator, x: Any, weight: jax.Array, kernel_values: jax.Array) -> jax.Array:
    x = sender_features(operator, x)
    if weight.ndim != 3 or kernel_values.shape != (operator.pattern.size, len(weight)):
        raise InputError(
            f"The kernels give shape {kernel_values.shape} and the weight has shape {weight.shape}; "
            "they must be (entries, kernels) and (kernels, features, out)."
        )
    count, features, out = weight.shape
    if isinstance(x, Operator) or out <= features:
        return sum(jnp.unstack(neighbor_sum(operator, project(x, weight.swapaxes(0, 1)), kernel_values), axis=1))  # type: ignore[return-value]
    patches = neighbor_sum(operator, jnp.broadcast_to(x[:, None], (x.shape[0], count, x.shape[1])), kernel_values)
    return project(patches.reshape(patches.shape[0], count * x.shape[1]), weight.reshape(-1, out))


@jax.jit
def degree_coordinates(operator: Operator) -> Operator:
    """The operator, carrying (receiver's degree^-½, sender's degree^-½) for each entry. Degrees count edges."""
    into, out_of = (
        inverse_power(jnp.diff(p.by_receiver.offsets).astype(operator.values.dtype), 0.5)
        for p in (operator.pattern, operator.pattern.T)
    )
    return operator.with_features(jnp.stack([into[operator.receivers], out_of[operator.senders]], axis=1))


def offset_coordinates(graph: Any, positions: Array, system: Literal["cartesian", "polar"] = "cartesian") -> jax.Array:
    """(edges, dimensions): where each edge's sender lies as seen from its receiver. "polar" is (radius, angle)."""
    check_choice("system", system, ("cartesian", "polar"))
    positions = as_array(positions)
    count_nodes(graph, len(positions))
    if positions.ndim != 2 or (system == "polar" and positions.shape[1] != 2):
        raise InputError(f"The positions have shape {positions.shape}; give (nodes, dimensions), with 2 for polar.")
    positions = positions.astype(sum_dtype(positions))
    offsets = positions[graph.senders] - positions[graph.receivers]
    if system == "cartesian":
        return offsets
    squares = jnp.sum(offsets**2, axis=1)
    angles = jnp.arctan2(offsets[:, 1], jnp.where(squares > 0, offsets[:, 0], 1))
    return jnp.stack([squares * inverse_power(squares, 0.5), angles], axis=1)
