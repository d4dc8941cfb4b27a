"""What every convolution does with its features and weights."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp

from gcn_jax.errors import InputError
from gcn_jax.operators.features import Features, as_features
from gcn_jax.operators.operator import Operator, check_rows

F = TypeVar("F", bound=Callable[..., Any])


def takes_vectors(convolution: F) -> F:
    """Lets x be a vector, which is one feature; one output feature then comes back as a vector too."""

    @functools.wraps(convolution)
    def wrapped(operator: Any, x: Any, *args: Any, **options: Any) -> Any:
        if isinstance(x, list):
            x = jnp.asarray(x)
        if getattr(x, "ndim", None) != 1:
            return convolution(operator, x, *args, **options)
        out = convolution(operator, x[:, None], *args, **options)
        return out[:, 0] if out.shape[1:] == (1,) else out

    return cast(F, wrapped)


def sender_features(operator: Operator, x: Any) -> Features:
    """The senders' features, checked; x may be a pair (senders' features, receivers' features)."""
    if not isinstance(operator, Operator):
        raise InputError(f"Expected an operator, such as normalized_adjacency(graph), not {type(operator).__name__}.")
    x = as_features(x[0] if isinstance(x, tuple) else x, operator.shape[1], operator.pattern.implementation)
    check_rows("x", x, operator.shape[1], "senders")
    return x


def project(x: Features, weight: jax.Array) -> jax.Array:
    """X W, in the type of x, for a weight of shape (features, ...)."""
    if x.shape[-1] != weight.shape[0]:
        raise InputError(
            f"x has {x.shape[-1]} features, but the weight, of shape {weight.shape}, takes {weight.shape[0]}."
        )
    if isinstance(x, Operator):
        return x @ weight
    flat = x.reshape(-1, x.shape[-1]) @ jnp.asarray(weight, x.dtype).reshape(len(weight), -1)
    return flat.reshape(*x.shape[:-1], *weight.shape[1:])


def add_bias(x: jax.Array, bias: jax.Array | None) -> jax.Array:
    return x if bias is None else x + jnp.asarray(bias, x.dtype)
