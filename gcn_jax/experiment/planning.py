"""Sorts a user's arguments, completes the settings from a recipe, and refuses those that do not apply."""

import functools
import warnings
import weakref
from collections.abc import Collection, Sequence
from dataclasses import MISSING
from typing import Any

import numpy as np

from gcn_jax.errors import InputError, check_choice, name_of
from gcn_jax.experiment.blueprints import Blueprint, learner_blueprint, model_blueprint, model_settings
from gcn_jax.experiment.inputs import counted_categories, defaults_for_inputs
from gcn_jax.experiment.limits import check_sizes, sizes_of
from gcn_jax.experiment.plan import Plan, Shortcuts
from gcn_jax.experiment.recipes import best_recipe, recipe
from gcn_jax.experiment.settings import NAMES, Settings
from gcn_jax.graph.convert import to_scipy
from gcn_jax.loaders.features import FeatureForm
from gcn_jax.nn.model import Model, reads_edge_features, setting_of
from gcn_jax.nn.promises import has_first_hop, takes_blocks
from gcn_jax.nn.stack import Stack
from gcn_jax.tasks.catalog import task_for, task_named
from gcn_jax.tasks.targets import TARGETS
from gcn_jax.tasks.task import Task
from gcn_jax.training.footprint import check_run_count
from gcn_jax.training.metrics import METRICS, Metric, as_metric
from gcn_jax.training.optimizers import OPTIMIZERS, SCHEDULES, is_optimizer

OWN_OBJECTS = ("model", "learner", "optimizer", "schedule", "loss", "metric")
FIELD_PREFIX = "model."
OF_BUILT_IN_LEARNER = (
    *("optimizer", "learning_rate", "schedule", "warmup_epochs", "clip_norm", "weight_decay", "decay_layers"),
    *("other_decay", "warmup", "label_smoothing", "class_weights", "readout", "embedding", "negatives"),
)
FOLLOW_DROPOUT = ("input_dropout", "attention_dropout", "value_dropout")


def make_plan(source: Any, settings: Settings, changes: dict[str, Any]) -> Plan:
    """`changes` are settings, the user's own objects, and the fields of a model or a learner; see `train`."""
    if not isinstance(settings, Settings):
        raise InputError(f"settings must be a Settings, not {settings!r}; name the others, as in model=... .")
    own, changes = _own_objects(changes)
    task_class, data = task_for(source, changes.get("task", settings.task))
    blueprint = own_blueprint(own)
    fields, settings, changes = _own_fields(blueprint, task_class, settings, changes)
    names = {name: name_of(value) for name, value in own.items() if name in NAMES}
    asked = settings.updated(**changes | names | ({"model": blueprint.name} if blueprint else {}))
    check_sizes(asked.given())
    goal = asked.task or data.task
    best = best_recipe(asked, data.name, goal)
    blueprint = blueprint or _named_blueprint(asked.model or best.get("model"), task_class)
    if blueprint.traits.tasks is not None and goal not in blueprint.traits.tasks:
        (only,) = blueprint.traits.tasks
        raise InputError(f"The model {blueprint.name} cannot do {goal}; pass --task {only}, or choose another model.")

    metric = as_metric(own.get("metric") or asked.metric or data.metric)
    asked_task = task_named(task_class.name, goal, asked.given())
    values = {name: default for name, default in blueprint.settings.items() if default is not MISSING}
    defaults = recipe(blueprint, asked_task, data, None if "metric" in own else metric.name, asked)
    if is_optimizer(own.get("optimizer")):  # It is complete as the user wrote it.
        defaults |= {"weight_decay": 0.0, "other_decay": 0.0, "schedule": None}
    defaults |= defaults_for_inputs(data, asked_task, blueprint, asked.given())
    values |= defaults | blueprint.own_defaults | best | asked.given()
    values |= {rate: values.get("dropout") for rate in FOLLOW_DROPOUT if values.get(rate) is None}
    values |= {"model": blueprint.name, "metric": metric.name, "task": None if goal == "classification" else goal}

    unused = _unused_settings(blueprint, task_named(task_class.name, goal, values), own)
    refused = sorted(unused.keys() & (asked.given().keys() | own.keys()))
    if refused:
        raise InputError(f"{refused[0]} has no effect on {unused[refused[0]]}.")
    values = {name: value for name, value in values.items() if name not in unused and value is not None}
    values |= counted_categories(data, blueprint, values)
    values |= asked_task.completed(values, data, blueprint.family if blueprint.is_built_in else None)
    if "fanout" in values:
        values |= _depth_and_fanout(values["fanout"], asked, blueprint, own.get("model"))
    task = task_named(task_class.name, goal, values)
    values["positive"] = _positive_class(data, task, metric, values)
    full = Settings(**values)

    required = {name for name, default in blueprint.fields.items() if default is MISSING}
    fields = {name: defaults[name] for name in required if defaults.get(name) is not None} | fields
    built = blueprint.build(task.body_width(data.num_classes, full.hidden, full.heads), full.given(), fields)
    model = built if blueprint.is_model else None
    check_sizes(sizes_of(model))
    check_run_count(full.seeds * (full.folds or 1))
    _check(data, task, full, metric, own)
    task.check(data, range(full.split, full.split + (full.folds or 1)), metric, model, blueprint.traits)
    if model is None and full.fanout and built.prepare is not type(built).prepare:
        raise InputError("A learner with its own prepare cannot train on samples, which are blocks of Â.")
    return Plan(
        data=data,
        task=task,
        settings=full,
        blueprint=blueprint,
        fields=fields,
        model=model,
        learner=None if blueprint.is_model else built,
        own=own,
        optimizer=own.get("optimizer") or OPTIMIZERS.get(str(full.optimizer)),
        metric=metric,
        shortcuts=_claimed_shortcuts(data, task, model, blueprint),
    )


def refuse_ineffective(plans: Sequence[Plan], asked: Collection[str]) -> None:
    """Refuses a setting that the other settings, or the data, leave without effect in every one of the plans."""
    schemas = [getattr(plan.data, "schema", None) for plan in plans]
    with_edge_features = [plan for plan, schema in zip(plans, schemas, strict=True) if schema and schema.edge_features]
    if with_edge_features and not any(reads_edge_features(plan.model) for plan in with_edge_features):
        raise InputError(
            f"The model {plans[0].blueprint.name} reads no edge features; choose gcn, gat, gin or a model of your "
            "own, or leave --edge-features out."
        )
    reasons = [_ineffective_settings(plan) for plan in plans]
    for name, reason in reasons[0].items():
        if name in asked and all(name in others for others in reasons):
            raise InputError(f"{name} has no effect, because {reason}.")


def is_complete(settings: Settings, plan: Plan) -> bool:
    """Whether the settings leave nothing to the recipe, as a result's own do. Those must be accepted again."""
    return plan.settings.given().keys() <= settings.given().keys()


def feature_forms_of(task: Task, data: Any) -> tuple[FeatureForm, ...]:
    return _feature_forms(task, weakref.ref(data))


@functools.lru_cache(maxsize=4)  # A sweep asks once for each of its rows.
def _feature_forms(task: Task, data: Any) -> tuple[FeatureForm, ...]:
    return task.feature_forms(data())


def _own_objects(changes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the user's own objects, and the remaining changes."""
    changes = dict(changes)
    if callable(changes.get("learning_rate")):
        if changes.get("schedule") is not None:
            raise InputError("learning_rate is a schedule already; leave schedule out.")
        changes["schedule"] = changes.pop("learning_rate")
    own = {}
    for name in OWN_OBJECTS:
        value = changes.get(name)
        if value is None and name not in NAMES:
            changes.pop(name, None)
        elif value is not None and not (isinstance(value, str) and name in NAMES):
            own[name] = changes.pop(name)
    is_finished = is_optimizer(own.get("optimizer"))
    expected = {
        "optimizer": "a name, an optax optimiser, or a function from the learning rate to one",
        "schedule": "a name or an optax schedule",
        "loss": "a function of the outputs and the targets that returns one value for each row",
        "metric": "a name, or a function of the outputs and the targets",
    }
    for name in own.keys() & expected.keys():
        if not (callable(own[name]) or (name == "optimizer" and is_finished)):
            raise InputError(f"{name} is {own[name]!r}; give {expected[name]}.")
    if is_finished and "schedule" in own:
        raise InputError("A finished optimiser has its learning rate; give the schedule to it, or pass it uncalled.")
    if "learner" in own and (own.get("model") or changes.get("model")) is not None:
        raise InputError("A learner brings its own model; leave model out.")
    return own, changes


def own_blueprint(own: dict[str, Any]) -> Blueprint | None:
    if "learner" in own:
        return learner_blueprint(own["learner"])
    return model_blueprint(own["model"]) if "model" in own else None


def _named_blueprint(name: str | None, task: type[Task]) -> Blueprint:
    if task.default_model is None:
        raise InputError(f"The named models classify nodes; for {task.subject}, pass your own module as model=.")
    return model_blueprint(name or task.default_model)


def _own_fields(
    blueprint: Blueprint | None, task: type[Task], settings: Settings, changes: dict[str, Any]
) -> tuple[dict[str, Any], Settings, dict[str, Any]]:
    """Returns the values of the blueprint's own fields, and the settings and the changes without them."""
    if blueprint is None:
        return {}, settings, changes
    of_other_tasks = {name for other in Task.all.values() for name in other.setting_names()} - {*task.setting_names()}
    ours = set(NAMES) - model_settings() - of_other_tasks
    if not blueprint.is_model:
        ours -= set(OF_BUILT_IN_LEARNER)
    given = {name: value for name, value in settings.given().items() if name in blueprint.fields.keys() - ours}
    fields = dict(given)
    remaining = {}
    for name, value in changes.items():
        field = name.removeprefix(FIELD_PREFIX)
        if field in blueprint.fields and name not in ours:
            fields[field] = value.item() if isinstance(value, np.generic) else value
            continue
        if name in blueprint.fields:
            warnings.warn(
                f"{name} is a setting of the training and also a field of {blueprint.name}, and it goes to the "
                f'training. To set the field, pass **{{"{FIELD_PREFIX}{name}": ...}}.',
                stacklevel=4,
            )
        remaining[name] = value
    return fields, Settings(**{name: value for name, value in settings.given().items() if name not in given}), remaining


def _unused_settings(blueprint: Blueprint, task: Task, own: dict[str, Any]) -> dict[str, str]:
    """Returns the settings that do not apply, each with the words that follow "has no effect on"."""
    takes = ", ".join([*blueprint.settings, *blueprint.fields]) or "none"
    model = f"the {'model' if blueprint.is_model else 'learner'} {blueprint.name}, which takes {takes}"
    unused = dict.fromkeys(model_settings() - blueprint.settings.keys(), model)
    for other in Task.all.values():
        for name in set(other.setting_names()) - set(task.setting_names()):
            unused.setdefault(name, f"{task.subject}; it is for {other.subject}")
    for targets in TARGETS.values():
        unused |= dict.fromkeys(set(targets.settings) - set(task.targets.settings), f"the task {task.goal}")
    unused |= task.unused_settings(blueprint.is_model)
    if not blueprint.is_model:
        unused |= dict.fromkeys(OF_BUILT_IN_LEARNER, model)
    if blueprint.is_paper_model and not blueprint.traits.has_own_loss:
        unused["warmup"] = (
            f"the model {blueprint.name}, which has no loss of its own; for the learning rate, pass warmup_epochs"
        )
    if is_optimizer(own.get("optimizer")):
        unused["learning_rate"] = "a finished optimiser; pass one such as optax.adam uncalled"
    if "schedule" in own:
        unused |= dict.fromkeys(("learning_rate", "warmup_epochs"), "an optax schedule, which gives the rate itself")
    if "loss" in own:
        unused |= dict.fromkeys(("label_smoothing", "negatives"), "your own loss")
    return unused


def _depth_and_fanout(fanout: str, asked: Settings, blueprint: Blueprint, module: Any) -> dict[str, Any]:
    """A model that takes the setting `layers` gets one for each count, and at least two."""
    counts = fanout.split(",")
    if "layers" in blueprint.settings:
        layers = asked.layers or blueprint.own_defaults.get("layers") or max(len(counts), 2)
    else:
        layers = module.layers if isinstance(module, Stack) else len(counts)
    check_sizes({"layers": layers})
    if asked.fanout and len(counts) not in (1, layers):
        raise InputError(f"fanout has {len(counts)} counts, but the model has {layers} layers; give one for each.")
    completed = {"fanout": ",".join(counts if len(counts) == layers else counts[:1] * layers)}
    return completed | {"layers": layers} if "layers" in blueprint.settings else completed


def _positive_class(data: Any, task: Task, metric: Metric, values: dict[str, Any]) -> str | None:
    """Returns the class that average precision is about, if it is reported for two classes."""
    named = values.get("positive")
    if named is not None and data.num_classes != 2:
        raise InputError(f"positive names one of two classes, and {data.name} has {data.num_classes}.")
    if named is not None:
        check_choice("positive", named, data.class_names)
        return named
    is_needed = metric is METRICS["average_precision"] and "positive" in task.targets.settings
    if not is_needed or data.num_classes != 2 or values["split"] >= data.num_splits:
        return None
    return data.class_names[rarer_class(task.training_labels(data, values["split"]))]


def rarer_class(labels: np.ndarray) -> int:
    """Returns 0 or 1. Of two classes of equal size it is the second."""
    return int(np.sum(labels == 1) <= np.sum(labels == 0))


def _check(data: Any, task: Task, settings: Settings, metric: Metric, own: dict[str, Any]) -> None:
    last = settings.split + (settings.folds or 1) - 1
    if last >= data.num_splits:
        which = "The last fold's split" if settings.folds else "split"
        raise InputError(f"{which} is {last}, but {data.name} has {data.num_splits}, numbered from 0.")
    if settings.optimizer is not None and "optimizer" not in own:
        check_choice("optimizer", settings.optimizer, OPTIMIZERS)
    if settings.schedule is not None and "schedule" not in own:
        check_choice("schedule", settings.schedule, SCHEDULES)
    if settings.other_decay and settings.decay_layers == "all":
        raise InputError("other_decay has no effect when decay_layers is all, as no layer remains.")
    if settings.both_directions and _is_undirected(data.graph):
        raise InputError(f"both_directions has no effect, as {data.name} is undirected; read tables with --directed.")
    choices = task.targets.metrics
    if metric is METRICS.get(metric.name) and metric.name not in choices:
        raise InputError(f"{metric.name} is no metric for {data.task}; choose one of {', '.join(choices)}.")
    task.targets.statistics(task.training_labels(data, settings.split), data.num_classes, settings.class_weights)


def _is_undirected(graph: Any) -> bool:
    matrix = to_scipy(graph if np.ndim(graph.edges) == 1 else graph._replace(edges=None))
    return not (matrix != matrix.T).nnz


def _claimed_shortcuts(data: Any, task: Task, model: Any, blueprint: Blueprint) -> Shortcuts:
    """Returns the quickest way to train. Until `shortcuts.verified` has checked it, it holds only for our own code."""
    declared = vars(type(model))
    forms = feature_forms_of(task, data)
    if setting_of(model, "node_categories"):
        forms = ("integer",)
    return Shortcuts(
        features=forms[-1],
        # A subclass may have overridden what made its base's promise true, so it has to make the promise again.
        pruned=task.offers_shortcuts() and takes_blocks(model) and (blueprint.is_paper_model or "one_hop" in declared),
        first_hop=(
            task.offers_shortcuts()
            and forms[-1] != "sparse"
            and has_first_hop(model)
            and (blueprint.is_paper_model or "propagate" in declared)
        ),
        traced_settings=True,
        traced_fields=True,
        traced_learning_rate=True,
    )


def _ineffective_settings(plan: Plan) -> dict[str, str]:
    task = plan.task
    reasons = plan.model.ineffective_settings() if isinstance(plan.model, Model) else {}
    reasons = {name: reason for name, reason in reasons.items() if name not in task.head_settings}
    reasons |= task.ineffective_settings(plan.data)
    if not task.has_validation_curve and plan.model is not None:
        reasons |= dict.fromkeys(("stopping", "patience"), f"every epoch runs when training {task.subject}")
    elif task.has_validation_curve and not task.has_validation(plan.data, plan.settings.split):
        reasons |= dict.fromkeys(("stopping", "patience"), f"{plan.data.name} has no validation set")
    if plan.settings.stopping == "plateau":  # It keeps the last weights, as a run that cannot stop does.
        reasons.pop("stopping", None)
    return reasons
