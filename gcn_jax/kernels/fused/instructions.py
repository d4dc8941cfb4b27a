"""Turns a program into instructions on flat vectors, or says why no kernel can run it."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.kernels.fused import terms
from gcn_jax.kernels.fused.program import EDGE, ENTRY, SHARED, Program
from gcn_jax.kernels.fused.terms import Step, Term
from gcn_jax.kernels.native.elementwise import CASTS, FLOAT_OPERATIONS, OPERATIONS

DTYPES = ("float32", "int32", "uint32", "bool")
REDUCTIONS = {"reduce_sum": "add", "reduce_max": "max", "reduce_min": "min", "reduce_and": "and", "reduce_or": "or"}


class NoKernelError(Exception):
    """Its text says what the kernels lack."""


class Limits(NamedTuple):
    """The most numbers of a row that is held whole, of a matrix, and of a matrix's gradient."""

    row: int
    matrix: int
    outer_product: int


class Instruction(NamedTuple):
    """`inputs` are the positions of earlier instructions.

    `operation` is elementwise, or else one of these, with its `detail`: "input" (an operand's position), "constant"
    (the number as text), "take" (lanes of the joined inputs), "fold" (the operation that reduces each run of lanes to
    one) and "product" (the position of the matrix among the operands).
    """

    operation: str
    inputs: tuple[int, ...]
    dtype: str
    lanes: int
    detail: Any = None


@dataclass(frozen=True, repr=False)
class Listing:
    """All that a kernel's code depends on.

    Attributes:
        operands: The place of each.
        results: The place of each, and its instruction, or the two of an outer product.
        width: The lanes of the widest instruction.
        by_lane: Whether no lane depends on another, so that a row can be cut into tiles.
    """

    instructions: tuple[Instruction, ...]
    operands: tuple[str, ...]
    results: tuple[tuple[str, tuple[int, ...]], ...]
    width: int
    by_lane: bool

    def __repr__(self) -> str:
        """It is a part of the kernel's name."""
        return hashlib.sha256(repr(tuple(vars(self).values())).encode()).hexdigest()[:32]


def listing_of(program: Program, limits: Limits) -> tuple[Listing, list[jax.Array]]:
    """Returns the listing and its operands, which are matrices of 32-bit numbers."""
    writer = _Writer(program, limits)
    for term in terms.in_order(program.computed):
        if term.sources:
            writer.position(term)
    results = tuple((result.place, tuple(map(writer.position, result.terms))) for result in program.results)
    for result, term in zip(program.results, program.behind, strict=True):
        is_stored = result.place in (ENTRY, EDGE) and term.aval.dtype == np.int32
        if term.aval.dtype != np.float32 and not is_stored:
            raise NoKernelError(f"a result of type {term.aval.dtype}")
        if result.factor is not None and term.aval.size > limits.outer_product:
            raise NoKernelError(f"the gradient of a matrix of shape {term.aval.shape}")
    instructions = tuple(writer.instructions)
    width = max(instruction.lanes for instruction in instructions)
    summed = [positions for place, positions in results if place == SHARED]
    by_lane = all(_keeps_lanes(instruction, instructions, width) for instruction in instructions)
    by_lane &= all(len(positions) == 1 and instructions[positions[0]].lanes == width for positions in summed)
    if not by_lane and width > limits.row:
        raise NoKernelError(f"a row of {width} numbers that depend on each other")
    return Listing(instructions, tuple(writer.places), results, width, by_lane), writer.operands


def _keeps_lanes(instruction: Instruction, instructions: Sequence[Instruction], width: int) -> bool:
    if instruction.lanes not in (1, width) or instruction.operation in ("fold", "product"):
        return False
    return instruction.operation != "take" or [instructions[one].lanes for one in instruction.inputs] == [1]


class _Writer:
    def __init__(self, program: Program, limits: Limits) -> None:
        self.instructions: dict[Instruction, int] = {}
        self.places: list[str] = []
        self.operands: list[jax.Array] = []
        self._program = program
        self._limits = limits
        self._positions: dict[Term, int] = {}

    def position(self, term: Term) -> int:
        if term not in self._positions:
            if term.aval.dtype.name not in DTYPES:
                raise NoKernelError(f"numbers of type {term.aval.dtype}")
            if not term.aval.size:
                raise NoKernelError("an empty array")
            self._positions[term] = self._write(term)
        return self._positions[term]

    def _add(self, operation: str, inputs: Sequence[int], like: Any, detail: Any = None) -> int:
        """An instruction that is there already is not written again."""
        instruction = Instruction(operation, tuple(inputs), like.dtype.name, math.prod(like.shape), detail)
        return self.instructions.setdefault(instruction, len(self.instructions))

    def _operand(self, place: str, matrix: jax.Array) -> int:
        self.places.append(place)
        self.operands.append(matrix.astype(np.int32) if matrix.dtype == bool else matrix)
        return len(self.operands) - 1

    def _write(self, term: Term) -> int:
        aval = term.aval
        step = term.step
        if term.is_uniform:
            return self._add("constant", [], aval, _as_text(term.value))
        if step is None:
            place, array = self._program.operands[term] if term.sources else (SHARED, jnp.asarray(term.value)[None])
            return self._add("input", [], aval, self._operand(place, array.reshape(array.shape[0], aval.size)))
        if step.name in MOVEMENTS:
            return self._taken(step.inputs, lambda *lanes: MOVEMENTS[step.name](step.params, term, *lanes))
        if step.name in REDUCTIONS:
            axes = step.params["axes"]
            grouped = self._taken(step.inputs, lambda lanes: np.moveaxis(lanes, axes, range(-len(axes), 0)))
            return self._add("fold", [grouped], aval, REDUCTIONS[step.name])
        if step.name == "dot_general":
            return self._product(step, aval)
        is_float = step.inputs[0].aval.dtype == np.float32
        if step.name not in OPERATIONS | CASTS and not (is_float and step.name in FLOAT_OPERATIONS):
            raise NoKernelError(f"the operation {step.name}")
        if step.name == "select_n" and (len(step.inputs) != 3 or step.inputs[0].aval.dtype != bool):
            raise NoKernelError("a choice by an integer")
        inputs = [self._taken([one], lambda lanes: np.broadcast_to(lanes, aval.shape)) for one in step.inputs]
        return self._add(step.name, inputs, aval, step.params.get("y"))

    def _taken(self, inputs: Sequence[Term], arrange: Callable[..., np.ndarray]) -> int:
        """Moves numbers about as `arrange` moves the numbers of their lanes."""
        starts = np.cumsum([0, *(term.aval.size for term in inputs)])
        numbered = (start + np.arange(one.aval.size).reshape(one.aval.shape) for one, start in zip(inputs, starts))  # noqa: B905
        lanes = np.ravel(arrange(*numbered)).tolist()
        positions = list(map(self.position, inputs))
        if len(inputs) == 1 and lanes == list(range(starts[-1])):
            return positions[0]
        like = jax.ShapeDtypeStruct((len(lanes),), inputs[0].aval.dtype)
        if len(inputs) == 1 and inputs[0].is_uniform:
            return self._add("constant", [], like, _as_text(inputs[0].value))
        return self._add("take", positions, like, tuple(lanes))

    def _product(self, step: Step, aval: Any) -> int:
        if any(term.aval.dtype != np.float32 for term in step.inputs):
            raise NoKernelError("a matrix product that is not in float32")
        summed, batched = step.params["dimension_numbers"]
        for side in (0, 1):
            vector = step.inputs[side]
            matrix = step.inputs[1 - side]
            if vector.aval.ndim == 1 and matrix.aval.ndim > 1 and summed[0] and not matrix.sources:
                if matrix.aval.size > self._limits.matrix or vector.aval.size > self._limits.row:
                    raise NoKernelError(f"a product with a matrix of shape {matrix.aval.shape}")
                rows = jnp.moveaxis(matrix.shared_value(), summed[1 - side][0], 0).reshape(vector.aval.size, -1)
                return self._add("product", [self.position(vector)], aval, self._operand(SHARED, rows))
        length = math.prod(step.inputs[0].aval.shape[axis] for axis in summed[0])
        if aval.size * length > self._limits.row:
            raise NoKernelError(f"a product of shapes {[term.aval.shape for term in step.inputs]}")
        batch = math.prod(step.inputs[0].aval.shape[axis] for axis in batched[0])
        free = [term.aval.size // batch // length for term in step.inputs]

        def aligned(side: int) -> int:
            """Lays a factor out as (batch, the left one's free axes, the right one's, summed axes)."""
            count = len(batched[side])
            moved = [*batched[side], *summed[side]], [*range(count), *range(-len(summed[side]), 0)]
            shape = (batch, 1, free[1], length) if side else (batch, free[0], 1, length)
            return self._taken(
                [step.inputs[side]],
                lambda lanes: np.broadcast_to(np.moveaxis(lanes, *moved).reshape(shape), (batch, *free, length)),
            )

        products = self._add("mul", [aligned(0), aligned(1)], jax.ShapeDtypeStruct((aval.size, length), aval.dtype))
        return self._add("fold", [products], aval, "add")


def _as_text(number: np.generic) -> str:
    """As a number, NaN would never equal itself, and -0.0 would equal 0.0."""
    return repr(float(number) if number.dtype.kind == "f" else int(number))  # type: ignore[arg-type, call-overload]


def _broadcast(params: Any, term: Term, lanes: np.ndarray) -> np.ndarray:
    added = [axis for axis in range(term.aval.ndim) if axis not in params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(lanes, tuple(added)), term.aval.shape)


def _slice(params: Any, term: Term, lanes: np.ndarray) -> np.ndarray:
    strides = params["strides"] or [1] * lanes.ndim
    return lanes[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


def _split(params: Any, term: Term, lanes: np.ndarray) -> np.ndarray:
    return np.split(lanes, np.cumsum(params["sizes"])[:-1], params["axis"])[term.index]


def _pad(params: Any, term: Term, lanes: np.ndarray, filler: np.ndarray) -> np.ndarray:
    padding = params["padding_config"]
    if min(map(min, padding), default=0) < 0:
        raise NoKernelError("negative padding")
    padded = np.full(term.aval.shape, filler)
    lengths = zip(padding, term.aval.shape, strict=True)
    padded[tuple(slice(low, length - high, gap + 1) for (low, high, gap), length in lengths)] = lanes
    return padded


MOVEMENTS: dict[str, Any] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda params, term, *lanes: np.concatenate(lanes, params["dimension"]),
    "pad": _pad,
    "reshape": lambda params, term, lanes: np.transpose(lanes, params["dimensions"] or range(lanes.ndim)),
    "rev": lambda params, term, lanes: np.flip(lanes, params["dimensions"]),
    "slice": _slice,
    "split": _split,
    "squeeze": lambda params, term, lanes: lanes,
    "stack": lambda params, term, *lanes: np.stack(lanes, params["axis"]),
    "transpose": lambda params, term, lanes: lanes.transpose(params["permutation"]),
    "unstack": lambda params, term, lanes: np.take(lanes, term.index, params["axis"]),
}
