"""A model that has left its training run, and predicts on any graph that it can."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax import nn
from gcn_jax.datasets import Dataset, Links
from gcn_jax.datasets.formats import ogb_graphs, tu
from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.datasets.graphs import as_batch, in_chunks, matched
from gcn_jax.errors import InputError
from gcn_jax.experiment import memory
from gcn_jax.experiment.networks import Forward, LearnerNetwork, ModuleNetwork, learner_variables
from gcn_jax.experiment.result import Result
from gcn_jax.experiment.settings import Settings
from gcn_jax.graph.checks import count_features
from gcn_jax.loaders.features import FeatureForm
from gcn_jax.nn.model import Model, reads_edge_features, setting_of, visible_graph
from gcn_jax.nn.norm import Norm
from gcn_jax.predict.evaluator import Evaluator
from gcn_jax.predict.export import exported
from gcn_jax.predict.loaded import LoadedGraph, from_receptive_fields
from gcn_jax.predict.prediction import Prediction, attention_table, interpreted, scored_pairs
from gcn_jax.predict.sources import ids_of, read_graph, read_pairs
from gcn_jax.predict.training_graph import TrainingGraph, edge_digest, in_training_order
from gcn_jax.tasks.task import Task
from gcn_jax.training.learner import Learner

CHUNK_NODES = 2**16  # Of the whole graphs that go through the model together.


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """The best run's weights, with all that is needed to use them.

    Attributes:
        body: The Linen module without the task's head, or your own learner.
        variables: The weights of `module`.
        task: What it was trained for.
        settings: Those of its training.
        classes: The names of its outputs.
        width: The number of features; 0 for none.
        edge_width: The number of edge features that it takes.
        threshold: See `Result.threshold`.
        schema: How its tables are read; None if it was trained on arrays.
        training_graph: Set if it cannot carry over to other graphs.
        columns: See `Graphs`.
        is_own: Whether it needs code of yours, so that its settings alone cannot build it again.
        fields: The values of your own model's or learner's fields.
        features: The form in which your code got the features.
        column_is_weights: Whether a single column in `graph.edges` holds weights, if it takes no edge features.
        head_norm: The norm before the readout, where the body's settings do not give it.
        node_order: For a model of tables that depends on the order of the nodes, their ids in training.
    """

    body: Any
    variables: Any
    task: Task
    settings: Settings
    classes: Sequence[str]
    width: int
    edge_width: int
    threshold: float | None
    schema: Schema | None
    training_graph: TrainingGraph | None
    columns: dict[str, Sequence[str]] | None
    is_own: bool
    fields: dict[str, Any] = field(default_factory=dict)
    features: FeatureForm | None = None
    column_is_weights: bool = True
    head_norm: Norm = None
    node_order: Sequence[str] | None = None

    @classmethod
    def of(cls, result: Result) -> "TrainedModel":
        plan = result.plan
        data = plan.data
        if plan.task.unit == "signal":
            raise InputError("Models of Signals do not save or predict; use result.best.variables.")
        graph = data.graph
        best = result.best
        basis = (
            plan.model.operator(visible_graph(plan.model, graph)) if isinstance(plan.model, nn.SpectralNet) else None
        )
        training_graph = None
        if basis is not None or (plan.task.unit == "node" and not count_features(graph)):
            edges = None if plan.task.scores_pairs else edge_digest(graph)
            training_graph = TrainingGraph(ids_of(data.ids, data.num_nodes).tolist(), edges, basis)
        reads_edges = plan.learner is not None or reads_edge_features(plan.model)
        schema = getattr(data, "schema", None)
        is_ordered = schema is not None and isinstance(plan.model, Model) and plan.model.depends_on_node_order
        is_own = bool(plan.own.keys() & {"model", "learner"})
        keeps_form = (is_own and not plan.blueprint.is_paper_model) or setting_of(plan.model, "node_categories")
        return cls(
            body=plan.learner or plan.model,
            variables=jax.device_put(learner_variables(best.variables, best.probe) if plan.learner else best.variables),
            task=plan.task,
            settings=plan.settings,
            classes=getattr(data, "class_names", ()),
            width=count_features(graph),
            edge_width=_edge_width(graph) if reads_edges else 0,
            threshold=result.threshold,
            schema=schema,
            training_graph=training_graph,
            columns=getattr(data, "columns", None),
            is_own=is_own,
            fields=plan.fields,
            features=plan.shortcuts.features if keeps_form else None,
            node_order=data.ids.tolist() if is_ordered and training_graph is None else None,
        )

    @functools.cached_property
    def module(self) -> Any:
        """The body with the task's head."""
        if isinstance(self.body, Learner):
            return self.body
        module = self.task.with_head(self.body, len(self.classes))
        return module.clone(norm=self.head_norm) if self.head_norm else module

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        if isinstance(self.body, Learner):
            network = LearnerNetwork(self.body, self.task.example_target(len(self.classes)))
            return Evaluator(network, self.variables, None, self.task, self.features, is_padded=False)
        is_padded = not (self.is_own or self.training_graph)
        return Evaluator(ModuleNetwork(self.module), self.variables, self.body, self.task, self.features, is_padded)

    def predict(
        self,
        edges: Any,
        nodes: Any = None,
        *,
        pairs: Any = None,
        attention: bool = False,
        only: Any = None,
        **reading: Any,
    ) -> Prediction:
        """Returns the predictions and embeddings of every node, or of every graph.

        Args:
            edges: A table, as for `read_tables`. For a model that was trained on arrays, a GraphsTuple or a data set.
                For a model of whole graphs: a list or batch of them, a `Graphs`, or a path in TU's or OGB's layout.
            nodes: The table of the nodes. Columns are matched by name, and others are ignored.
            pairs: For a model of links, those to score: a table like `edges`, or a (pairs, 2) array of node numbers.
            attention: Also give the attention weights of a GAT.
            only: The ids of the nodes to predict, if not all; see `load_graph`.
            **reading: The table flags of `gcn-jax predict --help`, with _ for -.
        """
        if attention and not (isinstance(self.body, nn.GAT) and self.task.unit == "node"):
            raise InputError(
                f"The model {self.settings.model} gives no attention; train gat or gatv2 on nodes for that."
            )
        if pairs is not None and not self.task.scores_pairs:
            raise InputError("Only a model of links scores pairs; train one with --task link.")
        if only is not None:
            if attention or pairs is not None:
                raise InputError("Attention and pairs need the whole graph; leave out only.")
            loaded = self.load_graph(edges, nodes, **reading)
            return replace(loaded.predict(only), notes=loaded.notes)
        if self.task.unit == "graph":
            if nodes is not None or reading:
                raise InputError("The model predicts for whole graphs, which come alone; pass them with --dataset.")
            return self._of_graphs(edges)
        graph, ids, places, notes = self._read(edges, nodes, reading)
        forward = self._on_all_nodes(graph, attention)
        prediction = self._interpreted(ids, Forward(forward.outputs[places], forward.embeddings[places], {}))
        return replace(
            prediction,
            attention=attention_table(forward.attention, ids, np.argsort(places)) if attention else None,
            pairs=None if pairs is None else scored_pairs(prediction, *read_pairs(pairs, ids, self.schema, reading)),
            notes=notes,
        )

    def load_graph(self, edges: Any, nodes: Any = None, **reading: Any) -> LoadedGraph:
        """Reads a graph once, as `predict` does, so that `.predict(ids)` can then answer for a few nodes at a time.

        The models that can train on samples compute each answer from the nodes' receptive field. Any other model
        makes one pass over the whole graph here, and the answers are looked up.
        """
        if self.task.unit != "node":
            raise InputError("The model predicts for whole graphs; pass just the graphs that you want to predict.")
        graph, ids, places, notes = self._read(edges, nodes, reading)
        if self.evaluator.can_go_by_layers:
            rows = from_receptive_fields(self.evaluator, self.evaluator.layerwise_loader(graph))
            return LoadedGraph(ids, lambda numbers: rows(places[numbers]), self._interpreted, notes)
        outputs, embeddings, _ = self._on_all_nodes(graph, attention=False)

        def looked_up(numbers: np.ndarray) -> Forward:
            return Forward(outputs[places[numbers]], embeddings[places[numbers]], {})

        return LoadedGraph(ids, looked_up, self._interpreted, notes)

    def export(self, *, weighted: bool = False, platforms: Sequence[str] = ("cpu", "cuda", "tpu")) -> Any:
        """Returns a `jax.export.Exported` that gives the model's outputs on graphs of any size, without this package.

        It is called as `exported.call(senders, receivers, x)`. Then follow the edges' features or weights, if it takes
        any, and for a model of whole graphs `n_node` and `n_edge`.

        Args:
            weighted: Whether the edges come with weights.
            platforms: Where it must be able to run.
        """
        if self.training_graph is not None:
            raise InputError("The model belongs to the graph that it was trained on, so it cannot take other sizes.")
        edge_row = (self.edge_width,) if self.edge_width else () if weighted else None
        return exported(self.evaluator, self.width, edge_row, platforms)

    def __repr__(self) -> str:
        return f"TrainedModel({self.settings.model}, features={self.width}, classes={len(self.classes)})"

    def __getstate__(self) -> dict[str, Any]:
        """Compiled programs do not pickle, and are made again when they are needed."""
        return {name: value for name, value in vars(self).items() if name not in ("module", "evaluator")}

    def _read(self, edges: Any, nodes: Any, reading: dict[str, Any]) -> tuple[GraphsTuple, Any, np.ndarray, Any]:
        """Returns the graph as the model numbers it, the ids, each id's number in that graph, and notes."""
        graph, ids, notes = read_graph(edges, nodes, self.schema, reading)
        graph = self.task.graph_for_prediction(graph)
        places = np.arange(len(ids), dtype=np.int32)
        if not self.width:  # The model learnt a vector for each node, and has no use for features.
            graph = graph._replace(nodes=np.zeros((len(ids), 0), np.float32))
        if self.training_graph and count_features(graph) == self.width:
            places, graph = self.training_graph.renumbered(graph, ids, self.schema is not None)
        elif self.node_order is not None:
            places, graph = in_training_order(graph, ids, self.node_order)
        return self._as_in_training(graph), ids, places, notes

    def _as_in_training(self, graph: GraphsTuple) -> GraphsTuple:
        """Checks the widths of the features, and leaves out edge features that the model was not trained with."""
        if count_features(graph) != self.width:
            raise InputError(
                f"The model takes {self.width} features a node, and the graph has {count_features(graph)}."
            )
        edge_width = _edge_width(graph)
        if edge_width == self.edge_width:
            return graph
        if self.edge_width:
            raise InputError(f"The model takes {self.edge_width} features an edge, and the graph has {edge_width}.")
        edges: Any = graph.edges
        return graph._replace(edges=edges[:, 0] if edge_width == 1 and self.column_is_weights else None)

    def _on_all_nodes(self, graph: GraphsTuple, attention: bool) -> Forward:
        evaluator = self.evaluator
        is_large = self.task.is_sampled or memory.is_tight(graph, self.settings)
        if is_large and evaluator.can_go_by_layers and not attention:
            return evaluator.by_layers(evaluator.layerwise_loader(graph))
        return evaluator.on_nodes(graph, attention, self.training_graph and self.training_graph.basis)

    def _of_graphs(self, source: Any) -> Prediction:
        columns = getattr(source, "columns", None)
        if isinstance(source, str | os.PathLike) and ogb_graphs.holds(Path(source).expanduser()):
            graph = as_batch(ogb_graphs.read_unlabelled(Path(source).expanduser()))
        elif isinstance(source, str | os.PathLike):
            graph, columns = tu.read_unlabelled(Path(source).expanduser())
        elif isinstance(source, Dataset | Links):
            raise InputError(f"The model predicts for whole graphs, and {source.name} is one graph with its nodes.")
        else:
            graph = as_batch(getattr(source, "graph", source))
        notes: Sequence[str] = ()
        if self.columns and not self.edge_width and np.ndim(graph.edges) == 2:
            graph = graph._replace(edges=None)
        if columns and self.columns:
            graph, notes = matched(graph, columns, self.columns | ({} if self.edge_width else {"edges": ()}))
        outputs = []
        embeddings = []
        for chunk in in_chunks(self._as_in_training(graph), CHUNK_NODES):
            forward = self.evaluator.on_graphs(chunk)
            outputs.append(forward.outputs[: len(chunk.n_node)])
            embeddings.append(forward.embeddings[: len(chunk.n_node)])
        forward = Forward(np.concatenate(outputs), np.concatenate(embeddings), {})
        return replace(self._interpreted(ids_of(None, len(graph.n_node)), forward), notes=notes)

    def _interpreted(self, ids: np.ndarray, forward: Forward) -> Prediction:
        return interpreted(ids, forward.outputs, forward.embeddings, self.task.targets, self.classes, self.threshold)


def _edge_width(graph: GraphsTuple) -> int:
    return np.shape(graph.edges)[1] if np.ndim(graph.edges) == 2 else 0  # type: ignore[arg-type]
