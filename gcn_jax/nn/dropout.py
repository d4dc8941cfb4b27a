"""Dropout as a layer."""

from typing import Any

import jax
from flax import linen

from gcn_jax.arrays import Array, is_zero
from gcn_jax.functional.dropout import dropout


class Dropout(linen.Module):
    """Dropout on dense or sparse features, with a rate that may be traced. See `functional.dropout` for the rest."""

    rate: Array

    def __call__(self, x: Any, *, train: bool, ids: Array | None = None, relu: bool = False) -> Any:
        if train and not is_zero(self.rate):
            return dropout(self.make_rng("dropout"), x, self.rate, ids=ids, relu=relu)
        return jax.nn.relu(x) if relu else x
