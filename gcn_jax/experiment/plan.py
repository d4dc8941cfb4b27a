"""Data with its complete settings, and the runs that they call for."""

import dataclasses
import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from flax import linen

from gcn_jax.errors import name_of
from gcn_jax.experiment.blueprints import Blueprint
from gcn_jax.experiment.settings import Settings
from gcn_jax.loaders.features import FeatureForm
from gcn_jax.nn.model import declaration_of
from gcn_jax.tasks.task import Task
from gcn_jax.training.learner import Learner
from gcn_jax.training.loop import Hyperparameters, Job
from gcn_jax.training.metrics import METRICS, Metric

TRACED = ("weight_decay", "other_decay", "warmup", "warmup_epochs", "clip_norm", "label_smoothing", "epochs")
"""The settings of training that are numbers in the compiled program, like the learning rate."""
PER_RUN = ("seeds", "first_seed", "early_stopping", "class_weights")


@dataclass(frozen=True)
class Shortcuts:
    """The ways in which a run saves work. None of them changes a value beyond rounding.

    Attributes:
        features: The form of x.
        pruned: Whether a step computes only the rows that its loss depends on.
        first_hop: Whether the first layer's propagation is computed once.
        traced_settings: Whether the model gets the settings that it declares as traced in that form.
        traced_fields: The same for its own fields.
        traced_learning_rate: The same for the optimiser's learning rate.
    """

    features: FeatureForm
    pruned: bool = False
    first_hop: bool = False
    traced_settings: bool = False
    traced_fields: bool = False
    traced_learning_rate: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """A data set with every setting decided and checked.

    Attributes:
        fields: The values that were given for the blueprint's own fields.
        model: The Linen module without the task's head, or None if there is a `learner`.
        own: The user's own model, learner, optimiser, schedule, loss and metric, as far as any were given.
        optimizer: An optax optimiser, or a function from the learning rate to one.
        first_layer: For a user's model, the paths of its first layer's parameters.
    """

    data: Any
    task: Task
    settings: Settings
    blueprint: Blueprint
    fields: dict[str, Any]
    model: linen.Module | None
    learner: Learner | None
    own: dict[str, Any]
    optimizer: Any
    metric: Metric
    shortcuts: Shortcuts
    first_layer: tuple[tuple[str, ...], ...] | None = None

    @property
    def has_own_code(self) -> bool:
        return bool(self.own)

    @property
    def network(self) -> linen.Module | None:
        """The model with the task's head."""
        return None if self.model is None else self.task.with_head(self.model, self.data.num_classes)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The chosen one, then the others that are reported."""
        names = [*self.task.targets.also_reported, *(["average_precision"] if self.settings.positive else [])]
        others = [METRICS[name] for name in dict.fromkeys(names) if name != self.metric.name]
        return tuple(map(self.for_positive_class, (self.metric, *others)))

    def for_positive_class(self, metric: Metric) -> Metric:
        first_is_positive = self.settings.positive is not None and self.settings.positive == self.data.class_names[0]
        return metric.with_first_class_positive() if first_is_positive and metric.ranks else metric

    @functools.cached_property
    def traced(self) -> dict[str, Any]:
        """The model's fields that it gets as traced numbers, so that changing them compiles nothing."""
        blueprint = self.blueprint
        if blueprint.kind is None:
            return {}
        names = [*(blueprint.settings if self.shortcuts.traced_settings else ())]
        names += blueprint.fields if self.shortcuts.traced_fields else ()
        traced = {}
        for name in names:
            declared = declaration_of(blueprint.kind, name)
            value = getattr(self.model, name)
            skips_work = declared.static_at_zero
            if declared.is_setting and name == "input_dropout":
                skips_work = self.shortcuts.features != "sparse"  # Dropping sparse features costs next to nothing.
            if declared.is_setting and name == "edge_dropout" and not blueprint.is_built_in:
                continue  # The model reads this rate when it prepares the graph, where a subclass may use it too.
            if declared.traced and value is not None and (value or not skips_work):
                traced[name] = float(value)
        return traced

    def at_split(self, split: int) -> "Plan":
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, split=split, folds=None))

    def each_split(self) -> list["Plan"]:
        return [self.at_split(self.settings.split + fold) for fold in range(self.settings.folds or 1)]

    def program_key(self) -> Any:
        """Is equal for plans whose traced programs are, given equal shapes and the very same objects of the user's."""
        traced = {*TRACED, *PER_RUN, *(name for name in self.traced if name in self.blueprint.settings)}
        if self.shortcuts.traced_learning_rate:
            traced.add("learning_rate")
        given = self.settings.given()
        settings = tuple((name, None if name in traced else given[name]) for name in given.keys() - {"split", "folds"})
        fields = tuple((name, None if name in self.traced else _identity(value)) for name, value in self.fields.items())
        own = tuple((name, id(value)) for name, value in self.own.items())
        is_first_positive = self.settings.positive and self.settings.positive == self.data.class_names[0]
        task = type(self.task), self.task.goal, self.data.num_classes, is_first_positive
        return self.blueprint.kind, frozenset(settings), fields, own, task, tuple(self.traced), self.shortcuts

    def shared_key(self) -> Hashable:
        """Is equal for plans that can share their loaders and their compiled program."""
        shares_splits = self.task.shares_splits and "metric" not in self.own
        return id(self.data), None if shares_splits else self.settings.split, self.program_key()

    def hyperparameters(self) -> Hyperparameters:
        settings = self.settings
        given = settings.given()
        values = {name: given[name] for name in TRACED if name in given}
        if self.shortcuts.traced_learning_rate and "learning_rate" in given:
            values["learning_rate"] = settings.learning_rate
        labels = self.task.training_labels(self.data, settings.split)
        values |= self.task.targets.statistics(labels, self.data.num_classes, settings.class_weights)
        return Hyperparameters(values | {"model": self.traced}, settings.split, settings.early_stopping)

    def jobs(self) -> list[Job]:
        settings = self.settings
        hyperparameters = self.hyperparameters()
        return [Job(settings.first_seed + run, settings.epochs or 0, hyperparameters) for run in range(settings.seeds)]

    def recorded_fields(self) -> dict[str, Any]:
        """Returns the model's own fields as text or numbers, whether they were given or are its defaults."""
        return {name: name_of(value) for name, value in (self.blueprint.fields | self.fields).items()}


def _identity(value: Any) -> Any:
    return (type(value), value) if isinstance(value, int | float | str | None) else id(value)
