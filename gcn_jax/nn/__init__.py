"""Flax Linen layers and models. They own the weights; the maths is in `gcn_jax.functional`."""

from gcn_jax.nn.attention import GAT, GATConv, GATv2, GATv2Conv
from gcn_jax.nn.autoencoder import GAE, VGAE
from gcn_jax.nn.decoupled import APPNP, GRAND, SGC
from gcn_jax.nn.dropout import Dropout
from gcn_jax.nn.edge_layers import PNA, EdgeConv, GatedGCN, GatedGCNConv, PNAConv
from gcn_jax.nn.filters import FilterNet, PolynomialFilter
from gcn_jax.nn.first_order import FirstOrder, FirstOrderConv, FirstOrderTerm, SingleParameter
from gcn_jax.nn.gcn import GCN, GCNConv
from gcn_jax.nn.gcnii import GCNII
from gcn_jax.nn.gin import GIN, GINConv, GINEConv
from gcn_jax.nn.mlp import MLP
from gcn_jax.nn.model import hyperparameter
from gcn_jax.nn.monet import MoNet, MoNetConv
from gcn_jax.nn.ordered import OrderedConv, OrderedNet
from gcn_jax.nn.polynomial import ChebConv, ChebNet, PolyConv, PolyNet
from gcn_jax.nn.predictor import Predictor
from gcn_jax.nn.sage import SAGE, SAGEConv
from gcn_jax.nn.spectral import SpectralConv, SpectralNet, SplineNet
from gcn_jax.nn.stack import Stack

__all__ = [
    "APPNP",
    "GAE",
    "GAT",
    "GCN",
    "GCNII",
    "GIN",
    "GRAND",
    "MLP",
    "PNA",
    "SAGE",
    "SGC",
    "VGAE",
    "ChebConv",
    "ChebNet",
    "Dropout",
    "EdgeConv",
    "FilterNet",
    "FirstOrder",
    "FirstOrderConv",
    "FirstOrderTerm",
    "GATConv",
    "GATv2",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "GINEConv",
    "GatedGCN",
    "GatedGCNConv",
    "MoNet",
    "MoNetConv",
    "OrderedConv",
    "OrderedNet",
    "PNAConv",
    "PolyConv",
    "PolyNet",
    "PolynomialFilter",
    "Predictor",
    "SAGEConv",
    "SingleParameter",
    "SpectralConv",
    "SpectralNet",
    "SplineNet",
    "Stack",
    "hyperparameter",
]
