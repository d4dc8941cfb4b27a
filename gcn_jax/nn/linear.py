"""A dense layer that also takes sparse features."""

from typing import Any

import jax
from flax import linen

from gcn_jax.functional.linear import add_bias, project
from gcn_jax.nn.inputs import glorot, optional_bias


class Linear(linen.Module):
    """X W + b, for dense or sparse features."""

    features: int
    use_bias: bool = True

    @linen.compact
    def __call__(self, x: Any) -> jax.Array:
        x = x[:, None] if len(x.shape) == 1 else x
        weight = self.param("kernel", glorot, (x.shape[-1], self.features))
        return add_bias(project(x, weight), optional_bias(self, self.features))
