"""JAX's elementwise primitives on a kernel's vectors. The functions of float32 are within a few roundings of exact."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gcn_jax.kernels.native.vectors import ELEMENTS, INDEX, INT32, Value, vector_type

TINY = float(np.finfo(np.float32).tiny)


def _intrinsic(name: str) -> Callable[..., Value]:
    def call(x: Value, *others: Value) -> Value:
        result = x.code.call(f"llvm.{name}.v{x.raw.type.count}f32", x.raw.type, x, *others)
        return replace(result, lanes=x.lanes)

    return call


absolute = _intrinsic("fabs")
with_sign_of = _intrinsic("copysign")
sqrt = _intrinsic("sqrt")


def _polynomial(x: Value, coefficients: Sequence[Value | float]) -> Value:
    """The coefficients begin with the constant one."""
    highest = coefficients[-1]
    total = highest if isinstance(highest, Value) else x.like(highest)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def reciprocal(x: Value) -> Value:
    return x.like(1.0) / x


def exp(x: Value) -> Value:
    # Powers of 2 end just below e^89, so the largest arguments take their last factor of e separately.
    is_large = x > 88.0
    power = (x - 1.0).where(is_large, x).exp()
    return x.like(math.inf).where(x > 89.0, (power * math.e).where(is_large, power))


def expm1(x: Value) -> Value:
    series = x * _polynomial(x, [1 / math.factorial(degree) for degree in range(1, 9)])
    return series.where(absolute(x) < 0.5, exp(x) - 1.0)


def logistic(x: Value) -> Value:
    power = (absolute(x) * -1.0).exp()
    return power.where(x < 0.0, 1.0) / (power + 1.0)


def tanh(x: Value) -> Value:
    below_one = expm1(absolute(x) * -2.0)
    return with_sign_of(below_one / (below_one + 2.0), x)


def log(x: Value) -> Value:
    """x = 2ⁿ m with m within a factor √2 of 1, and log m = 2 artanh((m - 1) / (m + 1))."""
    root_of_half = int(np.float32(math.sqrt(0.5)).view(np.int32))
    shifted = x.as_bits() + (0x3F800000 - root_of_half)
    exponent = convert(shifted >> 23, "int32", "float32") - 127.0
    mantissa = ((shifted & 0x7FFFFF) + root_of_half).as_float()
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    result = exponent * math.log(2) + ratio * _polynomial(ratio * ratio, [2 / odd for odd in range(1, 11, 2)])
    result = x.like(math.nan).where(x < 0.0, result.where(x < math.inf, x))
    return x.like(-math.inf).where(absolute(x) < TINY, result)


def log1p(x: Value) -> Value:
    """The ratio undoes the rounding of 1 + x."""
    rounded = x + 1.0
    is_plain = rounded.equals(1.0) | x.equals(math.inf)
    return x.where(is_plain, log(rounded) * (x / (rounded - 1.0)))


@functools.cache
def _erfcx_coefficients() -> list[float]:
    """e^(x²) erfc(x) / t is a smooth function of t = 1 / (1 + x / 2), here as a polynomial in t - ½."""
    from scipy.special import erfcx

    series = np.polynomial.Chebyshev.interpolate(lambda u: erfcx(2 / (u + 0.5) - 2) / (u + 0.5), 11, (-0.5, 0.5))
    return list(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def erfc(x: Value) -> Value:
    t = reciprocal(absolute(x) * 0.5 + 1.0)
    tail = t * _polynomial(t - 0.5, _erfcx_coefficients()) * (x * x * -1.0).exp()
    return (x.like(2.0) - tail).where(x < 0.0, tail)


def erf(x: Value) -> Value:
    taylor = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(7)]
    far = with_sign_of(x.like(1.0) - erfc(absolute(x)), x)
    return (x * _polynomial(x * x, taylor)).where(absolute(x) < 0.5, far)


def sine(x: Value, quarter_turns: int = 0) -> Value:
    """Returns sin(x + quarter_turns π / 2). Whole quarter turns are taken out in double precision.

    That is exact to float32's rounding for angles up to 10⁸. Beyond, where neighbouring numbers lie more than a turn
    apart, the result is that of an angle within one rounding of x.
    """
    builder = x.code.builder
    rounder = 1.5 * 2**52  # Adding it leaves the nearest whole number in the low bits.
    wide = x.where(absolute(x) < 2.0**50, x * 0.0).in_type_of(x.code.constant("float64", x.lanes, 0.0))
    shifted = wide * (2 / math.pi) + rounder
    rest = (wide - (shifted - rounder) * (math.pi / 2)).in_type_of(x)
    sin = rest * _polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n + 1) for n in range(5)])
    cos = _polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n) for n in range(6)])
    turns = builder.bitcast(shifted.raw, vector_type(INDEX, x.lanes))
    quadrant = replace(x, raw=builder.trunc(turns, vector_type(INT32, x.lanes))) + quarter_turns
    return (sin.where((quadrant & 1).equals(0), cos).as_bits() ^ ((quadrant & 2) << 30)).as_float()


def integer_power(x: Value, exponent: int) -> Value:
    if exponent < 0:
        return reciprocal(integer_power(x, -exponent))
    if exponent < 2:
        return x if exponent else x.like(1)
    root = integer_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def convert(x: Value, old: str, new: str) -> Value:
    builder = x.code.builder
    if new == "bool":
        return x if old == "bool" else compare("!=", old, x, x.like(0))
    kind = vector_type(ELEMENTS[new], x.lanes)
    if old == "bool":
        return x.code.constant(new, x.lanes, 1).where(x, 0)
    if old == "float32" != new:
        name = f"llvm.fpto{'s' if new == 'int32' else 'u'}i.sat.v{kind.count}i32.v{kind.count}f32"
        return replace(x.code.call(name, kind, x), lanes=x.lanes)
    if new == "float32" != old:
        return replace(x, raw=(builder.sitofp if old == "int32" else builder.uitofp)(x.raw, kind))
    return x


def reinterpret(x: Value, old: str, new: str) -> Value:
    """The same bits in another type. Signed and unsigned integers are one type to LLVM."""
    bits = x.as_bits() if old == "float32" else x
    return bits.as_float() if new == "float32" else bits


def compare(symbol: str, dtype: str, left: Value, right: Value) -> Value:
    builder = left.code.builder
    on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    instruction = {"float32": on_floats, "int32": builder.icmp_signed}.get(dtype, builder.icmp_unsigned)
    return replace(left, raw=instruction(symbol, left.raw, right.raw))


def _extreme(symbol: str, dtype: str, left: Value, right: Value) -> Value:
    """NaN wins on either side."""
    wins = compare(symbol, dtype, left, right)
    return left.where(wins | left.is_nan() if dtype == "float32" else wins, right)


def _negated(dtype: str, x: Value) -> Value:
    return x * -1.0 if dtype == "float32" else x.like(0) - x


maximum = functools.partial(_extreme, ">")
minimum = functools.partial(_extreme, "<")
_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

OPERATIONS: dict[str, Any] = {
    "add": lambda dtype, left, right: left + right,
    "add_any": lambda dtype, left, right: left + right,
    "sub": lambda dtype, left, right: left - right,
    "mul": lambda dtype, left, right: left * right,
    "square": lambda dtype, x: x * x,
    "neg": _negated,
    "max": maximum,
    "min": minimum,
    "clamp": lambda dtype, low, x, high: minimum(dtype, maximum(dtype, x, low), high),
    "and": lambda dtype, left, right: left & right,
    "or": lambda dtype, left, right: left | right,
    "xor": lambda dtype, left, right: left ^ right,
    "not": lambda dtype, x: replace(x, raw=x.code.builder.not_(x.raw)),
    "select_n": lambda dtype, condition, otherwise, chosen: chosen.where(condition, otherwise),
    **{name: functools.partial(compare, symbol) for name, symbol in _SYMBOLS.items()},
}
"""By the primitive's name. Each takes the type of its first input, and then the inputs."""

CASTS = {"convert_element_type": convert, "bitcast_convert_type": reinterpret}
"""Each takes the input, its type and the new type."""

FLOAT_OPERATIONS: dict[str, Any] = {
    "abs": absolute,
    "ceil": _intrinsic("ceil"),
    "cos": functools.partial(sine, quarter_turns=1),
    "div": Value.__truediv__,
    "erf": erf,
    "erfc": erfc,
    "exp": exp,
    "expm1": expm1,
    "floor": _intrinsic("floor"),
    "integer_pow": integer_power,
    "is_finite": lambda x: absolute(x) < math.inf,
    "log": log,
    "log1p": log1p,
    "logistic": logistic,
    "one_minus_square": lambda x: (x.like(1.0) + x) * (x.like(1.0) - x),
    "polynomial": lambda x, *coefficients: _polynomial(x, coefficients),
    "rsqrt": lambda x: reciprocal(sqrt(x)),
    "sign": lambda x: with_sign_of(x.like(1.0), x).where(absolute(x) > 0.0, x),
    "sin": sine,
    "sqrt": sqrt,
    "tanh": tanh,
}
