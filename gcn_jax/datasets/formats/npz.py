"""The three common layouts of a node classification graph in a `.npz` file."""

import contextlib
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.datasets.dataset import Dataset, from_arrays
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.labels import Split, from_file
from gcn_jax.errors import InputError, explained

LAYOUTS = "adj_data, adj_indices, adj_indptr, adj_shape and labels; or edges and node_labels; or edge_index and y"
READ = (
    r"(adj|attr)_(data|indices|indptr|shape)|attr_matrix|labels|edges|node_(labels|features)"
    r"|edge_(index|weight)|x|y|(train|val|test)_masks?"
)


def read(path: Path, *, directed: bool = False, **fields: Any) -> Dataset:
    """Never unpickles. `fields` go to the `Dataset`."""
    with _opened(path) as arrays:
        return _assemble(arrays, directed, {"name": path.name, **fields})


def read_split(path: Path) -> Split:
    with _opened(path) as arrays:
        return Split(*(_required(arrays, name) for name in ("train", "valid", "test")))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with explained(f"Cannot read {path}", TypeError, *DAMAGE):
        if not zipfile.is_zipfile(path):
            raise InputError("it is not a whole .npz archive. Save it again with numpy.savez.")
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays


def _assemble(arrays: Any, directed: bool, fields: dict[str, Any]) -> Dataset:
    weights = None
    if {"adj_data", "adj_indices", "adj_indptr", "adj_shape", "labels"} <= set(arrays):
        matrix, labels = _csr(arrays, "adj").tocoo(), arrays["labels"]
        senders, receivers, weights = matrix.row, matrix.col, None if np.all(matrix.data == 1) else matrix.data
        features = _csr(arrays, "attr") if "attr_data" in arrays else arrays.get("attr_matrix")
    elif {"edges", "node_labels"} <= set(arrays):
        (senders, receivers), labels = _ends(arrays, "edges", axis=1), arrays["node_labels"]
        features = arrays.get("node_features")
    elif {"edge_index", "y"} <= set(arrays):
        (senders, receivers), labels = _ends(arrays, "edge_index", axis=0), arrays["y"]
        features, weights = arrays.get("x"), arrays.get("edge_weight")
    else:
        raise InputError(f"it holds {list(arrays)}, but needs {LAYOUTS}.")
    labels = from_file(np.atleast_1d(labels.squeeze()), fields.get("task"))
    ignored = [name for name in arrays if not re.fullmatch(READ, name)]
    fields = {
        "splits": _splits(arrays),
        "notes": [f"ignored the arrays {', '.join(ignored)}"] * bool(ignored),
        **fields,
    }
    return from_arrays(senders, receivers, features, labels, weights=weights, directed=directed, **fields)


def _ends(arrays: Any, name: str, axis: int) -> np.ndarray:
    ends = arrays[name]
    if ends.ndim != 2 or ends.shape[axis] != 2:
        raise InputError(f"{name} has shape {ends.shape}, but must be {'(edges, 2)' if axis else '(2, edges)'}.")
    return np.moveaxis(ends, axis, 0)


def _csr(arrays: Any, prefix: str) -> scipy.sparse.csr_array:
    data, indices, indptr, shape = (
        _required(arrays, f"{prefix}_{part}") for part in ("data", "indices", "indptr", "shape")
    )
    matrix = scipy.sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _splits(arrays: Any) -> tuple[Split, ...]:
    """Masks are (splits, nodes) under plural names and, as PyG keeps them, (nodes,) or (nodes, splits) otherwise."""
    for suffix in ("_masks", "_mask"):
        names = [part + suffix for part in ("train", "val", "test")]
        if any(name in arrays for name in names):
            masks = [_required(arrays, name).astype(bool) for name in names]
            stacks = np.broadcast_arrays(*(np.atleast_2d(mask if suffix == "_masks" else mask.T) for mask in masks))
            return tuple(Split(*parts) for parts in zip(*stacks, strict=True))
    return ()


def _required(arrays: Any, name: str) -> np.ndarray:
    if name not in arrays:
        raise InputError(f"it lacks the array {name}.")
    return arrays[name]
