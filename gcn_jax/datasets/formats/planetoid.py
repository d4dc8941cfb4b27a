"""Cora, Citeseer and Pubmed with the public split of Yang, Cohen & Salakhutdinov (2016)."""

import collections
import itertools
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.datasets.checksums import SHA256
from gcn_jax.datasets.dataset import Dataset, from_arrays
from gcn_jax.datasets.files import Source
from gcn_jax.datasets.labels import Split
from gcn_jax.errors import InputError

URL = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
PYG_FOLDERS = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
VALIDATION_NODES = 500
_PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")


def source(name: str) -> Source:
    files = [f"ind.{name}.{part}" for part in _PARTS]
    spellings = (PYG_FOLDERS[name], name.title(), name)
    raw = (*(f"{parent}{folder}/raw" for parent in ("", "Planetoid/") for folder in spellings), "raw")
    return Source(URL, "planetoid", {file: SHA256[file] for file in files}, raw)


class _ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to call; these files need only the types below."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("scipy.sparse.csr", "csr_matrix"): scipy.sparse.csr_matrix,
            ("collections", "defaultdict"): collections.defaultdict,
            ("__builtin__", "list"): list,
        }
        if (module, name) not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not an array type")
        return allowed[module, name]


def read(folder: Path, name: str) -> Dataset:
    parts = [_read_part(folder / f"ind.{name}.{part}") for part in _PARTS]
    try:
        return _assemble(name, *parts)
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise InputError(
            f"The ind.{name} files in {folder} do not fit together ({error}); get them from {URL}."
        ) from None


def _read_part(path: Path) -> Any:
    try:
        if path.suffix == ".index":
            return np.loadtxt(path, dtype=int, encoding="utf-8-sig")
        with path.open("rb") as file:
            part = _ArraysOnly(file, encoding="latin1").load()
        if scipy.sparse.issparse(part):
            part.check_format(full_check=True)
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"Cannot read {path}: {error}. Get a fresh copy from {URL}.") from None
    return part


def _assemble(name: str, y: Any, allx: Any, ally: Any, tx: Any, ty: Any, neighbors: Any, test: np.ndarray) -> Dataset:
    # The test rows are in the order of `test`, which is unsorted and, in Citeseer, leaves gaps.
    nodes = np.concatenate([np.arange(allx.shape[0]), test])
    labels = np.full(len(neighbors), -1)
    labels[nodes] = np.concatenate([ally, ty]).argmax(axis=1)
    rows = scipy.sparse.vstack([allx, tx]).tocoo()
    features = scipy.sparse.csr_array((rows.data, (nodes[rows.row], rows.col)), shape=(len(labels), rows.shape[1]))
    senders = np.repeat(list(neighbors), [len(listed) for listed in neighbors.values()])
    receivers = np.fromiter(itertools.chain.from_iterable(neighbors.values()), int)
    split = Split(np.arange(len(y)), len(y) + np.arange(VALIDATION_NODES), np.sort(test))
    return from_arrays(senders, receivers, features, labels, splits=split, name=name)
