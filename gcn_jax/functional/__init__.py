"""Convolutions as pure functions: weights in, arrays out."""

from gcn_jax.functional.attention import Attention, AttentionDropout, gat_conv, gatv2_conv
from gcn_jax.functional.dropout import drop_edges, dropout
from gcn_jax.functional.edge_layers import edge_conv, gated_gcn_conv, gcn_edge_conv, pna_conv
from gcn_jax.functional.first_order import first_order_conv
from gcn_jax.functional.gcn import gcn_conv
from gcn_jax.functional.gin import gin_conv
from gcn_jax.functional.ordered import ordered_conv, ordered_neighbors
from gcn_jax.functional.patch import degree_coordinates, monet_conv, offset_coordinates, patch_conv
from gcn_jax.functional.polynomial import cheb_conv, poly_conv
from gcn_jax.functional.propagation import consistency_loss, mean_of_powers, personalized_pagerank
from gcn_jax.functional.readout import readout
from gcn_jax.functional.sage import LSTM, Pool, l2_normalize, sage_conv
from gcn_jax.functional.spectral import spectral_conv, spline_basis

__all__ = [
    "LSTM",
    "Attention",
    "AttentionDropout",
    "Pool",
    "cheb_conv",
    "consistency_loss",
    "degree_coordinates",
    "drop_edges",
    "dropout",
    "edge_conv",
    "first_order_conv",
    "gat_conv",
    "gated_gcn_conv",
    "gatv2_conv",
    "gcn_conv",
    "gcn_edge_conv",
    "gin_conv",
    "l2_normalize",
    "mean_of_powers",
    "monet_conv",
    "offset_coordinates",
    "ordered_conv",
    "ordered_neighbors",
    "patch_conv",
    "personalized_pagerank",
    "pna_conv",
    "poly_conv",
    "readout",
    "sage_conv",
    "spectral_conv",
    "spline_basis",
]
