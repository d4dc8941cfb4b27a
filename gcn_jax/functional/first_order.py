"""The steps from a first-order Chebyshev filter to GCN (Kipf & Welling 2017, Table 3)."""

from typing import Any, Literal, get_args

import jax

from gcn_jax.errors import InputError, check_choice
from gcn_jax.functional.gcn import aggregate_neighbors, gcn_conv
from gcn_jax.functional.inputs import convolution, sender_features
from gcn_jax.functional.linear import add_bias, project, with_own_term
from gcn_jax.operators.operator import Operator

Form = Literal["two_parameters", "one_parameter", "term_only"]


@convolution
def first_order_conv(
    operator: Operator, x: Any, weight: jax.Array, bias: jax.Array | None = None, *, form: Form = "two_parameters"
) -> jax.Array:
    """X W₀ + S X W₁ with "two_parameters", (I + S) X W with "one_parameter", or S X W with "term_only"; plus b.

    Args:
        operator: S = D^-½ A D^-½, which is `normalized_adjacency(graph, self_loops="keep")`.
        x: (senders, features): dense, sparse, or None for X = I.
        weight: (2, features, out) with two parameters, else (features, out).
        bias: (out,)
        form: Which of the three.
    """
    check_choice("form", form, get_args(Form))
    if weight.shape[:-2] != ((2,) if form == "two_parameters" else ()):
        raise InputError(
            f"The weight has shape {weight.shape}; it must be (2, features, out) for two parameters alone."
        )
    if form == "term_only":
        return gcn_conv(operator, x, weight, bias)
    own, neighbor = weight if form == "two_parameters" else (weight, weight)
    senders = sender_features(operator, x)
    shares_product = isinstance(senders, Operator) or (form == "one_parameter" and own.shape[1] <= own.shape[0])
    if isinstance(x, tuple) or operator.bipartite or not shares_product:
        return with_own_term(operator, x, own, aggregate_neighbors(operator, senders, neighbor), bias)
    if form == "one_parameter":
        at_self = at_neighbors = project(senders, weight)
    else:  # One pass over the features serves both terms.
        at_self, at_neighbors = jax.numpy.unstack(project(senders, weight.swapaxes(0, 1)), axis=-2)
    return add_bias(at_self[: operator.shape[0]] + operator @ at_neighbors, bias)
