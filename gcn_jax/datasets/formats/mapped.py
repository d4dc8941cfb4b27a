"""A folder of .npy files that are memory-mapped, so that features and edges may exceed memory."""

from pathlib import Path
from typing import Any

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.dataset import Dataset
from gcn_jax.datasets.labels import Split, from_file
from gcn_jax.errors import InputError, explained
from gcn_jax.graph.build import from_edges


def holds(folder: Path) -> bool:
    return (folder / "senders.npy").exists()


def read_graph(folder: Path, origin: Path | None = None) -> GraphsTuple:
    """Edges are directed as they are stored."""
    senders, receivers = (_array(folder, name, required=True) for name in ("senders", "receivers"))
    features, weights, labels = (_array(folder, name) for name in ("features", "weights", "labels"))
    with explained(str(origin or folder), InputError):
        count = None if labels is None else len(np.atleast_1d(labels))
        return from_edges(senders, receivers, num_nodes=count, nodes=features, weights=weights)


def read(folder: Path, origin: Path | None = None, **fields: Any) -> Dataset:
    """`fields` go to the `Dataset`. Errors name the `origin` of a folder that was converted."""
    graph, labels = read_graph(folder, origin), from_file(_array(folder, "labels", required=True), fields.get("task"))
    parts = [_array(folder, name) for name in Split._fields]
    split = Split(*(() if part is None else part for part in parts)) if any(part is not None for part in parts) else ()
    notes = (
        "memory-mapped",
        *["no features, so X = I"] * (not graph.nodes.size),
        *["drew a 60/20/20 split"] * (not split),
    )
    with explained(str(origin or folder), InputError):
        return Dataset(graph, labels, **{"splits": split, "name": folder.resolve().name, "notes": notes, **fields})


def _array(folder: Path, name: str, required: bool = False) -> Any:
    path = folder / f"{name}.npy"
    try:
        return np.load(path, "r", allow_pickle=False) if required or path.exists() else None
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path} ({error}); save it with numpy.save.") from None
