"""The names that `gcn_jax` exports."""

from gcn_jax import datasets, functional, nn, spectral
from gcn_jax.cache import cache_compilations
from gcn_jax.datasets import Dataset, Split
from gcn_jax.errors import InputError
from gcn_jax.graph.batching import batch, pad
from gcn_jax.graph.build import from_edges, merge_edges, to_undirected
from gcn_jax.graph.checks import check_graph
from gcn_jax.graph.geometric import grid_graph, knn_graph
from gcn_jax.operators.adjacency import adjacency, bipartite, laplacian, normalized_adjacency
from gcn_jax.operators.blocks import receptive_blocks
from gcn_jax.operators.features import sparse_features
from gcn_jax.operators.messages import edge_add, edge_dot, edge_score, edge_softmax, neighbor_max, neighbor_sum
from gcn_jax.operators.operator import Operator
from gcn_jax.runs import plots
from gcn_jax.runs.ablate import ablate
from gcn_jax.runs.report import Ablation
from gcn_jax.runs.result import Result
from gcn_jax.runs.settings import Settings
from gcn_jax.runs.train import train

__all__ = [
    "Ablation",
    "Dataset",
    "InputError",
    "Operator",
    "Result",
    "Settings",
    "Split",
    "ablate",
    "adjacency",
    "batch",
    "bipartite",
    "cache_compilations",
    "check_graph",
    "datasets",
    "edge_add",
    "edge_dot",
    "edge_score",
    "edge_softmax",
    "from_edges",
    "functional",
    "grid_graph",
    "knn_graph",
    "laplacian",
    "merge_edges",
    "neighbor_max",
    "neighbor_sum",
    "nn",
    "normalized_adjacency",
    "pad",
    "plots",
    "receptive_blocks",
    "sparse_features",
    "spectral",
    "to_undirected",
    "train",
]
