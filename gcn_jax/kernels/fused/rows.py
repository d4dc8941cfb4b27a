"""A function of one row, as a kernel over the rows of tall matrices.

XLA's CPU back end takes several passes for a norm and its gradient, and computes a chain of residuals again for each
link. A row is an edge from a node to itself, so the operation on edges does all of it in one pass.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import is_symbolic
from gcn_jax.kernels import meshes
from gcn_jax.kernels.fused import operation
from gcn_jax.kernels.fused.program import ENTRY, SHARED
from gcn_jax.kernels.primitive import kernels_load
from gcn_jax.kernels.rows import Pattern, Rows

SMALLEST_KERNEL = 2**17  # Elements. On fewer, a kernel would not repay its compilation.
WIDEST = 512


def map_rows(function: Callable[..., jax.Array], *arrays: Any) -> jax.Array:
    """Returns `jax.vmap(function)(*arrays)`. The first array decides whether a kernel pays."""
    if not _pays(arrays[0]):
        return jax.vmap(function)(*arrays)
    return _fused(lambda *rows: [function(*rows)], arrays, [ENTRY])[0]


def sum_rows(function: Callable[..., Sequence[jax.Array]], count: int, *arrays: Any) -> list[jax.Array]:
    """Returns the sum over the rows of each of the function's `count` results."""
    if not _pays(arrays[0]):
        return [terms.sum(axis=0) for terms in jax.vmap(function)(*arrays)]
    return _fused(function, arrays, [SHARED] * count)


def _pays(x: Any) -> bool:
    if is_symbolic(*x.shape) or x.dtype != np.float32 or x.ndim != 2 or jax.default_backend() != "cpu":
        return False
    return x.size >= SMALLEST_KERNEL and x.shape[1] <= WIDEST and kernels_load("cpu")


def _fused(function: Callable[..., Any], arrays: Sequence[Any], places: list[str]) -> list[jax.Array]:
    offsets = jnp.arange(len(arrays[0]) + 1, dtype=np.int32)
    rows = Rows(offsets, offsets[:-1], offsets[:-1])
    operands = [operation.Operand.of(ENTRY, array) for array in meshes.alike(arrays)]
    return operation.apply(operation.Edges(Pattern(rows, rows), rows.rows), function, operands, places)
