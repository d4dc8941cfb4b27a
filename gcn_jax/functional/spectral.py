"""Filters given frequency by frequency (Bruna et al. 2014)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import inverse_power
from gcn_jax.errors import InputError
from gcn_jax.functional.inputs import convolution
from gcn_jax.functional.linear import add_bias
from gcn_jax.operators.features import as_features
from gcn_jax.operators.operator import Operator, check_rows
from gcn_jax.spectral.fourier import FourierBasis, fourier_transform, inverse_fourier_transform


@convolution
def spectral_conv(
    basis: FourierBasis, x: Any, weight: jax.Array, bias: jax.Array | None = None, *, spline: bool = False
) -> jax.Array:
    """y_q = U Σ_p diag(θ_pq) Uᵀ x_p + b.

    Args:
        basis: From `spectral.fourier_basis`, with k frequencies.
        x: (nodes, features): dense, sparse, or None for X = I. Or many signals, (nodes, batch, features).
        weight: θ, (k, features, out). With `spline`, (knots, features, out).
        bias: (out,)
        spline: Interpolate θ from the weights by cubic B-splines in the eigenvalue, which makes the filter local.
    """
    if not isinstance(basis, FourierBasis):
        raise InputError(f"Expected the result of spectral.fourier_basis(laplacian), not {type(basis).__name__}.")
    x = as_features(x, basis.shape[0])
    check_rows("x", x, basis.shape[0], "nodes")
    expected = (len(weight) if spline else len(basis.eigenvalues), x.shape[-1])
    if weight.shape[:-1] != expected:
        raise InputError(f"The weight has shape {weight.shape}; it must be {expected}, then the output width.")
    spectrum = (x.T @ basis.eigenvectors).T if isinstance(x, Operator) else fourier_transform(basis, x)
    if spline:
        mixed = jnp.einsum("fj,f...i,jio->f...o", spline_basis(basis.eigenvalues, len(weight)), spectrum, weight)
    else:
        mixed = jnp.einsum("f...i,fio->f...o", spectrum, weight)
    return add_bias(inverse_fourier_transform(basis, mixed), bias)


def spline_basis(eigenvalues: jax.Array, count: int) -> jax.Array:
    """(eigenvalues, count): evenly spaced cubic B-splines over the eigenvalues' range, by Cox-de Boor."""
    if count < 4:
        raise InputError(f"A cubic spline needs at least 4 coefficients, not {count}.")
    at = ((eigenvalues - eigenvalues.min()) * inverse_power(jnp.ptp(eigenvalues), 1))[:, None]
    knots = np.pad(np.linspace(0, 1, count - 2), 3, mode="edge")
    values = 1.0 * (jnp.minimum(jnp.floor(at * (count - 3)), count - 4) + 3 == np.arange(len(knots) - 1))
    for degree in (1, 2, 3):
        rise = (at - knots[:-degree]) * inverse_power(knots[degree:] - knots[:-degree], 1)
        values = (rise * values)[:, :-1] + ((1 - rise) * values)[:, 1:]
    return values.astype(eigenvalues.dtype)
