"""Predicting which pairs of nodes are joined. A pair's score is the dot product of its nodes' embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.arrays import to_device
from gcn_jax.datasets import Dataset, Links
from gcn_jax.errors import InputError
from gcn_jax.graph.build import to_undirected
from gcn_jax.graph.convert import to_scipy
from gcn_jax.loaders.features import device_features, feature_matrix
from gcn_jax.loaders.pairs import PairLoader
from gcn_jax.nn.model import Traits
from gcn_jax.operators.adjacency import adjacency
from gcn_jax.sampling.neighbors import without_edges
from gcn_jax.storage.digest import digest
from gcn_jax.tasks.papers import CITATION_GRAPHS
from gcn_jax.tasks.reconstruction import Reconstruction
from gcn_jax.tasks.targets import RANKINGS, Targets
from gcn_jax.tasks.task import ONE_GRAPH_ONLY, Inputs, Task
from gcn_jax.training.batch import Batch
from gcn_jax.training.devices import Spread
from gcn_jax.training.loader import Loaders
from gcn_jax.training.losses import Loss, Objective, binary_cross_entropy
from gcn_jax.training.metrics import Metric

# Kipf & Welling 2016. On the citation graphs, as there, all 200 epochs run.
DEFAULTS = {"hidden": 32, "embedding": 16, "dropout": 0.0, "bias": False, "weight_decay": 0.0, "stopping": "metric"}
PAPER = {"epochs": 200, "stopping": "plateau", "patience": 200}
ALL_PAIRS_UP_TO = 5000
NEGATIVES = 256


class Pairs(Targets):
    """One score for each pair of nodes, whose target is 1 if they are joined."""

    name = "link"
    metrics = RANKINGS
    also_reported = RANKINGS

    def loss(self, values: dict[str, Any]) -> Loss:
        return binary_cross_entropy

    def predictions(self, outputs: np.ndarray, threshold: float | None) -> np.ndarray:
        raise InputError("Links are predicted for given pairs; use TrainedModel.of(result).predict(..., pairs=...).")

    def decode(self, outputs: np.ndarray, names: Sequence[str], threshold: float | None) -> dict[str, Any]:
        return {"embeddings": outputs}


@dataclass(frozen=True)
class LinkTask(Task):
    normalize_features: bool | None = None
    embedding: int | None = None
    negatives: int | None = None

    name = "links"
    goals = ("link",)
    unit = "node"
    subject = "links"
    default_model = "gae"
    needs_whole_graph = True
    scores_pairs = True

    @classmethod
    def adopt(cls, source: Any, goal: str | None) -> Any:
        if goal and isinstance(source, Dataset):
            return Links(source.graph, name=source.name, notes=source.notes, ids=source.ids, schema=source.schema)
        if goal and isinstance(source, GraphsTuple):
            return Links(source)
        return source if isinstance(source, Links) else None

    @property
    def targets(self) -> Targets:
        return Pairs()

    def defaults(self, data: Any, family: str | None, has_model: bool) -> dict[str, Any]:
        return DEFAULTS | {"negatives": NEGATIVES if data.num_nodes > ALL_PAIRS_UP_TO else 0}

    def paper_defaults(self, data: Any, family: str | None) -> dict[str, Any] | None:
        return self.defaults(data, family, True) | PAPER if data.name in CITATION_GRAPHS else None

    def check(self, data: Any, splits: Sequence[int], metric: Metric, module: Any, traits: Traits) -> None:
        if traits.one_graph:
            raise InputError(ONE_GRAPH_ONLY)

    def body_width(self, classes: int, hidden: int | None, heads: int | None) -> int:
        return self.output_width(classes)

    def output_width(self, classes: int) -> int:
        return self.embedding or 0

    def objective(self, own_loss: bool) -> Objective | None:
        return None if own_loss else _reconstruction_loss

    def loaders(self, data: Any, split: int, inputs: Inputs, spread: Spread | None = None) -> Loaders:
        graph, *held_out = data.split_at(split)
        operators = inputs.prepare(graph)
        features = feature_matrix(graph, inputs.features, self.normalizes)
        whole = Batch(operators, device_features(features, self.precision, like=operators))
        parts = dict(zip(("validation", "test"), held_out, strict=True))
        scored = {part: to_device((pairs, _is_edge(pairs))) for part, pairs in parts.items() if len(pairs)}
        train: Any
        if inputs.plain_targets:
            ends = np.stack([graph.senders, graph.receivers], axis=1)
            train = PairLoader(whole, to_device(ends[ends[:, 0] < ends[:, 1]]))
        else:
            edges = adjacency(graph, self_loops="remove", weights=False)
            train = replace(whole, targets=Reconstruction(edges, self.negatives or 0))
        validation = None
        if "validation" in scored:
            validation = replace(whole, rows=scored["validation"][0], targets=scored["validation"][1])
        return Loaders(train, validation, whole, scored)

    def training_labels(self, data: Any, split: int) -> np.ndarray:
        return np.ones(1, np.int32)

    def has_validation(self, data: Any, split: int) -> bool:
        return bool(data.validation)

    def fingerprint(self, data: Any) -> str:
        return digest(jax.tree.leaves((data.graph, data.validation, data.test, data.test_scored)))

    def held_out(self, data: Any, split: int, part: str) -> tuple[np.ndarray, np.ndarray]:
        pairs = getattr(data.split_at(split), part)
        return pairs, _is_edge(pairs)

    def baselines(self, data: Any, split: int, part: str, with_graph: bool) -> dict[str, np.ndarray]:
        edge_split = data.split_at(split)
        sources, targets = getattr(edge_split, part).T
        matrix = to_scipy(edge_split.train._replace(edges=None))
        degrees = np.diff(matrix.indptr).astype(np.float32)
        return {
            "chance": np.zeros(len(sources), np.float32),
            "popularity": degrees[sources] * degrees[targets],
            "common_neighbors": matrix[sources].multiply(matrix[targets]).sum(axis=1).astype(np.float32),
        }

    def graph_for_prediction(self, graph: GraphsTuple) -> GraphsTuple:
        return without_edges(to_undirected(graph), loops=True)


def _reconstruction_loss(z: jax.Array, targets: Reconstruction, key: jax.Array) -> tuple[jax.Array, float]:
    return targets.loss(z, key), 1.0


def _is_edge(pairs: np.ndarray) -> np.ndarray:
    """A held-out part has its edges first, and then as many non-edges."""
    return (np.arange(len(pairs)) < len(pairs) // 2).astype(np.int32)
