"""The names that `gcn_jax` exports."""

from gcn_jax import datasets, functional, nn, plots, spectral, training
from gcn_jax.ablation.statistics import Ablation
from gcn_jax.ablation.sweep import ablate
from gcn_jax.cache import cache_compilations
from gcn_jax.datasets import Dataset, Split
from gcn_jax.datasets.formats.tables.reading import from_tables, read_columns, read_tables
from gcn_jax.errors import InputError
from gcn_jax.experiment.result import Result, Scores
from gcn_jax.experiment.settings import Settings
from gcn_jax.experiment.train import train
from gcn_jax.graph.batching import batch, pad
from gcn_jax.graph.build import from_edges, merge_edges, to_undirected
from gcn_jax.graph.checks import check_graph
from gcn_jax.graph.convert import from_edge_index, from_networkx, from_scipy, to_networkx, to_scipy
from gcn_jax.graph.geometric import grid_graph, knn_graph
from gcn_jax.graph.transforms import add_virtual_node, k_hop_subgraph, subgraph
from gcn_jax.operators.adjacency import adjacency, bipartite, laplacian, normalized_adjacency
from gcn_jax.operators.blocks import receptive_blocks
from gcn_jax.operators.features import sparse_features
from gcn_jax.operators.message_passing import PerEntry, map_edges, message_passing, message_route
from gcn_jax.operators.messages import edge_add, edge_dot, edge_score, edge_softmax, neighbor_max, neighbor_sum
from gcn_jax.operators.operator import Operator
from gcn_jax.predict.loaded import LoadedGraph
from gcn_jax.predict.model_file import load_model
from gcn_jax.predict.prediction import Prediction
from gcn_jax.predict.trained import TrainedModel
from gcn_jax.reports.evaluation import evaluate
from gcn_jax.reports.folder import save
from gcn_jax.reports.inspection import Inspection, inspect
from gcn_jax.sampling.sampler import NeighborSampler

__all__ = [
    "Ablation",
    "Dataset",
    "InputError",
    "Inspection",
    "LoadedGraph",
    "NeighborSampler",
    "Operator",
    "PerEntry",
    "Prediction",
    "Result",
    "Scores",
    "Settings",
    "Split",
    "TrainedModel",
    "ablate",
    "add_virtual_node",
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
    "evaluate",
    "from_edge_index",
    "from_edges",
    "from_networkx",
    "from_scipy",
    "from_tables",
    "functional",
    "grid_graph",
    "inspect",
    "k_hop_subgraph",
    "knn_graph",
    "laplacian",
    "load_model",
    "map_edges",
    "merge_edges",
    "message_passing",
    "message_route",
    "neighbor_max",
    "neighbor_sum",
    "nn",
    "normalized_adjacency",
    "pad",
    "plots",
    "read_columns",
    "read_tables",
    "receptive_blocks",
    "save",
    "sparse_features",
    "spectral",
    "subgraph",
    "to_networkx",
    "to_scipy",
    "to_undirected",
    "train",
    "training",
]
