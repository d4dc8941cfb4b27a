"""Layer and batch normalisation, which leave padding out."""

from typing import Literal

import jax
import jax.numpy as jnp
from flax import linen

from gcn_jax.arrays import Array
from gcn_jax.errors import check_choice
from gcn_jax.functional.norm import Moments, Normalizer, batch_moments, epilogue
from gcn_jax.nn.inputs import parameter, zeros

Norm = Literal["layer", "batch"] | None
MOMENTUM = 0.9


class _Normalizer(linen.Module):
    """It has the variables of Flax's `LayerNorm` or `BatchNorm`."""

    kind: Norm

    @linen.compact
    def __call__(self, x: jax.Array, train: bool, node_mask: Array | None) -> Normalizer:
        width = x.shape[-1]
        norm = Normalizer(parameter(self, "scale", width, init=linen.initializers.ones), zeros(self, "bias", width))
        if self.kind == "layer":
            return norm
        mean = self.variable("batch_stats", "mean", jnp.zeros, width, jnp.float32)
        variance = self.variable("batch_stats", "var", jnp.ones, width, jnp.float32)
        if not train:
            return norm._replace(moments=Moments(mean.value, variance.value))
        moments = batch_moments(x, node_mask)
        if not self.is_initializing():
            mean.value = MOMENTUM * mean.value + (1 - MOMENTUM) * moments.mean
            variance.value = MOMENTUM * variance.value + (1 - MOMENTUM) * moments.variance
        return norm._replace(moments=moments)


def normalized(
    kind: Norm,
    x: jax.Array,
    *,
    name: str,
    train: bool,
    node_mask: Array | None,
    activation: str | None = None,
    residual: jax.Array | None = None,
) -> jax.Array:
    """Returns activation(norm(x)) + residual; see `functional.norm.epilogue`."""
    check_choice("norm", kind, ("layer", "batch", None))
    if kind is None and residual is None:
        return getattr(jax.nn, activation)(x) if activation else x
    return epilogue(x, _Normalizer(kind, name=name)(x, train, node_mask) if kind else None, activation, residual)
