"""The graph Fourier basis, and what it measures."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array, inverse_power, is_concrete, sum_dtype, to_device
from gcn_jax.eager import compiled_if_eager
from gcn_jax.errors import InputError
from gcn_jax.operators.features import to_scipy
from gcn_jax.operators.operator import Operator, as_array, check_rows
from gcn_jax.spectral import eigensolver
from gcn_jax.spectral.bounds import check_square

NOT_SYMMETRIC = (
    "The operator is not symmetric, so it has no orthonormal Fourier basis. For a directed graph, use "
    'to_undirected(graph), or a polynomial filter such as PolyConv. In place of normalization="random_walk", use '
    '"symmetric", which has the same eigenvalues.'
)


class FourierBasis(NamedTuple):
    """Ascending `eigenvalues` (k,), and orthonormal `eigenvectors` (nodes, k) whose largest entry is positive."""

    eigenvalues: Array
    eigenvectors: Array

    @property
    def shape(self) -> tuple[int, int]:
        """That of the Laplacian."""
        return len(self.eigenvectors), len(self.eigenvectors)


def fourier_basis(laplacian: Operator, k: int | None = None) -> FourierBasis:
    """L = U Λ Uᵀ in full, or its lowest k frequencies by a sparse solver. Inside `jit`, always by a dense one."""
    count = check_square(laplacian)
    k = count if k is None else k
    if not (isinstance(k, int | np.integer) and 1 <= k <= count):
        raise InputError(f"k is {k!r}; it must be from 1 to the number of nodes, {count}.")
    eigensolver.check_fits(count, k if is_concrete(laplacian) else count)
    if is_concrete(laplacian):
        matrix = to_scipy(laplacian)
        if (abs(matrix - matrix.T) - 1e-5 * abs(matrix)).max() > 1e-7 * abs(matrix).max():
            raise InputError(NOT_SYMMETRIC)
        values, vectors = eigensolver.lowest_eigenpairs(laplacian, k)
    else:
        matrix = laplacian.to_dense()
        values, vectors = jnp.linalg.eigh(jnp.where(jnp.allclose(matrix, matrix.T, 1e-5, 1e-7), matrix, jnp.nan))
        values, vectors = values[:k], vectors[:, :k]
    signs = 2 * (vectors.max(axis=0) >= -vectors.min(axis=0)) - 1
    return to_device(FourierBasis(*(array.astype(laplacian.values.dtype) for array in (values, vectors * signs))))


def fourier_transform(basis: FourierBasis, x: Array) -> jax.Array:
    """x̂ = Uᵀ x: (nodes, ...) to (k, ...)."""
    return _contract(basis.eigenvectors, "x", x, 0)


def inverse_fourier_transform(basis: FourierBasis, spectrum: Array) -> jax.Array:
    """x = U x̂: (k, ...) to (nodes, ...)."""
    return _contract(basis.eigenvectors, "The spectrum", spectrum, 1)


@compiled_if_eager
def convolve(basis: FourierBasis, f: Array, g: Array) -> jax.Array:
    """f ∗ g = U (Uᵀ f ⊙ Uᵀ g), the convolution theorem taken as the definition. A vector meets every column."""
    return inverse_fourier_transform(basis, (fourier_transform(basis, f).T * fourier_transform(basis, g).T).T)


@compiled_if_eager
def dirichlet_energy(laplacian: Operator, x: Array) -> jax.Array:
    """xᵀ L x of each signal, shape `x.shape[1:]`. For L = D - A it is Σ over edges of w (xᵢ - xⱼ)²."""
    check_square(laplacian)
    x = as_array(x)
    return jnp.sum(x * (laplacian @ x.astype(sum_dtype(x))), axis=0)


@compiled_if_eager
def rayleigh_quotient(laplacian: Operator, x: Array) -> jax.Array:
    """xᵀ L x / xᵀ x, a signal's mean frequency; 0 for the zero signal."""
    x = as_array(x)
    return dirichlet_energy(laplacian, x) * inverse_power(jnp.sum(x.astype(sum_dtype(x)) ** 2, axis=0), 1)


@compiled_if_eager
def _contract(vectors: Array, name: str, x: Array, axis: int) -> jax.Array:
    x = as_array(x)
    check_rows(name, x, vectors.shape[axis], ("nodes", "frequencies")[axis])
    return jnp.tensordot(vectors, x, (axis, 0), precision="highest")
