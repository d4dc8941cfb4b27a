"""NumPy's .npy format, alone or inside a .npz archive. A header is checked before its array is read."""

import contextlib
import io
import math
import tokenize
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from gcn_jax.datasets import sizes
from gcn_jax.errors import InputError, explained

HEADER_BYTES = 2**14
# NumPy hands the header to Python's parser, and what that returns to `np.dtype`.
HEADER_ERRORS = ValueError, SyntaxError, TypeError, IndexError, RecursionError, MemoryError, tokenize.TokenError


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def columns(self) -> int:
        return math.prod(self.shape[1:])


def header_of_file(path: Path) -> Header:
    with path.open("rb") as file:
        return _header(path.name, file, path.stat().st_size)


def header_of_member(archive: zipfile.ZipFile, name: str) -> Header:
    with archive.open(name) as file:
        return _header(name, file, archive.getinfo(name).file_size)


def map_file(path: Path) -> np.ndarray:
    header_of_file(path)
    return np.load(path, "r", allow_pickle=False)


def load_file(path: Path, mapped: bool = False) -> np.ndarray:
    """For an array that will be copied into memory, if not now then later."""
    sizes.check_array(path.name, *header_of_file(path))
    return np.load(path, "r" if mapped else None, allow_pickle=False)


def load_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    sizes.check_array(name, *header_of_member(archive, name))
    with archive.open(name) as file:
        return npy_format.read_array(file, allow_pickle=False)


@contextlib.contextmanager
def writing(path: Path, dtype: Any, row_shape: tuple[int, ...] = ()) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends rows to a new file. NumPy leaves room in the header for their count."""
    count = 0

    def write_header() -> None:
        fields = {"descr": npy_format.dtype_to_descr(np.dtype(dtype)), "fortran_order": False}
        npy_format.write_array_header_1_0(file, fields | {"shape": (count, *row_shape)})

    def append(rows: np.ndarray) -> None:
        nonlocal count
        file.write(np.ascontiguousarray(rows, dtype).reshape(-1).data)
        count += len(rows)

    with path.open("wb") as file:
        write_header()
        yield append
        file.seek(0)
        write_header()


def _header(name: str, file: IO[bytes], size: int) -> Header:
    start = io.BytesIO(file.read(HEADER_BYTES))
    with explained(f"{name} is no array from numpy.save", *HEADER_ERRORS), warnings.catch_warnings(action="ignore"):
        is_short = npy_format.read_magic(start) == (1, 0)
        read = npy_format.read_array_header_1_0 if is_short else npy_format.read_array_header_2_0
        shape, _, dtype = read(start)
    header = Header(shape, dtype)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled Python objects, which can run code; save it as numbers or text.")
    is_counts = all(type(length) is int and length >= 0 for length in shape)
    is_featureless = shape[1:] == (0,) and dtype.itemsize  # As `graph.nodes` may be.
    is_hollow = not (header.nbytes or is_featureless) and math.prod(filter(None, shape)) > sizes.MOST_UNLISTED
    if not is_counts or is_hollow or header.nbytes > size - start.tell():
        raise InputError(f"{name} declares the shape {shape}, but holds only {size - start.tell():,} bytes.")
    return header
