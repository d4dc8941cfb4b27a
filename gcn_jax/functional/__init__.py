"""Convolutions as pure functions: weights in, arrays out."""

from gcn_jax.functional.dropout import dropout
from gcn_jax.functional.gcn import gcn_conv

__all__ = ["dropout", "gcn_conv"]
