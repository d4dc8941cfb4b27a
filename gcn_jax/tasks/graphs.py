"""Predicting something about whole graphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import to_device
from gcn_jax.datasets import Graphs
from gcn_jax.datasets.graphs import in_chunks
from gcn_jax.errors import InputError
from gcn_jax.loaders.features import FeatureForm, graph_features, in_precision
from gcn_jax.loaders.packed import Folds, PackedGraphs, folds, packed_graphs
from gcn_jax.nn.model import Traits, reads_edge_features
from gcn_jax.nn.predictor import Predictor
from gcn_jax.operators.operator import Operator
from gcn_jax.tasks.task import ONE_GRAPH_ONLY, Inputs, Task
from gcn_jax.training.batch import Batch
from gcn_jax.training.devices import Spread
from gcn_jax.training.metrics import Metric

DEFAULTS = {
    "layers": 3,
    "dropout": 0.0,
    "readout": "mean",
    "batch_size": 64,
    "learning_rate": 0.003,
    "weight_decay": 0.0,
    "epochs": 150,
    "patience": 40,
}
GIN_DEFAULTS = {"layers": 4, "norm": "batch", "readout": "sum", "dropout": 0.2, "stopping": "metric"}
DEFAULT_RECIPE = {"readout": "all", "residual": True, "schedule": "cosine", "epochs": 100, "patience": 100}
BODY_WIDTH = 64  # Of a model's rows before the readout, if it does not take the setting `hidden`.
TRIAL_GRAPHS = 7


@dataclass(frozen=True)
class GraphTask(Task):
    normalize_features: bool | None = None
    batch_size: int | None = None
    readout: Any = None

    name = "graphs"
    unit = "graph"
    subject = "whole graphs"
    default_model = "gin"
    default_recipe = DEFAULT_RECIPE
    head_settings = ("hidden", "heads", "norm", "dropout")
    shares_splits = True

    @classmethod
    def adopt(cls, source: Any, goal: str | None) -> Any:
        if is_graph_list(source):
            return Graphs(source, task=goal)
        return source if isinstance(source, Graphs) and goal in (None, source.task) else None

    def defaults(self, data: Any, family: str | None, has_model: bool) -> dict[str, Any]:
        return DEFAULTS | GIN_DEFAULTS if family == "gin" else DEFAULTS

    def completed(self, values: dict[str, Any], data: Any, named: str | None) -> dict[str, Any]:
        following = {"folds": values.get("folds") or (1 if values["split"] else data.num_splits)}
        if named == "gcn" and values.get("layers", 0) > 1 and not any(map(values.get, ("input_layer", "jumping"))):
            following["first_hidden"] = values.get("first_hidden") or 2 * values["hidden"]
        return following

    def unused_settings(self, has_model: bool) -> dict[str, str]:
        return {"edge_dropout": self.subject}

    def check(self, data: Any, splits: Sequence[int], metric: Metric, module: Any, traits: Traits) -> None:
        if traits.one_graph:
            raise InputError(ONE_GRAPH_ONLY)
        super().check(data, splits, metric, module, traits)

    def check_batching(self, data: Any, inputs: Inputs, agree: Callable[[Any, Any], bool]) -> None:
        graph = _visible(data, inputs)
        graph = next(in_chunks(graph, int(np.sum(graph.n_node[:TRIAL_GRAPHS]))))
        count = len(graph.n_node)
        packed = self._packed(graph, data.labels[:count], inputs, max(count // 2, 1))
        if not agree(self.plain_batch(graph, inputs.prepare, inputs.features), packed):
            raise InputError(
                "A graph's outputs depend on the other graphs of its batch, or on the padding. Keep the graphs apart "
                "by operator.graph_ids or node_mask, and prepare only operators and arrays with a row for each node "
                "or graph. Edges belong in an operator, which has senders, receivers and edge_features."
            )

    def body_width(self, classes: int, hidden: int | None, heads: int | None) -> int:
        return (hidden or BODY_WIDTH) * (heads or 1)

    def with_head(self, body: linen.Module, classes: int) -> linen.Module:
        return Predictor(body, classes, self.readout, self.targets.rescaled)

    def feature_forms(self, data: Any) -> tuple[FeatureForm, ...]:
        return tuple(form for form in super().feature_forms(data) if form != "sparse")

    def loaders(self, data: Any, split: int, inputs: Inputs, spread: Spread | None = None) -> Folds:
        whole = self._packed(_visible(data, inputs), data.labels, inputs, self.batch_size or 1)
        splits = [data.splits[split]] if inputs.unpadded else data.splits
        return folds(whole, [one._asdict() for one in splits])

    def plain_batch(self, graph: GraphsTuple, prepare: Callable[[GraphsTuple], Any], form: FeatureForm) -> Batch:
        """Returns all these graphs as one batch without padding."""
        x = graph_features(graph, form, self.normalizes)
        n_node = np.asarray(graph.n_node)

        def with_sizes(leaf: Any) -> Any:
            return replace(leaf, n_node=n_node) if isinstance(leaf, Operator) else leaf

        prepared = prepare(graph._replace(nodes=x))
        operators = jax.tree.map(with_sizes, prepared, is_leaf=lambda leaf: isinstance(leaf, Operator))
        return to_device(
            Batch(operators, in_precision(x, self.precision), node_mask=np.ones(len(x), bool), n_node=n_node)
        )

    def _packed(self, graph: GraphsTuple, labels: np.ndarray, inputs: Inputs, batch_size: int) -> PackedGraphs:
        x = graph_features(graph, inputs.features, self.normalizes)
        operators = inputs.prepare(graph._replace(nodes=x))
        return packed_graphs(operators, in_precision(x, self.precision), labels, graph.n_node, batch_size)


def is_graph_list(source: Any) -> bool:
    return type(source) in (list, tuple) and bool(source) and all(isinstance(one, GraphsTuple) for one in source)


def _visible(data: Graphs, inputs: Inputs) -> GraphsTuple:
    """Edge columns that have names are features even if there is only one, and are never taken for weights."""
    is_read = inputs.module is None or reads_edge_features(inputs.module)
    has_named_features = data.columns and data.columns["edges"] and np.ndim(data.graph.edges) == 2
    return data.graph._replace(edges=None) if has_named_features and not is_read else data.graph
