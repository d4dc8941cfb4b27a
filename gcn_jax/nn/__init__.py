"""Flax Linen layers and models. They own the weights; the maths is in `gcn_jax.functional`."""

from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.gcn import GCN, GCNConv
from gcn_jax.nn.mlp import MLP
from gcn_jax.nn.stack import Stack

__all__ = ["GCN", "MLP", "Dropout", "GCNConv", "Stack"]
