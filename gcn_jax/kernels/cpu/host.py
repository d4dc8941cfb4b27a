"""Runs a kernel on NumPy arrays, without XLA, which would compile a program for every new length."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gcn_jax.arrays import aligned_empty
from gcn_jax.kernels.cpu import abi, bridge
from gcn_jax.threads import side_by_side

_CHUNK = ctypes.CFUNCTYPE(None, ctypes.POINTER(abi.CallFrame), ctypes.c_int64, ctypes.c_int64)


def call(
    kernel: Callable[..., None], inputs: Sequence[np.ndarray], outputs: Sequence[Any], *, threads: int, phases: int = 1
) -> list[np.ndarray]:
    """As `bridge.call`, with one chunk for each thread."""
    results = [aligned_empty(output.shape, output.dtype) for output in outputs]
    call_into(kernel, inputs, results, threads=threads, phases=phases)
    return results


def call_into(
    kernel: Callable[..., None],
    inputs: Sequence[np.ndarray],
    results: Sequence[np.ndarray],
    *,
    threads: int,
    phases: int = 1,
) -> None:
    """Writes into arrays that the caller has, which are in C order."""
    inputs = [np.ascontiguousarray(array) for array in inputs]
    kept: list[Any] = []

    def address(thing: Any) -> int:
        kept.append(thing)
        return ctypes.addressof(thing)

    def listed(arrays: Sequence[np.ndarray]) -> abi.Buffers:
        each = (abi.Buffer(data=array.ctypes.data, dims=address(ctypes.c_int64(len(array)))) for array in arrays)
        return abi.Buffers(items=address((ctypes.c_void_p * len(arrays))(*map(address, each))))

    frame = abi.CallFrame(args=listed(inputs), rets=listed(results))
    run, _ = _function(bridge.Variant(kernel, (), bridge.rows_of(inputs), bridge.rows_of(results), False, phases))
    for phase in range(phases):
        side_by_side(lambda chunk: run(frame, chunk, threads), range(phase * threads, (phase + 1) * threads), threads)


@functools.cache
def _function(variant: bridge.Variant) -> tuple[Any, Any]:
    """With the engine, which owns its machine code."""
    engine = bridge.compiled(variant, with_handler=False)
    return _CHUNK(engine.get_function_address("chunk")), engine
