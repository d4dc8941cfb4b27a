"""Embeddings of nodes that are learnt without labels, and scored by a linear probe."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from gcn_jax.datasets import Dataset
from gcn_jax.errors import InputError
from gcn_jax.functional.probe import linear_probe
from gcn_jax.loaders.walks import WalkLoader, Walks
from gcn_jax.nn.predictor import Predictor
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.tasks.nodes import NodeTask
from gcn_jax.tasks.targets import TARGETS, Targets
from gcn_jax.tasks.task import Inputs
from gcn_jax.training.devices import Spread
from gcn_jax.training.losses import Objective

DEFAULTS = {
    "embedding": 128,
    "hidden": 128,
    "fanout": "10,10",
    "batch_size": 512,
    "negatives": 1,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "learning_rate": 0.001,
    "epochs": 20,
}


@dataclass(frozen=True)
class UnsupervisedTask(NodeTask):
    """A model learns from random walks. A user's learner gets the whole graph without targets, and brings its loss."""

    embedding: int | None = None
    negatives: int | None = None

    name = "unsupervised"
    goals = ("unsupervised",)
    subject = "unsupervised embeddings"
    default_model = "sage"
    has_validation_curve = False

    @classmethod
    def adopt(cls, source: Any, goal: str | None) -> Any:
        return source if goal and isinstance(source, Dataset) and source.task == "classification" else None

    @property
    def targets(self) -> Targets:
        return TARGETS["classification"]

    def defaults(self, data: Any, family: str | None, has_model: bool) -> dict[str, Any]:
        return DEFAULTS if has_model else {"stopping": "loss"}

    def unused_settings(self, has_model: bool) -> dict[str, str]:
        unused = dict.fromkeys(("label_smoothing", "class_weights", "loss"), "training without labels")
        if has_model:
            return unused
        return unused | dict.fromkeys(("fanout", "batch_size"), "a learner that trains without labels")

    def body_width(self, classes: int, hidden: int | None, heads: int | None) -> int:
        return self.output_width(classes)

    def output_width(self, classes: int) -> int:
        return self.embedding or 0

    def with_head(self, body: linen.Module, classes: int) -> linen.Module:
        return Predictor(body, classes, probed=True)

    def objective(self, own_loss: bool) -> Objective | None:
        return functools.partial(walk_loss, weight=self.negatives or 0)

    def probe(self, data: Any) -> Callable[[Any, Any], Any]:
        return functools.partial(linear_probe, classes=data.num_classes)

    def example_target(self, classes: int) -> None:
        return None

    def loaders(self, data: Any, split: int, inputs: Inputs, spread: Spread | None = None) -> Any:
        loaders = super().loaders(data, split, inputs, spread)
        if self.is_sampled:
            return loaders
        without_labels = replace(loaders.train, targets=None, rows=None)
        apart = loaders.scored_apart | {"train": loaders.train}
        return replace(loaders, train=without_labels, validation=None, scored_apart=apart)

    def _sampled_training(self, graph: Neighbors, features: FeatureRows, data: Any, split: int, shards: int) -> Any:
        if not len(graph.senders):
            raise InputError("Unsupervised training walks along edges, and this model sees none.")
        with_edges = np.flatnonzero(np.diff(graph.offsets)).astype(np.int32)
        return WalkLoader(graph, features, data.labels, with_edges, self.fanouts, self.batch_size or 1, shards)


def walk_loss(z: jax.Array, walks: Walks, key: jax.Array, weight: int) -> tuple[jax.Array, jax.Array]:
    """Returns the sum and the count of -log σ(z_u · z_v) - weight · mean_n log σ(-z_u · z_n), as in GraphSAGE."""
    starts = z[walks.starts]
    near = jax.nn.softplus(-jnp.sum(starts * z[walks.ends], axis=-1))
    far = jax.nn.softplus(starts @ z[walks.negatives].T).mean(axis=-1) * weight
    is_real = walks.starts >= 0
    return jnp.sum(near + far, where=is_real), jnp.sum(is_real, dtype=z.dtype)
