"""The kernels of `kernels.dense`: a tile of the result stays in vector registers while its terms stream past."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.kernels.cpu import bridge
from gcn_jax.kernels.native.vectors import Buffer, Code, Value, Variable, safe

TILE_ROWS = 6
BLOCK_ROWS = 96  # Go through one panel of the weights before the next, while both stay in the cache.
SUMMED_ROWS = 64  # Of a sum over rows, as many as stay in the first cache.
MOST_PARTS = 32
THREADED_TERMS = 2**22
Piece = tuple[Value | int, int]
"""The start and the length of what one register holds."""


def product(x: jax.Array, weight: jax.Array) -> jax.Array:
    (rows, inner), (width, (_, panel)) = x.shape, (weight.shape[1], _lanes(x))
    padded = jnp.pad(weight, ((0, 0), (0, -width % panel)))
    panels = padded.reshape(inner, -1, panel).swapaxes(0, 1).reshape(-1, panel)
    out = jax.ShapeDtypeStruct((rows, width), x.dtype)
    return bridge.call(_product, [x, panels], [out], threaded=x.size * width > THREADED_TERMS)[0]


def gram(x: jax.Array, y: jax.Array) -> jax.Array:
    """The parts of the sum depend on the shapes alone, so any number of threads gives the same bits."""
    shape = x.shape[1], y.shape[1]
    parts = max(min(MOST_PARTS, len(x) // (2 * max(*shape, SUMMED_ROWS))), 1)
    out = jax.ShapeDtypeStruct((1 << parts.bit_length() - 1, math.prod(shape)), x.dtype)
    partial = bridge.call(_gram, [x, y], [out], threaded=x.size * shape[1] > THREADED_TERMS)[0]
    return partial.sum(axis=0).reshape(shape)


def _product(code: Code, chunk: Value, chunks: Value, x: Buffer, panels: Buffer, out: Buffer) -> None:
    (inner,), (width,), (lanes, panel) = x.row_shape, out.row_shape, _lanes(x)
    tiles = (x.length + (TILE_ROWS - 1)) / TILE_ROWS
    for first, stop in _blocks(code, tiles * chunk / chunks, tiles * (chunk + 1) / chunks, BLOCK_ROWS // TILE_ROWS):
        for start, size in code.pieces(width, panel):
            pieces, base = _pieces(0, size, lanes), code.index(start) / panel * inner
            for tile in code.range(first, stop):
                # The last tile takes the last row several times.
                rows = [safe((tile * TILE_ROWS + row).minimum(x.length - 1)) for row in range(TILE_ROWS)]
                for row in rows:
                    out.prefetch(row, start, size)
                sums = [[Variable(x.full(length, 0.0)) for _, length in pieces] for _ in rows]
                for step in code.range(0, inner):
                    x.prefetch(rows[0] + BLOCK_ROWS, step * TILE_ROWS, 1)
                    weights = [_whole(panels, safe(base + step), piece, lanes) for piece in pieces]
                    _accumulate(sums, lambda row, rows=rows, step=step: x.load(rows[row], step), weights)
                for row, totals in zip(rows, sums, strict=True):
                    for (offset, _), total in zip(pieces, totals, strict=True):
                        out.store(row, start + offset, total.value)


def _gram(code: Code, chunk: Value, chunks: Value, x: Buffer, y: Buffer, out: Buffer) -> None:
    (height,), (width,), (lanes, panel), parts = x.row_shape, y.row_shape, _lanes(x), out.length
    for part in map(safe, code.range(parts * chunk / chunks, parts * (chunk + 1) / chunks)):
        for start, size in code.pieces(height * width, panel):
            out.store(part, start, out.full(size, 0.0))
        for first, stop in _blocks(code, x.length * part / parts, x.length * (part + 1) / parts, SUMMED_ROWS):
            for start, size in code.pieces(width, panel):
                pieces = _pieces(start, size, lanes)
                for top, count in code.pieces(height, TILE_ROWS):
                    places = [[((top + row) * width + at, length) for at, length in pieces] for row in range(count)]
                    sums = [[Variable(x.full(length, 0.0)) for _, length in line] for line in places]
                    for row in map(safe, code.range(first, stop)):
                        x.prefetch(row + SUMMED_ROWS, top, 1)
                        y.prefetch(row + SUMMED_ROWS, start + code.index(top) * size / height, 1)
                        terms = [y.load(row, *piece) for piece in pieces]
                        _accumulate(sums, lambda column, row=row, top=top: x.load(row, top + column), terms)
                    for line, totals in zip(places, sums, strict=True):
                        for place, total in zip(line, totals, strict=True):
                            out.store(part, place[0], out.load(part, *place) + total.value)


def _accumulate(sums: list[list[Variable]], factor: Callable[..., Value], vectors: list[Value]) -> None:
    for row, totals in enumerate(sums):
        number = factor(row)
        for total, vector in zip(totals, vectors, strict=True):
            total.value += number.repeat(vector.lanes) * vector


def _whole(buffer: Buffer, row: Value, piece: Piece, lanes: int) -> Value:
    """A piece of a padded row, read without a mask."""
    return buffer.load(row, piece[0], 1 << (piece[1] - 1).bit_length()).take(range(piece[1]))


def _lanes(array: Any) -> tuple[int, int]:
    """Of a register, and of a tile's row. Tiles take three quarters of the registers."""
    count, size = bridge.registers()
    return size // array.dtype.itemsize, size // array.dtype.itemsize * count // 8


def _pieces(start: Value | int, size: int, lanes: int) -> list[Piece]:
    return [(start + offset, min(lanes, size - offset)) for offset in range(0, size, lanes)]


def _blocks(code: Code, start: Value, stop: Value, size: int) -> Iterator[tuple[Value, Value]]:
    for block in code.range(0, (stop - start + (size - 1)) / size):
        yield start + block * size, (start + (block + 1) * size).minimum(stop)
