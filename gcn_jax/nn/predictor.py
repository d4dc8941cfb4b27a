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
from gcn_jax.nn.inputs import accepts
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Model, setting_of
from gcn_jax.nn.norm import Norm, normalized
from gcn_jax.nn.promises import prepare_graph


class Predictor(linen.Module):
    """A node model with a head. The weights of both lie side by side, under their own names.

    Attributes:
        body: Called as `body(operators, x, train=...)`.
        classes: The output width.
        readout: For whole graphs: a norm, ReLU, this readout, dropout, and a linear layer. The norm and the dropout
            rate are the body's settings. The model then takes a GraphsTuple, or (operators, n_node).
        rescaled: Whether outputs are multiplied by the variable `targets/scale`, and moved by `targets/mean`.
        probed: Whether the body's rows are scaled to length 1, and then go through the variables `probe`, if any.
        norm: The norm before the readout, for a body that does not take that setting.
    """

    body: linen.Module
    classes: int
    readout: Readout | None = None
    rescaled: bool = False
    probed: bool = False
    norm: Norm = None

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
        input_row: jax.ShapeDtypeStruct | None = None,
    ) -> jax.Array:
        if self.readout and isinstance(operators, GraphsTuple):
            n_node = operators.n_node
        elif self.readout:
            operators, n_node = operators
        if isinstance(operators, GraphsTuple) and not isinstance(self.body, Model):
            operators = prepare_graph(self.body, operators)
        options: dict[str, Any] = {}
        if node_mask is not None and accepts(self.body, "node_mask"):
            options["node_mask"] = node_mask
        if only_layer is not None:
            options |= {"only_layer": only_layer, "input_row": input_row}
        x = self.body(operators, x, train=train, **options)
        if only_layer is not None and only_layer < self.body.layers - 1:
            return x
        if self.probed:
            x = l2_normalize(x)
            self.sow("intermediates", "embedding", x)
            if self.has_variable("probe", "kernel"):
                x = through_probe(self.variables["probe"], x)
        if self.readout:
            norm = setting_of(self.body, "norm", self.norm)
            x = normalized(norm, x, name="head_norm", train=train, node_mask=node_mask, activation="relu")
            x = readout(x, n_node, self.readout)
            self.sow("intermediates", "embedding", x)
            x = Dropout(setting_of(self.body, "dropout", 0.0), name="head_dropout")(x, train=train)
            x = Linear(self.classes, name="head")(x)
        if self.rescaled:
            mean = self.variable("targets", "mean", jnp.zeros, self.classes)
            scale = self.variable("targets", "scale", jnp.ones, self.classes)
            x = x.astype(sum_dtype(x)) * scale.value + mean.value
        return x
