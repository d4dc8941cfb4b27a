"""Runs trained weights on a graph, in the form of the data that training used."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.experiment.assembly import preparer
from gcn_jax.experiment.networks import Forward, LearnerNetwork, ModuleNetwork, in_layers, layer_program
from gcn_jax.graph.checks import count_nodes
from gcn_jax.loaders.features import (
    FeatureForm,
    device_features,
    feature_forms,
    feature_matrix,
    feature_rows,
    graph_features,
)
from gcn_jax.loaders.layerwise import LayerwiseLoader
from gcn_jax.nn.catalog import is_named
from gcn_jax.nn.promises import can_sample
from gcn_jax.nn.stack import Stack
from gcn_jax.predict.padding import padded_features, padded_graph
from gcn_jax.tasks.nodes import neighbors_for
from gcn_jax.training.batch import Batch
from gcn_jax.training.programs import Program


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Holds the compiled programs of one trained model.

    Attributes:
        network: The module with its head, or the learner.
        variables: Its weights.
        body: The module without its head, or None for a learner.
        task: What it was trained for.
        features: The form in which a user's code got its features in training, if that is known.
        is_padded: Whether graphs are padded. A user's module may build its operator on the host, or look at all rows.
    """

    network: ModuleNetwork | LearnerNetwork
    variables: Any
    body: Any
    task: Any
    features: FeatureForm | None
    is_padded: bool

    @functools.cached_property
    def _programs(self) -> dict[bool, Program]:
        """With and without attention."""
        network = self.network
        return {wanted: Program(functools.partial(network, attention=wanted), "predict") for wanted in (False, True)}

    @property
    def can_go_by_layers(self) -> bool:
        """A user's model can if it was trained on samples. In evaluation, batch norm is no obstacle to ours."""
        if not isinstance(self.body, Stack) or self.task.unit != "node":
            return False
        is_ours = is_named(type(self.body))
        return self.task.is_sampled or (is_ours and can_sample(self.body.clone(norm=None, edge_dropout=0.0)))

    def on_nodes(self, graph: GraphsTuple, attention: bool = False, operators: Any = None) -> Forward:
        """Returns a row for each node, and then any for padding. `operators` replace those of the graph."""
        forms = self._forms(graph)
        for form in forms[:-1]:
            try:
                return self._on_nodes(graph, form, attention, operators)
            except (InputError, TypeError, ValueError, AttributeError):  # Its layers take only dense features.
                continue
        return self._on_nodes(graph, forms[-1], attention, operators)

    def on_graphs(self, graph: GraphsTuple) -> Forward:
        """Returns a row for each graph of a batch, and then any for padding."""
        form = self._forms(graph)[-1]
        if not self.is_padded:
            return self._run(self.task.plain_batch(graph, self._prepare, form))
        x = graph_features(graph, form, self.task.normalizes)
        return self._run(self._padded(graph._replace(nodes=x), x))

    def operators_of(self, graph: GraphsTuple) -> Any:
        operators = self._prepare(graph)
        if self.body is None and self.task.is_sampled:
            return [operators] * len(self.task.fanouts)
        return operators

    def layerwise_loader(self, graph: GraphsTuple) -> LayerwiseLoader:
        rows = feature_rows(graph, self._forms(graph)[0], self.task.normalizes, self.task.precision)
        return LayerwiseLoader(neighbors_for(self.body, graph), rows, self.body.layers)

    def by_layers(self, loader: LayerwiseLoader) -> Forward:
        return in_layers(self._layer, self.variables, loader)

    @functools.cached_property
    def _layer(self) -> Any:
        assert isinstance(self.network, ModuleNetwork)
        return layer_program(self.network.module)

    @property
    def _prepare(self) -> Any:
        return preparer(self.body, getattr(self.network, "learner", None))

    def _forms(self, graph: GraphsTuple) -> tuple[FeatureForm, ...]:
        """Returns the forms of the features to try, the quickest first."""
        if self.features == "integer":
            values: Any = graph.nodes.data if scipy.sparse.issparse(graph.nodes) else np.asarray(graph.nodes)  # type: ignore[union-attr]
            if values.dtype.kind not in "iu" and np.any(values != np.round(values)):
                raise InputError("The model was trained on integer features, and these have fractions.")
        if self.features is not None:
            return (self.features,)
        if self.task.unit != "node" or "sparse" not in feature_forms(graph.nodes, True):
            return ("float",)
        return ("sparse",) if is_named(type(self.body)) else ("sparse", "float")

    def _on_nodes(self, graph: GraphsTuple, form: FeatureForm, attention: bool, operators: Any) -> Forward:
        x = feature_matrix(graph, form, self.task.normalizes)
        if self.is_padded:
            return self._run(self._padded(graph, x), attention)
        operators = self.operators_of(graph) if operators is None else operators
        return self._run(Batch(operators, device_features(x, self.task.precision)), attention)

    def _padded(self, graph: GraphsTuple, x: Any) -> Batch:
        padded = padded_graph(self.body, graph)
        return Batch(padded, padded_features(x, count_nodes(padded), self.task.precision))

    def _run(self, batch: Batch, attention: bool = False) -> Forward:
        return jax.device_get(self._programs[bool(attention)](self.variables, batch))
