"""Compiles the loop for one run at a time, or for a vmapped group that fits the device."""

import ctypes
import functools
import math
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from gcn_jax.training import loop
from gcn_jax.training.devices import Spread, agreed, fetch, own_share
from gcn_jax.training.parts import Batch
from gcn_jax.training.task import Folds, Task

LARGE_BYTES = 2**27  # A run with more scratch memory than this keeps every core busy by itself.
LARGEST_GROUP = 256
RUN_OVER_DATA = 32  # A first guess at a run's memory, which saves compiling once just to measure it.
CHUNK_STEPS = 10  # A chunk faults its scratch memory in afresh, which a few steps must repay.


@dataclass(frozen=True)
class Compiled:
    """The loop's three functions, without the program and the task, and how many runs one call takes."""

    start: Any
    advance: Any
    score: Any
    metrics: tuple[str, ...]
    group: int
    least_chunk: int
    scratch: int
    spread: Spread | None

    @property
    def busies_device(self) -> bool:
        return jax.default_backend() != "cpu" or bool(self.spread) or self.scratch >= LARGE_BYTES

    def unstack(self, tree: Any) -> list[Any]:
        tree = fetch(tree)
        if self.group == 1:
            return [tree]
        return [jax.tree.map(lambda leaf, i=i: leaf[i].copy(), tree) for i in range(self.group)]


def compile_loop(
    program: loop.Program,
    task: Task | Folds,
    numbers: loop.Numbers,
    runs: int,
    group: int | None,
    spread: Spread | None,
) -> Compiled:
    """With a spread over nodes, the task has the devices as the first axis of its arrays."""
    on_cpu, by_nodes = jax.default_backend() == "cpu", bool(spread and spread.over == "nodes")
    devices = spread.size if spread and not by_nodes else 1
    program, runs_each = replace(program, shared=by_nodes), math.ceil(runs / devices)
    task = spread.place(task, by_nodes) if spread else task

    def placed(arguments: Any) -> Any:
        return spread.place(arguments, not by_nodes) if spread else arguments

    def compiled(size: int) -> tuple[list[Any], list[Any]]:
        lowers = _lower(program, task, placed(_blank_arguments(numbers, size * devices)), size, spread)
        with ThreadPoolExecutor(3) as pool:  # XLA compiles one program while the next is traced.
            compiling = [pool.submit(_compile, lower(), lightly=lower is lowers[0]) for lower in lowers]
        return lowers, [future.result() for future in compiling]

    def fitting(bytes_each: int) -> int:
        stats = jax.local_devices()[0].memory_stats() or {}
        return agreed(
            group_size(runs_each, bytes_each, stats.get("bytes_limit", 0) - stats.get("bytes_in_use", 0)), spread
        )

    # Each graph of a group would be packed on its own, so whole graphs gain nothing from vmap.
    sized = group is None and not (on_cpu or by_nodes or isinstance(task, Folds))
    size = (
        fitting(RUN_OVER_DATA * sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(task)))
        if sized
        else min(group or 1, runs_each)
    )
    lowers, functions = compiled(size)
    if sized and size > 1:
        needs = max(
            one.temp_size_in_bytes + 2 * one.output_size_in_bytes for one in (f.memory_analysis() for f in functions)
        )
        if (smaller := fitting(needs // size)) < size:
            lowers, functions = compiled(size := smaller)
    scratch = getattr(functions[1].memory_analysis(), "temp_size_in_bytes", 0)
    if group is None and on_cpu and not spread and scratch >= LARGE_BYTES:
        functions[1] = lowers[1](scratch).compile()
        if sys.platform == "linux":  # Building and compiling leave hundreds of freed megabytes with glibc.
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    start, advance, score = (lambda *each, call=call: call(task, *placed(each)) for call in functions)
    least_chunk = CHUNK_STEPS if isinstance(task.whole, Batch) else 1
    return Compiled(start, advance, score, task.metrics, size * devices, least_chunk, scratch, spread)


def group_size(runs: int, bytes_each: int, bytes_free: int) -> int:
    """The size of the fewest equal groups that each take at most half of the free memory."""
    most = min(max(bytes_free // 2 // max(bytes_each, 1), 1), LARGEST_GROUP)
    return -(-runs // -(-runs // most))


def stack(trees: Sequence[Any]) -> Any:
    """The arguments of a group of runs, as `Compiled` takes them."""
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _compile(lowered: Any, lightly: bool = False) -> Any:
    """`lightly` is for drawing the weights, which LLVM would spend longer optimising than the loop itself."""
    if jax.default_backend() != "gpu":
        lightly &= jax.default_backend() == "cpu"
        return lowered.compile({"xla_backend_optimization_level": 1} if lightly else None)
    # Autotuning would pick kernels by the clock, so that a seed's bits varied between processes.
    repeatable = {"xla_gpu_deterministic_ops": True}
    try:
        return lowered.compile(repeatable)
    except jax.errors.JaxRuntimeError:  # Without autotuning, XLA has no Triton kernel for a few fused products.
        return lowered.compile(repeatable | {"xla_gpu_enable_triton_gemm": False})


def _blank_arguments(numbers: loop.Numbers, runs: int) -> tuple[Any, ...]:
    return tuple(stack([value] * runs) for value in (numbers, np.uint32(0), np.int32(0)))


def _lower(program: loop.Program, task: Any, arguments: Any, size: int, spread: Spread | None) -> list[Any]:
    """For each of the three functions, a call that lowers it."""
    numbers, seed, until = arguments
    start = _jitted(loop.start, size > 1, spread).lower(program, 0, task, numbers, seed)
    state = start.out_info
    if spread:
        state = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=seed.sharding), state)
    return [
        lambda: start,
        lambda scratch=0: _jitted(loop.advance, size > 1, spread).lower(program, scratch, task, numbers, state, until),
        lambda: _jitted(loop.score, size > 1, spread).lower(program, 0, task, numbers, state),
    ]


@functools.cache
def _jitted(function: Any, vmapped: bool, spread: Spread | None) -> Any:
    def call(program: loop.Program, scratch: int, task: Any, *each: Any) -> Any:
        def on_device(task: Any, *each: Any) -> Any:
            task = own_share(task) if program.shared else task
            one = functools.partial(function, program, task, **{"scratch": scratch} if scratch else {})
            if spread and not (vmapped or program.shared):
                return jax.tree.map(lambda leaf: leaf[None], one(*own_share(each)))
            return jax.vmap(one)(*each) if vmapped else one(*each)

        if spread is None:
            return on_device(task, *each)
        split = [program.shared, *[not program.shared] * len(each)]
        return spread.mapped(on_device, split, not program.shared)(task, *each)

    call.__name__ = function.__name__
    return jax.jit(call, static_argnums=(0, 1), donate_argnums=4 if function is loop.advance else ())
