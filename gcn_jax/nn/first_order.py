"""The first-order layers and models between ChebNet and GCN."""

import functools
from typing import Any, ClassVar

import jax
from flax import linen
from jraph import GraphsTuple

from gcn_jax.functional.first_order import Form, first_order_conv
from gcn_jax.nn.inputs import feature_count, operator_of, optional_bias, parameter
from gcn_jax.nn.model import Traits
from gcn_jax.nn.stack import Layer, Stack
from gcn_jax.operators.adjacency import normalized_adjacency
from gcn_jax.operators.operator import Operator

_without_added_loops = functools.partial(normalized_adjacency, self_loops="keep")


class FirstOrderConv(linen.Module):
    """X W₀ + S X W₁ + b with S = D^-½ A D^-½, or another `form` of `functional.first_order_conv`."""

    features: int
    form: Form = "two_parameters"
    use_bias: bool = True

    @linen.compact
    def __call__(self, graph: GraphsTuple | Operator, x: Any = None) -> jax.Array:
        operator = operator_of(graph, x, _without_added_loops)
        shape = (2,) * (self.form == "two_parameters") + (feature_count(x, operator.shape[1]), self.features)
        kernel = parameter(self, "kernel", *shape)
        return first_order_conv(operator, x, kernel, optional_bias(self, self.features), form=self.form)


class FirstOrder(Stack):
    """A stack of X W₀ + S X W₁."""

    traits = Traits("first_order")
    one_hop = True
    form: ClassVar[Form] = "two_parameters"

    @linen.nowrap
    def operator(self, graph: GraphsTuple) -> Operator:
        return _without_added_loops(graph)

    def convolve(self, operator: Any, x: Any, layer: Layer) -> jax.Array:
        return FirstOrderConv(layer.features, self.form, self.bias, name=layer.name)(operator, x)


class SingleParameter(FirstOrder):
    """A stack of (I + S) X W."""

    traits = Traits("single_parameter")
    form = "one_parameter"


class FirstOrderTerm(FirstOrder):
    """A stack of S X W."""

    traits = Traits("first_order_term")
    form = "term_only"
