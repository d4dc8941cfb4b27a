"""Filters that are polynomials of an operator, and so reach exactly as many hops as their order."""

from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array
from gcn_jax.errors import InputError
from gcn_jax.functional.inputs import convolution, sender_features
from gcn_jax.functional.linear import add_bias, project, project_sum
from gcn_jax.operators.operator import Operator
from gcn_jax.spectral.bounds import check_square
from gcn_jax.spectral.polynomials import ScaledLaplacian, combine, scaled_laplacian, terms

MOST_SEPARATE_TERMS = 8  # More are joined into one matrix, which costs a pass but compiles sooner.


@convolution
def poly_conv(
    operator: Operator | ScaledLaplacian, x: Any, weight: jax.Array, bias: jax.Array | None = None
) -> jax.Array:
    """Σ Lᵏ X W_k + b, with the recurrence run on the narrower side of the weights.

    Args:
        operator: Square; usually `laplacian(graph)`.
        x: (nodes, features): dense, sparse, or None for X = I. Or many signals, (nodes, batch, features).
        weight: (order + 1, features, out)
        bias: (out,)
    """
    inner = operator.laplacian if isinstance(operator, ScaledLaplacian) else operator
    check_square(inner)
    x = sender_features(inner, x)
    if weight.ndim != 3 or not len(weight):
        raise InputError(f"The weight has shape {weight.shape}; it must be (order + 1, features, out).")
    count, features, out = weight.shape
    if isinstance(x, Operator):  # One pass over the non-zeros serves every term.
        return add_bias(combine(operator, jnp.unstack(project(x, jnp.swapaxes(weight, 0, 1)), axis=1)), bias)
    if out < features:
        return add_bias(combine(operator, [project(x, matrix) for matrix in weight]), bias)
    if count > MOST_SEPARATE_TERMS:
        return project(joined_terms(operator, x, count - 1), weight.reshape(-1, out), bias)
    return project_sum(list(zip(terms(operator, x, count - 1), weight, strict=True)), bias)


def cheb_conv(
    laplacian: Operator | ScaledLaplacian,
    x: Any,
    weight: jax.Array,
    bias: jax.Array | None = None,
    *,
    lambda_max: Array | None = None,
) -> jax.Array:
    """Σ T_k(2 L / λmax - I) X W_k + b (Defferrard et al. 2016), with arguments as in `poly_conv`.

    Given a plain Laplacian and no `lambda_max`, every call finds λmax; `spectral.scaled_laplacian` does so once.
    """
    if not isinstance(laplacian, ScaledLaplacian):
        laplacian = scaled_laplacian(laplacian, lambda_max)
    elif lambda_max is not None:
        raise InputError("This Laplacian is already scaled; give lambda_max to scaled_laplacian instead.")
    return poly_conv(laplacian, x, weight, bias)


def joined_terms(operator: Operator | ScaledLaplacian, x: jax.Array, order: int) -> jax.Array:
    """[P₀ X, ..., P_order X] side by side."""
    return jnp.concatenate(list(terms(operator, x, order)), axis=-1)
