"""The names that `gcn_jax.datasets` exports."""

from gcn_jax.datasets.builtin import block_model
from gcn_jax.datasets.catalog import load
from gcn_jax.datasets.dataset import Dataset, Signals
from gcn_jax.datasets.graphs import Graphs
from gcn_jax.datasets.labels import Split, random_split, stratified_folds
from gcn_jax.datasets.links import Links, split_edges

__all__ = [
    "Dataset",
    "Graphs",
    "Links",
    "Signals",
    "Split",
    "block_model",
    "load",
    "random_split",
    "split_edges",
    "stratified_folds",
]
