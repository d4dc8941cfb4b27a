"""Named arrays, from a .npz, .npy or .mat file or from a folder of them. Nothing is ever unpickled."""

import contextlib
import functools
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.datasets import sizes
from gcn_jax.datasets.files import DAMAGE
from gcn_jax.datasets.formats import matlab, npy, unpacking
from gcn_jax.errors import InputError, explained

CSR_PARTS = ("data", "indices", "indptr", "shape")
SAVED_PARTS = (*CSR_PARTS, "format", "row", "col", "coords", "offsets", "_is_array")
SAVED_FORMATS = ("csr", "csc", "coo", "bsr", "dia")
Loaders = dict[str, Callable[[], Any]]


class Arrays(Mapping[str, Any]):
    """NumPy arrays and SciPy matrices, each loaded when it is asked for.

    Attributes:
        from_matlab: Whether integers may be floats, vectors matrices, and indices counted from 1.
    """

    def __init__(self, loaders: Loaders, from_matlab: bool = False, archive: zipfile.ZipFile | None = None) -> None:
        self._loaders = loaders
        self._archive = archive
        self.from_matlab = from_matlab

    def __getitem__(self, name: str) -> Any:
        return self._loaders[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._loaders

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)

    def dense(self, name: str) -> np.ndarray:
        array = self[name]
        sizes.check_filled(name, array.shape)
        if not scipy.sparse.issparse(array):
            return np.atleast_1d(array)
        sizes.check_array(name, array.shape, array.dtype)
        return array.toarray()

    def packed_shape(self, name: str | None) -> tuple[int, ...] | None:
        """The shape of a dense array in an archive, which is known without unpacking it."""
        if self._archive is None or f"{name}.npy" not in self._archive.namelist():
            return None
        return npy.header_of_member(self._archive, f"{name}.npy").shape

    def from_zero(self, what: str, indices: list[np.ndarray], count: int) -> list[np.ndarray]:
        """Indices of nodes as integers from 0. A .mat file may come from MATLAB, or from Python."""
        indices = [_as_integers(one) for one in indices]
        joined = np.concatenate([one.ravel() for one in indices])
        if not self.from_matlab or not joined.size or joined.min() <= 0:
            return indices
        if joined.max() < count:
            raise InputError(
                f"{what} may count the nodes from 0 or from 1, since it holds neither 0 nor {count}. Save edges as "
                "an adjacency matrix, and a split as masks."
            )
        return [one - 1 for one in indices]


def holds(path: Path) -> bool:
    if path.is_dir():
        is_tu = any(path.glob("*_A.txt")) or any(path.glob("*/*_A.txt"))
        return not is_tu and any(path.glob("*.np[yz]"))
    return path.suffix.lower() in (".npz", ".npy") or _is_matlab(path) or _is_npz(path)


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    if path.is_dir():
        yield Arrays(_of_folder(path))
    elif path.suffix.lower() == ".npy":
        yield Arrays({path.stem: functools.partial(npy.load_file, path)})
    elif _is_matlab(path):
        yield Arrays(_of_matlab(path), from_matlab=True)
    elif zipfile.is_zipfile(path):
        with unpacking.open_zip(path) as archive:
            yield Arrays(_of_npz(path, archive), archive=archive)
    else:
        raise InputError("it is not a whole .npz archive. Save it again with numpy.savez.")


def _is_matlab(path: Path) -> bool:
    """Pajek and R also name text files .mat, and MATLAB's oldest format has no mark of its own."""
    with path.open("rb") as file:
        start = file.read(20)
    return start.startswith(b"MATLAB 5") or (path.suffix.lower() == ".mat" and b"\0" in start)


def _is_npz(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (*DAMAGE, NotImplementedError):
        return False
    return bool(names) and all(name.endswith(".npy") for name in names)


def _of_npz(path: Path, archive: zipfile.ZipFile) -> Loaders:
    members: Loaders = {
        name.removesuffix(".npy"): functools.partial(npy.load_member, archive, name) for name in archive.namelist()
    }
    if {"format", "shape", "data"} <= set(members):
        others = {name: load for name, load in members.items() if name not in SAVED_PARTS}
        return {"adjacency": functools.partial(_saved_matrix, path), **others}
    loaders = dict(members)
    for prefix in [name.removesuffix("indptr") for name in members if name.endswith(("_indptr", ".indptr"))]:
        if lacking := [prefix + part for part in CSR_PARTS if prefix + part not in members]:
            raise InputError(f"it lacks the array {lacking[0]}.")
        for part in CSR_PARTS:
            del loaders[prefix + part]
        loaders[prefix[:-1]] = functools.partial(_csr, members, prefix)
    return loaders


def _saved_matrix(path: Path) -> Any:
    with unpacking.open_zip(path) as archive:
        for name in archive.namelist():
            if name.removesuffix(".npy") in SAVED_PARTS:
                sizes.check_array(name, *npy.header_of_member(archive, name))
        _declared_shape("its matrix", npy.load_member(archive, "shape.npy"))
        if (form := npy.load_member(archive, "format.npy").astype(str).tolist()) not in SAVED_FORMATS:
            raise InputError(f"its matrix has the format {form!r}, which scipy.sparse.save_npz does not write.")
    return _checked(scipy.sparse.load_npz(path))


def _csr(members: Loaders, prefix: str) -> Any:
    shape = _declared_shape(prefix[:-1], members[prefix + "shape"]())
    data, indices, indptr = (members[prefix + part]() for part in ("data", "indices", "indptr"))
    return _checked(scipy.sparse.csr_array((data, indices, indptr), shape=shape))


def _declared_shape(name: str, lengths: np.ndarray) -> tuple[int, ...]:
    if lengths.shape != (2,) or lengths.dtype.kind not in "iu":
        raise InputError(f"the shape of {name} must be two integers.")
    shape = tuple(lengths.tolist())
    sizes.check_matrix(name, shape)
    return shape


def _checked(matrix: Any) -> Any:
    """SciPy's compiled code trusts a matrix's indices."""
    sizes.check_matrix("a matrix", matrix.shape)
    if hasattr(matrix, "check_format"):
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy does not look if the last is 0 or less.
            raise InputError("a sparse matrix's indptr must not decrease.")
        matrix.check_format(full_check=True)
    if matrix.format in ("dia", "bsr"):
        sizes.check_unlisted(matrix.shape[0], matrix.data.size)
    elif matrix.format != "csr" and matrix.shape[0] > matrix.nnz + sizes.MOST_UNLISTED:
        return scipy.sparse.coo_array(matrix)  # Its rows cost nothing so, until other arrays vouch for them.
    return scipy.sparse.csr_array(matrix)


def _of_matlab(path: Path) -> Loaders:
    import scipy.io

    with explained(
        "it is not a whole .mat file, or is too large", Exception
    ):  # SciPy raises many kinds of error for damage.
        matlab.check(path)
        variables = scipy.io.loadmat(path, simplify_cells=True, spmatrix=False)
    fields = {name: value for name, value in variables.items() if not name.startswith("__")}
    if len(fields) == 1 and isinstance(struct := next(iter(fields.values())), dict):  # As SuiteSparse's Problem.
        fields = struct
    return {name: functools.partial(_of_matlab_value, value) for name, value in fields.items()}


def _of_matlab_value(value: Any) -> Any:
    if scipy.sparse.issparse(value):
        return _checked(value)
    array = np.asarray(value)
    if array.dtype == object and all(isinstance(cell, str) or not np.size(cell) for cell in array.flat):
        return np.array([cell if isinstance(cell, str) else "" for cell in array.flat])
    return array


def _of_folder(folder: Path) -> Loaders:
    """Each file is an array. GraphSAINT keeps the labels and the split as JSON."""
    loaders: Loaders = {}
    for path in sorted(folder.glob("[!.]*.np[yz]")):
        is_dense = path.suffix == ".npy"
        loaders[path.stem] = (
            functools.partial(npy.load_file, path, True) if is_dense else functools.partial(_member, path)
        )
    if (path := folder / "class_map.json").exists():
        loaders["class_map"] = functools.partial(_class_map, path)
    if (path := folder / "role.json").exists():
        for role, nodes in dict(json.loads(path.read_bytes())).items():
            loaders[f"{role}_ids"] = functools.partial(np.array, nodes)
    return loaders


def _member(path: Path) -> Any:
    with explained(f"{path.name} must be one matrix from scipy.sparse.save_npz", ValueError, KeyError):
        return _saved_matrix(path)


def _class_map(path: Path) -> np.ndarray:
    labels = dict(json.loads(path.read_bytes()))
    if set(labels) != set(map(str, range(len(labels)))):
        raise InputError(f"{path.name} must have a label for each node, numbered from 0.")
    return np.array([labels[str(node)] for node in range(len(labels))])


def _as_integers(array: np.ndarray) -> np.ndarray:
    is_whole = array.dtype.kind == "f" and np.all((array == np.round(array)) & (np.abs(array) < 2**53))
    return array.astype(np.int64) if is_whole else array
