"""From a plan's data and settings to what the loop learns from."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets import Dataset, Graphs, Links, Signals
from gcn_jax.graph.build import from_edges
from gcn_jax.runs.features import feature_rows, features_for, graph_features, is_sparse
from gcn_jax.runs.plan import Plan
from gcn_jax.runs.settings import fanouts_of
from gcn_jax.sampling.neighbors import Neighbors, index_neighbors, without_edges
from gcn_jax.training import loop
from gcn_jax.training.exact import exact_outputs
from gcn_jax.training.graphs import collection
from gcn_jax.training.partitioned import partitioned_tasks
from gcn_jax.training.streams import Stream, WalkStream
from gcn_jax.training.task import Folds, Task, example_task, graph_task, link_task, node_task, prepared


def full_task(plan: Plan) -> Task | Folds:
    """All of the data on one device."""
    data, settings, model, metrics = plan.data, plan.settings, plan.model, plan.metrics
    normalized, dtype, batch_size = bool(settings.normalize_features), settings.precision, settings.batch_size or 1
    if isinstance(data, Links):
        graph, *pairs = data.split_at(settings.split)
        features, parts = (
            features_for(model, graph, normalized),
            dict(zip(("validation", "test"), pairs, strict=True)),
        )
        return link_task(model, graph, features, parts, metrics, settings.negatives or 0, dtype)
    if isinstance(data, Graphs):
        x = graph_features(data.graph, normalized)
        operators = prepared(model, data.graph._replace(nodes=x))
        whole = collection(operators, x.astype(dtype or x.dtype), data.labels, data.graph.n_node, batch_size)
        return graph_task(whole, [split._asdict() for split in data.splits], metrics)
    parts = data.splits[settings.split]._asdict()
    if isinstance(data, Signals):
        return example_task(data.operators, data.x, data.labels, parts, metrics, batch_size, dtype)
    fixed_input = settings.input_dropout is not None and not {"input_dropout", "edge_dropout"} & plan.traced.keys()
    features = features_for(model, data.graph, normalized, is_sparse(data))
    on = functools.partial(
        node_task, model, metrics=metrics, fixed_input=fixed_input and not settings.both_directions, dtype=dtype
    )
    if not settings.inductive:
        return on(data.graph, features, data.labels, parts)
    nobody = dict.fromkeys(parts, np.zeros(0, np.int32))

    def without_later(part: str) -> Task:
        hidden = _hidden_from(part, data, settings.split)
        numbers, graph = np.cumsum(~hidden, dtype=np.int32) - 1, without_edges(data.graph, at=hidden)
        seen = features[np.flatnonzero(~hidden)]
        ends = numbers[graph.senders], numbers[graph.receivers]
        graph = from_edges(*ends, nodes=seen)._replace(edges=graph.edges)
        return on(graph, seen, data.labels[~hidden], nobody | {part: numbers[parts[part]]})

    task = on(data.graph, features, data.labels, nobody | {"test": parts["test"]})
    return dataclasses.replace(
        task, train=without_later("train").train, validation=without_later("validation").validation
    )


def shared_tasks(plan: Plan, devices: int, local: Sequence[int]) -> list[Task]:
    """The nodes shared out among devices: a task for each of the `local` ones."""
    data: Any = plan.data
    parts, features = data.splits[plan.settings.split]._asdict(), feature_rows(plan.model, data.graph, plan.settings)
    return partitioned_tasks(plan.model, data.graph, features, data.labels, parts, plan.metrics, devices, local)


def sampled_task(plan: Plan, devices: int = 1) -> Stream:
    data: Any = plan.data
    settings, parts = plan.settings, data.splits[plan.settings.split]._asdict()
    graphs = dict.fromkeys(parts, neighbors_for(plan.model, data.graph))
    for part in ("train", "validation") if settings.inductive else ():
        graphs[part] = neighbors_for(plan.model, without_edges(data.graph, at=_hidden_from(part, data, settings.split)))
    kind, features = (
        WalkStream if settings.task == "unsupervised" else Stream,
        feature_rows(plan.model, data.graph, settings),
    )
    return kind(
        graphs,
        features,
        data.labels,
        parts,
        plan.metrics,
        fanouts_of(settings),
        settings.batch_size or 1,
        devices,
        settings.negatives or 0,
    )


def neighbors_for(model: Any, graph: GraphsTuple) -> Neighbors:
    options = dict(model.neighborhood)
    if not options.pop("edges", True):
        graph = from_edges([], [], num_nodes=int(np.sum(graph.n_node)))
    return index_neighbors(graph, **options)


def check_task(plan: Plan) -> None:
    """Builds the task and traces the loop, which finds the mistakes that only the data or the model can show."""
    task = sampled_task(plan).example() if plan.settings.fanout else full_task(plan)
    jax.eval_shape(functools.partial(loop.start, plan.program()), task, plan.numbers(), np.uint32(0))


def validation_outputs(plan: Plan, variables: Any) -> np.ndarray:
    """As validation saw them, which in inductive training is without the test nodes."""
    if plan.settings.fanout:
        stream = sampled_task(plan)
        seen = stream.graphs["validation"], stream.features, stream.parts["validation"]
        return exact_outputs(plan.network, variables, len(stream.fanouts), *seen)[0]
    part = full_task(plan).at(plan.settings.split).validation
    return np.asarray(jax.jit(functools.partial(loop.evaluate, plan.network))(variables, part))


def _hidden_from(part: str, data: Dataset, split: int) -> np.ndarray:
    """In inductive training, the nodes of the later parts do not exist yet."""
    hidden, (_, validation, test) = np.zeros(data.num_nodes, bool), data.splits[split]
    for later in (test, *data.unscored[split : split + 1], *[validation] * (part == "train")):
        hidden[later] = True
    return hidden
