"""A folder of .npy files that are memory-mapped, so that features and edges may exceed memory."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets import codings, sizes
from gcn_jax.datasets.dataset import Dataset
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import named_splits, npy
from gcn_jax.datasets.formats.archives import open_arrays
from gcn_jax.datasets.labels import NoLabelsError, used_by
from gcn_jax.datasets.links import Links
from gcn_jax.errors import InputError, explained
from gcn_jax.graph.build import from_edges
from gcn_jax.graph.convert import as_weights


def holds(folder: Path) -> bool:
    return (folder / "senders.npy").exists()


def read_graph(folder: Path, origin: Path | None = None) -> GraphsTuple:
    """Edges are directed as they are stored."""
    senders = _array(folder, "senders", required=True)
    receivers = _array(folder, "receivers", required=True)
    features = _array(folder, "features")
    weights = as_weights(_array(folder, "weights"))
    edge_features = _array(folder, "edge_features") if weights is None else None
    labels = _array(folder, "labels")
    with explained(str(origin or folder), InputError):
        count = None if labels is None else len(np.atleast_1d(labels))
        if features is not None:
            sizes.check_columns("features.npy", math.prod(features.shape[1:]))
        if labels is not None:
            sizes.check_filled("labels.npy", labels.shape)
        elif features is None:
            sizes.check_ends(senders, receivers)
        elif not features.size:
            sizes.check_unlisted(len(features), senders.size)
        graph = from_edges(senders, receivers, num_nodes=count, nodes=features, weights=weights)
        if edge_features is None:
            return graph
        if edge_features.ndim != 2 or len(edge_features) != len(senders) or edge_features.dtype.kind not in "iubf":
            raise InputError(f"edge_features.npy must hold a row of numbers for each of {len(senders):,} edges.")
        return graph._replace(edges=edge_features)


def read(
    folder: Path, origin: Path | None = None, *, task: str | None = None, note: str = "memory-mapped"
) -> Dataset | Links:
    """A folder that was converted has the name of its `origin`, in errors too."""
    name = (origin or folder).resolve().name
    graph = read_graph(folder, origin)
    notes = [note]
    if not graph.nodes.size:
        notes.append("no features, so X = I")
    if all((folder / name).exists() for name in ("weights.npy", "edge_features.npy")):
        notes.append("ignored edge_features.npy, because there are weights")
    if task == "link":
        return Links(graph, name=name, notes=tuple(notes))
    if not (folder / "labels.npy").exists():
        raise NoLabelsError(f"{folder} holds no labels.npy. Add it, or predict links with --task link.")
    labels = np.atleast_1d(_array(folder, "labels"))
    with explained(str(origin or folder), *DAMAGE), open_arrays(folder) as arrays:
        splits = named_splits.read(arrays, len(labels))
        decoded = codings.from_file(labels, task, used_by(splits, len(labels)))
        notes += decoded.notes
        if not splits:
            notes.append("drew a 60/20/20 split")
        return Dataset(graph, decoded.labels, splits, name, notes=tuple(notes), classes=decoded.classes, task=task)


def _array(folder: Path, name: str, required: bool = False) -> Any:
    path = folder / f"{name}.npy"
    try:
        return npy.map_file(path) if required or path.exists() else None
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path} ({error}); save it with numpy.save.") from None
