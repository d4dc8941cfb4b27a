"""The spectral networks of Bruna et al. (2014)."""

import functools
from typing import Any

import jax
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.functional.spectral import spectral_conv
from gcn_jax.nn.inputs import feature_count, glorot_each, operator_of, optional_bias, parameter
from gcn_jax.nn.model import Traits, setting, setting_of
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.adjacency import laplacian
from gcn_jax.spectral.fourier import FourierBasis, fourier_basis


def _lowest(graph: GraphsTuple, frequencies: int) -> FourierBasis:
    if np.size(graph.n_node) > 1:
        raise InputError(
            "A spectral filter's weights belong to the Fourier basis of one graph, so it takes no batch and no "
            "padding. Use ChebConv, which carries over from graph to graph."
        )
    operator = laplacian(graph)
    return fourier_basis(operator, min(frequencies, operator.shape[0]))


class SpectralConv(linen.Module):
    """U diag(θ) Uᵀ x for each pair of channels: a free θ for each frequency, or a cubic spline of `knots` values.

    Takes a `FourierBasis`, or a GraphsTuple, whose lowest `frequencies` it then computes in every call.
    """

    features: int
    frequencies: int = 256
    knots: int | None = None
    use_bias: bool = True
    kernel_init: Any = glorot_each

    @linen.compact
    def __call__(self, graph: GraphsTuple | FourierBasis, x: Any = None) -> jax.Array:
        basis = operator_of(
            graph, x, functools.partial(_lowest, frequencies=self.frequencies), (_lowest, self.frequencies)
        )
        if not isinstance(basis, FourierBasis):
            basis = fourier_basis(basis, min(self.frequencies, basis.shape[0]))
        shape = (self.knots or len(basis.eigenvalues), feature_count(x, basis.shape[0]), self.features)
        kernel = parameter(self, "kernel", *shape, init=self.kernel_init)
        return spectral_conv(basis, x, kernel, optional_bias(self, self.features), spline=bool(self.knots))


class SpectralNet(Stack):
    """A stack of `SpectralConv` with a free coefficient for each frequency."""

    frequencies: int = setting(256)

    traits = Traits("spectral", unused=("edge_dropout",), one_graph=True)

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> FourierBasis:
        return _lowest(graph, self.frequencies)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        knots = setting_of(self, "knots")
        return SpectralConv(layer.features, self.frequencies, knots, self.bias, name=layer.name)(operator, x)


class SplineNet(SpectralNet):
    """A stack of `SpectralConv` whose responses are smooth."""

    knots: int = setting(8)

    traits = Traits("spline", unused=("edge_dropout",), one_graph=True)
