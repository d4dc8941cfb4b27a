"""From settings to what the loop needs: a program, a task and jobs."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import optax
import scipy.sparse
from flax import linen

from gcn_jax.datasets import Dataset
from gcn_jax.errors import InputError, check_choice
from gcn_jax.operators.adjacency import normalized_adjacency
from gcn_jax.runs.recipes import MODELS, recipe
from gcn_jax.runs.settings import MODEL_SETTINGS, Settings
from gcn_jax.training.driver import Job
from gcn_jax.training.loop import Numbers, Program
from gcn_jax.training.stopping import Stopping
from gcn_jax.training.task import Task, fastest_form, node_task

TRACED_FIELDS = ("dropout", "input_dropout")


@dataclass(frozen=True)
class Plan:
    """A data set with every setting decided and checked."""

    data: Dataset
    settings: Settings
    model: linen.Module
    optimizer: Callable[[Any], optax.GradientTransformation]
    features: Any

    @property
    def traced(self) -> list[str]:
        """The model's fields that the loop passes in as numbers. Dropping none of dense features is left out."""
        skipped = self.settings.input_dropout == 0 and not scipy.sparse.issparse(self.features)
        return [
            name
            for name in TRACED_FIELDS
            if name in self.settings.given() and not (name == "input_dropout" and skipped)
        ]

    def program(self) -> Program:
        given = self.settings.given()
        model = self.model.clone(**dict[str, Any].fromkeys(self.traced, 0.0))
        return Program(model, self.optimizer, Stopping(given["stopping"], given["patience"]), given["decay_layers"])

    def task(self) -> Task:
        given, hops = self.settings.given(), getattr(self.model, "hops", None)
        operator = getattr(self.model, "operator", normalized_adjacency)(self.data.graph)
        parts = self.data.splits[given["split"]]._asdict()
        fixed_input = "input_dropout" in given and "input_dropout" not in self.traced
        propagate_once = bool(hops) and fixed_input and getattr(self.model, "propagates_first", False)
        return node_task(operator, self.features, self.data.labels, parts, given["metric"], hops, propagate_once)

    def jobs(self) -> list[Job]:
        given = self.settings.given()
        rates = {name: given[name] for name in self.traced}
        numbers = Numbers(given["learning_rate"], given["weight_decay"], given["early_stopping"], rates)
        return [Job(given["first_seed"] + run, given["epochs"], numbers) for run in range(given["seeds"])]


def make_plan(data: Dataset, settings: Settings, changes: dict[str, Any]) -> Plan:
    """`changes` are settings, of which `model` may also be a module or its class, and `optimizer` optax's own."""
    own = {name: changes[name] for name in ("model", "optimizer") if not isinstance(changes.get(name) or "", str)}
    asked = settings.updated(**changes | {name: _name_of(thing) for name, thing in own.items()})
    if "model" not in own:
        check_choice("model", asked.model, MODELS)
    model: Any = own.get("model") or MODELS[asked.model]
    is_class = isinstance(model, type)
    if not issubclass(model if is_class else type(model), linen.Module):
        raise InputError(f"model must be a name, a Linen module or its class, not {model!r}.")

    fields = {field.name: field.default for field in dataclasses.fields(model)} if is_class else {}
    unused = [name for name in MODEL_SETTINGS if name not in fields]
    if isinstance(own.get("optimizer"), optax.GradientTransformation) and asked.learning_rate is not None:
        raise InputError("learning_rate has no effect on a finished optimiser; pass one such as optax.adam uncalled.")
    if refused := [name for name in unused if name in asked.given()]:
        takes = ", ".join(name for name in MODEL_SETTINGS if name in fields) or "no settings, being already built"
        raise InputError(f"{refused[0]} has no effect on the model {asked.model}, which takes {takes}.")
    defaults = {
        name: fields[name]
        for name in MODEL_SETTINGS
        if fields.get(name, dataclasses.MISSING) is not dataclasses.MISSING
    }
    values: dict[str, Any] = (
        defaults | {"metric": data.metric} | recipe(asked.model, data.name) | asked.given() | dict.fromkeys(unused)
    )
    if "input_dropout" in fields and values["input_dropout"] is None:
        values["input_dropout"] = values["dropout"]
    full = Settings(**values)
    _check_against_data(full, data)

    if is_class:
        arguments = {
            name: None if values[name] == "none" else values[name]
            for name in fields
            if name in full.given() and name in MODEL_SETTINGS
        }
        model = model(classes=data.num_classes, **arguments)
    nodes = np.zeros((data.num_nodes, 0)) if data.graph.nodes is None else data.graph.nodes
    return Plan(
        data,
        full,
        model,
        _optimizer(own.get("optimizer") or full.optimizer),
        fastest_form(nodes, values["normalize_features"]),
    )


def _name_of(thing: Any) -> str:
    return getattr(thing, "__name__", type(thing).__name__)


def _check_against_data(settings: Settings, data: Dataset) -> None:
    if settings.split >= len(data.splits):
        raise InputError(f"split is {settings.split}, but {data.name} has {len(data.splits)}, numbered from 0.")
    if settings.metric == "roc_auc":
        if data.num_classes != 2:
            raise InputError(f"roc_auc needs two classes, and {data.name} has {data.num_classes}; use accuracy or f1.")
        if any(len(np.unique(data.labels[nodes])) == 1 for nodes in data.splits[settings.split][1:]):
            raise InputError("roc_auc needs both classes in the validation set and in the test set.")


@functools.lru_cache(maxsize=32)  # The same function each time, so that the compiled loop is found again.
def _optimizer(optimizer: Any) -> Callable[[Any], optax.GradientTransformation]:
    if isinstance(optimizer, optax.GradientTransformation):
        return lambda learning_rate: optimizer
    if isinstance(optimizer, str):
        check_choice("optimizer", optimizer, ("adam", "adamw", "sgd", "rmsprop", "adagrad", "nadam", "radam", "lion"))
        return getattr(optax, optimizer)
    return optimizer
