"""The models that go by name, and their default settings."""

from typing import Any

from flax import linen

from gcn_jax import nn
from gcn_jax.datasets import Dataset, Graphs

MODELS: dict[str, type[linen.Module]] = dict(
    sorted((kind.known_as, kind) for kind in map(vars(nn).__getitem__, nn.__all__) if "known_as" in vars(kind))
)

GENERAL = {
    "normalize_features": False,
    "input_dropout": 0.0,
    "epochs": 500,
    "optimizer": "adam",
    "learning_rate": 0.01,
    "weight_decay": 5e-4,
    "decay_layers": "all",
    "other_decay": 0.0,
    "patience": 50,
}

GRAPHS = {
    "layers": 3,
    "dropout": 0.0,
    "readout": "mean",
    "batch_size": 64,
    "learning_rate": 0.003,
    "weight_decay": 0.0,
    "epochs": 150,
    "patience": 40,
}
GIN = {"layers": 4, "norm": "batch", "readout": "sum", "dropout": 0.2, "stopping": "metric"}
# Kipf & Welling 2016. On the citation graphs, as there, all 200 epochs run.
LINKS = {"hidden": 32, "embedding": 16, "dropout": 0.0, "bias": False, "weight_decay": 0.0, "stopping": "metric"}
ALL_PAIRS_UP_TO, NEGATIVES = 5000, 256
UNSUPERVISED = {"embedding": 128, "hidden": 128, "fanout": "10,10", "dropout": 0.0, "weight_decay": 0.0}
UNSUPERVISED |= {"batch_size": 512, "learning_rate": 0.001, "epochs": 20, "negatives": 1}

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
    "sgc": {
        "input_dropout": 0.0,
        "bias": True,
        "learning_rate": 0.2,
        "weight_decay": (1.3e-5, 2.35e-5, 7.4e-5),
        "decay_layers": "all",
        "epochs": 100,
        "patience": 100,
    },
    "appnp": {"hidden": 64, "bias": True, "decay_layers": "all", "stopping": "loss"},
    "gcnii": {
        "layers": (64, 32, 16),
        "hidden": (64, 256, 256),
        "strength": (0.5, 0.6, 0.4),
        "dropout": (0.6, 0.7, 0.5),
        "weight_decay": (0.01, 0.01, 5e-4),
        "decay_layers": "1",
        "other_decay": 5e-4,
        "epochs": 1500,
        "stopping": "loss",
        "patience": 100,
    },
    "grand": {
        "hidden": 32,
        "order": (8, 2, 5),
        "views": (4, 2, 4),
        "consistency": (1.0, 0.7, 1.0),
        "temperature": (0.5, 0.3, 0.2),
        "input_dropout": (0.5, 0.0, 0.6),
        "dropout": (0.5, 0.2, 0.8),
        "norm": ("none", "none", "batch"),
        "learning_rate": (0.01, 0.01, 0.2),
        "decay_layers": "all",
        "epochs": 5000,
        "stopping": "either",
        "patience": (200, 200, 100),
    },
}
# Changes to a model's paper recipe, chosen on validation data by experiments/best_recipes.py. Pubmed's has none.
BEST: dict[str, dict[str, Any]] = {
    "cora": {
        "model": "grand",
        "consistency": 1.25,
        "temperature": 0.473,
        "dropout": 0.556,
        "input_dropout": 0.485,
        "node_dropout": 0.694,
        "weight_decay": 0.000209,
        "order": 8,
    },
    "citeseer": {
        "model": "grand",
        "consistency": 1.1,
        "temperature": 0.379,
        "dropout": 0.324,
        "input_dropout": 0.155,
        "node_dropout": 0.597,
        "weight_decay": 0.000361,
        "order": 4,
    },
    "pubmed": {"model": "grand"},
}


def recipe(model: type, data: Any, task: str, metric: str) -> dict[str, Any]:
    """Default settings for a model, or for a subclass of one; the model's own defaults supply the rest."""
    family = next((name for base in model.__mro__ for name, known in MODELS.items() if known is base), "")
    attention = {"hidden": 8} if family in ("gat", "gatv2") else {}
    if task == "link":
        paper = {"epochs": 200, "stopping": "plateau", "patience": 200} if data.name in CITATION_GRAPHS else {}
        return GENERAL | LINKS | attention | paper | {"negatives": NEGATIVES * (data.num_nodes > ALL_PAIRS_UP_TO)}
    if data.name in CITATION_GRAPHS and task == "classification" and isinstance(data, Dataset):
        column = CITATION_GRAPHS.index(data.name)
        paper = PAPERS.get(family, {})
        return GENERAL | KIPF | {name: one[column] if isinstance(one, tuple) else one for name, one in paper.items()}
    # The loss tracks accuracy well, but a rare class's metric poorly.
    general = GENERAL | {"hidden": 64, "stopping": "loss" if metric in ("accuracy", "micro_f1", "r2") else "metric"}
    if isinstance(data, Graphs):
        general |= GRAPHS | (GIN if family == "gin" else {})
    return general | (UNSUPERVISED if task == "unsupervised" else {}) | attention
