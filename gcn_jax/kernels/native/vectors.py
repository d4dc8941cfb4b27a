"""Arithmetic, memory and loops over vectors of any length, written out as LLVM instructions.

Running a kernel's Python function once emits its code: `for` over `code.range` emits a loop, and operators on a
`Value` emit arithmetic. Widths are constants, so a row's sum stays in registers on any processor.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir

from gcn_jax.arrays import power_of_two

BYTE, INT32, INDEX, POINTER = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.PointerType()
ELEMENTS = {
    "bool": ir.IntType(1),
    "int32": INT32,
    "uint32": INT32,
    "bfloat16": ir.IntType(16),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}
CACHE_LINE = 64


def vector_type(element: ir.Type, lanes: int) -> ir.VectorType:
    """LLVM keeps a vector in vector registers only if its length is a power of two, so spare lanes pad it."""
    return ir.VectorType(element, power_of_two(lanes))


def _arithmetic(on_integers: str, on_floats: str) -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        builder, operands = self.code.builder, (self.raw, self.like(other).raw)
        if self.is_integer:
            return self._derive(getattr(builder, on_integers)(*operands))
        return self._derive(getattr(builder, on_floats)(*operands, flags=["contract"]))

    return emit


def _comparison(symbol: str) -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        builder = self.code.builder
        # Unsigned, so that a single comparison catches an index that is negative or too large.
        compare = builder.icmp_unsigned if self.is_integer else builder.fcmp_ordered
        return self._derive(compare(symbol, self.raw, self.like(other).raw))

    return emit


@dataclass(eq=False)
class Value:
    """An index, or a vector of numbers."""

    code: "Code"
    raw: Any
    lanes: int = 1

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __truediv__ = _arithmetic("udiv", "fdiv")
    __mod__ = _arithmetic("urem", "")
    __or__ = _arithmetic("or_", "")
    __and__ = _arithmetic("and_", "")
    __xor__ = _arithmetic("xor", "")
    __lshift__ = _arithmetic("shl", "")
    __rshift__ = _arithmetic("lshr", "")
    __lt__ = _comparison("<")
    __gt__ = _comparison(">")
    equals = _comparison("==")

    @property
    def is_integer(self) -> bool:
        return isinstance(getattr(self.raw.type, "element", self.raw.type), ir.IntType)

    def _derive(self, raw: Any) -> "Value":
        return replace(self, raw=raw)

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self._derive(self.raw.type(np.asarray(other).item()))

    def where(self, condition: "Value", otherwise: Any) -> "Value":
        return self._derive(self.code.builder.select(condition.raw, self.raw, self.like(otherwise).raw))

    def minimum(self, other: Any) -> "Value":
        return self.where(self < other, other)

    def maximum(self, other: Any) -> "Value":
        return self.where(self > other, other)

    def is_nan(self) -> "Value":
        return self._derive(self.code.builder.fcmp_unordered("uno", self.raw, self.raw))

    def take(self, lanes: Sequence[int]) -> "Value":
        vector = vector_type(INT32, len(lanes))
        mask = ir.Constant(vector, [*lanes, *[lanes[-1]] * (vector.count - len(lanes))])
        return Value(self.code, self.code.builder.shuffle_vector(self.raw, self.raw, mask), len(lanes))

    def repeat(self, times: int) -> "Value":
        """[a, b] becomes [a, a, b, b]."""
        return self.take([lane // times for lane in range(self.lanes * times)])

    def plus_lane(self) -> "Value":
        return self + self._derive(self.raw.type(list(range(self.raw.type.count))))

    def sum_groups(self, size: int) -> "Value":
        """Adds up each run of `size` lanes."""
        return self.fold_groups(size, Value.__add__)

    def fold_groups(self, size: int, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        if size == 1:
            return self
        starts, half = range(0, self.lanes, size), size // 2
        low, high = (self.take([start + shift + i for start in starts for i in range(half)]) for shift in (0, half))
        total = combine(low, high).fold_groups(half, combine)
        return combine(total, self.take([start + size - 1 for start in starts])) if size % 2 else total

    def as_int32(self, lanes: int = 1) -> "Value":
        """An index as a vector that holds it in every lane."""
        builder = self.code.builder
        single = builder.insert_element(ir.VectorType(INT32, 1)(0), builder.trunc(self.raw, INT32), INT32(0))
        return Value(self.code, single).repeat(lanes)

    def as_bits(self) -> "Value":
        """The integers that have the bits of these float32 numbers."""
        return self._derive(self.code.builder.bitcast(self.raw, vector_type(INT32, self.lanes)))

    def as_float(self) -> "Value":
        """Undoes `as_bits`."""
        return self._derive(self.code.builder.bitcast(self.raw, vector_type(ELEMENTS["float32"], self.lanes)))

    def in_type_of(self, other: "Value") -> "Value":
        """For floating types."""
        builder, vector = self.code.builder, other.raw.type
        convert = builder.fpext if vector.element == ELEMENTS["float64"] else builder.fptrunc
        return self._derive(convert(self.raw, vector))

    def exp(self) -> "Value":
        """e to the power of values that are at most 0."""
        vector = self.raw.type
        if vector.element != ELEMENTS["float32"]:
            return self._derive(self.code.call(f"llvm.exp.v{vector.count}f64", vector, self).raw)
        # LLVM would call the C library lane by lane. Instead, e^x = 2^n e^r with |r| <= ln(2) / 2.
        rounder = 1.5 * 2**23 + 127  # Adding it leaves n plus the exponent's bias in the low bits.
        shifted = self * math.log2(math.e) + rounder
        whole = shifted - rounder
        rest = self - whole * 0.693359375 - whole * (math.log(2) - 0.693359375)
        series = self.like(1 / math.factorial(7))
        for degree in range(6, -1, -1):
            series = series * rest + 1 / math.factorial(degree)
        power = (shifted.as_bits() << 23).as_float()
        return self.like(0.0).where(self < -87.0, series * power)


def joined(first: Value, second: Value) -> Value:
    """The lanes of one vector, and then those of the other."""
    lanes = first.lanes + second.lanes
    left = first.take([min(lane, first.lanes - 1) for lane in range(lanes)])
    right = second.take([max(lane - first.lanes, 0) for lane in range(lanes)])
    is_left = vector_type(ELEMENTS["bool"], lanes)([lane < first.lanes for lane in range(power_of_two(lanes))])
    return left.where(Value(first.code, is_left, lanes), right)


class SafeIndex(Value):
    """An index that is in range wherever it is used, so that loads and stores need not check it."""

    def _derive(self, raw: Any) -> Value:
        return Value(self.code, raw)


def safe(index: Value) -> SafeIndex:
    """For rows and positions. `SparseOp` has checked the arrays' lengths; only their contents are untrusted."""
    return SafeIndex(index.code, index.raw)


class Variable:
    """A value that a loop may change."""

    def __init__(self, initial: Value) -> None:
        self._initial, self._builder = initial, initial.code.builder
        with self._builder.goto_entry_block():
            self._slot = self._builder.alloca(initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return replace(self._initial, raw=self._builder.load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        new = new if new.code.guard is None else new.where(new.code.guard, self.value)
        self._builder.store(new.raw, self._slot)


class Sum:
    """A running total that stays accurate over any number of terms, if it is settled after every few dozen."""

    def __init__(self, zero: Value) -> None:
        self._recent = Variable(zero)
        self._settled = Variable(zero)

    def add(self, term: Value) -> None:
        self._recent.value += term

    def settle(self) -> None:
        """Moves the recent terms into the total, and keeps what rounding leaves out (Kahan's summation)."""
        total = self.value
        left_out = self._recent.value - (total - self._settled.value)
        is_finite = (left_out - left_out).equals(0.0)
        self._recent.value = left_out.where(is_finite, 0.0)
        self._settled.value = total

    @property
    def value(self) -> Value:
        return self._settled.value + self._recent.value


@dataclass
class Buffer:
    """An array in C order. Its length is known when the kernel runs, the shape of a row when it is compiled."""

    code: "Code"
    data: Any
    dtype: np.dtype
    length: Value
    row_shape: tuple[int, ...]

    @property
    def value_dtype(self) -> np.dtype:
        """The type of what is loaded and stored. bfloat16 is float32 while it is in a register."""
        return np.dtype(np.float32) if self.dtype.name == "bfloat16" else self.dtype

    def full(self, lanes: int, number: float) -> Value:
        return self.code.constant(self.value_dtype, lanes, number)

    def scratch(self, size: int) -> "Buffer":
        """A single row of that size and of this type, on the thread's own stack."""
        with self.code.builder.goto_entry_block():
            data = self.code.builder.alloca(ir.ArrayType(ELEMENTS[self.dtype.name], size))
        data.type = POINTER
        data.align = CACHE_LINE
        return replace(self, data=data, length=self.code.index(1), row_shape=(size,))

    def poison(self, lanes: int) -> Value:
        return self.full(lanes, math.nan if self.value_dtype.kind == "f" else -1)

    def load(self, row: Value, start: Value | int = 0, lanes: int = 1) -> Value:
        """Part of a row, or poison if the row is out of range."""
        poison = self.poison(lanes)
        if not isinstance(row, SafeIndex):
            result = Variable(poison)
            with self.code.when(row < self.length, likely=True):
                result.value = self.load(safe(row), start, lanes)
            return result.value
        address = self.address(row, start)
        vector = vector_type(ELEMENTS[self.dtype.name], lanes)
        if lanes == vector.count:
            raw = self.code.builder.load(address, typ=vector, align=self.dtype.itemsize)
        else:
            name, alignment, mask = self._partial("load", lanes)
            raw = self.code.call(name, vector, address, alignment, mask, vector(None)).raw
        value = Value(self.code, raw, lanes)
        return value if self.dtype == self.value_dtype else _from_bfloat16(value)

    def index(self, row: Value) -> Value:
        builder = self.code.builder
        return Value(
            self.code, builder.zext(builder.extract_element(self.load(row).raw, INT32(0)), self.code.index_type)
        )

    def store(self, row: Value, start: Value | int, value: Value) -> None:
        """Writes part of a row; a row out of range is left out."""
        if self.dtype != self.value_dtype and not value.is_integer:
            value = _to_bfloat16(value)
        with nullcontext() if isinstance(row, SafeIndex) else self.code.when(row < self.length):
            if value.lanes == value.raw.type.count:
                self.code.builder.store(value.raw, self.address(row, start), align=self.dtype.itemsize)
            elif self.code.splits_stores:
                half = value.raw.type.count // 2
                self.store(safe(row), start, value.take(range(half)))
                self.store(safe(row), start + half, value.take(range(half, value.lanes)))
            else:
                name, alignment, mask = self._partial("store", value.lanes)
                self.code.call(name, ir.VoidType(), value, self.address(row, start), alignment, mask)

    def store_past_cache(self, row: Value, start: Value | int, value: Value) -> None:
        """Whole cache lines of a row that is in range, without reading them first or pushing others out."""
        builder, address = self.code.builder, self.address(row, start)
        aligned = (Value(self.code, builder.ptrtoint(address, INDEX)) % CACHE_LINE).equals(0)
        with builder.if_else(aligned.raw, likely=True) as (then, otherwise):
            with then:
                store = builder.store(value.raw, address, align=CACHE_LINE)
                store.set_metadata("nontemporal", self.code.module.add_metadata([INT32(1)]))
                self.code.call("llvm.sideeffect", ir.VoidType())  # Or LLVM merges the two stores.
            with otherwise:
                self.store(row, start, value)

    def prefetch(self, row: Value, start: Value | int, lanes: int) -> None:
        step = CACHE_LINE // self.dtype.itemsize
        aligned = step % math.prod(self.row_shape) == 0 or math.prod(self.row_shape) % step == 0
        for lane in [*range(0, lanes, step), *([] if aligned or lanes == 1 else [lanes - 1])]:
            address = self.address(row, start + lane)
            self.code.call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    def _partial(self, access: str, lanes: int) -> tuple[str, ir.Constant, ir.Constant]:
        """The name, alignment and mask of a load or store that leaves the spare lanes out."""
        vector = vector_type(ir.IntType(1), lanes)
        name = f"llvm.masked.{access}.v{vector.count}{ELEMENTS[self.dtype.name].intrinsic_name}.p0"
        return name, INT32(self.dtype.itemsize), vector([lane < lanes for lane in range(vector.count)])

    def address(self, row: Value, start: Value | int) -> Any:
        position = row * math.prod(self.row_shape) + start
        return self.code.builder.gep(self.data, [position.raw], source_etype=ELEMENTS[self.dtype.name])


def _from_bfloat16(halves: Value) -> Value:
    bits = replace(halves, raw=halves.code.builder.zext(halves.raw, vector_type(INT32, halves.lanes)))
    return (bits << 16).as_float()


def _to_bfloat16(value: Value) -> Value:
    """Rounds to the nearest, and a tie to the even one."""
    bits = value.as_bits()
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    upper = bits.like(0x7FC00000).where(value.is_nan(), rounded) >> 16
    return replace(value, raw=value.code.builder.trunc(upper.raw, vector_type(ELEMENTS["bfloat16"], value.lanes)))


class Code:
    """The body of one function."""

    def __init__(self, function: ir.Function, index_type: ir.IntType = INDEX, splits_stores: bool = False) -> None:
        self.module, self.index_type, self.splits_stores = function.module, index_type, splits_stores
        self.guard: Value | None = None
        """While set, variables change only where it holds. Unlike a branch, that lets loads go ahead."""
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = function.args

    def index(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else Value(self, self.index_type(number))

    def constant(self, dtype: Any, lanes: int, number: float) -> Value:
        return Value(self, vector_type(ELEMENTS[np.dtype(dtype).name], lanes)(number), lanes)

    def call(self, name: str, result: ir.Type, *arguments: Any) -> Value:
        """Calls a function of LLVM or of the C library."""
        raw = [argument.raw if isinstance(argument, Value) else argument for argument in arguments]
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [argument.type for argument in raw]), name)
        return Value(self, self.builder.call(self.module.globals[name], raw))

    def when(self, condition: Value, likely: bool | None = None) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.raw, likely)

    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def range(self, start: Value | int, stop: Value | int) -> Iterator[Value]:
        counter = Variable(self.index(start))
        for _ in self.repeat_while(lambda: counter.value < stop):
            yield counter.value
            counter.value += 1

    def pieces(self, total: int, size: int) -> Iterator[tuple[Value | int, int]]:
        """(start, length) of consecutive pieces that cover `total`: a loop over the whole ones, then the rest."""
        if total >= 2 * size:
            for piece in self.range(0, total // size):
                yield piece * size, size
        elif total >= size:
            yield 0, size
        if total % size:
            yield total - total % size, total % size


def compile_module(module: ir.Module, machine: Any) -> Any:
    """The module, parsed and tidied for the machine. Its loops are already as they are meant to be."""
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    parsed = llvm.parse_assembly(str(module), llvm.create_context())
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(parsed, passes)
    return parsed
