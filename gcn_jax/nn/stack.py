"""The shape that most node models share: dropout, convolution, activation, and again."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import Array, is_integer, is_zero, namespace, to_device
from gcn_jax.errors import InputError
from gcn_jax.functional.dropout import drop_edges
from gcn_jax.graph.checks import count_nodes
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.inputs import operator_of
from gcn_jax.nn.model import Model, setting, traits_of, visible_graph
from gcn_jax.nn.norm import Norm, normalized
from gcn_jax.operators.adjacency import operator_with_features
from gcn_jax.operators.features import as_features
from gcn_jax.operators.halo import Shard
from gcn_jax.operators.operator import Operator
from gcn_jax.spectral.fourier import FourierBasis
from gcn_jax.trees import Static

NEEDS_TWO_LAYERS = "there is no hidden layer; raise layers"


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


class _SharedTuple(tuple):
    pass


class _SharedList(list):
    pass


jax.tree_util.register_pytree_node(
    _SharedTuple, lambda items: (tuple(items), None), lambda _, items: _SharedTuple(items)
)
jax.tree_util.register_pytree_node(_SharedList, lambda items: (tuple(items), None), lambda _, items: _SharedList(items))


def for_every_layer(prepared: Any) -> Any:
    """Marks a list or tuple that each layer is to get whole. A plain one holds an operator for each layer."""
    if type(prepared) is tuple:
        return _SharedTuple(prepared)
    return _SharedList(prepared) if type(prepared) is list else prepared


class Stack(Model):
    """A stack of convolutions. A model is a subclass that defines `convolve`, and `operator` unless that is Â.

    A subclass may make three promises that save work. The trainer checks each on the data before it relies on it.

    - `one_hop = True` says that each layer reaches one hop and finds its receivers as the first rows of x.
    - `neighborhood` holds the options of `normalized_adjacency` that give `operator`, so that edges can be sampled.
    - A method `propagate(operator, x)` is the part of the first layer that has no weights. It is computed once, and
      the first layer gets the result with None for its operator.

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
    hidden: int = setting(16)
    layers: int = setting(2)
    dropout: Array = setting(0.5, traced=True)
    input_dropout: Array | None = setting(None, traced=True)
    bias: bool = setting(True)
    residual: bool = setting(False)
    norm: Norm = setting(None)
    edge_dropout: Array = setting(0.0, traced=True, static_at_zero=True)
    both_directions: bool | None = setting(None, kw_only=True)
    first_hidden: int | None = setting(None, kw_only=True)

    activation: ClassVar[Any] = "relu"
    """The name of a function in `jax.nn`. A subclass may also declare it as a field that holds a function."""
    one_hop: ClassVar[bool] = False

    @property
    def layers_drop_input(self) -> bool:
        """Whether `convolve` applies `layer.dropout` itself."""
        return False

    @property
    def neighborhood(self) -> dict[str, Any]:
        return {}

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Any:
        """Returns what the layers are applied to. Under DropEdge, `graph` is the adjacency of the edges that remain."""
        return operator_with_features(graph, **self.neighborhood)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        """Returns one layer's output, of width `layer.features`, before its norm and activation."""
        raise InputError(f"{type(self).__name__} must define the method convolve(self, operator, x, layer).")

    @linen.nowrap
    def prepare(self, graph: GraphsTuple) -> Any:
        graph = visible_graph(self, graph)
        operator = for_every_layer(self._operators(graph))
        if is_zero(self.edge_dropout):
            return operator
        # The shape of these tells the number of nodes inside jit.
        no_features = namespace(graph.n_node).zeros((count_nodes(graph), 0), np.float32)
        return Resampled(to_device(graph._replace(nodes=no_features)), operator)

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        reasons = {}
        if self.layers == 1:
            reasons = dict.fromkeys(("hidden", "first_hidden", "norm"), NEEDS_TWO_LAYERS)
            if self.dropout != self.input_dropout:
                reasons["dropout"] = NEEDS_TWO_LAYERS
        if self.layers == 2 and self.first_hidden:
            reasons["hidden"] = "first_hidden is the width of the only hidden layer; leave one of them out"
        if self.layers < 3:
            reasons["residual"] = "there are fewer than 3 layers; raise layers"
        elif self.layers == 3 and self.first_hidden not in (None, self.hidden):
            reasons["residual"] = (
                "the two hidden layers differ in width; raise layers, or make first_hidden equal hidden"
            )
        return reasons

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
        """Returns the logits, given a GraphsTuple, what `prepare` returned, or a list with an operator for each layer.

        With `only_layer`, it returns that layer's output in evaluation, given its block and the layer's input.
        Layers that leave their names to Flax then also need `input_row`, which describes one node's features.
        """
        if only_layer is not None:
            if input_row is not None and traits_of(type(self)).name is None:
                self._use_up_names(only_layer, operators, input_row)
            out = self._layer(only_layer, operators, _as_input(x, operators), False, 0.0, None)
            return out if only_layer == self.layers - 1 else self._activated(only_layer, out, x)
        operators = self._one_for_each_layer(operators, x, train)
        x = _as_input(x, operators[0])
        defers_relu = self.activation == "relu" and not self.residual  # The next dropout applies it in the same pass.
        for index, operator in enumerate(operators):
            last = index == self.layers - 1
            if index and last:
                self.sow("intermediates", "embedding", jax.nn.relu(x) if defers_relu else x)
            if isinstance(operator, Shard):
                if index:  # The input features come with their halo.
                    x = operator.with_halo(x)
                operator = operator.block
            rate = self.dropout if index or self.input_dropout is None else self.input_dropout
            ids = operator.node_ids if isinstance(operator, Operator) else None
            dropout = Dropout(0 if self.layers_drop_input else rate)
            dropped = dropout(x, train=train, ids=ids, relu=defers_relu and index > 0)
            out = self._layer(index, operator, dropped, train, rate, node_mask)
            x = out if last or defers_relu else self._activated(index, out, x)
            if index == 0 and self.is_initializing():
                self.sow("intermediates", "first_layer", Static(tuple(self.variables.get("params", ()))))
        return x

    def _use_up_names(self, layers: int, block: Operator, input_row: jax.ShapeDtypeStruct) -> None:
        """Flax numbers unnamed modules as they are made, so the earlier layers are traced too. XLA drops their work."""
        row = input_row
        for index in range(layers):
            x = jnp.zeros((block.shape[1], *row.shape), row.dtype)
            out = self._activated(index, self._layer(index, block, x, False, 0.0, None), x)
            row = jax.ShapeDtypeStruct(out.shape[1:], out.dtype)

    def _layer(self, index: int, operator: Any, x: Any, train: bool, rate: Array, node_mask: Array | None) -> jax.Array:
        last = index == self.layers - 1
        hidden = self.hidden if index else self.first_hidden or self.hidden
        layer = Layer(f"layer_{index}", self.classes if last else hidden, last, train, rate)
        x = self._convolve_both(operator, x, layer) if self.both_directions else self.convolve(operator, x, layer)
        return x if last else normalized(self.norm, x, name=f"norm_{index}", train=train, node_mask=node_mask)

    def _activated(self, index: int, out: jax.Array, x: Any) -> jax.Array:
        activation = getattr(jax.nn, self.activation) if isinstance(self.activation, str) else self.activation
        out = activation(out)
        if self.residual and index and x.shape[1:] == out.shape[1:]:
            return out + x[: out.shape[0]]
        return out

    @linen.nowrap
    def _operators(self, graph: Any) -> Any:
        if not self.both_directions:
            return self.operator(graph)
        if isinstance(graph, GraphsTuple):
            reverse = graph._replace(senders=graph.receivers, receivers=graph.senders)
        else:
            reverse = graph.T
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
            operators = for_every_layer(operator_of(operators, x, self.prepare))
        if train and not is_zero(self.edge_dropout):
            if not isinstance(operators, Resampled):
                raise InputError("edge_dropout needs the GraphsTuple, or model.prepare(graph), and not an operator.")
            remaining = drop_edges(self.make_rng("dropout"), operators.graph, self.edge_dropout)
            operators = for_every_layer(self._operators(remaining))
        if isinstance(operators, Resampled):
            operators = operators.operator
        if type(operators) not in (list, tuple):
            return [operators] * self.layers
        if len(operators) != self.layers:
            raise InputError(f"The model has {self.layers} layers, but was given {len(operators)} operators.")
        return operators


def _as_input(x: Any, operators: Any) -> Any:
    """Integers stay integers, for a layer that looks them up. Absent features become the identity."""
    if operators is None or (is_integer(x) and x.size):
        return x
    if x is not None:
        return as_features(x, np.shape(x)[0])
    sized = (Operator, FourierBasis)
    leaves = jax.tree.leaves(operators, is_leaf=lambda node: isinstance(node, sized))
    return as_features(None, next(leaf for leaf in leaves if isinstance(leaf, sized)).shape[1])
