"""What turns a model of nodes into one of whole graphs, of numbers in their own units, or of probed embeddings."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array, sum_dtype
from gcn_jax.functional.probe import through_probe
from gcn_jax.functional.readout import Readout, readout
from gcn_jax.functional.sage import l2_normalize
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.norm import normalized


class Predictor(linen.Module):
    """A node model with a head. The weights of both lie side by side, under their own names.

    Attributes:
        body: Called as `body(operators, x, train=...)`.
        classes: The output width.
        readout: For whole graphs: the body's norm, ReLU, this readout, the body's dropout, and a linear layer.
            The model then takes a GraphsTuple, or (operators, n_node).
        rescaled: Whether outputs are multiplied by the variable `targets/scale`, and moved by `targets/mean`.
        probed: Whether the body's rows are scaled to length 1, and then go through the variables `probe`, if any.
    """

    body: linen.Module
    classes: int
    readout: Readout | None = None
    rescaled: bool = False
    probed: bool = False

    def setup(self) -> None:
        linen.share_scope(self, self.body)

    @linen.compact
    def __call__(
        self,
        operators: Any,
        x: Any,
        *,
        train: bool = False,
        node_mask: Array | None = None,
        only_layer: int | None = None,
    ) -> jax.Array:
        if self.readout:
            operators, n_node = (operators, operators.n_node) if isinstance(operators, GraphsTuple) else operators
        options = {"node_mask": node_mask, "only_layer": only_layer}
        x = self.body(
            operators, x, train=train, **{name: value for name, value in options.items() if value is not None}
        )
        if only_layer is not None and only_layer < self.body.layers - 1:
            return x
        if self.probed:
            self.sow("intermediates", "embedding", x := l2_normalize(x))
            if self.has_variable("probe", "kernel"):
                x = through_probe(self.variables["probe"], x)
        if self.readout:
            norm: Any = getattr(self.body, "norm", None)
            x = normalized(
                norm if norm in ("layer", "batch") else None, x, name="head_norm", train=train, node_mask=node_mask
            )
            x = readout(jax.nn.relu(x), n_node, self.readout)
            self.sow("intermediates", "embedding", x)
            x = Linear(self.classes, name="head")(
                Dropout(getattr(self.body, "dropout", 0.0), name="head_dropout")(x, train=train)
            )
        if self.rescaled:
            mean = self.variable("targets", "mean", jnp.zeros, self.classes)
            x = x.astype(sum_dtype(x)) * self.variable("targets", "scale", jnp.ones, self.classes).value + mean.value
        return x
