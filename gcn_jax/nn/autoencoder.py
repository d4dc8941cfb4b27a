"""The graph autoencoders of Kipf & Welling (2016). A link's logit is the dot product of its ends' embeddings."""

from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array
from gcn_jax.nn.gcn import GCN
from gcn_jax.nn.model import Traits
from gcn_jax.nn.stack import Layer


class GAE(GCN):
    """A GCN whose `classes` outputs are the embedding."""

    hidden: int = 32
    dropout: Array = 0.0
    bias: bool = False

    traits = Traits("gae", tasks=("link",))


class VGAE(GAE):
    """In training, draws the embedding from a learnt normal, and sows its divergence from N(0, I) as a loss."""

    traits = Traits("vgae", tasks=("link",), has_own_loss=True, unused=("linear_residual", "jumping", "output_layer"))

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        mean = super().convolve(operator, x, layer)
        if not (layer.last and (layer.train or self.is_initializing())):
            return mean
        log_deviation = super().convolve(operator, x, layer._replace(name=f"deviation_{self.layers - 1}"))
        if not layer.train:
            return mean
        deviation = jnp.exp(log_deviation)
        divergence = jnp.sum((mean**2 + deviation**2 - 1) / 2 - log_deviation, dtype=jnp.float32)
        self.sow("losses", "divergence", divergence / float(len(mean)) ** 2)
        return mean + deviation * jax.random.normal(self.make_rng("dropout"), mean.shape, mean.dtype)
