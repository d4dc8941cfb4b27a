"""Lets one piece of code serve concrete arrays, in NumPy, and traced ones, in JAX.

Eager JAX compiles every operation for every new shape, so building on the host is far quicker.
"""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

MAX_COUNT = 2**31 - 3  # Of nodes or of edges: indices are int32.
T = TypeVar("T")
Array = Any
"""A NumPy array, a JAX array or a tracer."""


def is_concrete(*trees: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_zero(number: Array) -> bool:
    """Known to be 0 before the program runs."""
    return is_concrete(number) and bool(np.asarray(number) == 0)


def namespace(*trees: Any) -> Any:
    """NumPy if every array is concrete, else `jax.numpy`."""
    return np if is_concrete(*trees) else jnp


def to_device(tree: T) -> T:
    """Moves concrete arrays to the default device; they stay concrete even inside `jit`."""
    if not is_concrete(tree):
        return jax.tree.map(jnp.asarray, tree)
    with jax.ensure_compile_time_eval():
        return jax.device_put(tree)


def float_dtype(array: Array) -> Any:
    """The array's own floating type, or JAX's default one for integers and booleans."""
    return jax.dtypes.canonicalize_dtype(array.dtype if jnp.issubdtype(array.dtype, jnp.floating) else float)


def sum_dtype(array: Array) -> Any:
    """The type in which to add the array's values up: float32 or wider."""
    return jnp.promote_types(float_dtype(array), jnp.float32)


def inverse_power(values: Array, exponent: float) -> Array:
    """values ** -exponent, with value and gradient 0 at 0."""
    xp = namespace(values)
    return xp.where(values == 0, 0, xp.where(values == 0, 1, values) ** -exponent)
