"""Models that propagate over many hops apart from their weights: SGC, APPNP and GRAND."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array
from gcn_jax.functional.dropout import project_each
from gcn_jax.functional.inputs import sender_features
from gcn_jax.functional.linear import add_bias, project
from gcn_jax.functional.propagation import consistency_loss, mean_of_powers, personalized_pagerank
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.inputs import operator_of, parameter, zeros
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Model, Traits, memo_key, setting
from gcn_jax.nn.norm import Norm, normalized
from gcn_jax.nn.stack import BLOCK_SETTINGS, Layer, Stack
from gcn_jax.operators.features import dense
from gcn_jax.operators.operator import Operator


class SGC(Stack):
    """Â^order X W + b (Wu et al. 2019)."""

    layers: int = 1
    order: int = setting(2)
    input_dropout: Array = 0.0

    traits = Traits(
        "sgc",
        unused=("hidden", "first_hidden", "layers", "dropout", "residual", "norm", "virtual_node", *BLOCK_SETTINGS),
    )

    @linen.nowrap
    def propagate(self, operator: Operator, x: jax.Array) -> jax.Array:
        return personalized_pagerank(operator, x, self.order, 0)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        x = Linear(layer.features, False, name=layer.name)(x)
        bias = zeros(self, "bias", layer.features) if self.bias else None
        return add_bias(x if operator is None else self.propagate(operator, x), bias)


class APPNP(Stack):
    """An MLP, whose logits then spread by `order` steps of personalised PageRank (Gasteiger et al. 2019)."""

    hidden: int = 64
    order: int = setting(10)
    alpha: Array = setting(0.1, traced=True)

    traits = Traits("appnp", unused=BLOCK_SETTINGS)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        x = Linear(layer.features, self.bias, name=layer.name)(x)
        return personalized_pagerank(operator, x, self.order, self.alpha) if layer.last else x


class GRAND(Model):
    """Consistency training over random propagation (Feng et al. 2020).

    Each of `views` views drops whole nodes' features, averages them over 0 to `order` hops, and goes through a
    two-layer MLP. Training returns (nodes, views, classes) and sows `consistency` times their disagreement as a loss.

    With a `norm`, which precedes both layers, this is the paper's model. Without one, input dropout comes before
    propagation and not after it, so that W can come first too and the propagation runs at the hidden width.
    """

    classes: int
    hidden: int = setting(32)
    dropout: Array = setting(0.5, traced=True)
    input_dropout: Array = setting(0.0, traced=True)
    node_dropout: Array = setting(0.5, traced=True)
    norm: Norm = setting(None)
    order: int = setting(4)
    views: int = setting(2)
    consistency: Array = setting(1.0, traced=True)
    temperature: Array = setting(0.5, traced=True)

    traits = Traits("grand", tasks=("classification",), has_own_loss=True)

    @linen.compact
    def __call__(
        self, graph: GraphsTuple | Operator, x: Any, *, train: bool = False, node_mask: Array | None = None
    ) -> jax.Array:
        operator = operator_of(graph, x, self.prepare, memo_key(self))
        x = sender_features(operator, x)
        weight = parameter(self, "kernel_0", x.shape[-1], self.hidden)

        def propagated(x: jax.Array) -> jax.Array:
            if train:
                x *= Dropout(self.node_dropout)(jnp.ones((x.shape[0], self.views, 1), x.dtype), train=True)
            return mean_of_powers(operator, x, self.order)

        kept = 1 - self.node_dropout  # The paper scales the features at evaluation, and not in training.
        if self.norm:
            x = dense(x)[:, None] if train else dense(x)
            x = propagated((x * kept).astype(x.dtype))
            x = normalized(self.norm, x, name="input_norm_0", train=train, node_mask=node_mask)
            x = project(Dropout(self.input_dropout)(x, train=train), weight)
        elif train:
            copies = jnp.broadcast_to(kept * weight[:, None], (len(weight), self.views, self.hidden))
            x = propagated(project_each(self.make_rng("dropout"), x, copies, self.input_dropout))
        else:
            x = propagated(project(x, kept * weight))
        x = add_bias(x, zeros(self, "bias_0", self.hidden))
        self.sow("intermediates", "embedding", jax.nn.relu(x))
        if self.norm:
            x = normalized(self.norm, jax.nn.relu(x), name="norm_0", train=train, node_mask=node_mask)
        logits = Linear(self.classes, name="layer_1")(Dropout(self.dropout)(x, train=train, relu=not self.norm))
        if train:
            self.sow("losses", "consistency", self.consistency * consistency_loss(logits, self.temperature, node_mask))
        return logits
