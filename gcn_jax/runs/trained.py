"""A model that has left its training run, and predicts on any graph that it can."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax import nn
from gcn_jax.datasets import Dataset, Graphs, Links, Signals
from gcn_jax.datasets.formats import tu
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.datasets.formats.tables.structure import open_structure
from gcn_jax.datasets.graphs import as_batch, in_chunks, matched
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.build import to_undirected
from gcn_jax.graph.checks import check_graph, checked_indices, count_features, count_nodes
from gcn_jax.runs import inference, memory
from gcn_jax.runs.features import feature_rows, features_for, graph_features
from gcn_jax.runs.home import Home, digest
from gcn_jax.runs.networks import build_model, with_head
from gcn_jax.runs.own_models import PLAIN, other_fields
from gcn_jax.runs.prediction import Prediction, interpreted, scored_pairs
from gcn_jax.runs.recipes import MODELS
from gcn_jax.runs.result import Result
from gcn_jax.runs.settings import Settings
from gcn_jax.runs.tasks import neighbors_for
from gcn_jax.sampling.neighbors import without_edges
from gcn_jax.training.task import as_seen_by, prepared

CHUNK_NODES = 2**16  # Of the whole graphs that go through the model together.


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """The best run's weights, with all that is needed to use them.

    Attributes:
        body: The Linen module, without the task's head.
        variables: The weights of `module`.
        settings: Those of its training.
        classes: The names of its outputs.
        width: The number of features; 0 for none.
        edge_width: The number of edge features that it takes.
        threshold: See `Result.threshold`.
        schema: How its tables are read; None if it was trained on arrays.
        home: Set if it cannot carry over to other graphs.
        columns: See `Graphs`.
    """

    body: linen.Module
    variables: Any
    settings: Settings
    classes: Sequence[str]
    width: int
    edge_width: int
    threshold: float | None
    schema: Schema | None
    home: Home | None
    columns: dict[str, Sequence[str]] | None

    @classmethod
    def of(cls, result: Result) -> "TrainedModel":
        data: Any = result.plan.data
        body, home = result.plan.model, None
        if isinstance(data, Signals):
            raise InputError("Models of Signals do not save or predict; use result.best.variables.")
        graph = data.graph
        basis = body.operator(graph) if isinstance(body, nn.SpectralNet) else None
        if basis is not None or not (count_features(graph) or isinstance(data, Graphs)):
            edges = None if isinstance(data, Links) else digest(graph)
            home = Home(_ids(data.ids, data.num_nodes).tolist(), edges, basis)
        return cls(
            body=body,
            variables=jax.device_put(result.best.variables),
            settings=result.settings,
            classes=getattr(data, "class_names", ()),
            width=count_features(graph),
            edge_width=_edge_width(body, graph),
            threshold=result.threshold,
            schema=getattr(data, "schema", None),
            home=home,
            columns=getattr(data, "columns", None),
        )

    @functools.cached_property
    def module(self) -> linen.Module:
        return with_head(self.body, self.settings, len(self.classes))

    @functools.cached_property
    def is_own(self) -> bool:
        """Whether the settings alone cannot build the module again."""
        kind = type(self.body)
        return kind is not MODELS.get(str(self.settings.model)) or self.body != build_model(
            kind, self.settings, len(self.classes), self.fields
        )

    @property
    def fields(self) -> dict[str, Any]:
        """The body's fields that are no settings, as far as a checkpoint can record them."""
        held = {name: getattr(self.body, name) for name in other_fields(type(self.body))}
        return {name: value for name, value in held.items() if isinstance(value, PLAIN)}

    def predict(
        self, edges: Any, nodes: Any = None, *, pairs: Any = None, attention: bool = False, **reading: Any
    ) -> Prediction:
        """Predictions and embeddings for every node, or every graph.

        Args:
            edges: A table, as for `read_tables`. For a model that was trained on arrays, a GraphsTuple or a data set.
                For a model of whole graphs: a list or batch of them, a `Graphs`, or a path in the TU format.
            nodes: The table of the nodes. Columns are matched by name, and others are ignored.
            pairs: For a model of links, those to score: a table like `edges`, or a (pairs, 2) array of node numbers.
            attention: Also give the attention weights of a GAT.
            **reading: The table flags of `gcn-jax predict --help`, with _ for -.
        """
        settings = self.settings
        if attention and not (isinstance(self.body, nn.GAT) and not settings.readout):
            raise InputError(f"The model {settings.model} gives no attention; train gat or gatv2 on nodes for that.")
        if pairs is not None and settings.task != "link":
            raise InputError("Only a model of links scores pairs; train one with --task link.")
        if settings.readout:
            if nodes is not None or reading:
                raise InputError("The model predicts for whole graphs, which come alone; pass them with --dataset.")
            return self._of_graphs(edges)
        graph, ids, notes = self._read(edges, nodes, reading)
        self._check_widths(graph)
        graph = without_edges(to_undirected(graph), loops=True) if settings.task == "link" else graph  # As in training.
        places: Any = slice(len(ids))
        places, seen = self.home.renumbered(graph, ids) if self.home else (places, graph)
        if not attention and (
            settings.fanout or (getattr(self.body, "can_sample", False) and memory.is_tight(seen, settings))
        ):
            rows = neighbors_for(self.body, seen), feature_rows(self.body, seen, settings)
            (outputs, embeddings), weights = inference.in_layers(self.module, self.variables, *rows), dict[str, Any]()
        else:
            x = features_for(self.body, seen, bool(settings.normalize_features))
            outputs, embeddings, weights = self._run(seen, x, attention)
        table = _attention_table(weights, ids, np.argsort(np.arange(len(ids))[places])) if attention else None
        prediction = interpreted(ids, outputs[places], embeddings[places], settings.task, self.classes, self.threshold)
        scores = None if pairs is None else scored_pairs(prediction, *self._pairs(pairs, ids, reading))
        return replace(prediction, attention=table, pairs=scores, notes=notes)

    def __repr__(self) -> str:
        return f"TrainedModel({self.settings.model}, features={self.width}, classes={len(self.classes)})"

    @functools.cached_property
    def _forward(self) -> Any:
        return inference.compile_forward(self.module)

    def _run(self, graph: GraphsTuple, x: Any, attention: bool) -> tuple[np.ndarray, np.ndarray, Any]:
        count, mask = x.shape[0], None
        if self.home or self.is_own:  # A user's module may build its operator on the host, or look at all rows.
            operators = self.home.basis if self.home and self.home.basis else prepared(self.body, graph)
            operators, mask = (
                ((operators, graph.n_node), np.ones(count, bool)) if self.settings.readout else (operators, None)
            )
        else:
            operators = inference.padded_graph(self.body, graph)
            count = count_nodes(operators)
        x = inference.model_input(x, count, self.settings.precision)
        return jax.device_get(self._forward(self.variables, operators, x, attention, mask))

    def _of_graphs(self, source: Any) -> Prediction:
        columns = getattr(source, "columns", None)
        if isinstance(source, str | os.PathLike):
            graph, columns = tu.read_unlabelled(Path(source).expanduser())
        elif isinstance(source, Dataset | Links):
            raise InputError(f"The model predicts for whole graphs, and {source.name} is one graph with its nodes.")
        else:
            graph = as_batch(getattr(source, "graph", source))
        wanted = self.columns and self.columns | ({} if self.edge_width else {"edges": ()})
        graph, notes = matched(graph, columns, wanted) if columns and wanted else (graph, ())
        self._check_widths(graph)
        parts = []
        for chunk in in_chunks(graph, CHUNK_NODES):
            x = graph_features(chunk, bool(self.settings.normalize_features))
            parts.append([rows[: len(chunk.n_node)] for rows in self._run(chunk._replace(nodes=x), x, False)[:2]])
        outputs, embeddings = map(np.concatenate, zip(*parts, strict=True))
        prediction = interpreted(_ids(None, len(outputs)), outputs, embeddings, self.settings.task, self.classes, None)
        return replace(prediction, notes=notes)

    def _check_widths(self, graph: GraphsTuple) -> None:
        for what, ours, theirs in (
            ("a node", self.width, count_features(graph)),
            ("an edge", self.edge_width, _edge_width(self.body, graph)),
        ):
            if ours != theirs:
                raise InputError(f"The model takes {ours} features {what}, and the graph has {theirs}.")

    def _pairs(self, pairs: Any, ids: np.ndarray, reading: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(pairs, np.ndarray | jax.Array | list):
            if np.shape(pairs)[1:] != (2,):
                raise InputError(f"pairs has shape {np.shape(pairs)}; it must be (pairs, 2).")
            return checked_indices(np.asarray(pairs)[:, 0], np.asarray(pairs)[:, 1], (len(ids), len(ids)))
        options = Reading(
            source=reading.get("source"),
            target=reading.get("target"),
            weight="none",
            drop_unknown=reading.get("drop_unknown", False),
        )
        named = {role: name for role, name in (self.schema.columns if self.schema else {}).items() if role != "id"}
        with open_structure(pairs, {"id": ids}, options, (), named) as structure:
            return structure.graph.senders, structure.graph.receivers

    def _read(self, edges: Any, nodes: Any, reading: dict[str, Any]) -> tuple[GraphsTuple, np.ndarray, Sequence[str]]:
        if isinstance(edges, Graphs):
            raise InputError(f"The model predicts for the nodes of a graph, and {edges.name} holds many graphs.")
        if not isinstance(edges, GraphsTuple | Dataset | Links):
            if self.schema is None:
                raise InputError(
                    "The model was trained on arrays, so it knows no columns; pass --dataset, or a GraphsTuple."
                )
            for name in reading:
                check_choice("An option", name, vars(Reading()))
            return self.schema.read(edges, nodes, Reading(**reading))
        data = edges if isinstance(edges, Dataset | Links) else None
        if nodes is not None or reading:
            raise InputError(
                "A graph comes alone, with its features in graph.nodes; the other arguments are for tables."
            )
        if getattr(self.schema, "features", []) != getattr(data and data.schema, "features", []):
            raise InputError(
                "These features were not scaled and encoded as the model's were. Give it what it was trained on: "
                "tables of edges and nodes for a model of tables, and arrays for a model of arrays."
            )
        graph = data.graph if data else edges
        check_graph(graph)
        return graph, _ids(data and data.ids, count_nodes(graph)), ()


def _edge_width(body: linen.Module, graph: GraphsTuple) -> int:
    edges = as_seen_by(body, graph).edges
    return edges.shape[1] if np.ndim(edges) == 2 else 0


def _ids(ids: Any, count: int) -> np.ndarray:
    return np.array(list(map(str, range(count))), object) if ids is None else ids


def _attention_table(layers: dict[str, Any], ids: np.ndarray, nodes: np.ndarray) -> dict[str, Any]:
    """A row for each added loop and each edge. `nodes` gives the graph's number for each of the model's."""
    table: dict[str, Any] = {}
    for name, attention in layers.items():
        real = np.flatnonzero(attention.receivers < len(ids))
        real = real[np.argsort(attention.edge_ids[real])]
        if not table:  # The layers that go against the edges come last by name.
            table = {"source": ids[nodes[attention.senders[real]]], "target": ids[nodes[attention.receivers[real]]]}
        table |= {
            f"{name}_head_{head}": column for head, column in enumerate(attention.weights[real].T.astype(np.float32))
        }
    return table
