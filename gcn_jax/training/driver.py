"""The host's part of training: compile once, feed the loop chunk by chunk, and run seeds side by side."""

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
from gcn_jax.training.task import Task

CHUNK_SECONDS = 0.5  # How often the host looks up, to show progress and notice Ctrl-C.
CHUNK_STEPS = 10  # A chunk faults its scratch memory in afresh, which a few steps must repay.
LARGE_BYTES = 2**27  # A run with more scratch memory than this keeps every core busy by itself.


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
    program: loop.Program, task: Task, jobs: Sequence[Job], on_progress: Callable[[float], None]
) -> Iterator[Run]:
    """Yields each job's run, in order. `on_progress` is told the share of a run that has just been done."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(3) as pool:  # XLA compiles one program while the next is traced.
        arguments = program, task, jobs[0].numbers
        start_lowered = loop.start.lower(*arguments, np.uint32(0))
        starting, state = pool.submit(start_lowered.compile), start_lowered.out_info
        advancing = pool.submit(loop.advance.lower(*arguments, state, np.int32(0)).compile)
        scoring = pool.submit(loop.score.lower(*arguments, state).compile)
    start, advance, score = starting.result(), advancing.result(), scoring.result()
    scratch, on_cpu = getattr(advance.memory_analysis(), "temp_size_in_bytes", 0), jax.default_backend() == "cpu"
    if on_cpu and scratch >= LARGE_BYTES:
        advance = loop.advance.lower(*arguments, state, np.int32(0), scratch=scratch).compile()
    chunk = 1

    def run(job: Job) -> Run:
        nonlocal chunk
        state = start(task, job.numbers, np.uint32(job.seed))
        pieces, epoch, status, seconds = [], 0, loop.RUNNING, 0.0
        while status == loop.RUNNING and epoch < job.epochs and not cancelled.is_set():
            began = time.perf_counter()
            state, curves = advance(task, job.numbers, state, np.int32(min(epoch + chunk, job.epochs)))
            done, status = int(state.epoch) - epoch, int(state.status)
            elapsed = time.perf_counter() - began
            chunk = int(np.clip(CHUNK_SECONDS * done / elapsed, 1 if task.batch_size else CHUNK_STEPS, loop.CHUNK))
            pieces.append(np.array(curves)[:done])
            epoch, seconds = epoch + done, seconds + elapsed
            on_progress(done / job.epochs)
        on_progress(1 - epoch / job.epochs)
        variables, outputs, scores = jax.device_get(score(task, job.numbers, state))
        diverged = status == loop.DIVERGED or not np.isfinite(outputs).all()
        validation, test = (
            np.nan if diverged else _fraction(scores.get(name, np.nan)) for name in ("validation", "test")
        )
        curves = dict(zip(loop.CURVES, np.concatenate(pieces).T, strict=True))
        return Run(
            job.seed, diverged, epoch, int(state.best_epoch), validation, test, curves, seconds, variables, outputs
        )

    workers = _cores() if on_cpu and scratch < LARGE_BYTES else 1
    with ThreadPoolExecutor(workers) as pool:
        try:
            yield from pool.map(run, jobs)
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


def _fraction(value: Any) -> float:
    """0.816, without float32's trailing noise."""
    return round(float(value), 6)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
