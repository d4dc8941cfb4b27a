"""The models that go by name, and their default settings."""

from typing import Any

from flax import linen

from gcn_jax import nn

MODELS: dict[str, type[linen.Module]] = {
    "gcn": nn.GCN,
    "mlp": nn.MLP,
    "spectral": nn.SpectralNet,
    "spline": nn.SplineNet,
    "poly": nn.PolyNet,
    "cheb": nn.ChebNet,
    "first_order": nn.FirstOrder,
    "single_parameter": nn.SingleParameter,
    "first_order_term": nn.FirstOrderTerm,
    "gat": nn.GAT,
    "gatv2": nn.GATv2,
    "sage": nn.SAGE,
    "monet": nn.MoNet,
    "ordered": nn.OrderedNet,
}

GENERAL = {
    "normalize_features": False,
    "hidden": 64,
    "input_dropout": 0.0,
    "epochs": 500,
    "optimizer": "adam",
    "learning_rate": 0.01,
    "weight_decay": 5e-4,
    "decay_layers": "all",
    "stopping": "loss",
    "patience": 50,
}

CITATION_GRAPHS = ("cora", "citeseer", "pubmed")
# A dropout rate of None follows `dropout`.
KIPF = {
    "normalize_features": True,
    "hidden": 16,
    "dropout": 0.5,
    "input_dropout": None,
    "bias": False,
    "epochs": 200,
    "decay_layers": "first",
    "stopping": "plateau",
    "patience": 10,
}
VELICKOVIC = {
    "hidden": 8,
    "output_heads": (1, 1, 8),
    "dropout": 0.6,
    "attention_dropout": None,
    "value_dropout": None,
    "dropout_per_head": True,
    "bias": True,
    "learning_rate": (0.005, 0.005, 0.01),
    "weight_decay": (5e-4, 5e-4, 1e-3),
    "decay_layers": "all",
    "epochs": 100_000,
    "stopping": "both",
    "patience": 100,
}
# A model's changes to KIPF on the citation graphs. A tuple has one value for each of them.
PAPERS: dict[str, dict[str, Any]] = {
    "gcn": {"self_loops": "add"},
    "cheb": {"self_loops": "keep"},
    "gat": VELICKOVIC,
    "gatv2": VELICKOVIC,
    "sage": {"aggregator": "gcn", "bias": True, "decay_layers": "all", "stopping": "loss", "patience": 200},
    "monet": {"kernels": 2, "share_kernels": True, "bias": True, "epochs": 100_000, "stopping": "loss", "patience": 50},
}


def recipe(model: str, dataset: str) -> dict[str, Any]:
    """Default settings; the model's own defaults supply the rest."""
    if dataset not in CITATION_GRAPHS:
        return GENERAL | ({"hidden": 8} if model in ("gat", "gatv2") else {})
    column = CITATION_GRAPHS.index(dataset)
    paper = {
        name: value[column] if isinstance(value, tuple) else value for name, value in PAPERS.get(model, {}).items()
    }
    return GENERAL | KIPF | paper
