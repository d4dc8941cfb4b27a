"""A graph, its features and its labels among named arrays, as PyG, SciPy, MATLAB and the benchmarks save them."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gcn_jax.datasets import codings, sizes
from gcn_jax.datasets.dataset import Dataset, from_arrays, graph_of_arrays
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import archives, named_splits
from gcn_jax.datasets.formats.archives import Arrays
from gcn_jax.datasets.formats.graph_columns import GraphFile, check_square, of_ends
from gcn_jax.datasets.labels import NoLabelsError, Split, used_by
from gcn_jax.datasets.links import Links
from gcn_jax.errors import InputError, explained
from gcn_jax.graph.build import from_edges
from gcn_jax.graph.convert import as_weights

MATRICES = ("adj", "adjacency", "adj_matrix", "adjacency_matrix", "adj_full", "network", "homo")
TERSE_MATRICES = ("a", "w", "net")  # Beside a list of edges, these are something else.
PAIRS = ("edge_index", "edges", "edge_list", "edgelist")
ENDS = (("senders", "receivers"), ("src", "dst"), ("source", "target"), ("row", "col"))
WEIGHTS = ("edge_weight", "edge_weights", "weights", "weight")
LABELS = ("y", "labels", "label", "node_labels", "node_label", "group", "gnd", "class_map")
FEATURES = (
    *("x", "features", "feature", "feats", "feat", "fea", "node_features", "node_feat"),
    *("attr", "attr_matrix", "attributes", "attrb"),
)


class Layout(NamedTuple):
    """Names that belong together, and so come before any others of their roles."""

    edges: str
    labels: str
    features: tuple[str, ...]


LAYOUTS = (
    Layout("adj", "labels", ("attr", "attr_matrix")),
    Layout("edges", "node_labels", ("node_features",)),
    Layout("edge_index", "y", ("x",)),
)


class Edges(NamedTuple):
    """`num_nodes` is None unless the arrays tell it, and `names` are the arrays that held the edges."""

    senders: np.ndarray
    receivers: np.ndarray
    weights: np.ndarray | None
    num_nodes: int | None
    names: tuple[str, ...]


class Contents(NamedTuple):
    """The graph's arrays, and the names of all that were taken, the labels' included."""

    edges: Edges
    features: Any
    labels: str | None
    names: tuple[str, ...]


holds = archives.holds


def read(path: Path, *, task: str | None = None, directed: bool = False, **fields: Any) -> Dataset | Links:
    """`fields` go to the `Dataset`."""
    fields = {"name": path.resolve().name if path.is_dir() else path.name, **fields}
    with _opened(path) as arrays:
        found = _contents(arrays)
        if task == "link":
            return _links(arrays, found, fields["name"])
        if found.labels is not None:
            return _dataset(arrays, found, found.labels, task, directed, fields)
    raise NoLabelsError(
        f"{path} holds a graph but no labels. Add an array named y or labels; or pass it with --edges, and a table "
        "of labels with --nodes; or predict links with --task link."
    )


def read_split(path: Path) -> Split:
    with _opened(path) as arrays:
        return Split(arrays["train"], arrays["valid"], arrays["test"])


def read_edges(path: Path) -> GraphFile:
    """Only the edges, for use with a table of nodes."""
    with _opened(path) as arrays:
        edges = _contents(arrays).edges
        graph: Any = from_edges(edges.senders, edges.receivers, num_nodes=edges.num_nodes, weights=edges.weights)
        columns = of_ends(graph.senders, graph.receivers, graph.edges, edges.num_nodes)
        notes = [f"read the edges in {', '.join(edges.names)}"]
        if ignored := [name for name in arrays if name not in edges.names]:
            notes.append(f"ignored the arrays {', '.join(ignored)}; --dataset reads features, labels and splits")
        return replace(columns, notes=tuple(notes))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Arrays]:
    with explained(f"Cannot read {path}", TypeError, KeyError, *DAMAGE), archives.open_arrays(path) as arrays:
        yield arrays


def _dataset(
    arrays: Arrays, found: Contents, name: str, task: str | None, directed: bool, fields: dict[str, Any]
) -> Dataset:
    edges = found.edges
    labels = _by_node(np.atleast_1d(arrays.dense(name).squeeze()), edges.num_nodes)
    if edges.num_nodes not in (None, len(labels)):
        raise InputError(f"{name} has {len(labels):,} rows, but there are {edges.num_nodes:,} nodes.")
    if task == "multilabel" and labels.ndim == 1:
        labels = labels[:, None]
    splits = fields.get("splits") or named_splits.read(arrays, len(labels))
    decoded = codings.from_file(labels, task, used_by(splits, len(labels)))
    notes = (*decoded.notes, *_ignored(arrays, [*found.names, *named_splits.names_in(arrays)]))
    fields = {"splits": splits, "classes": decoded.classes, "notes": notes, "task": task, **fields}
    return from_arrays(
        edges.senders,
        edges.receivers,
        found.features,
        decoded.labels,
        weights=edges.weights,
        directed=directed,
        **fields,
    )


def _links(arrays: Arrays, found: Contents, name: str) -> Links:
    named_splits.refuse_split_of_edges(arrays)
    edges = found.edges
    graph, _, notes = graph_of_arrays(edges.senders, edges.receivers, found.features, edges.weights, edges.num_nodes)
    return Links(graph, name=name, notes=(*notes, *_ignored(arrays, found.names)))


def _ignored(arrays: Arrays, taken: Sequence[str]) -> list[str]:
    ignored = [name for name in arrays if name not in taken]
    return [f"ignored the arrays {', '.join(ignored)}"] if ignored else []


def _contents(arrays: Arrays) -> Contents:
    layout = next((layout for layout in LAYOUTS if layout.edges in arrays and layout.labels in arrays), None)
    labels_name = layout.labels if layout else _only(arrays, LABELS, "labels")
    usual = [name for name in layout.features if name in arrays] if layout else []
    features_name = usual[0] if usual else _only(arrays, FEATURES, "features")
    edge_names = (layout.edges,) if layout else _edge_names(arrays, (labels_name, features_name))
    _check_packed(arrays, features_name, labels_name)
    features = None if features_name is None else arrays[features_name]
    count = None
    if features is not None and features.ndim:
        count = features.shape[0]
    elif labels_name is not None:
        count = len(np.atleast_1d(arrays.dense(labels_name).squeeze()))
    edges = _edges(arrays, edge_names, count)
    if features is not None:
        features = _by_node(features[:, None] if features.ndim == 1 else features, edges.num_nodes)
        sizes.check_columns(str(features_name), math.prod(features.shape[1:]))
    if edges.num_nodes is None:
        sizes.check_ends(edges.senders, edges.receivers)
    elif edges.num_nodes > sizes.MOST_UNLISTED:
        labelled = 0 if labels_name is None else arrays[labels_name].size
        listed = max(labelled, 0 if features is None else features.size)  # Of a sparse matrix, the stored entries.
        sizes.check_unlisted(edges.num_nodes - listed, len(edges.senders))
    names = (*edges.names, *(name for name in (labels_name, features_name) if name))
    return Contents(edges, features, labels_name, names)


def _check_packed(arrays: Arrays, features_name: str | None, labels_name: str | None) -> None:
    """Zeros pack to almost nothing, so a small archive may hold a huge array that fits no other."""
    features = arrays.packed_shape(features_name)
    labels = arrays.packed_shape(labels_name)
    if features and labels and max(*features, *labels) > sizes.MOST_UNLISTED and set(features).isdisjoint(labels):
        raise InputError(f"{features_name} has shape {features} and {labels_name} {labels}; each needs a row a node.")
    if features and len(features) > 1:
        rows = features[1] if labels and features[0] not in labels and features[1] in labels else features[0]
        sizes.check_columns(str(features_name), math.prod(features) // max(rows, 1))


def _only(arrays: Arrays, usual: Sequence[str], role: str) -> str | None:
    names = [name for name in arrays if name.lower() in usual]
    if len(names) > 1:
        raise InputError(f"both {names[0]} and {names[1]} may hold the {role}; rename or remove one.")
    return names[0] if names else None


def _edge_names(arrays: Arrays, taken: Sequence[str | None]) -> tuple[str, ...]:
    if name := _only(arrays, (*MATRICES, *PAIRS), "edges"):
        return (name,)
    if ends := next((ends for ends in ENDS if set(ends) <= set(arrays)), None):
        return ends
    if name := _only(arrays, TERSE_MATRICES, "edges"):
        return (name,)
    others = [name for name in arrays if name not in taken]
    if len(others) == 1 and arrays[others[0]].ndim == 2:
        return (others[0],)
    raise InputError(
        f"it holds {list(arrays)}, but needs the edges: as edge_index or edges, as senders and receivers, or as a "
        "matrix named adj or network."
    )


def _edges(arrays: Arrays, names: tuple[str, ...], count: int | None) -> Edges:
    first = arrays[names[0]]
    if len(names) == 2:
        ends = [np.ravel(first), np.ravel(arrays[names[1]])]
    elif _is_matrix(names[0], first):
        check_square(first.shape)
        entries = scipy.sparse.coo_array(first if first.dtype != np.float16 else first.astype(np.float32))
        entries.eliminate_zeros()
        weights = None if np.all(entries.data == 1) else entries.data
        return Edges(entries.row, entries.col, weights, first.shape[0], names)
    else:
        ends = list(_pairs(names[0], first))
    senders, receivers = arrays.from_zero(" with ".join(names), ends, count or 0)
    weights_name = next((name for name in WEIGHTS if name in arrays), None)
    # Without "edge" in their name, weights may be those of nodes or classes.
    if weights_name is None or ("edge" not in weights_name and len(arrays.dense(weights_name)) != len(senders)):
        return Edges(senders, receivers, None, count, names)
    return Edges(senders, receivers, as_weights(arrays.dense(weights_name)), count, (*names, weights_name))


def _is_matrix(name: str, array: Any) -> bool:
    if scipy.sparse.issparse(array):
        return True
    if name.lower() in PAIRS:
        return False
    return (
        array.ndim != 2
        or 2 not in array.shape
        or (array.shape == (2, 2) and name.lower() in (*MATRICES, *TERSE_MATRICES))
    )


def _pairs(name: str, array: np.ndarray) -> np.ndarray:
    """As (2, edges). The name decides only where there are two edges."""
    if array.ndim != 2 or 2 not in array.shape:
        raise InputError(f"{name} has shape {array.shape}, but must be (2, edges) or (edges, 2).")
    is_rows = array.shape[0] == 2 and (array.shape[1] != 2 or name.lower() == "edge_index")
    return array if is_rows else array.T


def _by_node(array: Any, count: int | None) -> Any:
    """MATLAB's users often keep a column for each node."""
    return array.T if array.ndim == 2 and array.shape[0] != count and array.shape[1] == count else array
