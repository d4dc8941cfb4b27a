"""What a kernel may ask of the processor that walks a sparse matrix for it."""

import abc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import jax

from gcn_jax.kernels.native.vectors import Buffer, Code, Sum, Value

Run = Callable[..., Sequence[jax.Array]]
"""`run(kernel, rows, inputs, shapes of the outputs)` has XLA call `kernel(walk, *inputs, *outputs)`."""


@dataclass
class Tile:
    """As much of a (heads, width) row as a thread holds at once: several whole heads, or a part of one."""

    head: Value | int
    heads: int
    column: Value | int
    width: int
    start: Value | int

    @property
    def lanes(self) -> int:
        return self.heads * self.width

    def load(self, buffer: Buffer, row: Value) -> Value:
        return buffer.load(row, self.start, self.lanes)

    def load_heads(self, buffer: Buffer, entry: Value) -> Value:
        """An entry's number for each head, repeated across the head's lanes."""
        return buffer.load(entry, self.head, self.heads).repeat(self.width)


@dataclass
class Walk(abc.ABC):
    code: Code
    offsets: Buffer
    columns: Buffer
    stored_at: Buffer | None

    @abc.abstractmethod
    def cells(self, buffer: Buffer, live: int = 1, whole_heads: bool = False) -> Iterator[tuple[Value, Tile]]:
        """This thread's rows and tiles, in the shape of the buffer's rows. `live` tiles are held at a time."""

    @abc.abstractmethod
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
        """This thread's (entry, column) pairs of a row. The `sums` that the loop adds to are settled on the way.

        The other options are hints: what the loop reads, and its stride. `by_edge` pairs each entry's id with the
        buffer that it points into.
        """

    @abc.abstractmethod
    def merged(self, value: Value, combine: Callable[[Value, Value], Value] = Value.__add__) -> Value:
        """What all the threads that share a row have gathered from its entries."""

    @abc.abstractmethod
    def clear_masked(self, out: Buffer) -> None:
        """Zeroes the results of the entries that belong to no row."""

    def entry_at(self, position: Value) -> Value:
        return position if self.stored_at is None else self.stored_at.index(position)

    def first_masked(self) -> Value:
        return self.offsets.index(self.offsets.length - 1).minimum(self.columns.length)

    def has_entries(self, row: Value) -> Value:
        return self.offsets.index(row) < self.offsets.index(row + 1)
