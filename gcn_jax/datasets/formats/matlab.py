"""Checks the structure of a .mat file. SciPy's compiled reader trusts every size and type that the file declares."""

import math
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from gcn_jax import memory
from gcn_jax.datasets import sizes
from gcn_jax.errors import InputError

HEADER_BYTES = 128
PIECE_BYTES = 2**20
CELL_BYTES = 200  # Each is an array of its own.
DEEPEST = 32
MATRIX, COMPRESSED = 14, 15
NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
CONTAINERS = {1, 2, 3, 16, 17}  # Cells, structs, objects, functions, and opaque values, which have no shape.
TEXT, SPARSE, OPAQUE = 4, 5, 17
COMPLEX_FLAG = 0x800


class _Variable:
    """The bytes of one variable, which are unpacked as they are read."""

    def __init__(self, file: IO[bytes], order: str, is_packed: bool) -> None:
        self.order = order
        self.position = 0
        self._file = file
        self._unpacker = zlib.decompressobj() if is_packed else None

    def read(self, size: int) -> bytes:
        """Returns only the start of a long stretch."""
        start = b""
        end = self.position + size
        while self.position < end:
            piece = self._piece(min(end - self.position, PIECE_BYTES))
            start += piece[: PIECE_BYTES - len(start)]
            self.position += len(piece)
        return start

    def tag(self) -> tuple[int, int, bytes | None]:
        """An element's type and size, and its content if that is short enough to lie within the tag."""
        tag = self.read(8)
        kind, size = struct.unpack(f"{self.order}II", tag)
        return (kind & 0xFFFF, 0, tag[4 : 4 + (kind >> 16)]) if kind >> 16 else (kind, size, None)

    def integers(self) -> list[int]:
        _, size, content = self.tag()
        if size > 256:
            raise InputError("an array has too many axes.")
        return np.frombuffer(content or self.read(size + -size % 8)[:size], f"{self.order}i4").tolist()

    def _piece(self, most: int) -> bytes:
        if self._unpacker is None:
            source = piece = self._file.read(most)
        else:
            source = b"" if self._unpacker.eof else self._unpacker.unconsumed_tail or self._file.read(2**14)
            piece = self._unpacker.decompress(source, most)
        if not source and not piece:
            raise InputError("it ends before the size that it declares.")
        return piece


def check(path: Path) -> None:
    import scipy.io

    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
        if 0 in header[:4]:  # Version 4 has neither packing nor nesting.
            for name, shape, kind in scipy.io.whosmat(path):
                _check_shape(name, tuple(map(int, shape)), kind == "sparse", path.stat().st_size)
            return
        order = "<" if header.endswith(b"IM") else ">"
        while len(tag := file.read(8)) == 8:
            kind, size = struct.unpack(f"{order}II", tag)
            end = file.tell() + size
            variable = _Variable(file, order, kind == COMPRESSED)
            _check_matrix(variable, variable.tag()[1] if kind == COMPRESSED else size, 0)
            file.seek(end)


def _check_matrix(variable: _Variable, size: int, depth: int) -> None:
    if not size:
        return
    if depth > DEEPEST:
        raise InputError(f"its cells are nested more than {DEEPEST} deep.")
    memory.require(2 * size, "an array in it")
    end = variable.position + size
    (flags,) = struct.unpack(f"{variable.order}8xI4x", variable.read(16))
    kind = flags & 0xFF
    if kind != OPAQUE:
        shape = tuple(variable.integers())
        _check_shape("an array", shape, kind == SPARSE, size)
        if kind in CONTAINERS:
            memory.require(CELL_BYTES * math.prod(shape), f"an array of {math.prod(shape):,} cells")
    elements = 0
    while variable.position < end:
        element, length, _ = variable.tag()
        if element == MATRIX and kind in CONTAINERS:
            _check_matrix(variable, length, depth + 1)
        elif element in NUMBER_TYPES and variable.position + length <= end:
            variable.read(length + -length % 8)
        else:
            raise InputError("an array holds a part of an unknown type or size.")
        elements += 1
    # The name, a sparse matrix's two indices, and the real and imaginary values.
    expected = 2 + 2 * (kind == SPARSE) + (kind != TEXT and bool(flags & COMPLEX_FLAG))
    if kind not in CONTAINERS and elements != expected:
        raise InputError("an array lacks some of its parts.")


def _check_shape(name: str, shape: tuple[int, ...], is_sparse: bool, size: int) -> None:
    if is_sparse:
        sizes.check_matrix(name, shape)
    elif min(shape, default=-1) < 0 or math.prod(filter(None, shape)) > max(size, sizes.MOST_UNLISTED):
        raise InputError(f"{name} declares the shape {shape}, but holds only {size:,} bytes.")
    else:
        sizes.check_array(name, shape, np.dtype(np.float32))
