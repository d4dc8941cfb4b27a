"""The shape that most node models share: dropout, convolution, activation, and again."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array
from gcn_jax.errors import InputError
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.inputs import operator_of
from gcn_jax.operators.adjacency import normalized_adjacency
from gcn_jax.operators.features import as_features


class Stack(linen.Module):
    """A stack of convolutions. A model is a subclass that defines `convolve`, and `operator` unless that is Â.

    Attributes:
        classes: The output width.
        hidden: The width of the other layers.
        layers: The number of convolutions, named `layer_0`, `layer_1`, ...
        dropout: The rate before every layer but the first; may be traced.
        input_dropout: The rate before the first layer; by default `dropout`.
        bias: Whether the layers have biases.
    """

    classes: int
    hidden: int = 16
    layers: int = 2
    dropout: Array = 0.5
    input_dropout: Array | None = None
    bias: bool = True

    activation: ClassVar[str] = "relu"
    propagates_first: ClassVar[bool] = False
    """Whether the first layer also takes None for its operator, with Â X, computed once, for its features."""

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Any:
        """What the layers are applied to."""
        return normalized_adjacency(graph)

    @property
    def hops(self) -> int | None:
        """Set to `layers` if each reaches one hop, so that training may give them blocks of just the rows it needs."""
        return None

    def convolve(self, operator: Any, x: Any, features: int, *, name: str, last: bool, train: bool) -> jax.Array:
        raise NotImplementedError

    @linen.compact
    def __call__(self, operators: Any, x: Any, *, train: bool = False, node_mask: Array | None = None) -> jax.Array:
        """Logits, from a GraphsTuple, one operator, or a list with one for each layer."""
        operators = self._one_for_each_layer(operators, x)
        x = x if operators[0] is None else as_features(x, operators[0].shape[1])
        for index, operator in enumerate(operators):
            rate = self.dropout if index or self.input_dropout is None else self.input_dropout
            relu = index > 0 and self.activation == "relu"
            x = getattr(jax.nn, self.activation)(x) if index and not relu else x
            x = Dropout(rate)(x, train=train, ids=getattr(operator, "node_ids", None), relu=relu)
            last = index == self.layers - 1
            x = self.convolve(
                operator, x, self.classes if last else self.hidden, name=f"layer_{index}", last=last, train=train
            )
        return x

    @linen.nowrap
    def _one_for_each_layer(self, operators: Any, x: Any) -> Sequence[Any]:
        if self.layers < 1:
            raise InputError(f"layers is {self.layers}; a model needs at least 1.")
        if type(operators) not in (list, tuple):
            return [operator_of(operators, x, self.operator)] * self.layers
        if len(operators) != self.layers:
            raise InputError(f"The model has {self.layers} layers, but was given {len(operators)} operators.")
        return operators
