"""The host's part of training: feed the compiled loop chunk by chunk, with many runs side by side."""

import collections
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np

from gcn_jax.threads import cores
from gcn_jax.training import loop
from gcn_jax.training.compiled import Compiled, compile_loop, stack
from gcn_jax.training.devices import Spread, agreed, fetch
from gcn_jax.training.loop import Job
from gcn_jax.training.resuming import Keeper, Progress
from gcn_jax.training.run import Run, finished
from gcn_jax.training.task import Folds, Task

CHUNK_SECONDS = 0.5  # How often the host looks up, to show progress and notice Ctrl-C.


def run_jobs(
    program: loop.Program,
    task: Task | Folds,
    jobs: Sequence[Job],
    on_progress: Callable[[float], None],
    group: int | None = None,
    spread: Spread | None = None,
    keeper: Keeper | None = None,
) -> Iterator[Run]:
    """Yields each job's run, in order. `on_progress` is told the share of a run that has just been done.

    On CPU, runs go one to a core, which is quicker than `vmap` and keeps a seed's bits the same. On an accelerator
    they are vmapped, in groups of `group`, by default as many as fit.
    """
    compiled = compile_loop(program, task, jobs[0].numbers, len(jobs), group, spread)
    driver = _Driver(compiled, on_progress, keeper)
    workers = 1 if compiled.busies_device else cores()
    groups = (jobs[start : start + compiled.group] for start in range(0, len(jobs), compiled.group))
    wide = jax.dtypes.canonicalize_dtype(float) == np.float64

    def run(group: Sequence[Job]) -> list[Run]:
        with jax.enable_x64(wide):  # The caller may have set it for its own thread alone.
            return driver.run(group)

    with ThreadPoolExecutor(workers) as pool:
        try:
            # Only a few groups are ahead at any time, so that memory does not grow with the number of runs.
            ahead = collections.deque(pool.submit(run, one) for one in itertools.islice(groups, 4 * workers))
            while ahead:
                yield from ahead.popleft().result()
                ahead.extend(pool.submit(run, one) for one in itertools.islice(groups, 1))
        finally:
            driver.cancelled.set()
            pool.shutdown(cancel_futures=True)


class _Driver:
    def __init__(self, compiled: Compiled, on_progress: Callable[[float], None], keeper: Keeper | None) -> None:
        self.compiled, self.on_progress, self.keeper = compiled, on_progress, keeper
        self.cancelled, self.chunk = threading.Event(), 1

    def run(self, jobs: Sequence[Job]) -> list[Run]:
        """Trains one group; a short one is filled up with copies of its first job."""
        compiled, keeper, count = self.compiled, self.keeper, len(jobs)
        filled = [*jobs, *[jobs[0]] * (compiled.group - count)]
        numbers, limits = stack([job.numbers for job in filled]), np.array([job.epochs for job in filled], np.int32)
        state = compiled.start(numbers, stack([np.uint32(job.seed) for job in filled]))
        each, saved_at = [Progress(None) for _ in filled], time.perf_counter()
        kept = bool(keeper and any(map(keeper.holds, jobs)))
        if keeper and kept:
            each = [
                keeper.restored(job, Progress(one)) for job, one in zip(filled, compiled.unstack(state), strict=True)
            ]
            state = stack([one.state for one in each])
        epochs, status = (np.array(array, ndmin=1) for array in fetch((state.epoch, state.status)))
        self.on_progress(np.sum((epochs / limits)[:count]))
        while np.any((status == loop.RUNNING) & (epochs < limits)):
            if self.cancelled.is_set():
                return []
            began, before = time.perf_counter(), epochs
            state, curves = compiled.advance(numbers, state, stack(list(np.minimum(epochs + self.chunk, limits))))
            epochs, status = (np.array(array, ndmin=1) for array in fetch((state.epoch, state.status)))
            elapsed, done = agreed(time.perf_counter() - began, compiled.spread), epochs - before
            self.chunk = int(np.clip(CHUNK_SECONDS * done.max() / elapsed, compiled.least_chunk, loop.CHUNK))
            for one, points, length in zip(each, compiled.unstack(curves), done, strict=True):
                one.curves, one.seconds = np.concatenate([one.curves, points[:length]]), one.seconds + elapsed / count
            self.on_progress(np.sum((done / limits)[:count]))
            running = np.any((status == loop.RUNNING) & (epochs < limits))
            if keeper and (agreed(keeper.is_due(saved_at), compiled.spread) or (kept and not running)):
                for job, one, saved in zip(jobs, each, compiled.unstack(state), strict=False):
                    keeper.save(job, replace(one, state=saved))
                kept, saved_at = True, time.perf_counter()
        self.on_progress(np.sum((1 - epochs / limits)[:count]))
        counters = state._replace(variables=None, optimizer=None, best=None)
        finals = compiled.unstack((counters, *compiled.score(numbers, state)))
        return [
            finished(job, replace(one, state=final[0]), compiled.metrics, *final[1:])
            for job, one, final in zip(jobs, each, finals, strict=False)
        ]
