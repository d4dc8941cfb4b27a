"""The shape that most node models share: dropout, convolution, activation, and again."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar, NamedTuple

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array, is_zero, to_device
from gcn_jax.errors import InputError
from gcn_jax.functional.dropout import drop_edges
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.inputs import operator_of
from gcn_jax.nn.norm import Norm, normalized
from gcn_jax.operators.adjacency import normalized_adjacency
from gcn_jax.operators.features import as_features
from gcn_jax.operators.halo import Piece


class Layer(NamedTuple):
    """What `Stack.convolve` is told about the layer it makes. `features` is its output width."""

    name: str
    features: int
    last: bool
    train: bool
    dropout: Array


class Resampled(NamedTuple):
    """Under DropEdge, training draws its operator from the graph, and evaluation keeps the whole one."""

    graph: GraphsTuple
    operator: Any


class Directions(NamedTuple):
    """The operator of a graph, and that of the graph with its edges reversed."""

    along: Any
    against: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.along.shape


class Stack(linen.Module):
    """A stack of convolutions. A model is a subclass that defines `convolve`, and `operator` unless that is Â.

    A subclass may also define `propagate(operator, x)`, the part of its first layer that has no weights. Where the
    features are fixed, training computes that once, and the first layer gets it with None for its operator.

    Attributes:
        classes: The output width.
        hidden: The width of the other layers.
        layers: The number of convolutions, named `layer_0`, `layer_1`, ...
        dropout: The rate before every layer but the first. Like the other rates, it may be traced.
        input_dropout: The rate before the first layer; by default `dropout`.
        bias: Whether the layers have biases.
        residual: H' = σ(convolution(H)) + H between hidden layers.
        norm: "layer" or "batch" normalisation before each activation. Batch statistics count only `node_mask`.
        edge_dropout: DropEdge: the share of edges left out of each training step's operator. Needs a GraphsTuple.
        both_directions: Each layer is the mean of two convolutions, along the edges and, as `reverse_layer_0` and so
            on, against them (Rossi et al. 2023). Needs a GraphsTuple.
        first_hidden: The width of the first layer, if it is not `hidden`.
    """

    classes: int
    hidden: int = 16
    layers: int = 2
    dropout: Array = 0.5
    input_dropout: Array | None = None
    bias: bool = True
    residual: bool = False
    norm: Norm = None
    edge_dropout: Array = 0.0
    both_directions: bool | None = field(default=None, kw_only=True)
    first_hidden: int | None = field(default=None, kw_only=True)

    known_as: ClassVar[str]
    """The name that `--model` takes, for a model that `gcn_jax.nn` exports."""
    activation: ClassVar[str] = "relu"
    one_hop: ClassVar[bool] = False
    """Whether each layer reaches one hop and takes blocks, so that training computes only the rows it needs."""
    idle: ClassVar[tuple[str, ...]] = ()
    """The fields that have no effect on this model."""
    takes_edge_features: ClassVar[bool] = False
    """Whether `operator` is given `graph.edges` when that is a matrix."""

    @property
    def neighborhood(self) -> dict[str, Any]:
        """The options of `normalized_adjacency` that make `operator`, which lets a sampler do without building it."""
        return {}

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Any:
        """What the layers are applied to. Under DropEdge, `graph` is the adjacency operator of the edges left."""
        return normalized_adjacency(graph, **self.neighborhood)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        raise NotImplementedError

    @linen.nowrap
    def prepare(self, graph: GraphsTuple) -> Any:
        """What to call the model with again and again, in place of the graph."""
        operator = self._operators(graph)
        return operator if is_zero(self.edge_dropout) else Resampled(to_device(graph._replace(nodes=None)), operator)

    @property
    def takes_blocks(self) -> bool:
        return self.one_hop and self.norm != "batch" and is_zero(self.edge_dropout) and not self.both_directions

    @property
    def can_sample(self) -> bool:
        """Whether the layers take blocks, and no subclass has replaced the `operator` that `neighborhood` describes."""
        latest = next(vars(kind) for kind in type(self).__mro__ if {"neighborhood", "operator"} & vars(kind).keys())
        return self.takes_blocks and "neighborhood" in latest

    @property
    def layers_drop_input(self) -> bool:
        """Whether `convolve` applies `layer.dropout` itself."""
        return False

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
        """Logits, from a GraphsTuple, one operator, or a list with one for each layer.

        With `only_layer`, that layer's output in evaluation, from its block and the output of the layer before.
        """
        if only_layer is not None:
            out = self._layer(only_layer, operators, as_features(x, operators.shape[1]), False, 0.0, None)
            return out if only_layer == self.layers - 1 else self._activated(only_layer, out, x)
        operators = self._one_for_each_layer(operators, x, train)
        x = x if operators[0] is None else as_features(x, operators[0].shape[1])
        relu = self.activation == "relu" and not self.residual  # Left to the next dropout, which fuses it.
        for index, operator in enumerate(operators):
            last, fused = index == self.layers - 1, relu and index > 0
            if index and last:
                self.sow("intermediates", "embedding", jax.nn.relu(x) if relu else x)
            if isinstance(operator, Piece):  # The features come with their halo.
                x, operator = operator.with_halo(x) if index else x, operator.block
            rate = self.dropout if index or self.input_dropout is None else self.input_dropout
            ids = getattr(operator, "node_ids", None)
            dropped = Dropout(0 if self.layers_drop_input else rate)(x, train=train, ids=ids, relu=fused)
            out = self._layer(index, operator, dropped, train, rate, node_mask)
            x = out if last or relu else self._activated(index, out, x)
        return x

    def _layer(self, index: int, operator: Any, x: Any, train: bool, rate: Array, node_mask: Array | None) -> jax.Array:
        last, hidden = index == self.layers - 1, self.hidden if index else self.first_hidden or self.hidden
        layer = Layer(f"layer_{index}", self.classes if last else hidden, last, train, rate)
        x = self._convolve_both(operator, x, layer) if self.both_directions else self.convolve(operator, x, layer)
        return x if last else normalized(self.norm, x, name=f"norm_{index}", train=train, node_mask=node_mask)

    def _activated(self, index: int, out: jax.Array, x: Any) -> jax.Array:
        out = getattr(jax.nn, self.activation)(out)
        return out + x[: len(out)] if self.residual and index and x.shape[1:] == out.shape[1:] else out

    @linen.nowrap
    def _operators(self, graph: Any) -> Any:
        if not self.both_directions:
            return self.operator(graph)
        is_graph = isinstance(graph, GraphsTuple)
        reverse = graph._replace(senders=graph.receivers, receivers=graph.senders) if is_graph else graph.T
        return Directions(self.operator(graph), self.operator(reverse))

    def _convolve_both(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        if not isinstance(operator, Directions):
            raise InputError("both_directions needs the GraphsTuple, or model.prepare(graph), and not an operator.")
        reverse = layer._replace(name=f"reverse_{layer.name}")
        return (self.convolve(operator.along, x, layer) + self.convolve(operator.against, x, reverse)) / 2

    def _one_for_each_layer(self, operators: Any, x: Any, train: bool) -> Sequence[Any]:
        if self.layers < 1:
            raise InputError(f"layers is {self.layers}; a model needs at least 1.")
        if isinstance(operators, GraphsTuple):
            operators = operator_of(operators, x, self.prepare)
        if train and not is_zero(self.edge_dropout):
            if not isinstance(operators, Resampled):
                raise InputError("edge_dropout needs the GraphsTuple, or model.prepare(graph), and not an operator.")
            key, count = self.make_rng("dropout"), operators.operator.shape[0]
            operators = self._operators(drop_edges(key, operators.graph, self.edge_dropout, num_nodes=count))
        operators = operators.operator if isinstance(operators, Resampled) else operators
        if type(operators) not in (list, tuple):
            return [operators] * self.layers
        if len(operators) != self.layers:
            raise InputError(f"The model has {self.layers} layers, but was given {len(operators)} operators.")
        return operators
