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
from gcn_jax.functional.readout import broadcast_to_nodes, readout
from gcn_jax.graph.checks import count_nodes
from gcn_jax.nn.categories import one_hot_columns, with_one_hot_edges
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.inputs import operator_of
from gcn_jax.nn.jumping import Jumping, carried, combined, parts_of
from gcn_jax.nn.linear import Linear
from gcn_jax.nn.model import Model, memo_key, setting, traits_of, visible_graph
from gcn_jax.nn.norm import Norm, normalized
from gcn_jax.nn.prepared import Directions, Resampled, first_operator, for_every_layer
from gcn_jax.operators.adjacency import operator_with_features
from gcn_jax.operators.features import as_features
from gcn_jax.operators.halo import Shard
from gcn_jax.operators.operator import Operator
from gcn_jax.spectral.fourier import FourierBasis
from gcn_jax.trees import Static

NEEDS_TWO_LAYERS = "there is no hidden layer; raise layers"
ELEMENTWISE = ("relu", "elu", "gelu", "silu", "tanh", "leaky_relu")  # These are applied in the pass of the norm.
BLOCK_SETTINGS = ("input_layer", "linear_residual", "jumping", "output_layer")


class Layer(NamedTuple):
    """What `Stack.convolve` is told about the layer it makes. `features` is its output width."""

    name: str
    features: int
    last: bool
    train: bool
    dropout: Array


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
        input_layer: A linear layer takes the features to the hidden width, before the first convolution.
        linear_residual: Each convolution's output gains a linear map of its input, before the norm (Luo et al. 2024).
        jumping: The output layer reads the "sum", the "max" or the "concat" of all hidden layers (Xu et al. 2018).
        output_layer: Every convolution is a hidden layer, and a linear layer gives the outputs. `jumping` implies it.
        virtual_node: Between the layers, each graph's nodes exchange their mean through a state of the graph's own.
        node_categories: For features that are integer codes, how many values each column has, as in "119,5". Each
            value then gets an embedding.
        edge_categories: The same for the edge features.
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
    input_layer: bool | None = setting(None, kw_only=True)
    linear_residual: bool | None = setting(None, kw_only=True)
    jumping: Jumping = setting(None, kw_only=True)
    output_layer: bool | None = setting(None, kw_only=True)
    virtual_node: bool | None = setting(None, kw_only=True)
    node_categories: str | None = setting(None, kw_only=True)
    edge_categories: str | None = setting(None, kw_only=True)

    activation: ClassVar[Any] = "relu"
    """The name of a function in `jax.nn`. A subclass may also declare it as a field that holds a function."""
    one_hop: ClassVar[bool] = False

    @property
    def layers_drop_input(self) -> bool:
        """Whether `convolve` applies `layer.dropout` itself."""
        return False

    @property
    def hidden_width(self) -> int:
        """The width of a hidden layer's output."""
        return self.hidden

    @property
    def hidden_layers(self) -> int:
        """How many convolutions a norm and an activation follow."""
        return self.layers if self.output_layer or self.jumping else self.layers - 1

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
            reasons = dict.fromkeys(("jumping", "virtual_node"), "there is a single layer; raise layers")
        if self.jumping:
            reasons["output_layer"] = "jumping always ends in an output layer"
        if not self.hidden_layers:
            reasons |= dict.fromkeys(("hidden", "first_hidden", "norm"), NEEDS_TWO_LAYERS)
            if self.dropout != self.input_dropout:
                reasons["dropout"] = NEEDS_TWO_LAYERS
        if self.hidden_layers == 1 and self.first_hidden:
            reasons["hidden"] = "first_hidden is the width of the only hidden layer; leave one of them out"
        if self.input_layer:
            reasons.pop("hidden", None)
        same_widths = self.hidden_layers - (not self.input_layer)
        if same_widths < 1:
            reasons["residual"] = "no hidden layer has the width of its input; raise layers"
        elif self.hidden_layers == 2 and self.first_hidden not in (None, self.hidden):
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
            return self._one_layer(only_layer, operators, x)
        operators = self._one_for_each_layer(operators, x, train)
        x = self._features(x, operators[0])
        # The next dropout can apply a lone ReLU in its own pass.
        is_lone = not (self.norm or self.residual or self.jumping or self.virtual_node)
        defers_relu = self.activation == "relu" and is_lone
        earlier: list[jax.Array] = []
        state = None
        for index, operator in enumerate(operators):
            if index and index == self.layers - 1:
                embedding = jax.nn.relu(x) if defers_relu else carried(earlier, x)
                self.sow("intermediates", "embedding", embedding)
            if index and self.virtual_node:
                x, state = self._through_virtual_node(index, operator, x, state)
            if isinstance(operator, Shard):
                if index:  # The input features come with their halo.
                    x = operator.with_halo(x)
                operator = operator.block
            earlier = parts_of(self.jumping, earlier, x) if index else []
            x = self._block(index, operator, x, train, node_mask, defers_relu)
            earlier = [part[: x.shape[0]] for part in earlier]
            if index == 0 and self.is_initializing():
                self.sow("intermediates", "first_layer", Static(tuple(self.variables.get("params", ()))))
        return self._outputs(earlier, x, operators[-1], train, defers_relu)

    def _features(self, x: Any, operator: Any) -> Any:
        x = _as_input(x, operator)
        return one_hot_columns(x, self.node_categories) if self.node_categories else x

    def _block(
        self, index: int, operator: Any, x: Any, train: bool, node_mask: Array | None, defers_relu: bool = False
    ) -> jax.Array:
        """Dropout, the convolution, and in a hidden layer the norm and the activation, with either residual."""
        rate = self.dropout if index or self.input_dropout is None else self.input_dropout
        ids = operator.node_ids if isinstance(operator, Operator) else None
        has_input_layer = index == 0 and self.input_layer
        dropout = Dropout(0 if self.layers_drop_input and not has_input_layer else rate)
        dropped = dropout(x, train=train, ids=ids, relu=defers_relu and index > 0)
        if has_input_layer:
            x = dropped = Linear(self.hidden_width, self.bias, name="input_layer")(dropped)
            rate = 0.0
        if self.edge_categories:
            operator = with_one_hot_edges(operator, self.edge_categories)
        last = index == self.hidden_layers
        hidden = self.hidden if index else self.first_hidden or self.hidden
        layer = Layer(f"layer_{index}", self.classes if last else hidden, last, train, rate)
        out = (
            self._convolve_both(operator, dropped, layer)
            if self.both_directions
            else self.convolve(operator, dropped, layer)
        )
        if self.linear_residual:
            own = dropped if isinstance(dropped, Operator) else dropped[: out.shape[0]]
            out += Linear(out.shape[-1], self.bias, name=f"residual_{index}")(own)[: out.shape[0]]
        if last or defers_relu:
            return out
        has_residual = self.residual and (index or has_input_layer) and x.shape[1:] == out.shape[1:]
        return self._activated(index, out, x[: out.shape[0]] if has_residual else None, train, node_mask)

    def _activated(self, index: int, out: jax.Array, residual: Any, train: bool, node_mask: Array | None) -> jax.Array:
        options: dict[str, Any] = {"name": f"norm_{index}", "train": train, "node_mask": node_mask}
        if isinstance(self.activation, str) and self.activation in ELEMENTWISE:
            return normalized(self.norm, out, activation=self.activation, residual=residual, **options)
        activation = getattr(jax.nn, self.activation) if isinstance(self.activation, str) else self.activation
        out = activation(normalized(self.norm, out, **options))
        return out if residual is None else out + residual

    def _outputs(
        self, earlier: list[jax.Array], x: jax.Array, operator: Any, train: bool, needs_relu: bool
    ) -> jax.Array:
        if self.hidden_layers < self.layers:
            return x
        operator = operator.block if isinstance(operator, Shard) else operator
        ids = operator.node_ids if isinstance(operator, Operator) else None
        dropout = Dropout(self.dropout, name="output_dropout")
        x = combined(self.jumping, earlier, x)
        x = dropout(x, train=train, ids=None if ids is None else ids[: x.shape[0]], relu=needs_relu)
        return Linear(self.classes, self.bias, name="output_layer")(x)

    def _through_virtual_node(self, index: int, operator: Any, x: jax.Array, state: Any) -> tuple[jax.Array, jax.Array]:
        n_node = getattr(first_operator(operator), "n_node", None)
        n_node = jnp.array([x.shape[0]]) if n_node is None else n_node
        pooled = readout(x, n_node, "mean")
        if state is not None and state.shape == pooled.shape:
            pooled += state
        state = jax.nn.relu(Linear(x.shape[-1], self.bias, name=f"virtual_node_{index}")(pooled))
        return x + broadcast_to_nodes(state, n_node, x.shape[0]), state

    def _one_layer(self, index: int, block: Any, x: Any) -> jax.Array:
        """With jumping knowledge, a layer's input and output also carry what is kept of the layers before."""
        earlier: list[jax.Array] = []
        if index == 0:
            x = self._features(x, block)
        elif self.jumping:
            *earlier, x = jnp.split(x, index if self.jumping == "concat" else min(index, 2), axis=-1)
            earlier = parts_of(self.jumping, earlier, x)
        x = self._block(index, block, x, False, None)
        earlier = [part[: x.shape[0]] for part in earlier]
        return self._outputs(earlier, x, block, False, False) if index == self.layers - 1 else carried(earlier, x)

    def _use_up_names(self, layers: int, block: Operator, input_row: jax.ShapeDtypeStruct) -> None:
        """Flax numbers unnamed modules as they are made, so the earlier layers are traced too. XLA drops their work."""
        row = input_row
        for index in range(layers):
            out = self._one_layer(index, block, jnp.zeros((block.shape[1], *row.shape), row.dtype))
            row = jax.ShapeDtypeStruct(out.shape[1:], out.dtype)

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
        if self.jumping and self.first_hidden not in (None, self.hidden):
            raise InputError("jumping needs layers of one width; leave first_hidden out.")
        if isinstance(operators, GraphsTuple):
            operators = for_every_layer(operator_of(operators, x, self.prepare, memo_key(self)))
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
