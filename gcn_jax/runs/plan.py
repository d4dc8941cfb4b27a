"""From settings to what the loop needs: a program, a task and jobs."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import optax
from flax import linen

from gcn_jax.datasets import Dataset, Signals
from gcn_jax.errors import InputError, check_choice
from gcn_jax.runs.features import fastest_form, is_sparse
from gcn_jax.runs.recipes import MODELS, recipe
from gcn_jax.runs.settings import MODEL_SETTINGS, Settings
from gcn_jax.training.driver import Job
from gcn_jax.training.loop import Numbers, Program
from gcn_jax.training.stopping import Stopping
from gcn_jax.training.task import Task, example_task, node_task

RATES = tuple(name for name in MODEL_SETTINGS if name.endswith("dropout"))
OPTIMIZERS = ("adam", "adamw", "sgd", "rmsprop", "adagrad", "nadam", "radam", "lion")
BATCH_SIZE = 64


@dataclass(frozen=True)
class Plan:
    """A data set with every setting decided and checked."""

    data: Dataset | Signals
    settings: Settings
    model: linen.Module
    optimizer: Callable[[Any], optax.GradientTransformation]

    @functools.cached_property
    def rates(self) -> dict[str, Any]:
        """The model's fields that the loop passes in as numbers, so that changing them compiles nothing.

        A rate of 0 is left out where that saves a pass over dense features or over the edges.
        """
        rates = {name: value for name, value in self.settings.given().items() if name in RATES}
        sparse = isinstance(self.data, Dataset) and is_sparse(self.data)
        return {
            name: rate
            for name, rate in rates.items()
            if rate or name == "dropout" or (name == "input_dropout" and sparse)
        }

    def program(self) -> Program:
        given = self.settings.given()
        blank: dict[str, Any] = dict.fromkeys(self.rates, 0.0)
        stopping = Stopping(given["stopping"], given["patience"])
        return Program(self.model.clone(**blank), self.optimizer, stopping, given["decay_layers"])

    def task(self) -> Task:
        data, given = self.data, self.settings.given()
        parts = data.splits[given["split"]]._asdict()
        if isinstance(data, Signals):
            return example_task(data.operators, data.x, data.labels, parts, given["metric"], given["batch_size"])
        features = fastest_form(data, given["normalize_features"])
        fixed_input = "input_dropout" in given and "input_dropout" not in self.rates
        return node_task(self.model, data.graph, features, data.labels, parts, given["metric"], fixed_input)

    def jobs(self) -> list[Job]:
        given = self.settings.given()
        numbers = Numbers(given["learning_rate"], given["weight_decay"], given["early_stopping"], self.rates)
        return [Job(given["first_seed"] + run, given["epochs"], numbers) for run in range(given["seeds"])]


def make_plan(data: Dataset | Signals, settings: Settings, changes: dict[str, Any]) -> Plan:
    """`changes` are settings, of which `model` may also be a module or its class, and `optimizer` optax's own."""
    own = {name: changes[name] for name in ("model", "optimizer") if not isinstance(changes.get(name) or "", str)}
    asked = settings.updated(
        **changes | {name: getattr(thing, "__name__", type(thing).__name__) for name, thing in own.items()}
    )
    if "model" not in own:
        check_choice("model", asked.model, MODELS)
        if isinstance(data, Signals):
            raise InputError("The named models classify nodes; for Signals, pass your own Linen module as model=.")
    model: Any = own.get("model") or MODELS[asked.model]
    if not issubclass(model if isinstance(model, type) else type(model), linen.Module):
        raise InputError(f"model must be a name, a Linen module or its class, not {model!r}.")
    fields = (
        {f.name: f.default for f in dataclasses.fields(model) if f.name in MODEL_SETTINGS}
        if isinstance(model, type)
        else {}
    )

    idle = {
        name: f"the model {asked.model}, which takes {', '.join(fields) or 'none'}"
        for name in MODEL_SETTINGS
        if name not in fields
    }
    idle |= {"normalize_features": "Signals"} if isinstance(data, Signals) else {"batch_size": "full-batch training"}
    if isinstance(own.get("optimizer"), optax.GradientTransformation):
        idle["learning_rate"] = "a finished optimiser; pass one such as optax.adam uncalled"
    for name in idle.keys() & asked.given().keys():
        raise InputError(f"{name} has no effect on {idle[name]}.")

    values: dict[str, Any] = {name: default for name, default in fields.items() if default is not dataclasses.MISSING}
    values |= {"metric": data.metric, "batch_size": BATCH_SIZE} | recipe(asked.model, data.name) | asked.given()
    values |= {name: values.get("dropout") for name in RATES if values.get(name) is None} | dict.fromkeys(idle)
    values["learning_rate"] = values["learning_rate"] or 0.0
    full = Settings(**values)
    _check_against_data(full, data)
    if isinstance(model, type):
        arguments = {name: None if value == "none" else value for name, value in full.given().items() if name in fields}
        model = model(classes=data.num_classes, **arguments)
    return Plan(data, full, model, _optimizer(own.get("optimizer") or full.optimizer))


def _check_against_data(settings: Settings, data: Dataset | Signals) -> None:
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
        check_choice("optimizer", optimizer, OPTIMIZERS)
        return getattr(optax, optimizer)
    return optimizer
