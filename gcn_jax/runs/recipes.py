"""The models that go by name, and their default settings."""

from typing import Any

from flax import linen

from gcn_jax import nn

MODELS: dict[str, type[linen.Module]] = {"gcn": nn.GCN, "mlp": nn.MLP}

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
# A model's changes to KIPF on the citation graphs. A tuple has one value for each of them.
PAPERS: dict[str, dict[str, Any]] = {
    "gcn": {"self_loops": "add"},
}


def recipe(model: str, dataset: str) -> dict[str, Any]:
    """Default settings; the model's own defaults supply the rest."""
    if dataset not in CITATION_GRAPHS:
        return GENERAL
    column = CITATION_GRAPHS.index(dataset)
    paper = {
        name: value[column] if isinstance(value, tuple) else value for name, value in PAPERS.get(model, {}).items()
    }
    return GENERAL | KIPF | paper
