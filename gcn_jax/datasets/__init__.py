"""Graphs with labels: public, built in, generated, or your own."""

from gcn_jax.datasets.builtin import block_model
from gcn_jax.datasets.catalog import load
from gcn_jax.datasets.dataset import Dataset, Signals, Split, random_split

__all__ = ["Dataset", "Signals", "Split", "block_model", "load", "random_split"]
