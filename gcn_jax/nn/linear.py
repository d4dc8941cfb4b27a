"""A dense layer that also takes sparse features."""

from typing import Any

import jax
from flax import linen

from gcn_jax.functional.linear import project
from gcn_jax.nn.inputs import optional_bias, parameter


class Linear(linen.Module):
    """X W + b. With `terms`, X is that many matrices side by side, and the kernel is (terms, features in, out)."""

    features: int
    use_bias: bool = True
    terms: int | None = None

    @linen.compact
    def __call__(self, x: Any) -> jax.Array:
        x = x[:, None] if len(x.shape) == 1 else x
        inputs = (self.terms, x.shape[-1] // self.terms) if self.terms else (x.shape[-1],)
        weight = parameter(self, "kernel", *inputs, self.features)
        return project(x, weight.reshape(-1, self.features), optional_bias(self, self.features))
