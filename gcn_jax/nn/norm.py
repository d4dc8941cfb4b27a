"""Layer and batch normalisation, which leave padding out."""

from typing import Literal

import jax
from flax import linen

from gcn_jax.arrays import Array
from gcn_jax.errors import check_choice

Norm = Literal["layer", "batch"] | None


def normalized(kind: Norm, x: jax.Array, *, name: str, train: bool, node_mask: Array | None) -> jax.Array:
    check_choice("norm", kind, ("layer", "batch", None))
    if kind == "batch":
        mask = None if node_mask is None else node_mask.reshape(-1, *[1] * (x.ndim - 1))
        return linen.BatchNorm(not train, momentum=0.9, dtype=x.dtype, name=name)(x, mask=mask)
    return linen.LayerNorm(dtype=x.dtype, name=name)(x) if kind else x
