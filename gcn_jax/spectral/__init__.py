"""The graph Fourier toolkit. Signals have the node axis first."""

from gcn_jax.spectral.bases import polynomial_filter, polynomial_response
from gcn_jax.spectral.bounds import lambda_max
from gcn_jax.spectral.coarsening import graclus, max_pool
from gcn_jax.spectral.encodings import laplacian_encoding, random_walk_encoding
from gcn_jax.spectral.filters import band_pass, filter_signal, heat, high_pass, low_pass
from gcn_jax.spectral.fourier import (
    FourierBasis,
    convolve,
    dirichlet_energy,
    fourier_basis,
    fourier_transform,
    inverse_fourier_transform,
    rayleigh_quotient,
)
from gcn_jax.spectral.polynomials import scaled_laplacian

__all__ = [
    "FourierBasis",
    "band_pass",
    "convolve",
    "dirichlet_energy",
    "filter_signal",
    "fourier_basis",
    "fourier_transform",
    "graclus",
    "heat",
    "high_pass",
    "inverse_fourier_transform",
    "lambda_max",
    "laplacian_encoding",
    "low_pass",
    "max_pool",
    "polynomial_filter",
    "polynomial_response",
    "random_walk_encoding",
    "rayleigh_quotient",
    "scaled_laplacian",
]
