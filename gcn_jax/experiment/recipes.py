"""Default settings: the general recipe, a task's changes to it, the papers', and the best that were found."""

from typing import Any

from gcn_jax.errors import InputError
from gcn_jax.experiment.blueprints import Blueprint
from gcn_jax.experiment.settings import Settings
from gcn_jax.tasks.task import Task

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
# The validation loss tracks these well, but a rare class's metric, or a user's own, poorly.
TRACKED_BY_LOSS = ("accuracy", "micro_f1", "r2")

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


def recipe(blueprint: Blueprint, task: Task, data: Any, metric: str | None, asked: Settings) -> dict[str, Any]:
    """Returns the default settings. A paper's recipe goes to another model than the paper's only on request."""
    paper = task.paper_defaults(data, blueprint.family)
    if paper is None and asked.recipe == "paper":
        raise InputError(f"There is no paper's recipe for {task.subject} of {data.name}; leave recipe out.")
    attention = {"hidden": 8} if blueprint.family in ("gat", "gatv2") else {}
    if paper is not None and (blueprint.is_paper_model or asked.recipe == "paper"):
        return GENERAL | paper | attention
    general = GENERAL | {"hidden": 64, "stopping": "loss" if metric in TRACKED_BY_LOSS else "metric"}
    unnamed = task.default_recipe if asked.model is None else {}
    return general | task.defaults(data, blueprint.family, blueprint.is_model) | attention | dict(unnamed)


def best_recipe(asked: Settings, dataset: str, goal: str) -> dict[str, Any]:
    if asked.recipe != "best":
        return {}
    if dataset not in BEST:
        raise InputError(f"There is a best recipe for {', '.join(BEST)}, but none for {dataset}; search with ablate.")
    if asked.model not in (None, BEST[dataset]["model"]):
        raise InputError(f"The best recipe for {dataset} is for the model {BEST[dataset]['model']}; leave model out.")
    if goal != "classification":
        raise InputError(f"The best recipes are for classification, and not for {goal}.")
    return BEST[dataset]
