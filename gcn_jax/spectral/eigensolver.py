"""A Laplacian's lowest eigenpairs, on the host and in float64."""

import math

import jax
import numpy as np
import psutil

from gcn_jax.errors import InputError
from gcn_jax.operators.features import to_scipy
from gcn_jax.operators.operator import Operator
from gcn_jax.spectral.bounds import bounds
from gcn_jax.spectral.polynomials import ScaledLaplacian, chebyshev_series

DENSE_NODES = 1200
MOST_ROUNDS = 300
MOST_DEGREE = 4096


def check_fits(count: int, k: int) -> None:
    needed = 8 * count * (4 * count if _is_dense(count, k) else 8 * _block_size(k))
    if needed > (available := psutil.virtual_memory().available):
        raise InputError(
            f"{k:,} eigenvectors of {count:,} nodes need about {needed / 1e9:,.0f} GB, and {available / 1e9:.0f} GB "
            "are free. Ask for fewer with fourier_basis(laplacian, k=...), or filter without a basis, by "
            "filter_signal(..., order=30) or ChebConv."
        )


def lowest_eigenpairs(laplacian: Operator, k: int) -> tuple[np.ndarray, np.ndarray]:
    if _is_dense(laplacian.shape[0], k):
        values, vectors = np.linalg.eigh(to_scipy(laplacian).astype(float).toarray())
    else:
        with jax.enable_x64(), jax.ensure_compile_time_eval(), jax.default_device(jax.devices("cpu")[0]):
            values, vectors = _filtered_iteration(jax.device_put(laplacian, jax.devices("cpu")[0]), k)
    return values[:k], vectors[:, :k]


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
        # T_degree stays within 1 on [cut, top], and grows to about e^16 at the bottom of the spectrum.
        cut = min(max(values[-1], values[k - 1] + 0.01 * abs(values[k - 1])), top - 0.01 * (top - bottom))
        growth = math.acosh(1 + 2 * max(cut - bottom, 1e-12 * top) / (top - cut))
        degree = min(2 ** max(round(math.log2(16 / growth)), 1), MOST_DEGREE)  # Powers of two compile few times.
        scaled = ScaledLaplacian(laplacian, 2 / (top - cut), (top + cut) / (top - cut))
        vectors = np.asarray(chebyshev_series(scaled, np.eye(1, degree + 1, degree)[0], vectors))
    raise InputError(f"The lowest {k} eigenvectors did not converge; try another k, or filter_signal(..., order=30).")
