"""Layers and models whose filters are polynomials of the Laplacian."""

import functools
from typing import Any

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import InputError, check_choice
from gcn_jax.functional.polynomial import cheb_conv, joined_terms, poly_conv
from gcn_jax.nn.inputs import feature_count, glorot_each, operator_of, optional_bias, parameter
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Traits, setting
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.adjacency import laplacian, normalized_adjacency
from gcn_jax.operators.edge_list import SelfLoops
from gcn_jax.spectral.polynomials import scaled_laplacian

papers_laplacian = functools.partial(laplacian, unit_diagonal=True)


class PolyConv(linen.Module):
    """Σ Lᵏ X W_k + b for k up to `order`. Takes a GraphsTuple, for L = I - D^-½ A D^-½, or any square operator."""

    features: int
    order: int = 2
    use_bias: bool = True
    kernel_init: Any = glorot_each

    @linen.compact
    def __call__(self, graph: Any, x: Any = None) -> jax.Array:
        operator = operator_of(graph, x, papers_laplacian)
        return poly_conv(operator, x, *_weights(self, feature_count(x, operator.shape[1])))


class ChebConv(linen.Module):
    """Σ T_k(L̃) X W_k + b for k up to `order`, which is K hops and K + 1 terms (Defferrard et al. 2016).

    Takes a GraphsTuple, a Laplacian, or, quickest, `spectral.scaled_laplacian(...)`. Unless given, λmax is computed
    for each graph of a batch.
    """

    features: int
    order: int = 2
    lambda_max: float | None = None
    use_bias: bool = True
    kernel_init: Any = glorot_each

    @linen.compact
    def __call__(self, graph: Any, x: Any = None) -> jax.Array:
        operator = operator_of(graph, x, _scaled_laplacian if self.lambda_max is None else papers_laplacian)
        return cheb_conv(operator, x, *_weights(self, feature_count(x, operator.shape[1])), lambda_max=self.lambda_max)


def _scaled_laplacian(graph: GraphsTuple) -> Any:
    return scaled_laplacian(papers_laplacian(graph))


def _weights(layer: PolyConv | ChebConv, features: int) -> tuple[jax.Array, jax.Array | None]:
    if layer.order < 0:
        raise InputError(f"order is {layer.order}; it must be at least 0.")
    kernel = parameter(layer, "kernel", layer.order + 1, features, layer.features, init=layer.kernel_init)
    return kernel, optional_bias(layer, layer.features)


class PolyNet(Stack):
    """A stack of `PolyConv`, in powers of I - L, or with the `basis` "laplacian" in powers of L.

    Both span the same filters. Each power of L is a high-pass filter, so in that basis smoothing is hard to learn.
    """

    order: int = setting(2)
    self_loops: SelfLoops = setting("remove")
    basis: str = setting("monomial", kw_only=True)

    traits = Traits("poly")

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Any:
        check_choice("The basis of poly", self.basis, ("monomial", "laplacian"))
        build = normalized_adjacency if self.basis == "monomial" else papers_laplacian
        return build(graph, self_loops=self.self_loops)

    @linen.nowrap
    def propagate(self, operator: Any, x: jax.Array) -> jax.Array:
        return joined_terms(operator, x, self.order)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        if operator is None:
            return Linear(layer.features, self.bias, self.order + 1, name=layer.name)(x)
        return self.filter(layer)(operator, x)

    def filter(self, layer: Layer) -> linen.Module:
        return PolyConv(layer.features, self.order, self.bias, name=layer.name)


class ChebNet(PolyNet):
    """A stack of `ChebConv`."""

    lambda_max: float | None = setting(None)

    traits = Traits("cheb", unused=("basis",))

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Any:
        return scaled_laplacian(papers_laplacian(graph, self_loops=self.self_loops), self.lambda_max)

    def filter(self, layer: Layer) -> linen.Module:
        return ChebConv(layer.features, self.order, use_bias=self.bias, name=layer.name)
