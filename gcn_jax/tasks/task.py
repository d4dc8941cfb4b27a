"""What every kind of problem has to tell the trainer."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Literal

import jax
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.loaders.features import FeatureForm, feature_forms
from gcn_jax.nn.model import Traits
from gcn_jax.nn.predictor import Predictor
from gcn_jax.storage.digest import digest
from gcn_jax.tasks.targets import TARGETS, Targets
from gcn_jax.training.devices import Spread
from gcn_jax.training.loader import SplitLoaders
from gcn_jax.training.losses import Objective
from gcn_jax.training.metrics import Metric

ONE_GRAPH_ONLY = "The model's filters belong to one graph's Fourier basis; where graphs differ, choose cheb."


@dataclass(frozen=True)
class Inputs:
    """How the model or the learner is to be given its data.

    Attributes:
        prepare: Turns a graph into the batches' operators.
        module: The model without the task's head, or None for a user's own learner.
        features: The form of x.
        pruned: Whether a batch computes only the rows that its targets depend on.
        propagate: The part of the first layer that is computed once, if any.
        plain_targets: Whether targets must be one for each row, as a user's own loss or learner expects.
        unpadded: Whether the held-out parts must have no padding, as a user's own metric expects.
    """

    prepare: Callable[[GraphsTuple], Any]
    module: Any
    features: FeatureForm
    pruned: bool = False
    propagate: Callable[[Any, Any], Any] | None = None
    plain_targets: bool = False
    unpadded: bool = False


@dataclass(frozen=True)
class Task:
    """A kind of problem: its targets, head, defaults, checks, loaders and baselines.

    The fields of a subclass are the settings that it takes. Any other task's setting is refused for it.

    Attributes:
        name: What a saved model records of it.
        goals: The values of the setting `task` that it serves.
        unit: What one row of its outputs stands for.
        subject: What it is about, as an error says it.
        default_model: The model that trains unless one is named.
        default_recipe: Changes to that model's defaults, which hold only if no model is named.
        head_settings: The model's settings that the head uses too.
        shares_splits: Whether the loaders hold every split, so that runs on all of them share a compilation.
        has_validation_curve: Whether the validation set is evaluated after each epoch.
        needs_whole_graph: Whether, without sampling, every step holds all of one graph.
        scores_pairs: Whether its predictions are for pairs of nodes.
    """

    goal: str
    precision: str | None = None

    all: ClassVar[dict[str, type["Task"]]] = {}
    name: ClassVar[str]
    goals: ClassVar[tuple[str, ...]] = tuple(TARGETS)
    unit: ClassVar[Literal["node", "graph", "signal"]]
    subject: ClassVar[str]
    default_model: ClassVar[str | None] = "gcn"
    default_recipe: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    head_settings: ClassVar[tuple[str, ...]] = ()
    shares_splits: ClassVar[bool] = False
    has_validation_curve: ClassVar[bool] = True
    needs_whole_graph: ClassVar[bool] = False
    scores_pairs: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        Task.all[cls.name] = cls

    @classmethod
    def adopt(cls, source: Any, goal: str | None) -> Any:
        """Returns the source as this task's data set, or None if this is not the task for it."""
        raise NotImplementedError

    @classmethod
    def setting_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if field.name != "goal"]

    @property
    def targets(self) -> Targets:
        return TARGETS[self.goal]

    # Settings

    def defaults(self, data: Any, family: str | None, has_model: bool) -> dict[str, Any]:
        """Returns this task's changes to the general recipe. The task holds only what the user has set."""
        return {}

    def completed(self, values: dict[str, Any], data: Any, named: str | None) -> dict[str, Any]:
        """Returns the settings that follow from the others. `named` is the model's name, if it is one of ours."""
        return {}

    def unused_settings(self, has_model: bool) -> dict[str, str]:
        """Returns the settings that do not apply although they are its fields or a model's, each with what it is."""
        return {}

    def ineffective_settings(self, data: Any) -> dict[str, str]:
        """Returns the settings that this data leaves without effect, each with the reason."""
        return {}

    def paper_defaults(self, data: Any, family: str | None) -> dict[str, Any] | None:
        """Returns the recipe of the model's paper, which replaces `defaults`, if it has one for this data."""
        return None

    # Checks

    def check(self, data: Any, splits: Sequence[int], metric: Metric, module: Any, traits: Traits) -> None:
        """Refuses what does not suit the task, before anything large is built."""
        if not (metric.ranks and data.labels.ndim == 1):
            return
        if data.num_classes != 2:
            raise InputError(
                f"{metric.name} needs two classes, and {data.name} has {data.num_classes}; use accuracy or f1."
            )
        held_out = (rows for split in splits for rows in data.splits[split][1:])
        if any(len(np.unique(data.labels[rows])) == 1 for rows in held_out):
            raise InputError(f"{metric.name} needs both classes in the validation set and in the test set.")

    def check_batching(self, data: Any, inputs: Inputs, agree: Callable[[Any, Any], bool]) -> None:
        """Refuses a user's model whose outputs would depend on how this task cuts the data into batches.

        `agree(batch, loader)` tells whether the model gives the same outputs on a plain batch and through a loader.
        """

    def obstacle_to_sharding(self) -> str | None:
        return "that is for predicting the nodes of one graph"

    # The model

    def body_width(self, classes: int, hidden: int | None, heads: int | None) -> int:
        """Returns the width of the model's own output, before any head."""
        return classes

    def output_width(self, classes: int) -> int:
        """Returns the width of what is trained."""
        return classes

    def with_head(self, body: linen.Module, classes: int) -> linen.Module:
        return Predictor(body, classes, rescaled=True) if self.targets.rescaled else body

    def objective(self, own_loss: bool) -> Objective | None:
        """Returns the training loss, if it is not the mean of a loss for each row."""
        return None

    def probe(self, data: Any) -> Callable[[Any, Any], Any] | None:
        """Returns a function that fits a probe to the training rows' outputs and targets, if the task scores by one."""
        return None

    # The data

    @property
    def is_sampled(self) -> bool:
        return False

    @property
    def normalizes(self) -> bool:
        return bool(getattr(self, "normalize_features", False))

    def feature_forms(self, data: Any) -> tuple[FeatureForm, ...]:
        return feature_forms(data.graph.nodes, self.normalizes)

    def offers_shortcuts(self) -> bool:
        """Whether its loaders can prune rows and compute the first hop once."""
        return False

    def loaders(self, data: Any, split: int, inputs: Inputs, spread: Spread | None = None) -> SplitLoaders:
        raise NotImplementedError

    def training_labels(self, data: Any, split: int) -> np.ndarray:
        return data.labels[data.splits[split].train]

    def has_validation(self, data: Any, split: int) -> bool:
        return bool(len(data.splits[split].validation))

    def fingerprint(self, data: Any) -> str:
        return digest(jax.tree.leaves((data.graph, data.labels, data.splits)))

    # Reports and predictions

    def held_out(self, data: Any, split: int, part: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of the outputs that belong to "validation" or "test", and their targets."""
        rows = getattr(data.splits[split], part)
        return rows, data.labels[rows]

    def scored_parts(self, data: Any, split: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Returns the rows and targets of each held-out part that is not empty."""
        parts = {part: self.held_out(data, split, part) for part in ("validation", "test")}
        return {part: pair for part, pair in parts.items() if len(pair[0])}

    def baselines(self, data: Any, split: int, part: str, with_graph: bool) -> dict[str, np.ndarray]:
        """Returns the outputs on a held-out part of the baselines that need no training, by their key in a report.

        Without `with_graph`, those that go through the whole graph are left out, because memory is short.
        """
        known = np.ma.masked_invalid(self.targets.as_rows(self.training_labels(data, split), data.num_classes))
        constant = self.targets.from_means(known.mean(axis=0).filled(0))
        rows, _ = self.held_out(data, split, part)
        return {"mean" if self.targets.rescaled else "majority": np.tile(constant, (len(rows), 1))}

    def example_target(self, classes: int) -> np.ndarray | None:
        """Returns one target of the shape and type that a learner's training batches have."""
        return self.targets.example(classes)

    def graph_for_prediction(self, graph: GraphsTuple) -> GraphsTuple:
        """Returns a new graph as training would have seen it."""
        return graph
