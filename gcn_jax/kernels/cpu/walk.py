"""How a CPU thread walks a sparse matrix: its share of the rows, a row in tiles, and a row's entries."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

import jax

from gcn_jax.kernels.cpu import bridge, machine
from gcn_jax.kernels.native.vectors import CACHE_LINE, Buffer, Code, Sum, Value, Variable, safe
from gcn_jax.kernels.native.walk import Tile, Walk
from gcn_jax.kernels.rows import Rows

BYTES_PER_THREAD = 2**22  # Less traffic than this is over before another thread wakes.
PREFETCHED_BYTES = 2**22  # A smaller operand stays in the cache by itself.
SETTLED_EVERY = 64  # Entries.
PREFETCH_LANES = 1536  # How far ahead, so that narrow rows, which take less time each, are fetched earlier.


@dataclass
class ThreadWalk(Walk):
    """One thread owns each row, so results do not depend on the number of threads."""

    chunk: Value
    chunks: Value
    prefetch: bool

    def cells(self, buffer: Buffer, live: int = 1, whole_heads: bool = False) -> Iterator[tuple[Value, Tile]]:
        for row in self.rows():
            for tile in self._tiles(buffer, live, whole_heads):
                yield row, tile

    def merged(self, value: Value, combine: Callable[[Value, Value], Value] = Value.__add__) -> Value:
        return value

    def rows(self, of: Buffer | None = None) -> Iterator[Value]:
        """This chunk's share of the matrix's rows, or of a buffer's."""
        return map(safe, self._share(self.code.index(0), self.offsets.length - 1 if of is None else of.length))

    def in_phase(self, phase: Value) -> AbstractContextManager[Any]:
        return self.code.when((self.chunk / self.chunks).equals(phase))

    def _tiles(self, buffer: Buffer, live: int = 1, whole_heads: bool = False) -> Iterator[Tile]:
        """Tiles of the buffer's rows, small enough for `live` of them to stay in registers."""
        heads, width = (*buffer.row_shape, 1)[:2]
        lanes = math.prod(machine.registers()) // 2 // buffer.value_dtype.itemsize // live
        lanes = max(lanes, width) if whole_heads else lanes
        for head, count in self.code.pieces(heads, max(1, lanes // width)):
            for column, size in self.code.pieces(width, lanes):
                yield Tile(head, count, column, size, head * width + column)

    def entries(
        self,
        row: Value,
        tile: Tile,
        *,
        sums: Sequence[Sum] = (),
        by_column: Sequence[Buffer] = (),
        by_entry: Sequence[Buffer] = (),
        by_edge: Sequence[tuple[Buffer, Buffer]] = (),
        unroll: int = 1,
    ) -> Iterator[tuple[Value, Value]]:
        """(entry, column) pairs of a row. The buffers named are fetched ahead, as the loop will read them.

        With `unroll`, yields that many pairs in one loop, and then one more in a loop over the rest.
        """
        stop = self.offsets.index(safe(row + 1)).minimum(self.columns.length)
        first = Variable(self.offsets.index(row))
        for position in self._positions(first, stop, sums, unroll):
            if self.prefetch:
                self._fetch_ahead(position, tile, by_column, by_entry, by_edge)
            yield self.entry_at(position), self.columns.index(position)

    def _positions(self, first: Variable, stop: Value, sums: Sequence[Sum], unroll: int) -> Iterator[Value]:
        """A short row takes only the last loop, so that the processor has just one end to guess."""
        if sums or unroll > 1:
            for _ in self.code.repeat_while(lambda: first.value + (unroll - 1) < stop):
                end = (stop - (unroll - 1)).minimum(first.value + SETTLED_EVERY)
                for _ in self.code.repeat_while(lambda end=end: first.value < end):  # type: ignore[misc]
                    for offset in range(unroll):
                        yield safe(first.value + offset)
                    first.value += unroll
                with self.code.when(first.value + (unroll - 1) < stop, likely=False):
                    for total in sums:
                        total.settle()
        if unroll > 1 or not sums:
            yield from map(safe, self.code.range(first.value, stop))

    def _fetch_ahead(
        self,
        position: Value,
        tile: Tile,
        by_column: Sequence[Buffer],
        by_entry: Sequence[Buffer],
        by_edge: Sequence[tuple[Buffer, Buffer]],
    ) -> None:
        distance = min(max(PREFETCH_LANES // tile.lanes, 12), 48)
        ahead = safe((position + distance).minimum(self.columns.length - 1))
        for buffer in by_column:
            buffer.prefetch(self.columns.index(ahead), *_fetched(tile, buffer))
        if self.stored_at is not None:
            for buffer in by_entry:
                buffer.prefetch(self.stored_at.index(ahead), *_fetched(tile, buffer))
        for ids, buffer in by_edge:
            buffer.prefetch(ids.index(self.entry_at(ahead)), *_fetched(tile, buffer))

    def clear_masked(self, out: Buffer) -> None:
        for position in self._share(self.first_masked(), self.columns.length):
            entry = self.entry_at(position)
            for tile in self._tiles(out):
                out.store(entry, tile.start, out.full(tile.lanes, 0.0))

    def _share(self, start: Value, stop: Value) -> Iterator[Value]:
        count, chunk = stop - start, self.chunk - self.chunk / self.chunks * self.chunks
        return self.code.range(start + count * chunk / self.chunks, start + count * (chunk + 1) / self.chunks)


def _fetched(tile: Tile, buffer: Buffer) -> tuple[Value | int, int]:
    """(start, lanes) of what a kernel reads of a row: all of a short one, else the tile's heads or the tile."""
    size = math.prod(buffer.row_shape)
    if size * buffer.dtype.itemsize <= 2 * CACHE_LINE:
        return 0, size
    return (tile.head, tile.heads) if len(buffer.row_shape) == 1 else (tile.start, min(tile.lanes, size))


def run(
    kernel: Callable[..., None], rows: Rows, inputs: Sequence[Any], outputs: Sequence[Any], **options: Any
) -> Sequence[jax.Array]:
    """See `native.walk.Run`."""
    row_bytes = max(math.prod(array.shape[1:]) * array.dtype.itemsize for array in [*inputs, *outputs])
    traffic = (rows.offsets.size + rows.columns.size) * max(row_bytes, 64)
    wide = (array for array in inputs if math.prod(array.shape[1:]) > 1)
    largest = max((array.size * array.dtype.itemsize for array in wide), default=0)
    return bridge.call(
        _over_chunk(kernel),
        [*rows.structure, *inputs],
        outputs,
        threads=1 + traffic // BYTES_PER_THREAD,
        permuted=rows.stored_at is not None,
        prefetch=row_bytes > CACHE_LINE // 2 and largest > PREFETCHED_BYTES,
        **options,
    )


@cache
def _over_chunk(kernel: Callable[..., None]) -> Callable[..., None]:
    @wraps(kernel)
    def emit(
        code: Code, chunk: Value, chunks: Value, *buffers: Buffer, permuted: bool, prefetch: bool, **options: Any
    ) -> None:
        walk = ThreadWalk(code, buffers[0], buffers[1], buffers[2] if permuted else None, chunk, chunks, prefetch)
        kernel(walk, *buffers[2 + permuted :], **options)

    return emit
