"""A spectral filter that is learnt, in a basis of your choice."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import check_choice
from gcn_jax.nn.inputs import operator_of, parameter
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Traits, setting
from gcn_jax.nn.stack import BLOCK_SETTINGS, Layer, Stack
from gcn_jax.operators.adjacency import laplacian
from gcn_jax.operators.operator import Operator, as_array
from gcn_jax.spectral.bases import BASES, polynomial_filter, polynomial_response
from gcn_jax.spectral.filters import Response


class PolynomialFilter(linen.Module):
    """Filters signals by a learnt polynomial of the normalised Laplacian; see `spectral.polynomial_filter`.

    The basis also decides, as its paper does, how the coefficients start, whether they stay non-negative, whether each
    channel has its own, and whether a GraphsTuple gets self-loops.
    """

    order: int = 10
    basis: str = "chebyshev"

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any) -> jax.Array:
        operator = operator_of(graph, x, self.laplacian, (PolynomialFilter, self.basis))
        x = as_array(x)
        basis = BASES[self.basis]
        channels = x.shape[1:][-1:] if basis.per_channel else ()
        initial = np.broadcast_to(basis.initial(np.arange(self.order + 1)), (*channels, self.order + 1)).T
        held = parameter(self, "coefficients", *initial.shape, init=lambda key, shape: jnp.float32(initial))
        return polynomial_filter(operator, x, self._effective(held), self.basis)

    def __post_init__(self) -> None:
        check_choice("The basis of a learnt filter", self.basis, BASES)
        super().__post_init__()

    @linen.nowrap
    def laplacian(self, graph: GraphsTuple) -> Operator:
        """Returns the Laplacian whose eigenvalues the response is a function of."""
        self_loops: Any = BASES[self.basis].self_loops
        return laplacian(graph, self_loops=self_loops, unit_diagonal=True)

    @linen.nowrap
    def response(self, variables: Any) -> Response:
        """Returns the gain as a function of the eigenvalues, with a last axis of channels if they have their own."""
        return polynomial_response(self._effective(variables["params"]["coefficients"]), self.basis)

    @linen.nowrap
    def _effective(self, coefficients: jax.Array) -> jax.Array:
        return jax.nn.relu(coefficients) if BASES[self.basis].non_negative else coefficients


class FilterNet(Stack):
    """An MLP, whose outputs go through a `PolynomialFilter`.

    With the basis "monomial" it is GPR-GNN (Chien et al. 2021), with "bernstein" BernNet (He et al. 2021), with
    "jacobi" and one layer JacobiConv (Wang & Zhang 2022), and with "chebyshev" ChebNetII (He et al. 2022).
    """

    hidden: int = 64
    order: int = setting(10)
    basis: str = setting("chebyshev")

    traits = Traits("filter", unused=BLOCK_SETTINGS)

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return self._unbound_filter().laplacian(graph)

    @linen.nowrap
    def response(self, variables: Any) -> Response:
        """Returns the learnt gain as a function of the eigenvalues of `operator(graph)`."""
        return self._unbound_filter().response({"params": variables["params"]["filter"]})

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        x = Linear(layer.features, self.bias, name=layer.name)(x)
        return PolynomialFilter(self.order, self.basis, name="filter")(operator, x) if layer.last else x

    @linen.nowrap
    def _unbound_filter(self) -> PolynomialFilter:
        return PolynomialFilter(self.order, self.basis, parent=None)
