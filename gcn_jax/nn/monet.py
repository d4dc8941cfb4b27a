"""MoNet's layer and model."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.functional.inputs import entry_features
from gcn_jax.functional.patch import degree_coordinates, monet_conv
from gcn_jax.nn.inputs import feature_count, operator_of, optional_bias, parameter, zeros
from gcn_jax.nn.model import Traits, setting
from gcn_jax.nn.stack import NEEDS_TWO_LAYERS, Layer, Stack
from gcn_jax.operators.adjacency import adjacency
from gcn_jax.operators.operator import Operator


class Gaussians(linen.Module):
    """The learnt kernels. With `dimensions`, they lie over tanh(P u + b) and not over u itself."""

    kernels: int
    dimensions: int | None = None

    @linen.compact
    def __call__(self, u: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        if self.dimensions:
            matrix = parameter(self, "projection", u.shape[1], self.dimensions)
            shift = zeros(self, "shift", self.dimensions)
            u = jnp.tanh(sum(column * row[:, None] for column, row in zip(u.T, matrix, strict=True)) + shift[:, None]).T
        shape = self.kernels, u.shape[1]
        return (
            u,
            parameter(self, "means", *shape),
            parameter(self, "inverse_widths", *shape, init=linen.initializers.ones),
        )


def _with_degrees(graph: GraphsTuple) -> Operator:
    return degree_coordinates(adjacency(graph, self_loops="fill"))


class MoNetConv(linen.Module):
    """Σ_k Σ_j w_k(u_ij) h_j W_k + b with learnt Gaussians w; see `functional.monet_conv`.

    By default u = tanh(P (degree_i^-½, degree_j^-½) + b), in `dimensions` dimensions, with self-loops filled in.
    Given `coordinates`, (edges, dimensions), u is those, and a GraphsTuple's edges are taken as they are.
    `gaussians` lets several layers share their kernels.
    """

    features: int
    kernels: int = 3
    dimensions: int = 2
    normalize: bool = False
    use_bias: bool = True
    gaussians: Gaussians | None = None

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None, *, coordinates: Any = None) -> jax.Array:
        by_degree = coordinates is None
        operator = operator_of(graph, x, _with_degrees if by_degree else adjacency)
        if by_degree and operator.edge_features is None:
            if operator.node_ids is not None:
                raise InputError("A block does not tell the graph's degrees; cut it from degree_coordinates(operator).")
            operator = degree_coordinates(operator)
        gaussians = self.gaussians or Gaussians(
            self.kernels, self.dimensions if by_degree else None, name="own_gaussians"
        )
        u, means, inverse_widths = gaussians(entry_features(operator, coordinates))
        kernel = parameter(self, "kernel", len(means), feature_count(x, operator.shape[1]), self.features)
        bias = optional_bias(self, self.features)
        return monet_conv(operator.with_features(u), x, kernel, means, inverse_widths, bias, normalize=self.normalize)


class MoNet(Stack):
    """A stack of `MoNetConv` over degrees. With `share_kernels`, all layers have the same Gaussians."""

    kernels: int = setting(3)
    normalize_kernels: bool = setting(True)
    share_kernels: bool = setting(False)

    traits = Traits("monet")
    one_hop = True

    def setup(self) -> None:
        self.gaussians = Gaussians(self.kernels, 2) if self.share_kernels else None

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        reasons = super().ineffective_settings()
        return reasons | {"share_kernels": NEEDS_TWO_LAYERS} if self.layers == 1 else reasons

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return _with_degrees(graph)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return MoNetConv(
            layer.features, self.kernels, 2, self.normalize_kernels, self.bias, self.gaussians, name=layer.name
        )(operator, x)
