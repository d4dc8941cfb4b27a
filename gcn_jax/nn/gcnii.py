"""GCNII (Chen et al. 2020)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array
from gcn_jax.functional.dropout import dropout
from gcn_jax.functional.inputs import sender_features
from gcn_jax.functional.linear import project
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.inputs import operator_of
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Model, Traits, memo_key, setting
from gcn_jax.operators.operator import Operator


class GCNII(Model):
    """H ← ReLU(((1 - α) Â H + α H₀)((1 - β) I + β W)), `layers` times, with β = ln(`strength` / layer + 1).

    A dense layer, `layer_0`, makes H₀, and another, `layer_2`, the logits. The W are stacked in `kernels_1` and run
    in a loop, so depth costs no compilation.
    """

    classes: int
    hidden: int = setting(64)
    layers: int = setting(8)
    dropout: Array = setting(0.5, traced=True)
    input_dropout: Array | None = setting(None, traced=True)
    alpha: Array = setting(0.1, traced=True)
    strength: Array = setting(0.5, traced=True)

    traits = Traits("gcnii")

    @linen.compact
    def __call__(
        self, graph: GraphsTuple | Operator, x: Any, *, train: bool = False, node_mask: Array | None = None
    ) -> jax.Array:
        operator = operator_of(graph, x, self.prepare, memo_key(self))
        x = Dropout(self.dropout if self.input_dropout is None else self.input_dropout)(
            sender_features(operator, x), train=train
        )
        first = Linear(self.hidden, name="layer_0")(x)
        initial, limit = self.alpha * jax.nn.relu(first), self.hidden**-0.5
        kernels = self.param(
            "kernels_1", jax.random.uniform, (self.layers, self.hidden, self.hidden), jnp.float32, -limit, limit
        )
        beta = jnp.log(self.strength / jnp.arange(1, self.layers + 1) + 1)[:, None, None]

        def layer(x: jax.Array, own: Any) -> tuple[jax.Array, None]:
            matrix, key = own
            x = dropout(key, x, self.dropout, relu=True) if train else jax.nn.relu(x)
            return project((1 - self.alpha) * (operator @ x) + initial, matrix).astype(first.dtype), None

        keys = jax.random.split(self.make_rng("dropout"), self.layers) if train else None
        x = jax.lax.scan(layer, first, ((1 - beta) * jnp.eye(self.hidden) + beta * kernels, keys))[0]
        self.sow("intermediates", "embedding", jax.nn.relu(x))
        return Linear(self.classes, name="layer_2")(Dropout(self.dropout)(x, train=train, relu=True))
