"""JAX's random numbers from a kernel, with the same bits.

On a CPU, JAX writes each use of its hash out as a loop of its own, and XLA spends a third of a training program's
compilation on those loops.
"""

import inspect
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry2x32_p
from jax.interpreters import mlir

from gcn_jax.kernels import meshes

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
PARITY = np.uint32(0x1BD11BDA)
NUMBERS_PER_THREAD = 2**18


def hashed(key_0: Any, key_1: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011). It uses only operators, so it serves JAX and the kernel."""
    keys = key_0, key_1, key_0 ^ key_1 ^ PARITY
    first = first + key_0
    second = second + key_1
    for group in range(1, 6):
        for distance in ROTATIONS[(group - 1) % 2]:
            first = first + second
            second = ((second << distance) | (second >> (32 - distance))) ^ first
        first = first + keys[group % 3]
        second = second + keys[(group + 1) % 3] + np.uint32(group)
    return first, second


def _on_cpu(*operands: jax.Array) -> list[jax.Array]:
    from gcn_jax.kernels.cpu import bridge, loops

    shape = jnp.broadcast_shapes(*(operand.shape for operand in operands))
    keys, counters = operands[:2], operands[2:]
    if not math.prod(shape) or any(key.size != 1 for key in keys):
        return list(hashed(*operands))
    flat = [key.reshape(1) for key in keys] + [jnp.broadcast_to(counter, shape).ravel() for counter in counters]
    results = bridge.call(loops.threefry, flat, flat[2:], threads=1 + flat[2].size // NUMBERS_PER_THREAD)
    return [result.reshape(shape) for result in results]


def _lower(context: Any, *operands: Any) -> Any:
    context = context.replace(avals_in=list(map(meshes.without_mesh, context.avals_in)))
    return mlir.lower_fun(_on_cpu, multiple_results=True)(context, *operands)


def lower(traced: Any) -> Any:
    """Lowers one program with the kernel in it, in the way of `jax.export`. The rest of the process is left alone."""
    if "_private_parameters" not in inspect.signature(traced.lower).parameters:
        return traced.lower()
    parameters = mlir.LoweringParameters(override_lowering_rules=((threefry2x32_p, _lower),))
    return traced.lower(_private_parameters=parameters)
