"""Predicting something about the nodes of one graph, in full batches or from samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.arrays import MAX_COUNT, to_device
from gcn_jax.datasets import Dataset
from gcn_jax.errors import InputError
from gcn_jax.functional.label_propagation import propagated_labels
from gcn_jax.graph.build import from_edges
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.loaders.features import device_features, feature_matrix, feature_rows
from gcn_jax.loaders.full_batch import NodeBatches
from gcn_jax.loaders.layerwise import LayerwiseLoader
from gcn_jax.loaders.sampled import SampledLoader
from gcn_jax.loaders.shards import sharded_loaders
from gcn_jax.nn.model import Traits, visible_graph
from gcn_jax.nn.promises import can_sample
from gcn_jax.sampling import entries
from gcn_jax.sampling.neighbors import Neighbors, index_neighbors, without_edges
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.tasks.papers import CITATION_GRAPHS, paper_recipe
from gcn_jax.tasks.task import ONE_GRAPH_ONLY, Inputs, Task
from gcn_jax.training.batch import Batch
from gcn_jax.training.devices import Spread
from gcn_jax.training.loader import Loaders
from gcn_jax.training.metrics import Metric

SAMPLED_BATCH_SIZE = 1024
TRIAL_NODES, TRIAL_EDGES = 96, 400


@dataclass(frozen=True)
class NodeTask(Task):
    normalize_features: bool | None = None
    inductive: bool | None = None
    fanout: str | None = None
    batch_size: int | None = None

    name = "nodes"
    unit = "node"
    subject = "the nodes of a graph"
    needs_whole_graph = True

    @classmethod
    def adopt(cls, source: Any, goal: str | None) -> Any:
        return source if isinstance(source, Dataset) and goal in (None, source.task) else None

    @property
    def is_sampled(self) -> bool:
        return bool(self.fanout)

    @property
    def fanouts(self) -> tuple[int, ...]:
        return tuple(-1 if count == "all" else int(count) for count in str(self.fanout).split(","))

    def defaults(self, data: Any, family: str | None, has_model: bool) -> dict[str, Any]:
        return {"batch_size": SAMPLED_BATCH_SIZE}

    def paper_defaults(self, data: Any, family: str | None) -> dict[str, Any] | None:
        if self.goal != "classification" or data.name not in CITATION_GRAPHS:
            return None
        return self.defaults(data, family, True) | paper_recipe(family, data.name)

    def unused_settings(self, has_model: bool) -> dict[str, str]:
        return {} if self.is_sampled else {"batch_size": "full-batch training; sample with fanout"}

    def ineffective_settings(self, data: Any) -> dict[str, str]:
        return {} if count_features(data.graph) else {"normalize_features": f"{data.name} has no features"}

    def check(self, data: Any, splits: Sequence[int], metric: Metric, module: Any, traits: Traits) -> None:
        if self.inductive and traits.one_graph:
            raise InputError(ONE_GRAPH_ONLY)
        if self.inductive and not count_features(data.graph):
            raise InputError("Without features a model learns a vector for each node, and has none for unseen ones.")
        if self.is_sampled and module is not None and not can_sample(module):
            raise InputError(
                "Sampling needs gcn, sage, gat, gatv2, gin, gated_gcn, mlp, or your own nn.Stack with one_hop = True "
                "and a neighborhood, without batch norm, DropEdge, a virtual node or both_directions."
            )
        super().check(data, splits, metric, module, traits)

    def check_batching(self, data: Any, inputs: Inputs, agree: Callable[[Any, Any], bool]) -> None:
        if not self.is_sampled or inputs.module is None:
            return
        graph = _trial_graph(data.graph)
        x = feature_matrix(graph, inputs.features, self.normalizes)
        plain = Batch(inputs.prepare(graph), device_features(x, self.precision))
        in_layers = LayerwiseLoader(neighbors_for(inputs.module, graph), self._rows(graph, inputs), len(self.fanouts))
        if not agree(plain, in_layers):
            raise InputError(
                "The model cannot train on samples, because its layers give other values on blocks than on the whole "
                "graph. Each layer must reach one hop, find its receivers as the first rows of x, and keep no "
                "statistics of its own."
            )

    def obstacle_to_sharding(self) -> str | None:
        return "that does not work for inductive training" if self.inductive else None

    def offers_shortcuts(self) -> bool:
        return not self.is_sampled

    def loaders(self, data: Any, split: int, inputs: Inputs, spread: Spread | None = None) -> Any:
        if self.is_sampled:
            return self._sampled_loaders(data, split, inputs, spread)
        if spread and spread.over == "nodes":
            return spread.joined(self.sharded_loaders(data, split, inputs, spread.size, spread.local()))
        features = feature_matrix(data.graph, inputs.features, self.normalizes)
        batches = self._batches(data.graph, features, inputs)

        def batch_of(part: str) -> Batch | None:
            nodes = getattr(data.splits[split], part)
            if not len(nodes):
                return None
            if not self.inductive:
                return batches.of(nodes, data.labels)
            seen = ~_unseen_by(part, data, split)
            numbers = np.cumsum(seen, dtype=np.int32) - 1
            remaining = without_edges(data.graph, at=~seen)
            seen_features = features[np.flatnonzero(seen)]
            graph = from_edges(numbers[remaining.senders], numbers[remaining.receivers], nodes=seen_features)
            graph = graph._replace(edges=remaining.edges)
            return self._batches(graph, seen_features, inputs).of(numbers[nodes], data.labels[seen])

        validation = batch_of("validation")
        scored = to_device(self.scored_parts(data, split))
        apart = {}
        if self.inductive and validation is not None:
            apart["validation"] = validation
            del scored["validation"]
        return Loaders(batch_of("train"), validation, batches.whole, scored, apart)

    def sharded_loaders(
        self, data: Any, split: int, inputs: Inputs, devices: int, local: Sequence[int]
    ) -> list[Loaders]:
        """Returns the loaders of each of the `local` devices, with the nodes sharded over all of them."""
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            to_share = _entries(data.graph, inputs)
        parts = data.splits[split]._asdict()
        return sharded_loaders(to_share, self._rows(data.graph, inputs), data.labels, parts, devices, local)

    def baselines(self, data: Any, split: int, part: str, with_graph: bool) -> dict[str, np.ndarray]:
        constant = super().baselines(data, split, part, with_graph)
        if not with_graph or not fits_an_operator(data.graph):
            return constant
        train = data.splits[split].train
        graph = data.graph
        if self.inductive:
            graph = without_edges(graph, at=_unseen_by(part, data, split))
        means = propagated_labels(graph, train, self.targets.as_rows(data.labels[train], data.num_classes))
        rows, _ = self.held_out(data, split, part)
        return constant | {"label_propagation": self.targets.from_means(means[rows])}

    def _batches(self, graph: GraphsTuple, features: Any, inputs: Inputs) -> NodeBatches:
        layers = inputs.module.layers if inputs.pruned or inputs.propagate else 0
        return NodeBatches(inputs.prepare(graph), features, self.precision, layers, inputs.pruned, inputs.propagate)

    def _rows(self, graph: GraphsTuple, inputs: Inputs) -> FeatureRows:
        return feature_rows(graph, inputs.features, self.normalizes, self.precision)

    def _sampled_loaders(self, data: Any, split: int, inputs: Inputs, spread: Spread | None) -> Loaders:
        features = self._rows(data.graph, inputs)
        layers = len(self.fanouts)
        neighbors = neighbors_for(inputs.module, data.graph)

        def seen_by(part: str) -> tuple[GraphsTuple, Neighbors]:
            if not self.inductive:
                return data.graph, neighbors
            graph = without_edges(data.graph, at=_unseen_by(part, data, split))
            return graph, neighbors_for(inputs.module, graph)

        def exact(graph: GraphsTuple, neighbors: Neighbors, nodes: np.ndarray | None) -> Any:
            """A user's learner is evaluated in one pass, because only a model can be run layer by layer."""
            targets = None if nodes is None else data.labels[nodes]
            if inputs.module is not None:
                return LayerwiseLoader(neighbors, features, layers, nodes, targets, spread=spread)
            x = device_features(feature_matrix(graph, inputs.features, self.normalizes), self.precision)
            return Batch([inputs.prepare(graph)] * layers, x, targets, nodes)

        seen_in_training = seen_by("train")
        train = self._sampled_training(seen_in_training[1], features, data, split, spread.size if spread else 1)
        scored = self.scored_parts(data, split)
        validation = exact(*seen_by("validation"), scored["validation"][0]) if "validation" in scored else None
        apart = {}
        if self.inductive and validation is not None:
            apart["validation"] = validation
            del scored["validation"]
        if self.probe(data):
            apart["train"] = exact(*seen_in_training, data.splits[split].train)
        watched = validation if self.has_validation_curve else None
        return Loaders(train, watched, exact(data.graph, neighbors, None), scored, apart)

    def _sampled_training(self, graph: Neighbors, features: FeatureRows, data: Any, split: int, shards: int) -> Any:
        nodes = data.splits[split].train
        return SampledLoader(graph, features, data.labels, nodes, self.fanouts, self.batch_size or 1, shards)


def neighbors_for(module: Any, graph: GraphsTuple) -> Neighbors:
    """Returns the host's form of the operator that the model's `neighborhood` describes; by default that of Â."""
    if module is None:
        return index_neighbors(graph)
    graph, options = _neighborhood(module, graph)
    return index_neighbors(graph, **options)


def fits_an_operator(graph: GraphsTuple) -> bool:
    """Whether its edges, and a loop at every node, can be numbered in 32 bits."""
    return len(graph.senders) + count_nodes(graph) <= MAX_COUNT


def _neighborhood(module: Any, graph: GraphsTuple) -> tuple[GraphsTuple, dict[str, Any]]:
    """Returns the graph that the model aggregates over, and the options of its operator."""
    options = dict(module.neighborhood)
    if not options.pop("edges", True):
        graph = from_edges([], [], num_nodes=count_nodes(graph))
    return visible_graph(module, graph), options


def _entries(graph: GraphsTuple, inputs: Inputs) -> entries.Entries:
    """The whole operator is built only if the model's `neighborhood` does not describe it."""

    def described(graph: GraphsTuple) -> entries.Entries:
        seen, options = _neighborhood(inputs.module, graph)
        return entries.of_graph(seen, **options)

    if can_sample(inputs.module):
        seen, options = _neighborhood(inputs.module, graph)
        is_weighted = np.ndim(seen.edges) == 1 and options.get("weights") is not False
        has_negative = is_weighted and np.asarray(seen.edges).min(initial=0) < 0
        trial = _trial_graph(graph)
        if not has_negative and entries.agree(described(trial), entries.of_operator(inputs.prepare(trial))):
            return described(graph)
    return entries.of_operator(inputs.prepare(graph))


def _unseen_by(part: str, data: Dataset, split: int) -> np.ndarray:
    """In inductive training, the nodes of the later parts do not exist yet."""
    unseen = np.zeros(data.num_nodes, bool)
    if part == "test":
        return unseen
    unseen[data.splits[split].test] = True
    for unscored in data.unscored[split : split + 1]:
        unseen[unscored] = True
    if part == "train":
        unseen[data.splits[split].validation] = True
    return unseen


def _trial_graph(graph: GraphsTuple) -> GraphsTuple:
    """Returns a small random graph with the first rows of this one's features."""
    count = min(count_nodes(graph), TRIAL_NODES)
    ends = np.random.default_rng(0).integers(count, size=(2, min(len(graph.senders), TRIAL_EDGES)))
    x: Any = graph.nodes
    x = x.tocsr()[:count] if hasattr(x, "tocsr") else x if x is None else x[:count]
    edges = None if graph.edges is None else np.asarray(graph.edges)[: ends.shape[1]]
    return from_edges(*ends, num_nodes=count, nodes=x)._replace(edges=edges)
