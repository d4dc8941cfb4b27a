"""Compiles the loop for one run at a time, or for a vmapped group that fits the device."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from gcn_jax.training import loop
from gcn_jax.training.task import Task

LARGE_BYTES = 2**27  # A run with more scratch memory than this keeps every core busy by itself.
LARGEST_GROUP = 256


@dataclass(frozen=True)
class Compiled:
    """The loop's three functions, without their first argument, and how many runs one call takes."""

    start: Any
    advance: Any
    score: Any
    group: int
    busies_device: bool

    def unstack(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        return (
            [tree]
            if self.group == 1
            else [jax.tree.map(lambda leaf, i=i: leaf[i].copy(), tree) for i in range(self.group)]
        )


def compile_loop(program: loop.Program, task: Task, numbers: loop.Numbers, runs: int, group: int | None) -> Compiled:
    on_cpu = jax.default_backend() == "cpu"
    start, advance, score, state = _compile(program, task, numbers, min(group or 1, runs))
    memory = advance.memory_analysis()
    scratch = getattr(memory, "temp_size_in_bytes", 0)
    if group is None and not on_cpu and runs > 1:
        stats = jax.local_devices()[0].memory_stats() or {}
        group = group_size(
            runs,
            scratch + 2 * getattr(memory, "output_size_in_bytes", 0),
            stats.get("bytes_limit", 0) - stats.get("bytes_in_use", 0),
        )
        start, advance, score, _ = _compile(program, task, numbers, group)
    elif group is None and on_cpu and scratch >= LARGE_BYTES:
        advance = (
            _jitted(loop.advance, False).lower(program, task, numbers, state, np.int32(0), scratch=scratch).compile()
        )
        if sys.platform == "linux":  # Building and compiling leave hundreds of freed megabytes with glibc.
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return Compiled(start, advance, score, min(group or 1, runs), not on_cpu or scratch >= LARGE_BYTES)


def group_size(runs: int, bytes_each: int, bytes_free: int) -> int:
    """The size of the fewest equal groups that each take at most half of the free memory."""
    most = min(max(bytes_free // 2 // max(bytes_each, 1), 1), LARGEST_GROUP)
    return -(-runs // -(-runs // most))


def stack(trees: Sequence[Any]) -> Any:
    """The arguments of a group of runs, as `Compiled` takes them."""
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@functools.cache
def _jitted(function: Any, vmapped: bool) -> Any:
    def many(program: loop.Program, task: Task, *each: Any) -> Any:
        return jax.vmap(functools.partial(function, program, task))(*each)

    if vmapped:
        return jax.jit(many, static_argnums=0, donate_argnums=3 if function is loop.advance else ())
    if function is loop.advance:
        return jax.jit(function, static_argnums=0, static_argnames="scratch", donate_argnums=3)
    return jax.jit(function, static_argnums=0)


def _compile(program: loop.Program, task: Task, numbers: loop.Numbers, group: int) -> tuple[Any, Any, Any, Any]:
    """The three functions, and the shapes of the state."""
    numbers, seed, until = (stack([value] * group) for value in (numbers, np.uint32(0), np.int32(0)))
    with ThreadPoolExecutor(3) as pool:  # XLA compiles one program while the next is traced.
        start = _jitted(loop.start, group > 1).lower(program, task, numbers, seed)
        compiling, state = [pool.submit(start.compile)], start.out_info
        compiling.append(
            pool.submit(_jitted(loop.advance, group > 1).lower(program, task, numbers, state, until).compile)
        )
        compiling.append(pool.submit(_jitted(loop.score, group > 1).lower(program, task, numbers, state).compile))
    return compiling[0].result(), compiling[1].result(), compiling[2].result(), state
