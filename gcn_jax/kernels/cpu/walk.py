"""How every kernel walks a sparse matrix: its share of the rows, a row in tiles, and a row's entries."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from typing import Any

import jax

from gcn_jax.kernels.cpu import bridge
from gcn_jax.kernels.cpu.vectors import CACHE_LINE, Buffer, Code, SafeIndex, Value, Variable
from gcn_jax.kernels.rows import Rows

THREADED_BYTES = 2**22  # Less traffic than this is over before a second thread wakes.
PREFETCHED_BYTES = 2**22  # A smaller operand stays in the cache by itself.
PREFETCH_ENTRIES = 12  # How far ahead; for narrow rows, which take less time each, further.


@dataclass
class Tile:
    """As much of a (heads, width) row as fits in registers: several whole heads, or a part of one."""

    head: Value | int
    heads: int
    column: Value | int
    width: int
    start: Value | int

    @property
    def lanes(self) -> int:
        return self.heads * self.width

    def within(self, buffer: Buffer) -> tuple[Value | int, int]:
        """(start, lanes) of what a kernel reads of a row: all of a short one, else the tile's heads or the tile."""
        size = math.prod(buffer.row_shape)
        if size * buffer.dtype.itemsize <= 2 * CACHE_LINE:
            return 0, size
        return (self.head, self.heads) if len(buffer.row_shape) == 1 else (self.start, self.lanes)

    def load(self, buffer: Buffer, row: Value) -> Value:
        return buffer.load(row, self.start, self.lanes)

    def load_heads(self, buffer: Buffer, entry: Value) -> Value:
        """An entry's number for each head, repeated across the head's lanes."""
        return buffer.load(entry, self.head, self.heads).repeat(self.width)


@dataclass
class Walk:
    code: Code
    chunk: Value
    chunks: Value
    offsets: Buffer
    columns: Buffer
    stored_at: Buffer | None
    prefetch: bool

    def rows(self, of: Buffer | None = None) -> Iterator[Value]:
        """This chunk's share of the matrix's rows, or of a buffer's."""
        return map(_safe, self._share(self.code.index(0), self.offsets.length - 1 if of is None else of.length))

    def in_phase(self, phase: Value) -> AbstractContextManager[Any]:
        return self.code.when((self.chunk / self.chunks).equals(phase))

    def tiles(self, buffer: Buffer, live: int = 1, whole_heads: bool = False) -> Iterator[Tile]:
        """Tiles of the buffer's rows, small enough for `live` of them to stay in registers."""
        heads, width = (*buffer.row_shape, 1)[:2]
        lanes = bridge.register_bytes() // buffer.dtype.itemsize // live
        lanes = max(lanes, width) if whole_heads else lanes
        for head, count in self.code.pieces(heads, max(1, lanes // width)):
            for column, size in self.code.pieces(width, lanes):
                yield Tile(head, count, column, size, head * width + column)

    def entries(
        self,
        row: Value,
        tile: Tile,
        *,
        by_column: Sequence[Buffer] = (),
        by_entry: Sequence[Buffer] = (),
        unroll: int = 1,
    ) -> Iterator[tuple[Value, Value]]:
        """(entry, column) pairs of a row. The buffers named are fetched ahead, as the loop will read them.

        With `unroll`, yields that many pairs in one loop, and then one more in a loop over the rest.
        """
        stop = self.offsets.index(_safe(row + 1)).minimum(self.columns.length)
        first = Variable(self.offsets.index(row))
        for step in dict.fromkeys((unroll, 1)):
            for _ in self.code.repeat_while(lambda step=step: first.value + (step - 1) < stop):  # type: ignore[misc]
                for position in (_safe(first.value + offset) for offset in range(step)):
                    if self.prefetch:
                        self._fetch_ahead(position, tile, by_column, by_entry)
                    yield (
                        position if self.stored_at is None else self.stored_at.index(position),
                        self.columns.index(position),
                    )
                first.value += step

    def _fetch_ahead(
        self, position: Value, tile: Tile, by_column: Sequence[Buffer], by_entry: Sequence[Buffer]
    ) -> None:
        distance = PREFETCH_ENTRIES * (3 if tile.lanes <= 16 else 1)
        ahead = _safe((position + distance).minimum(self.columns.length - 1))
        for buffer in by_column:
            buffer.prefetch(self.columns.index(ahead), *tile.within(buffer))
        if self.stored_at is not None:
            for buffer in by_entry:
                buffer.prefetch(self.stored_at.index(ahead), *tile.within(buffer))

    def has_entries(self, row: Value) -> Value:
        return self.offsets.index(row) < self.offsets.index(_safe(row + 1))

    def clear_masked(self, out: Buffer) -> None:
        """Zeroes the results of the entries that belong to no row."""
        first = self.offsets.index(self.offsets.length - 1).minimum(self.columns.length)
        for position in self._share(first, self.columns.length):
            entry = position if self.stored_at is None else self.stored_at.index(position)
            for tile in self.tiles(out):
                out.store(entry, tile.start, out.full(tile.lanes, 0.0))

    def _share(self, start: Value, stop: Value) -> Iterator[Value]:
        count, chunk = stop - start, self.chunk - self.chunk / self.chunks * self.chunks
        return self.code.range(start + count * chunk / self.chunks, start + count * (chunk + 1) / self.chunks)


def _safe(index: Value) -> Value:
    """For rows and positions. `SparseOp` has checked the arrays' lengths; only their contents are untrusted."""
    return SafeIndex(index.code, index.raw)


def over_rows(kernel: Callable[..., None]) -> Callable[..., Sequence[jax.Array]]:
    """Turns `kernel(walk, *inputs, *outputs)` into a function of (rows, inputs, shapes of the outputs)."""

    @wraps(kernel)
    def emit(
        code: Code, chunk: Value, chunks: Value, *buffers: Buffer, permuted: bool, prefetch: bool, **options: Any
    ) -> None:
        walk = Walk(code, chunk, chunks, buffers[0], buffers[1], buffers[2] if permuted else None, prefetch)
        kernel(walk, *buffers[2 + permuted :], **options)

    def run(rows: Rows, inputs: Sequence[Any], outputs: Sequence[Any], **options: Any) -> Sequence[jax.Array]:
        structure = [rows.offsets, rows.columns] + ([] if rows.stored_at is None else [rows.stored_at])
        row_bytes = max(math.prod(array.shape[1:]) * array.dtype.itemsize for array in [*inputs, *outputs])
        traffic = (rows.offsets.size + rows.columns.size) * max(row_bytes, 64)
        return bridge.call(
            emit,
            [*structure, *inputs],
            outputs,
            threaded=traffic > THREADED_BYTES or "phases" in options,
            permuted=rows.stored_at is not None,
            prefetch=row_bytes > CACHE_LINE // 2
            and max(a.size * a.dtype.itemsize for a in inputs if a.ndim == inputs[-1].ndim) > PREFETCHED_BYTES,
            **options,
        )

    return run
