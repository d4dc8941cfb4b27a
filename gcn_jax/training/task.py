"""What the loop learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import Array, float_dtype, to_device
from gcn_jax.operators.adjacency import adjacency, normalized_adjacency
from gcn_jax.operators.blocks import receptive_blocks
from gcn_jax.operators.features import sparse_features
from gcn_jax.training.graphs import Graphs
from gcn_jax.training.links import Reconstruction
from gcn_jax.training.parts import Batch, Examples, Part

Parts = dict[str, np.ndarray]
"""What belongs to "train", "validation" and "test"."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Task:
    """Parts to train and validate on, and the one whose output is reported.

    Attributes:
        scored: For "validation" and "test", rows of the whole output, as `parts.pick` takes them, and their targets.
        metrics: The first is the one that stopping looks at.
    """

    train: Any
    validation: Part | None
    whole: Part
    scored: dict[str, tuple[Array, Array]]
    metrics: tuple[str, ...] = field(metadata={"static": True})

    def at(self, split: Array) -> "Task":
        return self


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Folds:
    """The tasks of all the splits of a collection of graphs, which so share one compilation and run side by side.

    Attributes:
        ids: For each part, (splits, most graphs), padded with -1.
    """

    whole: Graphs
    ids: dict[str, Array]
    metrics: tuple[str, ...] = field(metadata={"static": True})

    def at(self, split: Array) -> Task:
        parts = {name: replace(self.whole, ids=ids[split]) for name, ids in self.ids.items()}
        scored = {name: (part.ids, part.targets) for name, part in parts.items() if name != "train"}
        return Task(parts["train"], parts.get("validation"), self.whole, scored, self.metrics)


def graph_task(whole: Graphs, splits: Sequence[Parts], metrics: tuple[str, ...]) -> Folds:
    """Prediction for whole graphs."""
    longest = {name: max(len(split[name]) for split in splits) for name in splits[0]}
    ids = {
        name: np.stack([np.pad(split[name], (0, size - len(split[name])), constant_values=-1) for split in splits])
        for name, size in longest.items()
        if size
    }
    return Folds(whole, to_device(ids), metrics)


def example_task(
    operators: Any,
    x: np.ndarray,
    labels: np.ndarray,
    parts: Parts,
    metrics: tuple[str, ...],
    batch_size: int,
    dtype: Any = None,
) -> Task:
    """Prediction for many signals on one graph."""
    x = x.astype(dtype or float_dtype(x), copy=False)

    def examples(rows: Any) -> Examples:
        return Examples(operators, to_device(x[rows]), to_device(labels[rows]), batch_size)

    return _task(examples, examples(slice(None)), labels, parts, metrics)


def link_task(
    model: Any,
    graph: GraphsTuple,
    features: Any,
    pairs: Parts,
    metrics: tuple[str, ...],
    negatives: int,
    dtype: Any = None,
) -> Task:
    """Link prediction. `graph` has the training edges alone. Each part's `pairs` are edges, then as many non-edges."""
    operator = prepared(model, graph)
    whole = Batch(operator, _rows_of(features, None, operator, dtype), None)
    scored = {
        name: to_device((rows, (np.arange(len(rows)) < len(rows) // 2).astype(np.int32)))
        for name, rows in pairs.items()
        if len(rows)
    }
    edges = Reconstruction(adjacency(graph, self_loops="remove", weights=False), negatives)
    validation = (
        replace(whole, rows=scored["validation"][0], targets=scored["validation"][1])
        if "validation" in scored
        else None
    )
    return Task(replace(whole, targets=edges), validation, whole, scored, metrics)


def as_seen_by(model: Any, graph: GraphsTuple) -> GraphsTuple:
    """Edge features go only to a model that takes them."""
    unused = np.ndim(graph.edges) == 2 and not getattr(model, "takes_edge_features", False)
    return graph._replace(edges=None) if unused else graph


def prepared(model: Any, graph: GraphsTuple) -> Any:
    """What the model is called with in place of the graph."""
    return getattr(model, "prepare", getattr(model, "operator", normalized_adjacency))(as_seen_by(model, graph))


def node_task(
    model: Any,
    graph: GraphsTuple,
    features: Any,
    labels: np.ndarray,
    parts: Parts,
    metrics: tuple[str, ...],
    fixed_input: bool,
    dtype: Any = None,
) -> Task:
    """Full-batch prediction for nodes, using whichever of `nn.Stack`'s offers the model makes."""
    operator = prepared(model, graph)
    taken: list[Any] = [None] if fixed_input and getattr(model, "propagate", None) else []
    pruned = getattr(model, "takes_blocks", False)
    if not scipy.sparse.issparse(features):
        features = _propagated(Static(model), operator, features) if taken else features
        features = features.astype(dtype or features.dtype, copy=False)
    # With pruning, only the final scoring reads all the features, so they can wait on the host.
    x = features if pruned and not scipy.sparse.issparse(features) else _rows_of(features, None, operator, dtype)
    whole = Batch(taken + [operator] * (model.layers - 1) if taken else operator, x, None)

    def batch(nodes: np.ndarray) -> Batch:
        if not pruned:
            return replace(whole, targets=to_device(labels[nodes]), rows=to_device(nodes))
        blocks = receptive_blocks(operator, nodes, model.layers - len(taken))
        x = _rows_of(features, np.asarray(blocks[0].node_ids) if blocks else nodes, operator, dtype)
        return Batch(taken + blocks, x, to_device(labels[nodes]))

    return _task(batch, whole, labels, parts, metrics)


@dataclass(frozen=True)
class Static:
    """A module as a static argument, though some of its fields may not hash."""

    module: Any

    def __hash__(self) -> int:
        return hash(type(self.module))


@jax.jit(static_argnums=0)
def _propagated(model: Static, operator: Any, x: Any) -> jax.Array:
    return model.module.propagate(operator, x)


def _rows_of(features: Any, node_ids: np.ndarray | None, operator: Any, dtype: Any) -> Any:
    if scipy.sparse.issparse(features):
        x = sparse_features(features, node_ids=node_ids, implementation=getattr(operator, "implementation", "auto"))
        return x.with_values(x.values.astype(dtype)) if dtype else x
    x = features if node_ids is None else np.asarray(features)[node_ids]
    return to_device(x.astype(dtype or x.dtype, copy=False))


def _task(
    part: Callable[[np.ndarray], Part], whole: Part, labels: np.ndarray, parts: Parts, metrics: tuple[str, ...]
) -> Task:
    train, validation = (part(parts[name]) if len(parts[name]) else None for name in ("train", "validation"))
    scored = {name: to_device((rows, labels[rows])) for name, rows in parts.items() if name != "train" and len(rows)}
    return Task(train, validation, whole, scored, metrics)
