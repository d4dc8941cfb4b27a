"""How a block of GPU threads walks a sparse matrix.

A group of neighbouring threads takes a row, each thread one tile of it. A hub would hold its group up for long, so
the groups first do their ordinary rows and then all share the entries of each hub that the block was dealt.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from llvmlite import ir

from gcn_jax.kernels.native.vectors import ELEMENTS, INDEX, INT32, Buffer, Code, SafeIndex, Sum, Value, Variable, safe
from gcn_jax.kernels.native.walk import Tile, Walk

THREADS = 256  # In a block, at most.
GROUP = 32  # Threads of one row. The rest of a wider row goes to other blocks.
ROWS = 4  # That a group takes in turn, which evens their lengths out.
BLOCKS = 1024  # About as many as a large card runs at once.
HUB, SMALL_HUB = 128, 32  # Entries above which a row is shared; the second where the longest row sets the time.
IN_FLIGHT = 4  # Entries whose loads overlap.
RESIDENT = 1024  # Threads that a multiprocessor should hold at once, which sets the registers of each.
WIDEST_LOAD = 4  # Numbers.
SHARED_LANES = 4096  # What a block's threads may hold together, as they merge it through shared memory.
SHARED_SPACE = 3


@dataclass(frozen=True)
class Layout:
    """`blocks` of `groups` of `group` threads share the rows out, `slices` times over to cover their width."""

    group: int
    groups: int
    blocks: int
    slices: int
    hub: int
    resident: int
    """How many of its blocks a multiprocessor should hold. Wide tiles need more registers."""

    @staticmethod
    def of(rows: int, entries: int, tiles: int, lanes: int) -> "Layout":
        group = math.ceil(tiles / max(round(tiles / GROUP), 1))
        groups = 1 << (max(min(THREADS, SHARED_LANES // lanes) // group, 1).bit_length() - 1)
        slices = math.ceil(tiles / group)
        waves = math.ceil(rows / groups) * slices // BLOCKS
        hub = HUB if waves > 1 else SMALL_HUB
        blocks = rows if entries > hub * rows else math.ceil(rows / groups / min(max(waves // 2, 1), ROWS))
        resident = min(max(RESIDENT // (group * groups) // (1 if lanes <= 2 * WIDEST_LOAD else 4), 1), 16)
        return Layout(group, groups, blocks, slices, hub, resident)


class DeviceBuffer(Buffer):
    """Loads without a branch, so that several are in flight at once, and in the widest aligned pieces."""

    def load(self, row: Value, start: Value | int = 0, lanes: int = 1) -> Value:
        builder, poison, size = self.code.builder, self.poison(lanes), self._piece(lanes)
        if not isinstance(row, SafeIndex):
            return self.load(safe(row.minimum(self.length - 1)), start, lanes).where(row < self.length, poison)
        vector, kind = poison.raw, ir.VectorType(ELEMENTS[self.dtype.name], size)
        for first in range(0, lanes, size):
            piece = builder.load(self.address(row, start, first), typ=kind, align=size * self.dtype.itemsize)
            for lane in range(size):
                number = builder.extract_element(piece, INT32(lane))
                vector = builder.insert_element(vector, number, INT32(first + lane))
        return Value(self.code, vector, lanes)

    def store(self, row: Value, start: Value | int, value: Value) -> None:
        size, guard = self._piece(value.lanes), self.code.guard
        with self.code.when(row < (self.length if guard is None else self.length.where(guard, 0))):
            for first in range(0, value.lanes, size):
                piece = value.take(range(first, first + size)).raw
                self.code.builder.store(piece, self.address(row, start, first), align=size * self.dtype.itemsize)

    def address(self, row: Value, start: Value | int, beyond: int = 0) -> Any:
        """Indices have 32 bits, which halves their arithmetic; only this needs 64."""
        row, start = (Value(self.code, self.code.builder.zext(self.code.index(one).raw, INDEX)) for one in (row, start))
        return super().address(row, start + beyond)

    def _piece(self, lanes: int) -> int:
        """A tile starts at a multiple of its own size."""
        return math.gcd(lanes, math.prod(self.row_shape), WIDEST_LOAD)


@dataclass
class BlockWalk(Walk):
    layout: Layout = field(init=False)
    _span: tuple[Value, Value, int] = field(init=False)
    """This thread's entries of the row at hand: the first, the end, and the stride, which is 1 unless it is shared."""
    _corrupt: Variable = field(init=False)
    _is_hub: bool = field(init=False, default=False)

    def cells(self, buffer: Buffer, live: int = 1, whole_heads: bool = False) -> Iterator[tuple[Value, Tile]]:
        heads, width = (*buffer.row_shape, 1)[:2]
        lanes = width if whole_heads else math.gcd(heads if width == 1 else width, WIDEST_LOAD)
        tiles, rows = heads * width // lanes, self.offsets.length.raw.constant - 1
        layout = self.layout = Layout.of(rows, self.columns.length.raw.constant, tiles, lanes)
        thread, block = self._register("tid.x"), self._register("ctaid.x")
        number, slot = self._register("ctaid.y") * layout.group + thread % layout.group, thread / layout.group
        spare, start = number > tiles - 1, number.minimum(tiles - 1) * lanes
        tile = Tile(start / width, max(lanes // width, 1), start % width, min(lanes, width), start)

        def visit(row: Value, first: Value, stop: Value, stride: int) -> tuple[Value, Tile]:
            self._span, self._corrupt = (first, stop, stride), Variable(self.code.index(0))
            return row, tile

        # Rows are dealt round the blocks, since hubs often sit side by side.
        row, hubs = Variable(slot * layout.blocks + block), Variable(self.code.index(0))
        for _ in self.code.repeat_while(lambda: row.value < self.code.index(0).where(spare, rows)):
            first, stop = self._bounds(row.value)
            hubs.value = self.code.index(1).where(stop - first > layout.hub, hubs.value)
            with self.code.when(stop - first < layout.hub + 1):
                yield visit(safe(row.value), first, stop, 1)
            row.value += layout.groups * layout.blocks
        self._is_hub = True
        row.value = block.where(self.code.call("llvm.nvvm.barrier0.or", INT32, hubs.value) > 0, rows)
        for _ in self.code.repeat_while(lambda: row.value < rows):
            first, stop = self._bounds(row.value)
            with self.code.when(stop - first > layout.hub):  # Spare threads too must reach the barriers.
                yield visit(
                    self.code.index(rows).where(spare, row.value), first + slot, first.where(spare, stop), layout.groups
                )
            row.value += layout.blocks
        self._is_hub = False

    def entries(
        self, row: Value, tile: Tile, *, sums: Sequence[Sum] = (), by_column: Sequence[Buffer] = (), **hints: Any
    ) -> Iterator[tuple[Value, Value]]:
        first, stop, stride = self._span
        position, count = Variable(first), IN_FLIGHT if tile.lanes <= 2 * WIDEST_LOAD else 1
        last = (stop - 1).minimum(self.columns.length - 1)

        limits = self.columns.length, by_column[0].length if by_column else self.code.index(-1)

        def indices() -> list[Value]:
            """The next entries, then their columns. If one is out of range, the row's results are NaN."""
            places = [safe((position.value + stride * ahead).minimum(last)) for ahead in range(count)]
            found = [list(map(lookup, places)) for lookup in (self.entry_at, self.columns.index)]
            for some, limit in zip(found[: 1 + bool(by_column)], limits, strict=False):
                inside = (functools.reduce(Value.maximum, some) < limit) | (position.value + 1 > stop)
                self._corrupt.value = self._corrupt.value.where(inside, 1)
            return found[0] + found[1]

        coming = [Variable(index) for index in indices()]
        for _ in self.code.repeat_while(lambda: position.value < stop):
            here, now = position.value, [index.value for index in coming]
            position.value += stride * count
            for variable, index in zip(coming, indices(), strict=True):  # The next ones load while these are used.
                variable.value = index
            entries, columns = (
                [safe(index.minimum(limit - 1)) for index in some]
                for some, limit in zip((now[:count], now[count:]), limits, strict=True)
            )
            for ahead, pair in enumerate(zip(entries, columns, strict=True)):
                self.code.guard = here + stride * ahead < stop if ahead else None
                yield pair
            self.code.guard = None
            if self._is_hub:
                for total in sums:
                    total.settle()

    def merged(self, value: Value, combine: Callable[[Value, Value], Value] = Value.__add__) -> Value:
        value = value.like(-1 if value.is_integer else math.nan).where(self._corrupt.value > 0, value)
        if self._span[2] == 1:
            return value
        group, thread = self.layout.group, self._register("tid.x")
        shared = _shared_buffer(self.code, value, group * self.layout.groups)
        shared.store(thread, 0, value)
        self._barrier()
        half = Variable(self.code.index(self.layout.groups // 2 * group))
        for _ in self.code.repeat_while(lambda: half.value > group - 1):
            with self.code.when(thread < half.value):
                pair = (shared.load(safe(place), 0, value.lanes) for place in (thread, thread + half.value))
                shared.store(thread, 0, combine(*pair))
            self._barrier()
            half.value /= 2
        value = shared.load(safe(thread % group), 0, value.lanes)
        self._barrier()
        return value

    def clear_masked(self, out: Buffer) -> None:
        threads, blocks = self._register("ntid.x"), self._register("nctaid.x")
        place = Variable(self.first_masked() + self._register("ctaid.x") * threads + self._register("tid.x"))
        for _ in self.code.repeat_while(
            lambda: place.value < self.columns.length.where(self._register("ctaid.y") < 1, 0)
        ):
            for column in self.code.range(0, math.prod(out.row_shape)):
                out.store(self.entry_at(place.value), column, out.full(1, 0.0))
            place.value += blocks * threads

    def _bounds(self, row: Value) -> tuple[Value, Value]:
        stop = self.offsets.index(safe(row + 1)).minimum(self.columns.length)
        return self.offsets.index(safe(row)).minimum(stop), stop

    def _register(self, name: str) -> Value:
        return self.code.call(f"llvm.nvvm.read.ptx.sreg.{name}", INT32)

    def _barrier(self) -> None:
        self.code.call("llvm.nvvm.barrier0", ir.VoidType())


def _shared_buffer(code: Code, like: Value, rows: int) -> Buffer:
    dtype = np.dtype(np.int32 if like.is_integer else np.float32)
    name = f"merging_{dtype.name}_{like.lanes}"  # Merges of one kind take turns in the same memory.
    if name not in code.module.globals:
        kind = ir.ArrayType(ELEMENTS[dtype.name], rows * like.lanes)
        memory = ir.GlobalVariable(code.module, kind, name, SHARED_SPACE)
        memory.linkage, memory.initializer, memory.align = "internal", kind(ir.Undefined), 16
        memory.type = ir.PointerType(addrspace=SHARED_SPACE)
    return DeviceBuffer(code, code.module.globals[name], dtype, code.index(rows), (like.lanes,))
