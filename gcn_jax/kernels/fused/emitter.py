"""Emits a listing as the body of a row kernel, on the walk that the CPU and the GPU share."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcn_jax.kernels.fused.instructions import Instruction, Listing
from gcn_jax.kernels.fused.program import ARGMAX, EDGE, ENTRY, MAXIMUM, RECEIVER, SENDER, SHARED
from gcn_jax.kernels.native import elementwise
from gcn_jax.kernels.native.vectors import Buffer, Sum, Value, Variable, joined, safe
from gcn_jax.kernels.native.walk import Tile, Walk

LARGEST_ID = 2**31 - 1  # Read without a sign, the ids of added loops lie beyond it.


@dataclass
class Body:
    """The code of one listing. Results at SHARED are added to their buffer's first row.

    Attributes:
        panel: The columns of a matrix that a product holds in registers at once.
        after_entry: Emits whatever is to follow each entry.
    """

    walk: Walk
    listing: Listing
    edge_ids: Buffer
    operands: Sequence[Buffer]
    results: Sequence[Buffer]
    panel: int
    after_entry: Callable[[], None] = lambda: None

    def emit(self) -> None:
        shape = replace(self.results[0], row_shape=(1, self.listing.width))
        live = 1 if len(self.listing.instructions) + len(self.results) <= 4 else 4  # Tiles in registers at once.
        for row, tile in self.walk.cells(shape, live, whole_heads=not self.listing.by_lane):
            self._emit_row(row, tile)

    def _emit_row(self, row: Value, tile: Tile) -> None:
        walk = self.walk
        instructions = self.listing.instructions
        fixed = {}
        for position, instruction in enumerate(instructions):
            if instruction.operation == "input" and self.listing.operands[instruction.detail] in (RECEIVER, SHARED):
                is_shared = self.listing.operands[instruction.detail] == SHARED
                fixed[position] = self._loaded(instruction, tile, safe(walk.code.index(0)) if is_shared else row)
        totals = [
            self._start(place, self._span(instructions[positions[0]].lanes, tile)[1])
            for place, positions in self.listing.results
        ]
        entries = walk.entries(
            row,
            tile,
            sums=[total for total in totals if isinstance(total, Sum)],
            by_column=self._buffers_at(SENDER),
            by_entry=self._buffers_at(ENTRY),
            by_edge=[(self.edge_ids, buffer) for buffer in self._buffers_at(EDGE)],
        )
        for entry, column in entries:
            values = self._values(fixed, tile, entry, column)
            for (place, positions), out, total in zip(self.listing.results, self.results, totals, strict=True):
                start = self._span(instructions[positions[0]].lanes, tile)[0]
                self._deliver(place, [values[position] for position in positions], out, start, total, entry)
            self.after_entry()
        for (place, positions), out, total in zip(self.listing.results, self.results, totals, strict=True):
            if total is not None:
                out.store(row, self._span(instructions[positions[0]].lanes, tile)[0], self._merged(place, total, row))

    def _span(self, lanes: int, tile: Tile) -> tuple[Value | int, int]:
        """Returns the start and the length of what this tile holds of a row."""
        return (tile.start, tile.lanes) if self.listing.by_lane and lanes > 1 else (0, lanes)

    def _buffers_at(self, place: str) -> list[Buffer]:
        pairs = [*zip(self.listing.operands, self.operands, strict=True)]
        pairs += [(result[0], out) for result, out in zip(self.listing.results, self.results, strict=True)]
        return [replace(buffer, row_shape=(1, *buffer.row_shape)) for where, buffer in pairs if where == place]

    def _loaded(self, instruction: Instruction, tile: Tile, row: Value) -> Value:
        value = self.operands[instruction.detail].load(row, *self._span(instruction.lanes, tile))
        if self.listing.operands[instruction.detail] == EDGE:
            value = value.like(0).where(row > LARGEST_ID, value)
        return elementwise.convert(value, "int32", "bool") if instruction.dtype == "bool" else value

    def _values(self, fixed: dict[int, Value], tile: Tile, entry: Value, column: Value) -> list[Value]:
        code = self.walk.code
        guard = code.guard
        code.guard = None  # The loops of a product must count on, even for an entry that is then left out.
        rows = {SENDER: column, ENTRY: entry}
        if EDGE in self.listing.operands:
            rows[EDGE] = self.edge_ids.index(entry)
        values: list[Value] = []
        for position, instruction in enumerate(self.listing.instructions):
            if position in fixed:
                values.append(fixed[position])
            elif instruction.operation == "input":
                values.append(self._loaded(instruction, tile, rows[self.listing.operands[instruction.detail]]))
            else:
                values.append(self._computed(instruction, [values[one] for one in instruction.inputs], tile))
        code.guard = guard
        return values

    def _computed(self, instruction: Instruction, inputs: list[Value], tile: Tile) -> Value:
        operation = instruction.operation
        lanes = self._span(instruction.lanes, tile)[1]
        if operation == "constant":
            number = (float if instruction.dtype == "float32" else int)(instruction.detail)
            return self.walk.code.constant(instruction.dtype, lanes, number)
        if operation == "take":
            return functools.reduce(joined, inputs).take(instruction.detail[:lanes])
        if operation == "product":
            return self._product(inputs[0], self.operands[instruction.detail])
        dtype = self.listing.instructions[instruction.inputs[0]].dtype
        if operation == "fold":
            combine = functools.partial(elementwise.OPERATIONS[instruction.detail], dtype)
            return inputs[0].fold_groups(inputs[0].lanes // lanes, combine)
        if operation in elementwise.CASTS:
            return elementwise.CASTS[operation](inputs[0], dtype, instruction.dtype)
        if operation in elementwise.OPERATIONS:
            return elementwise.OPERATIONS[operation](dtype, *inputs)
        exponent = [] if instruction.detail is None else [instruction.detail]
        return elementwise.FLOAT_OPERATIONS[operation](*inputs, *exponent)

    def _product(self, vector: Value, matrix: Buffer) -> Value:
        code = self.walk.code
        (width,) = matrix.row_shape
        zero = safe(code.index(0))
        factors = self._spilled(vector)
        out = matrix.scratch(width)
        for start, size in code.pieces(width, self.panel):
            # Two sums take turns, since each addition would otherwise wait for the one before.
            totals = [Variable(matrix.full(size, 0.0)) for _ in range(2)]
            for first, count in code.pieces(vector.lanes, len(totals)):
                for offset, total in enumerate(totals[:count]):
                    weights = matrix.load(safe(code.index(first) + offset), start, size)
                    total.value += factors.load(zero, first + offset).repeat(size) * weights
            out.store(zero, start, totals[0].value + totals[1].value)
        return out.load(zero, 0, width)

    def _add_outer_product(self, left: Value, right: Value, out: Buffer) -> None:
        code = self.walk.code
        zero = safe(code.index(0))
        lefts = self._spilled(left)
        rights = self._spilled(right)
        for start, size in code.pieces(right.lanes, self.panel):
            panel = rights.load(zero, start, size)
            for row in code.range(0, left.lanes):
                place = row * right.lanes + start
                out.store(zero, place, out.load(zero, place, size) + lefts.load(zero, row).repeat(size) * panel)

    def _spilled(self, vector: Value) -> Buffer:
        """A loop can pick a lane only from memory."""
        buffer = replace(self.edge_ids, dtype=np.dtype(np.float32)).scratch(vector.lanes)
        buffer.store(safe(self.walk.code.index(0)), 0, vector)
        return buffer

    def _start(self, place: str, lanes: int) -> Any:
        code = self.walk.code
        if place == RECEIVER:
            return Sum(code.constant("float32", lanes, 0.0))
        if place not in (MAXIMUM, ARGMAX):
            return None
        top = Variable(code.constant("float32", lanes, -math.inf))
        return top if place == MAXIMUM else (top, Variable(self._nobody(lanes)))

    def _nobody(self, lanes: int) -> Value:
        return self.walk.columns.length.as_int32(lanes)

    def _deliver(self, place: str, values: list[Value], out: Buffer, start: Any, total: Any, entry: Value) -> None:
        value = values[0]
        if place == RECEIVER:
            total.add(value)
        elif place == MAXIMUM:
            total.value = _larger(value, total.value)
        elif place == ARGMAX:
            top, choice = total
            wins = (value > top.value) | value.is_nan() | choice.value.equals(self._nobody(value.lanes))
            top.value = value.where(wins, top.value)
            choice.value = entry.as_int32(value.lanes).where(wins, choice.value)
        elif len(values) == 2:
            self._add_outer_product(value, values[1], out)
        elif place == SHARED:
            zero = safe(self.walk.code.index(0))
            out.store(zero, start, out.load(zero, start, value.lanes) + value)
        else:
            out.store(entry if place == ENTRY else self.edge_ids.index(entry), start, value)

    def _merged(self, place: str, total: Any, row: Value) -> Value:
        walk = self.walk
        if place == RECEIVER:
            return walk.merged(total.value)
        if place == MAXIMUM:
            return walk.merged(total.value, _larger).where(walk.has_entries(row), 0.0)
        top, choice = total
        wins = top.value.equals(walk.merged(top.value, _larger)) | top.value.is_nan()
        return walk.merged(choice.value.where(wins, self._nobody(top.value.lanes)), Value.minimum)


_larger = functools.partial(elementwise.maximum, "float32")
