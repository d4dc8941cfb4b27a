"""A Laplacian's lowest eigenpairs, on the host and in float64."""

import math
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.memory import available_bytes
from gcn_jax.operators.features import to_scipy
from gcn_jax.operators.operator import Operator
from gcn_jax.spectral.bounds import bounds
from gcn_jax.spectral.polynomials import ScaledLaplacian
from gcn_jax.threads import cores

DENSE_NODES = 1200
MOST_ROUNDS = 300
MOST_DEGREE = 4096


def check_fits(count: int, k: int) -> None:
    needed = 8 * count * (4 * count if _is_dense(count, k) else 8 * _block_size(k))
    if needed > (available := available_bytes()):
        raise InputError(
            f"{k:,} eigenvectors of {count:,} nodes need about {needed / 1e9:,.0f} GB, and {available / 1e9:.0f} GB "
            "are free. Ask for fewer with fourier_basis(laplacian, k=...), or filter without a basis, by "
            "filter_signal(..., order=30) or ChebConv."
        )


def lowest_eigenpairs(laplacian: Operator, k: int) -> tuple[np.ndarray, np.ndarray]:
    if _is_dense(laplacian.shape[0], k):
        values, vectors = np.linalg.eigh(to_scipy(laplacian).astype(float).toarray())
    else:
        cpu = jax.devices("cpu")[0]
        with _fewer_blas_threads(), jax.enable_x64(), jax.ensure_compile_time_eval(), jax.default_device(cpu):
            values, vectors = _filtered_iteration(jax.device_put(laplacian, cpu), k)
    return values[:k], vectors[:, :k]


def _fewer_blas_threads() -> AbstractContextManager[Any]:
    """NumPy, SciPy and XLA have a pool each, and idle BLAS threads spin on the cores that the others need."""
    import scipy.linalg  # noqa: F401  Only a loaded library can be limited.
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController().select(user_api="blas")
    return pools.limit(limits=min([max(cores() // 3, 1), *(pool["num_threads"] for pool in pools.info())]))


def _block_size(k: int) -> int:
    return k + max(k // 4, 16)


def _is_dense(count: int, k: int) -> bool:
    return count <= max(DENSE_NODES, 4 * _block_size(k))


def _filtered_iteration(laplacian: Operator, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Chebyshev-filtered subspace iteration (Zhou et al. 2006).

    A whole block of vectors converges at once, so repeated eigenvalues, which graphs are full of and which
    Lanczos solvers drop, come out with their full multiplicity.
    """
    import scipy.linalg

    found = bounds(laplacian)
    bottom, top = float(np.min(found.low)), float(np.max(found.high))
    vectors = np.random.default_rng(0).normal(size=(laplacian.shape[0], _block_size(k)))
    for _ in range(MOST_ROUNDS):
        vectors = np.ascontiguousarray(scipy.linalg.qr(vectors, mode="economic", check_finite=False)[0])
        images = np.asarray(laplacian @ vectors)
        values, rotation = np.linalg.eigh(vectors.T @ images)
        vectors = vectors @ rotation
        residual = np.linalg.norm(images @ rotation[:, :k] - vectors[:, :k] * values[:k], axis=0).max()
        # The floor is the rounding of an operator that was stored in float32.
        if residual <= 1e-5 * (values[-1] - bottom) + 2e-7 * (top - bottom):
            return values, vectors
        # T_degree stays within 1 on [cut, top], and grows to about e^26 at the bottom of the spectrum.
        # The residual keeps the cut clear of an eigenvalue that fills the whole block, as 0 does with many components.
        margin = max(0.01 * abs(values[k - 1]), residual)
        cut = min(max(values[-1], values[k - 1] + margin), top - 0.01 * (top - bottom))
        growth = math.acosh(1 + 2 * max(cut - bottom, 1e-12 * top) / (top - cut))
        scaled = ScaledLaplacian(laplacian, 2 / (top - cut), (top + cut) / (top - cut))
        vectors = np.asarray(_even_chebyshev(scaled, max(round(min(26 / growth, MOST_DEGREE) / 2), 1), vectors))
    raise InputError(f"The lowest {k} eigenvectors did not converge; try another k, or filter_signal(..., order=30).")


@jax.jit
def _even_chebyshev(scaled: ScaledLaplacian, half_degree: int, x: jax.Array) -> jax.Array:
    """T_degree x, from one compilation for every degree."""

    def two_steps(_: int, terms: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        odd = 2 * (scaled @ terms[1]) - terms[0]
        return odd, 2 * (scaled @ odd) - terms[1]

    return jax.lax.fori_loop(0, half_degree, two_steps, (scaled @ x, x))[1]  # T₋₁ is T₁.
