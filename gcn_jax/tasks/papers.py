"""The settings with which the papers classify the nodes of Cora, Citeseer and Pubmed."""

from typing import Any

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
    "stopping": ("both", "metric", "either"),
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
        "epochs": (100, 150, 100),
        "patience": (100, 150, 100),
    },
    "appnp": {"hidden": 64, "bias": True, "decay_layers": "all", "stopping": "loss"},
    "filter": {"hidden": 64, "bias": True, "decay_layers": "all", "epochs": 1000, "stopping": "loss", "patience": 200},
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


def paper_recipe(family: str | None, dataset: str) -> dict[str, Any]:
    """A model without a recipe of its own gets GCN's."""
    column = CITATION_GRAPHS.index(dataset)
    changes = PAPERS.get(family or "", {})
    return KIPF | {name: value[column] if isinstance(value, tuple) else value for name, value in changes.items()}
