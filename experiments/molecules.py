"""OGB's molecules on their scaffold split: OGB's recipe for GCN and GIN, and what trains without any flag."""

from typing import Any

import tyro

import gcn_jax as gj
from experiments.reporting import write_table

OGB_RECIPE: dict[str, Any] = {
    "layers": 5,
    "hidden": 300,
    "norm": "batch",
    "dropout": 0.5,
    "readout": "mean",
    "learning_rate": 1e-3,
    "batch_size": 32,
    "epochs": 100,
    "stopping": "metric",
    "early_stopping": False,
}
PUBLISHED = {
    ("molbace", "gcn"): "79.2 ± 1.4",
    ("molbace", "gin"): "73.0 ± 4.0",
    ("molesol", "gcn"): "1.114 ± 0.036",
    ("molesol", "gin"): "1.173 ± 0.057",
}


def row(name: str, label: str, result: gj.Result, published: str = "") -> dict[str, str]:
    print(name, label, result, flush=True)
    scores = {"Validation": str(result.validation), "Test": str(result.test), "Published": published}
    return {"Data": f"{name}, {result.metric}", "Model": label, "Runs": str(len(result.runs)), **scores}


def main(seeds: int = 10, recipe_seeds: int = 2) -> None:
    rows = [row(name, "the default", gj.train(name, seeds=seeds)) for name in ("molbace", "molesol")]
    rows += [row(name, "the default", gj.train(name)) for name in ("proteins", "nci1")]
    for (name, model), published in PUBLISHED.items():
        result = gj.train(name, model=model, seeds=recipe_seeds, **OGB_RECIPE)
        rows.append(row(name, f"{model}, OGB's recipe", result, published))
    method = (
        "`python -m experiments.molecules`. ROC-AUC or accuracy in %, or RMSE. A run is a seed, or on the last two "
        "data sets a fold. The default was chosen on the validation sets of the first two. The published figures are "
        "those of Hu et al. (2020)."
    )
    write_table("molecules", rows, method)


if __name__ == "__main__":
    gj.cache_compilations()
    tyro.cli(main)
