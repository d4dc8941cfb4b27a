"""Jumping knowledge (Xu et al. 2018): the output layer reads every hidden layer."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp

from gcn_jax.errors import check_choice

Jumping = Literal["sum", "max", "concat"] | None


def combined(how: Jumping, earlier: list[jax.Array], latest: jax.Array) -> jax.Array:
    check_choice("jumping", how, ("sum", "max", "concat", None))
    if how == "concat":
        return carried(earlier, latest)
    return functools.reduce(jnp.add if how == "sum" else jnp.maximum, earlier, latest)


def parts_of(how: Jumping, earlier: list[jax.Array], latest: jax.Array) -> list[jax.Array]:
    """Returns what has to be kept of the layers so far: all of them, or only their sum or maximum."""
    if how is None:
        return []
    latest = latest[: earlier[0].shape[0]] if earlier else latest
    return [*earlier, latest] if how == "concat" else [combined(how, earlier, latest)]


def carried(earlier: list[jax.Array], latest: jax.Array) -> jax.Array:
    """Returns them side by side."""
    return jnp.concatenate([*earlier, latest], axis=-1) if earlier else latest
