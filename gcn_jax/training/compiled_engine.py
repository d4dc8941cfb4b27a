"""Runs whole chunks of epochs as one compiled program, for one run or for a vmapped group that fits the device."""

import ctypes
import functools
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from gcn_jax.training import loop
from gcn_jax.training.batch import Batch
from gcn_jax.training.devices import Spread, agreed, fetch, own_shard
from gcn_jax.training.engine import Progress
from gcn_jax.training.loader import Loaders, SplitLoaders
from gcn_jax.training.loop import Final, Hyperparameters, Job, State, Trainer
from gcn_jax.training.programs import Executable, Program

LARGE_BYTES = 2**27  # A run with more scratch memory than this keeps every core busy by itself.
USUAL_SCRATCH = 3 * 2**25  # Asked for on huge pages before the real size is known. What is not touched costs nothing.
LARGEST_GROUP = 256
RUN_OVER_DATA = 32  # A first guess at a run's memory, which saves compiling once just to measure it.
CHUNK_STEPS = 10  # A chunk faults its scratch memory in afresh, which a few steps must repay.
CHUNK_SECONDS = 0.5  # How often the host looks up, to show progress and notice Ctrl-C.


class _Executables(NamedTuple):
    start: Executable
    advance: Executable
    finish: Executable


class CompiledEngine:
    """On a CPU, runs go one to a core, which is quicker than `vmap` and keeps a seed's bits the same.

    On an accelerator they are vmapped, in groups of `group_size` for each device, by default as many as fit. With a
    spread over nodes, the arrays of `data` have the devices as their first axis.
    """

    def __init__(
        self,
        trainer: Trainer,
        data: SplitLoaders,
        jobs: Sequence[Job],
        spread: Spread | None = None,
        group_size: int | None = None,
        epoch_by_epoch: bool = False,
    ) -> None:
        self.trainer = trainer
        self.spread = spread
        self._shards_nodes = spread is not None and spread.over == "nodes"
        self._devices = spread.size if spread and not self._shards_nodes else 1
        self._example = jobs[0].hyperparameters
        self.data = spread.place(data, self._shards_nodes) if spread else data

        on_cpu = jax.default_backend() == "cpu"
        # Fresh huge pages must be cleared for each chunk, which a single epoch does not repay.
        self._reserved = USUAL_SCRATCH if on_cpu and not (spread or group_size or epoch_by_epoch) else 0
        runs_each = math.ceil(len(jobs) / self._devices)
        # Each run on whole graphs would pack its batches on its own, so those gain nothing from vmap.
        if group_size is None and not on_cpu and not self._shards_nodes and isinstance(data, Loaders):
            size, self.executables = self._compile_largest_group(runs_each)
        else:
            size = min(group_size or 1, runs_each)
            self.executables = self._compile(size)
        self.scratch = getattr(self.executables.advance.memory(), "temp_size_in_bytes", 0)
        if group_size is None and on_cpu and not spread and self.scratch >= LARGE_BYTES:
            advance = self._compile_advance(size, self.executables.start, self.scratch)
            self.executables = self.executables._replace(advance=advance)
        for executable in self.executables:  # No epoch is timed while the compiler is still at work.
            executable.compiling.result()
        if self.scratch >= LARGE_BYTES:
            _release_freed_memory()

        self.group_size = size * self._devices
        self.fills_machine = not on_cpu or spread is not None or self.scratch >= LARGE_BYTES
        self.least_chunk = CHUNK_STEPS if isinstance(data, Loaders) and isinstance(data.whole, Batch) else 1
        self.chunk = 1

    def start(self, jobs: Sequence[Job]) -> "_Group":
        return _Group(self, jobs)

    def place(self, tree: Any) -> Any:
        """Puts arguments that have a row for each run where the program expects them."""
        return self.spread.place(tree, not self._shards_nodes) if self.spread else tree

    def unstack(self, tree: Any) -> list[Any]:
        tree = fetch(tree)
        if self.group_size == 1:
            return [tree]
        return [jax.tree.map(lambda leaf, run=run: leaf[run].copy(), tree) for run in range(self.group_size)]

    def _compile_largest_group(self, runs: int) -> tuple[int, _Executables]:
        def fitting(bytes_each: int) -> int:
            stats = jax.local_devices()[0].memory_stats() or {}
            free = stats.get("bytes_limit", 0) - stats.get("bytes_in_use", 0)
            return agreed(equal_group_size(runs, bytes_each, free), self.spread)

        size = fitting(RUN_OVER_DATA * sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(self.data)))
        executables = self._compile(size)
        if size == 1:
            return size, executables
        memories = [executable.memory() for executable in executables]
        needed = max(memory.temp_size_in_bytes + 2 * memory.output_size_in_bytes for memory in memories)
        smaller = fitting(needed // size)
        return (smaller, self._compile(smaller)) if smaller < size else (size, executables)

    def _compile(self, size: int) -> _Executables:
        hyperparameters = self._repeated(self._example, size)
        seeds = self._repeated(np.uint32(0), size)
        # LLVM would spend longer optimising the drawing of the weights than the loop itself.
        start = self._program(loop.start_on_loaders, size, lightly=True).compile(self.data, hyperparameters, seeds)
        advance = self._compile_advance(size, start, self._reserved)
        finish = self._program(loop.finish, size).compile(self.data, hyperparameters, self._state_shapes(start, size))
        return _Executables(start, advance, finish)

    def _compile_advance(self, size: int, start: Executable, scratch: int) -> Executable:
        program = self._program(loop.advance, size, donated=2, scratch=scratch)
        hyperparameters = self._repeated(self._example, size)
        until = self._repeated(np.int32(0), size)
        return program.compile(self.data, hyperparameters, self._state_shapes(start, size), until)

    def _repeated(self, tree: Any, size: int) -> Any:
        return self.place(stack([tree] * size * self._devices))

    def _state_shapes(self, start: Executable, size: int) -> State:
        sharding = self._repeated(np.int32(0), size).sharding if self.spread else None
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), start.output_shapes
        )

    def _program(
        self, function: Callable[..., Any], size: int, donated: int | None = None, lightly: bool = False, **options: int
    ) -> Program:
        spread = self.spread
        shards_nodes = self._shards_nodes
        trainer = self.trainer

        def on_device(data: Any, *each_run: Any) -> Any:
            one_run = functools.partial(function, trainer, own_shard(data) if shards_nodes else data, **options)
            if size > 1:
                return jax.vmap(one_run)(*each_run)
            if spread and not shards_nodes:
                return jax.tree.map(lambda leaf: leaf[None], one_run(*own_shard(each_run)))
            return one_run(*each_run)

        def on_all_devices(data: Any, *each_run: Any) -> Any:
            if spread is None:
                return on_device(data, *each_run)
            split = [shards_nodes, *[not shards_nodes] * len(each_run)]
            return spread.mapped(on_device, split, not shards_nodes)(data, *each_run)

        context = size, spread, tuple(options.items())
        return Program(on_all_devices, function.__name__, trainer.cache_key, context, donated, lightly)


class _Group:
    """A short group is filled up with copies of its first job."""

    def __init__(self, engine: CompiledEngine, jobs: Sequence[Job]) -> None:
        self._engine = engine
        self._count = len(jobs)
        self.progress = [Progress() for _ in jobs]
        self._hyperparameters: Hyperparameters = self._stacked([job.hyperparameters for job in jobs])
        seeds = self._stacked([np.uint32(job.seed) for job in jobs])
        self._state = engine.executables.start(engine.data, self._hyperparameters, seeds)

    def advance(self, limits: Sequence[int], most_epochs: int) -> None:
        engine = self._engine
        chunk = min(engine.chunk, most_epochs)
        until = [np.int32(min(one.epochs + chunk, limit)) for one, limit in zip(self.progress, limits, strict=True)]
        began = time.perf_counter()
        arguments = self._hyperparameters, engine.place(self._state), self._stacked(until)
        self._state, curves = engine.executables.advance(engine.data, *arguments)
        reached = engine.unstack((self._state.epoch, self._state.status, curves))
        seconds = agreed(time.perf_counter() - began, engine.spread)
        most_done = 0
        for progress, (epoch, status, points) in zip(self.progress, reached, strict=False):
            done = int(epoch) - progress.epochs
            progress.curves.extend(points[:done].copy())
            progress.status = int(status)
            progress.seconds += seconds / self._count
            most_done = max(most_done, done)
        engine.chunk = min(max(int(CHUNK_SECONDS * most_done / seconds), engine.least_chunk), loop.CHUNK)

    def states(self) -> list[State]:
        return self._engine.unstack(self._state)[: self._count]

    def restore(self, states: Sequence[State], progress: Sequence[Progress]) -> None:
        self._state = self._stacked(states)
        self.progress = list(progress)

    def finish(self) -> list[tuple[int, Final]]:
        engine = self._engine
        final = engine.executables.finish(engine.data, self._hyperparameters, engine.place(self._state))
        return engine.unstack((self._state.best_epoch, final))[: self._count]

    def _stacked(self, each_run: Sequence[Any]) -> Any:
        filling = [each_run[0]] * (self._engine.group_size - len(each_run))
        return self._engine.place(stack([*each_run, *filling]))


def equal_group_size(runs: int, bytes_each: int, bytes_free: int) -> int:
    """Returns the size of the fewest equal groups that each take at most half of the free memory."""
    most = min(max(bytes_free // 2 // max(bytes_each, 1), 1), LARGEST_GROUP)
    return math.ceil(runs / math.ceil(runs / most))


def stack(trees: Sequence[Any]) -> Any:
    """Returns the arguments of a group of runs as the compiled program takes them."""
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _release_freed_memory() -> None:
    """Building and compiling a large run leave hundreds of freed megabytes with glibc."""
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
