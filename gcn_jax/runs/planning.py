"""Completes the settings from a recipe, and refuses those that do not suit the model or the data."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import optax

from gcn_jax import nn
from gcn_jax.datasets import Dataset, Graphs, Links, Signals
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.checks import count_features
from gcn_jax.graph.convert import to_scipy
from gcn_jax.runs.networks import build_model
from gcn_jax.runs.own_models import as_model, checked_fields, fields_of, own_defaults
from gcn_jax.runs.plan import RANKINGS, RATES, Data, Plan
from gcn_jax.runs.recipes import BEST, MODELS, recipe
from gcn_jax.runs.settings import MODEL_SETTINGS, Settings, name_of

OPTIMIZERS = ("adam", "adamw", "sgd", "rmsprop", "adagrad", "nadam", "radam", "lion")
BATCH_SIZE, SAMPLED_BATCH_SIZE = 64, 1024
TASK_METRICS = {
    "classification": ("accuracy", "f1", *RANKINGS),
    "multilabel": ("micro_f1", "f1", "accuracy", *RANKINGS),
    "regression": ("r2",),
    "link": RANKINGS,
}


def own_objects(changes: dict[str, Any]) -> dict[str, Any]:
    """The model and the optimiser, where they are the user's own and not names."""
    return {name: changes[name] for name in ("model", "optimizer") if not isinstance(changes.get(name) or "", str)}


def make_plan(data: Data, settings: Settings, changes: dict[str, Any]) -> Plan:
    """`changes` are settings, of which `model` and `optimizer` may also be the user's own; see `train`."""
    if not isinstance(settings, Settings):
        raise InputError(f"settings must be a Settings, not {settings!r}; name the others, as in model=... .")
    own = own_objects(changes)
    others = checked_fields(own.get("model") or MODELS.get(str(changes.get("model") or settings.model)), changes)
    named = {name: name_of(value) if name in own else value for name, value in changes.items() if name not in others}
    asked = settings.updated(**named)
    best = _best_recipe(asked, data.name)
    task = _checked_task(asked, data)
    name = asked.model or best.get("model") or {"link": "gae", "unsupervised": "sage"}.get(task, "gcn")
    if isinstance(data, Signals) and "model" not in own:
        raise InputError("The named models classify nodes; for Signals, pass your own Linen module as model=.")
    model = as_model(own.get("model", name))
    kind, fields = model if isinstance(model, type) else type(model), fields_of(model)
    _check_model_suits(kind, name, data, task, asked)

    idle = dict.fromkeys(
        set(MODEL_SETTINGS) - set(fields), f"the model {name}, which takes {', '.join(fields) or 'none'}"
    )
    idle |= _idle_in(data, task, sampled=bool(asked.fanout) or task == "unsupervised")
    if "model" not in own and "consistency" not in fields:
        idle["warmup"] = f"the model {name}, which has no loss of its own"
    if "optimizer" in own and not (
        callable(own["optimizer"]) or isinstance(own["optimizer"], optax.GradientTransformation)
    ):
        raise InputError(f"optimizer is {own['optimizer']!r}; give a name, an optax optimiser, or a function to one.")
    if isinstance(own.get("optimizer"), optax.GradientTransformation):
        idle["learning_rate"] = "a finished optimiser; pass one such as optax.adam uncalled"
    for setting in sorted(idle.keys() & asked.given().keys()):
        raise InputError(f"{setting} has no effect on {idle[setting]}.")

    metric = str(asked.metric or data.metric)
    values: dict[str, Any] = {field: default for field, default in fields.items() if default is not dataclasses.MISSING}
    values |= {"model": name, "metric": metric, "batch_size": SAMPLED_BATCH_SIZE if asked.fanout else BATCH_SIZE}
    values |= recipe(kind, data, task, metric) | own_defaults(model) | best | asked.given()
    values |= {rate: values.get("dropout") for rate in RATES if values.get(rate) is None}
    values |= {} if task == "classification" else {"task": task}
    if isinstance(data, Graphs):
        values.setdefault("folds", 1 if asked.split else data.num_splits)
        if kind is MODELS["gcn"] and values["layers"] > 1 and not values.get("first_hidden"):
            values["first_hidden"] = 2 * values["hidden"]
    if hops := values.get("fanout") and values["fanout"].split(","):
        values["layers"] = layers = (
            getattr(model, "layers", None) if "layers" in idle else asked.layers or max(len(hops), 2)
        )
        if asked.fanout and layers and len(hops) not in (1, layers):
            raise InputError(f"fanout has {len(hops)} counts, but the model has {layers} layers; give one for each.")
        values["fanout"] = hops if len(hops) == layers else hops[:1] * (layers or 1)
    values |= dict.fromkeys(idle)
    full = Settings(**values)
    _check_against_data(full, data)
    plan = Plan(
        data,
        full,
        build_model(model, full, data.num_classes, others),
        _optimizer(own.get("optimizer") or full.optimizer),
    )
    if full.fanout and not getattr(plan.model, "can_sample", False):
        raise InputError(
            "Sampling needs gcn, sage, gat, gatv2 or mlp, without batch norm, DropEdge or both_directions."
        )
    return plan


def _checked_task(asked: Settings, data: Data) -> str:
    task = asked.task or str(data.task)
    if task != data.task and not (
        task == "unsupervised" and isinstance(data, Dataset) and data.task == "classification"
    ):
        raise InputError(f"task is {task}, but the targets of {data.name} are for {data.task}.")
    if asked.recipe == "best" and task != "classification":
        raise InputError(f"The best recipes are for classification, and not for {task}.")
    return task


def _check_model_suits(kind: type, name: str, data: Data, task: str, asked: Settings) -> None:
    if issubclass(kind, nn.GAE) and task != "link":
        raise InputError(f"The model {name} predicts links; pass --task link, or choose gcn.")
    if issubclass(kind, nn.GRAND) and task != "classification":
        raise InputError(f"The model {name} makes classes agree, and so cannot do {task}; choose appnp.")
    if issubclass(kind, nn.SpectralNet) and (isinstance(data, Graphs | Links) or asked.inductive):
        raise InputError(
            f"The filters of {name} belong to one graph's Fourier basis; where graphs differ, choose cheb."
        )


def _idle_in(data: Data, task: str, sampled: bool) -> dict[str, str]:
    """The settings that this kind of problem has no use for, each with the reason."""
    idle: dict[str, Any] = {
        "readout": not isinstance(data, Graphs) and "anything but whole graphs",
        "embedding": task not in ("link", "unsupervised") and f"{task}; the width is hidden",
        "negatives": task not in ("link", "unsupervised") and task,
        "normalize_features": isinstance(data, Signals) and "Signals",
        "edge_dropout": isinstance(data, Graphs) and "whole graphs",
        "batch_size": isinstance(data, Dataset | Links) and not sampled and "full-batch training; sample with fanout",
        **dict.fromkeys(("fanout", "inductive"), not isinstance(data, Dataset) and "anything but the nodes of a graph"),
    }
    return {name: reason for name, reason in idle.items() if reason}


def _best_recipe(asked: Settings, dataset: str) -> dict[str, Any]:
    if asked.recipe != "best":
        return {}
    if dataset not in BEST:
        raise InputError(f"There is a best recipe for {', '.join(BEST)}, but none for {dataset}; search with ablate.")
    if asked.model not in (None, BEST[dataset]["model"]):
        raise InputError(f"The best recipe for {dataset} is for the model {BEST[dataset]['model']}; leave model out.")
    return BEST[dataset]


def _check_against_data(settings: Settings, data: Data) -> None:
    if (last := settings.split + (settings.folds or 1) - 1) >= data.num_splits:
        which = "The last fold's split" if settings.folds else "split"
        raise InputError(f"{which} is {last}, but {data.name} has {data.num_splits}, numbered from 0.")
    if settings.other_decay and settings.decay_layers == "all":
        raise InputError("other_decay has no effect when decay_layers is all, as no layer remains.")
    if settings.both_directions and not isinstance(data, Signals) and _is_undirected(data):
        raise InputError(f"both_directions has no effect, as {data.name} is undirected; read tables with --directed.")
    if settings.metric not in (metrics := TASK_METRICS[str(data.task)]):
        raise InputError(f"{settings.metric} is no metric for {data.task}; choose one of {', '.join(metrics)}.")
    if settings.inductive and isinstance(data, Dataset) and not count_features(data.graph):
        raise InputError("Without features a model learns a vector for each node, and has none for unseen ones.")
    if settings.metric in RANKINGS and data.task == "classification" and not isinstance(data, Links):
        if data.num_classes != 2:
            raise InputError(
                f"{settings.metric} needs two classes, and {data.name} has {data.num_classes}; use accuracy or f1."
            )
        held = (rows for split in data.splits[settings.split : last + 1] for rows in split[1:])
        if any(len(np.unique(data.labels[rows])) == 1 for rows in held):
            raise InputError(f"{settings.metric} needs both classes in the validation set and in the test set.")


def _is_undirected(data: Any) -> bool:
    matrix = to_scipy(data.graph if np.ndim(data.graph.edges) == 1 else data.graph._replace(edges=None))
    return not (matrix != matrix.T).nnz


@functools.lru_cache(maxsize=32)  # The same function each time, so that the compiled loop is found again.
def _optimizer(optimizer: Any) -> Callable[[Any], optax.GradientTransformation]:
    if isinstance(optimizer, optax.GradientTransformation):
        return lambda learning_rate: optimizer
    if isinstance(optimizer, str):
        check_choice("optimizer", optimizer, OPTIMIZERS)
        return getattr(optax, optimizer)
    return optimizer
