"""The types of a kernel's arrays on a mesh of devices.

A kernel reads whole arrays. So operands that are sharded are gathered first, and inside `shard_map` all of them vary
over the same axes. JAX transposes both steps, which gives each gradient the type of its operand.
"""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import PartitionSpec


def alike(arrays: Sequence[Any]) -> Sequence[Any]:
    """Returns the arrays unsharded, and varying over every axis of a `shard_map` that any of them varies over."""
    types = [jax.typeof(array) for array in arrays]
    if all(kind.sharding.mesh.empty for kind in types):
        return arrays
    varying = frozenset().union(*(kind.manual_axis_type.varying for kind in types))
    results = []
    for array, kind in zip(arrays, types, strict=True):
        array = unsharded(array)
        missing = varying - kind.manual_axis_type.varying
        if missing:
            array = jax.lax.pcast(array, tuple(missing), to="varying")
        results.append(array)
    return results


def unsharded(array: Any) -> Any:
    sharding = jax.typeof(array).sharding
    return jax.sharding.reshard(array, sharding.update(spec=PartitionSpec())) if any(sharding.spec) else array


def result_type(operands: Sequence[Any], result: Any) -> Any:
    """Returns the type of a result of that shape, given the types of operands that are `alike`."""
    for operand in operands:
        if not operand.sharding.mesh.empty:
            sharding = operand.sharding.update(spec=PartitionSpec())
            return operand.update(result.shape, result.dtype, weak_type=False, sharding=sharding)
    return without_mesh(result)


def row_type(array: Any) -> Any:
    """Returns the type of one row of an array that is not sharded."""
    kind = jax.typeof(array)
    return kind.update(kind.shape[1:], weak_type=False, sharding=kind.sharding.update(spec=PartitionSpec()))


def without_mesh(kind: Any) -> Any:
    return jax.core.ShapedArray(kind.shape, kind.dtype)
