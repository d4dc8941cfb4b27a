"""Features times weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import float_dtype
from gcn_jax.errors import InputError
from gcn_jax.functional.inputs import own_features
from gcn_jax.kernels.dense import add_to_rows, affine
from gcn_jax.operators.features import Features
from gcn_jax.operators.operator import Operator


class Aggregate(NamedTuple):
    """A neighbour sum, and the weight that is still to be applied to it, if any."""

    x: jax.Array
    weight: jax.Array | None


def project_receivers(operator: Operator, x: Any, weight: jax.Array) -> jax.Array:
    """The receivers' own features times a weight."""
    return project(own_features(operator, x), weight)[: operator.shape[0]]


def with_own_term(operator: Operator, x: Any, weight: jax.Array | None, aggregate: Aggregate, bias: Any) -> jax.Array:
    """The aggregate of the neighbours, plus X W unless the weight is None, plus b."""
    own = None if weight is None else own_features(operator, x)
    if aggregate.weight is not None and not isinstance(own, Operator):
        return project_sum([aggregate] if own is None else [aggregate, (own, weight)], bias)
    out = aggregate.x if aggregate.weight is None else project(aggregate.x, aggregate.weight)
    return add_bias(out if weight is None else out + project_receivers(operator, x, weight), bias)


def project(x: Features, weight: jax.Array, bias: jax.Array | None = None) -> jax.Array:
    """X W + b, in the type of x, for a weight of shape (features, ...)."""
    if not isinstance(x, Operator):
        return project_sum([(x, weight)], bias)
    _check_width(x, weight)
    return add_bias((x @ weight).astype(x.values.dtype) if x.values.dtype.itemsize == 2 else x @ weight, bias)


def project_sum(pairs: Sequence[tuple[Any, Any]], bias: jax.Array | None = None) -> jax.Array:
    """Σ X W + b over pairs of dense features and weights, in one pass."""
    dtype = jnp.result_type(*(float_dtype(x) if x.dtype.kind in "biu" else x for x, _ in pairs))
    flat = []
    for x, weight in pairs:
        _check_width(x, weight)
        flat.append((x.reshape(-1, len(weight)).astype(dtype), jnp.asarray(weight, dtype).reshape(len(weight), -1)))
    fused = bias is not None and weight.ndim == 2 and np.shape(bias) == weight.shape[1:]
    out = affine(flat, jnp.asarray(bias, dtype) if fused else None).reshape(*x.shape[:-1], *weight.shape[1:])
    return out if fused else add_bias(out, bias)


def _check_width(x: Features, weight: jax.Array) -> None:
    if x.shape[-1] != weight.shape[0]:
        raise InputError(
            f"x has {x.shape[-1]} features, but the weight, of shape {weight.shape}, takes {weight.shape[0]}."
        )


def add_bias(x: jax.Array, bias: jax.Array | None) -> jax.Array:
    return x if bias is None else add_to_rows(x, jnp.asarray(bias, x.dtype))
