"""The host's part of training: feed the compiled loop chunk by chunk, with many runs side by side."""

import collections
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from gcn_jax.training import loop
from gcn_jax.training.compiled import Compiled, compile_loop, stack
from gcn_jax.training.task import Task

CHUNK_SECONDS = 0.5  # How often the host looks up, to show progress and notice Ctrl-C.
CHUNK_STEPS = 10  # A chunk faults its scratch memory in afresh, which a few steps must repay.


@dataclass
class Run:
    """One seed's outcome.

    Attributes:
        seed: Decides the initial weights and every dropout mask.
        diverged: Whether a loss went non-finite, which ends the run and makes its scores NaN.
        epochs: How many ran.
        best_epoch: After how many the kept weights were reached.
        validation: The metric of the kept weights.
        test: The same on the test set.
        curves: `train_loss`, `validation_loss` and `validation_metric`, one value an epoch. Losses leave out L2.
        seconds: Wall time of the epochs, without compilation.
        variables: The kept weights.
        outputs: The logits of every node.
    """

    seed: int
    diverged: bool
    epochs: int
    best_epoch: int
    validation: float
    test: float
    curves: dict[str, np.ndarray] = field(repr=False)
    seconds: float
    variables: Any = field(default=None, repr=False)
    outputs: Any = field(default=None, repr=False)


@dataclass(frozen=True)
class Job:
    seed: int
    epochs: int
    numbers: loop.Numbers


def run_jobs(
    program: loop.Program,
    task: Task,
    jobs: Sequence[Job],
    on_progress: Callable[[float], None],
    group: int | None = None,
) -> Iterator[Run]:
    """Yields each job's run, in order. `on_progress` is told the share of a run that has just been done.

    On CPU, runs go one to a core, which is quicker than `vmap` and keeps a seed's bits the same. On an accelerator
    they are vmapped, in groups of `group`, by default as many as fit.
    """
    compiled = compile_loop(program, task, jobs[0].numbers, len(jobs), group)
    driver = _Driver(compiled, task, on_progress)
    workers = 1 if compiled.busies_device else _cores()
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
    def __init__(self, compiled: Compiled, task: Task, on_progress: Callable[[float], None]) -> None:
        self.compiled, self.task, self.on_progress = compiled, task, on_progress
        self.cancelled, self.chunk = threading.Event(), 1

    def run(self, jobs: Sequence[Job]) -> list[Run]:
        """Trains one group; a short one is filled up with copies of its first job."""
        compiled, task, count = self.compiled, self.task, len(jobs)
        filled = [*jobs, *[jobs[0]] * (compiled.group - count)]
        numbers, limits = (
            stack([job.numbers for job in filled]),
            np.array([job.epochs for job in filled], np.int32),
        )
        state = compiled.start(task, numbers, stack([np.uint32(job.seed) for job in filled]))
        epochs, status, seconds = np.zeros_like(limits), np.full_like(limits, loop.RUNNING), 0.0
        pieces: list[list[np.ndarray]] = [[] for _ in jobs]
        while np.any((status == loop.RUNNING) & (epochs < limits)):
            if self.cancelled.is_set():
                return []
            began, before = time.perf_counter(), epochs
            state, curves = compiled.advance(task, numbers, state, stack(list(np.minimum(epochs + self.chunk, limits))))
            epochs, status = (np.array(array, ndmin=1) for array in (state.epoch, state.status))
            elapsed, done = time.perf_counter() - began, epochs - before
            self.chunk = int(
                np.clip(CHUNK_SECONDS * done.max() / elapsed, 1 if task.batch_size else CHUNK_STEPS, loop.CHUNK)
            )
            for own, points, length in zip(pieces, compiled.unstack(curves), done, strict=False):
                own.append(points[:length].copy())
            seconds += elapsed / count
            self.on_progress(np.sum((done / limits)[:count]))
        self.on_progress(np.sum((1 - epochs / limits)[:count]))

        runs = []
        finals = compiled.unstack((*compiled.score(task, numbers, state), state.best_epoch))
        for index, (job, (variables, outputs, scores, best_epoch)) in enumerate(zip(jobs, finals, strict=False)):
            diverged = bool(status[index] == loop.DIVERGED or not np.isfinite(outputs).all())
            # Rounding leaves 0.816, without float32's trailing noise.
            validation, test = (
                np.nan if diverged else round(float(scores.get(name, np.nan)), 6) for name in ("validation", "test")
            )
            curves = dict(zip(loop.CURVES, np.concatenate(pieces[index]).T, strict=True))
            runs.append(
                Run(
                    job.seed,
                    diverged,
                    int(epochs[index]),
                    int(best_epoch),
                    validation,
                    test,
                    curves,
                    seconds,
                    variables,
                    outputs,
                )
            )
        return runs


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
