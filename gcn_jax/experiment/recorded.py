"""Lets a sweep or an unfinished run of format 1 go on under the settings that it recorded."""

import functools
from typing import Any

import numpy as np

from gcn_jax.experiment.planning import OWN_OBJECTS
from gcn_jax.experiment.settings import NAMES, Settings
from gcn_jax.nn.catalog import MODELS
from gcn_jax.nn.stack import Stack
from gcn_jax.training.optimizers import DECOUPLED, OPTIMIZERS

_NOT_FROM_A_RECIPE = (*OWN_OBJECTS, "recipe", "task", "seeds", "first_seed", "split", "folds", "early_stopping")


def as_recorded(recorded: dict[str, Any], data: Any, settings: Settings, changes: dict[str, Any]) -> dict[str, Any]:
    """Returns the changes, with the recorded values of those defaults that are different today."""
    asked = settings.given() | changes
    kept = {}
    if any(not isinstance(changes.get(name, ""), str) for name in ("model", "optimizer")):
        # A user's own model had the paper's recipe, and a finished optimiser had the recipe's weight decay.
        names = [name for name in NAMES if name not in (*asked, *_NOT_FROM_A_RECIPE) and recorded.get(name) is not None]
        kept = {name: None if recorded[name] == "none" else recorded[name] for name in names}
    kept |= {name: value for name, value in _former_defaults(recorded, data).items() if name not in asked}
    if recorded.get("metric") == "average_precision" and data.task == "classification" and "positive" not in asked:
        kept["positive"] = data.class_names[1]
    optimizer: Any = OPTIMIZERS.get(recorded.get("optimizer", ""))
    if optimizer in DECOUPLED and asked.get("optimizer") in (recorded["optimizer"], optimizer):
        # The recorded weight decay was a term of the loss, beside the optimiser's own default.
        return kept | changes | {"optimizer": functools.partial(optimizer)}
    return kept | changes


def _former_defaults(recorded: dict[str, Any], data: Any) -> dict[str, Any]:
    model = recorded.get("model")
    former: dict[str, Any] = {}
    if model == "gcn" and recorded.get("readout"):
        former["model"] = model
    if model in ("gat", "gatv2") and recorded.get("stopping") == "both":
        former["stopping"] = "both"
    if model == "sgc" and recorded.get("epochs") == recorded.get("patience") == 100:
        former |= {"epochs": 100, "patience": 100}
    if model == "poly":
        former["basis"] = "laplacian"
    if model in MODELS and issubclass(MODELS[model], Stack):
        former |= {"node_categories": "none", "edge_categories": "none"}
    if model in ("gcn", "gat", "gatv2", "gae", "vgae") and np.ndim(data.graph.edges) == 2:
        former["use_edge_features"] = False
    return former
