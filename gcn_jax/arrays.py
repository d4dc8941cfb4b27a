"""Lets one piece of code serve concrete arrays, in NumPy, and traced ones, in JAX.

Eager JAX compiles every operation for every new shape, so building on the host is far quicker.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.errors import InputError

MAX_COUNT = 2**31 - 3  # Of nodes, or of an operator's entries: indices are int32.
ALIGNMENT = 64  # JAX takes an array that starts on such a boundary without copying it.
Array = Any
"""A NumPy array, a JAX array or a tracer."""


def is_concrete(*trees: Any) -> bool:
    return not any(map(_is_tracer, map(type, jax.tree_util.tree_leaves(trees))))


@functools.cache  # JAX's own `isinstance` is slow enough to show on a small graph.
def _is_tracer(kind: Any) -> bool:
    return issubclass(kind, jax.core.Tracer)


def is_concrete_array(value: Any) -> bool:
    """Whether it is a JAX array that is not traced."""
    return _is_array(value.__class__)


@functools.cache
def _is_array(kind: Any) -> bool:
    return issubclass(kind, jax.Array) and not _is_tracer(kind)


def is_zero(number: Array) -> bool:
    """Known to be 0 before the program runs."""
    return is_concrete(number) and bool(np.asarray(number) == 0)


def is_symbolic(*sizes: Any) -> bool:
    """Whether any of the sizes is left open, as it is in an export for graphs of every size."""
    return any(map(jax.export.is_symbolic_dim, sizes))


def is_integer(x: Any) -> bool:
    """Whether it is a dense array of integers."""
    return isinstance(x, np.ndarray | jax.Array) and x.dtype.kind in "iu"


def namespace(*trees: Any) -> Any:
    """NumPy if every array is concrete, else `jax.numpy`."""
    return np if is_concrete(*trees) else jnp


def to_device[T](tree: T) -> T:
    """Moves concrete arrays to the default device; they stay concrete even inside `jit`."""
    if not is_concrete(tree):
        return jax.tree.map(jnp.asarray, tree)
    with jax.ensure_compile_time_eval():
        return jax.device_put(jax.tree.map(_aligned, tree))


def _aligned(array: Any) -> Any:
    """JAX would copy a large array onto small pages, which are several times slower to fault in than NumPy's."""
    if not isinstance(array, np.ndarray) or array.nbytes < 2**22 or not array.ctypes.data % ALIGNMENT:
        return array
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that `to_device` need not copy on a CPU."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % ALIGNMENT)


def count_dtype(count: int) -> Any:
    """The integer type for that many edges. A graph on the host may have more than an operator can hold."""
    return np.int32 if count <= MAX_COUNT else np.int64


def power_of_two(size: float) -> int:
    """The least that holds it."""
    return 1 << max(math.ceil(size) - 1, 0).bit_length()


def check_real(name: str, tree: Any) -> None:
    """Refuses complex numbers, whose imaginary part a cast would drop."""
    for leaf in jax.tree_util.tree_leaves(tree):
        if isinstance(leaf, complex) or getattr(getattr(leaf, "dtype", None), "kind", None) == "c":
            raise InputError(f"{name} is complex; pass its real and imaginary parts as separate real arrays.")


def float_dtype(array: Array) -> Any:
    """The array's own floating type, or JAX's default one for integers and booleans."""
    check_real("An input", array)
    return jax.dtypes.canonicalize_dtype(array.dtype if jnp.issubdtype(array.dtype, jnp.floating) else float)


def sum_dtype(array: Array) -> Any:
    """The type in which to add the array's values up: float32 or wider."""
    return jnp.promote_types(float_dtype(array), jnp.float32)


def inverse_power(values: Array, exponent: float) -> Array:
    """values ** -exponent, with value and gradient 0 at 0."""
    if is_concrete(values):  # NumPy has quick ways for the exponents ½ and 1.
        powers = np.asarray(values) ** float(exponent)
        return np.divide(1, powers, out=np.zeros_like(powers), where=powers != 0)
    return jnp.where(values == 0, 0, jnp.where(values == 0, 1, values) ** -exponent)
