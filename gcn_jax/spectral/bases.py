"""Bases of polynomials on the spectrum [0, 2] of a normalised Laplacian, for filters that are learnt."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from gcn_jax.arrays import Array, float_dtype, sum_dtype
from gcn_jax.errors import InputError, check_choice
from gcn_jax.operators.operator import Operator, as_array, check_rows
from gcn_jax.spectral.bounds import check_square
from gcn_jax.spectral.filters import Response
from gcn_jax.spectral.polynomials import ScaledLaplacian, chebyshev_series

TELEPORT = 0.1


@dataclass(frozen=True)
class Basis:
    """A basis, with the way in which its paper learns the coefficients.

    Attributes:
        values: Takes eigenvalues as a column and the degrees as a row, and returns each polynomial's values.
        initial: Takes the degrees, and returns the coefficients that training starts from.
        non_negative: Whether the coefficients go through a ReLU.
        per_channel: Whether each output channel has coefficients of its own.
        self_loops: What is done with self-loops before the Laplacian is taken.
    """

    values: Callable[[np.ndarray, np.ndarray], np.ndarray]
    initial: Callable[[np.ndarray], np.ndarray]
    non_negative: bool = False
    per_channel: bool = False
    self_loops: str = "remove"


def _bernstein(eigenvalues: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    from scipy.special import comb

    return comb(degrees[-1], degrees) * (eigenvalues / 2) ** degrees * (1 - eigenvalues / 2) ** degrees[::-1]


def _jacobi(eigenvalues: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """With a = b = 1, and scaled to be 1 at the eigenvalue 0."""
    from scipy.special import eval_jacobi

    return eval_jacobi(degrees, 1, 1, 1 - eigenvalues) / (degrees + 1)


def _page_rank(degrees: np.ndarray) -> np.ndarray:
    return np.where(degrees < degrees[-1], TELEPORT, 1) * (1 - TELEPORT) ** degrees


BASES = {
    "monomial": Basis(lambda eigenvalues, degrees: (1 - eigenvalues) ** degrees, _page_rank, self_loops="fill"),
    "bernstein": Basis(_bernstein, np.ones_like, non_negative=True),
    "jacobi": Basis(_jacobi, lambda degrees: degrees == 0, per_channel=True),
    # Each coefficient is the filter's value at one Chebyshev node, which is where `_to_chebyshev` asks.
    "chebyshev": Basis(lambda eigenvalues, degrees: np.eye(len(degrees)), np.ones_like, non_negative=True),
}


def polynomial_filter(laplacian: Operator, x: Array, coefficients: Array, basis: str = "chebyshev") -> jax.Array:
    """Returns Σ_k coefficients[k] P_k(L) x, which takes one sparse product for each degree in every basis.

    Args:
        laplacian: A normalised Laplacian, such as `laplacian(graph, unit_diagonal=True)`.
        x: (nodes, ...)
        coefficients: (order + 1,), or (order + 1, channels) with a filter for each entry of x's last axis.
        basis: "monomial" has the powers of I - L (GPR-GNN), "bernstein" is BernNet's and "jacobi" JacobiConv's. In
            "chebyshev" the coefficients are the filter's values at the Chebyshev nodes, from λ = 0 up (ChebNetII).

    >>> import gcn_jax as gj
    >>> path = gj.laplacian(gj.from_edges([0, 1], [1, 0]))
    >>> print(polynomial_filter(path, np.float32([1, 0]), np.float32([0, 1]), "monomial").round(3) + 0)
    [0. 1.]
    """
    x = as_array(x)
    check_rows("x", x, check_square(laplacian), "nodes")
    dtype = sum_dtype(x)
    series = _series(coefficients, basis).astype(dtype)
    if series.shape[1:] not in ((), x.shape[1:][-1:]):
        raise InputError(f"The coefficients have {series.shape[1]} channels, and x has the shape {x.shape}.")
    return chebyshev_series(ScaledLaplacian(laplacian, 1.0), series, x.astype(dtype)).astype(float_dtype(x))


def polynomial_response(coefficients: Array, basis: str = "chebyshev") -> Response:
    """Returns the gain of `polynomial_filter` as a function of the eigenvalues, for plots and for `filter_signal`.

    >>> print(polynomial_response(np.float32([0, 1]), "monomial")(np.float32([0, 2])).round(3))
    [ 1. -1.]
    """
    series = _series(coefficients, basis)

    def response(eigenvalues: Array) -> jax.Array:
        angles = jnp.arccos(jnp.clip(jnp.asarray(eigenvalues) - 1, -1, 1))
        return jnp.matmul(jnp.cos(angles[..., None] * np.arange(len(series))), series, precision="highest")

    return response


def _series(coefficients: Array, basis: str) -> jax.Array:
    check_choice("basis", basis, BASES)
    coefficients = as_array(coefficients)
    if coefficients.ndim not in (1, 2) or not len(coefficients):
        raise InputError(
            f"The coefficients have shape {coefficients.shape}; give (order + 1,) or (order + 1, channels)."
        )
    return jnp.matmul(_to_chebyshev(basis, len(coefficients)), coefficients, precision="highest")


@functools.cache
def _to_chebyshev(basis: str, count: int) -> np.ndarray:
    """Returns the matrix from a basis's coefficients to those of T_k(L - I). Both agree at the Chebyshev nodes."""
    nodes = chebyshev.chebpts1(count)
    values = BASES[basis].values(nodes[:, None] + 1, np.arange(count))
    return np.linalg.solve(chebyshev.chebvander(nodes, count - 1), values)
