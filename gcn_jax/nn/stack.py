"""The shape that most node models share: dropout, convolution, activation, and again."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array
from gcn_jax.errors import InputError
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.inputs import operator_of
from gcn_jax.operators.adjacency import normalized_adjacency
from gcn_jax.operators.features import as_features


class Layer(NamedTuple):
    """What `Stack.convolve` is told about the layer it makes."""

    name: str
    features: int
    last: bool
    train: bool
    dropout: Array


class Stack(linen.Module):
    """A stack of convolutions. A model is a subclass that defines `convolve`, and `operator` unless that is Â.

    A subclass may also define `propagate(operator, x)`, the part of its first layer that has no weights. Where the
    features are fixed, training computes that once, and the first layer gets it with None for its operator.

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
    one_hop: ClassVar[bool] = False
    """Whether each layer reaches one hop and takes blocks, so that training computes only the rows it needs."""

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Any:
        """What the layers are applied to."""
        return normalized_adjacency(graph)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        raise NotImplementedError

    @property
    def takes_blocks(self) -> bool:
        return self.one_hop

    @property
    def layers_drop_input(self) -> bool:
        """Whether `convolve` applies `layer.dropout` itself."""
        return False

    @linen.compact
    def __call__(self, operators: Any, x: Any, *, train: bool = False, node_mask: Array | None = None) -> jax.Array:
        """Logits, from a GraphsTuple, one operator, or a list with one for each layer."""
        operators = self._one_for_each_layer(operators, x)
        x = x if operators[0] is None else as_features(x, operators[0].shape[1])
        for index, operator in enumerate(operators):
            rate = self.dropout if index or self.input_dropout is None else self.input_dropout
            relu = index > 0 and self.activation == "relu"
            x = getattr(jax.nn, self.activation)(x) if index and not relu else x
            x = Dropout(0 if self.layers_drop_input else rate)(
                x, train=train, ids=getattr(operator, "node_ids", None), relu=relu
            )
            last = index == self.layers - 1
            x = self.convolve(
                operator, x, Layer(f"layer_{index}", self.classes if last else self.hidden, last, train, rate)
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
