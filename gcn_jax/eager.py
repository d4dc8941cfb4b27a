"""Outside `jit`, runs a function of many operations as one compiled program."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import numpy as np

from gcn_jax.arrays import is_concrete_array

MOST_FLOATS = 4  # Each costs a compilation, which a rate that follows a schedule would not repay.


def compiled_if_eager[F: Callable[..., Any]](function: F) -> F:
    """Python's numbers and text stay static. With anything else than those and concrete arrays, it runs as it is."""
    seen: set[float] = set()

    @jax.jit(static_argnums=(0, 1))
    def compiled(layout: Any, statics: tuple[Any, ...], *arrays: Any) -> Any:
        given = iter(arrays)
        args, options = jax.tree.unflatten(layout, [next(given) if leaf is None else leaf[0] for leaf in statics])
        return function(*args, **options)

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        leaves, layout = jax.tree_util.tree_flatten((args, options))
        statics: list[Any] = []
        arrays = []
        for leaf in leaves:
            if _may_be_traced(leaf):
                statics.append(None)
                arrays.append(leaf)
            elif type(leaf) in (bool, int, str) or (type(leaf) is float and (leaf in seen or len(seen) < MOST_FLOATS)):
                if type(leaf) is float:
                    seen.add(leaf)
                statics.append((leaf, type(leaf)))  # 1 and 1.0 are equal, but need not mean the same.
            else:
                return function(*args, **options)
        return compiled(layout, tuple(statics), *arrays)

    return cast(F, call)


def _may_be_traced(leaf: Any) -> bool:
    """A single number may be a setting, which the function checks or branches on."""
    if is_concrete_array(leaf):
        return bool(leaf.ndim) or jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return type(leaf) is np.ndarray and leaf.dtype.kind in "biuf" and bool(leaf.ndim)
