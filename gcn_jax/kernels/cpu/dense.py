"""The kernels of `kernels.dense`: a tile of the result stays in vector registers while its terms stream past."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import power_of_two
from gcn_jax.kernels.cpu import bridge, machine
from gcn_jax.kernels.native.vectors import Buffer, Code, Sum, Value, Variable, safe

TILE_ROWS = 6
BLOCK_ROWS = 96  # Go through one panel of the weights before the next, while both stay in the cache.
SUMMED_ROWS = 64  # Of a sum over rows, as many as stay in the first cache.
USUAL_PARTS = 32
LONGEST_PART = 4096  # Rows. A longer sum would lose accuracy.
TERMS_PER_THREAD = 2**21
Shard = tuple[Value | int, int]
"""The start and the length of what one register holds."""


def affine(*operands: jax.Array) -> jax.Array:
    xs, weights = operands[:-1:2], operands[1::2]
    width, (_, panel) = weights[0].shape[1], _lanes(xs[0])
    bias = operands[-1] if len(operands) % 2 else jnp.zeros(width, xs[0].dtype)
    # A panel is some columns of the bias and of all the weights, which then lie together.
    stacked = jnp.pad(jnp.vstack([bias, *weights]), ((0, 0), (0, -width % panel)))
    panels = stacked.reshape(len(stacked), -1, panel).swapaxes(0, 1).reshape(-1, panel)
    out = jax.ShapeDtypeStruct((len(xs[0]), width), xs[0].dtype)
    return bridge.call(_affine, [panels, *xs], [out], threads=_threads(out.size * len(stacked)))[0]


def gram(x: jax.Array, y: jax.Array) -> jax.Array:
    """The parts of the sum depend on the shapes alone, so any number of threads gives the same bits."""
    shape = x.shape[1], y.shape[1]
    parts = min(USUAL_PARTS, len(x) // (2 * max(*shape, SUMMED_ROWS)))
    parts = max(parts, len(x) // LONGEST_PART, 1)
    outputs = [jax.ShapeDtypeStruct(one, x.dtype) for one in (shape, (1 << parts.bit_length() - 1, math.prod(shape)))]
    threads = _threads(max(x.size, len(x) * 16) * shape[1])
    return bridge.call(_gram, [x, y], outputs, threads=threads, phases=2)[0]


def _threads(terms: int) -> int:
    return max(terms // TERMS_PER_THREAD, 1)


def _affine(code: Code, chunk: Value, chunks: Value, panels: Buffer, *buffers: Buffer) -> None:
    *xs, out = buffers
    (width,), (lanes, panel) = out.row_shape, _lanes(out)
    *firsts, height = itertools.accumulate((x.row_shape[0] for x in xs), initial=1)
    tiles = (out.length + (TILE_ROWS - 1)) / TILE_ROWS
    for first, stop in _blocks(code, tiles * chunk / chunks, tiles * (chunk + 1) / chunks, BLOCK_ROWS // TILE_ROWS):
        for start, size in code.pieces(width, panel):
            pieces, base = _pieces(0, size, lanes), code.index(start) / panel * height
            for tile in code.range(first, stop):
                # The last tile takes the last row several times.
                rows = [safe((tile * TILE_ROWS + row).minimum(out.length - 1)) for row in range(TILE_ROWS)]
                for row in rows:
                    out.prefetch(row, start, size)
                sums = [[Variable(_whole(panels, safe(base), piece)) for piece in pieces] for _ in rows]
                for x, place in zip(xs, firsts, strict=True):
                    for step in code.range(0, x.row_shape[0]):
                        x.prefetch(rows[0] + BLOCK_ROWS, step * TILE_ROWS, 1)
                        weights = [_whole(panels, safe(base + place + step), piece) for piece in pieces]
                        _accumulate(sums, (x.load(row, step) for row in rows), weights)
                for row, totals in zip(rows, sums, strict=True):
                    for (offset, _), total in zip(pieces, totals, strict=True):
                        out.store(row, start + offset, total.value)


def _gram(code: Code, chunk: Value, chunks: Value, x: Buffer, y: Buffer, out: Buffer, parts: Buffer) -> None:
    (width,), share = out.row_shape, chunk % chunks
    with code.when(chunk < chunks):
        _partial_grams(code, share, chunks, x, y, parts)
    with code.when((chunk / chunks).equals(1)):
        for row in map(safe, code.range(out.length * share / chunks, out.length * (share + 1) / chunks)):
            for start, size in code.pieces(width, _lanes(x)[1]):
                total = Sum(out.full(size, 0.0))
                for part in map(safe, code.range(0, parts.length)):
                    total.add(parts.load(part, row * width + start, size))
                    total.settle()
                out.store(row, start, total.value)


def _partial_grams(code: Code, chunk: Value, chunks: Value, x: Buffer, y: Buffer, out: Buffer) -> None:
    (height,), (width,), (lanes, panel), parts = x.row_shape, y.row_shape, _lanes(x), out.length
    down, across = math.ceil(height / TILE_ROWS), math.ceil(width / panel)
    for part in map(safe, code.range(parts * chunk / chunks, parts * (chunk + 1) / chunks)):
        for start, size in code.pieces(height * width, panel):
            out.store(part, start, out.full(size, 0.0))
        for first, stop in _blocks(code, x.length * part / parts, x.length * (part + 1) / parts, SUMMED_ROWS):
            for start, size in code.pieces(width, panel):
                pieces = _pieces(start, size, lanes)
                for top, count in code.pieces(height, TILE_ROWS):
                    places = [[((top + row) * width + at, length) for at, length in pieces] for row in range(count)]
                    sums = [[Variable(x.full(length, 0.0)) for _, length in line] for line in places]
                    tile = code.index(start) / panel * down + code.index(top) / TILE_ROWS
                    for rows in (x, y):  # Each tile fetches its share of the next block.
                        share = math.ceil(SUMMED_ROWS * rows.row_shape[0] / (down * across))
                        rows.prefetch(stop, tile * share, share)
                    for row in map(safe, code.range(first, stop)):
                        terms = [y.load(row, *piece) for piece in pieces]
                        _accumulate(sums, (x.load(row, top + column) for column in range(count)), terms)
                    for line, totals in zip(places, sums, strict=True):
                        for place, total in zip(line, totals, strict=True):
                            out.store(part, place[0], out.load(part, *place) + total.value)


def _accumulate(sums: list[list[Variable]], factors: Iterator[Value], vectors: list[Value]) -> None:
    for totals, number in zip(sums, factors, strict=True):
        for total, vector in zip(totals, vectors, strict=True):
            total.value += number.repeat(vector.lanes) * vector


def _whole(buffer: Buffer, row: Value, piece: Shard) -> Value:
    """A piece of a padded row, read without a mask."""
    return buffer.load(row, piece[0], power_of_two(piece[1])).take(range(piece[1]))


def _lanes(array: Any) -> tuple[int, int]:
    """Of a register, and of a tile's row. Tiles take three quarters of the registers."""
    count, size = machine.registers()
    return size // array.dtype.itemsize, size // array.dtype.itemsize * count // 8


def _pieces(start: Value | int, size: int, lanes: int) -> list[Shard]:
    return [(start + offset, min(lanes, size - offset)) for offset in range(0, size, lanes)]


def _blocks(code: Code, start: Value, stop: Value, size: int) -> Iterator[tuple[Value, Value]]:
    for block in code.range(0, (stop - start + (size - 1)) / size):
        yield start + block * size, (start + (block + 1) * size).minimum(stop)
