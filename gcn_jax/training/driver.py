"""The host's part of training: many runs side by side, with progress, callbacks and checkpoints."""

import collections
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from gcn_jax.memory import SMALL_BYTES
from gcn_jax.threads import cores
from gcn_jax.training import footprint, loop
from gcn_jax.training.checkpoints import Checkpoints
from gcn_jax.training.compiled_engine import CompiledEngine
from gcn_jax.training.devices import Spread, agreed
from gcn_jax.training.engine import Engine, Progress, RunGroup
from gcn_jax.training.host_engine import HostEngine
from gcn_jax.training.loader import HostLoader, Loaders, SplitLoaders
from gcn_jax.training.loop import Job, Trainer
from gcn_jax.training.provenance import REPLAYED_EPOCHS, agree, curves_agree
from gcn_jax.training.run import Run, finished_run

GROUPS_AHEAD = 4  # For each worker.
Callback = Callable[[Job, int, dict[str, Any]], Any]
"""A function of a job, the number of its epochs that are done, and the last one's figures. True stops that run."""


def run_jobs(
    trainer: Trainer,
    data: SplitLoaders,
    jobs: Sequence[Job],
    *,
    on_progress: Callable[[float], None] | None = None,
    callback: Callback | None = None,
    checkpoints: Checkpoints | None = None,
    spread: Spread | None = None,
    group_size: int | None = None,
    keeps_all: bool = False,
) -> Iterator[Run]:
    """Yields each job's run, in order. `on_progress` is told the share of a run that has just been done.

    `keeps_all` says that the caller will hold every run's weights and outputs.
    """
    engine: Engine
    workers = 1
    if isinstance(data, Loaders) and isinstance(data.train, HostLoader):
        engine = HostEngine(trainer, data, spread)
    else:
        engine = CompiledEngine(trainer, data, jobs, spread, group_size, epoch_by_epoch=callback is not None)
        workers = _groups_at_once(engine)
        if keeps_all:
            footprint.check_kept(len(jobs), _final_bytes(engine) // engine.group_size)
    driver = _Driver(trainer, engine, on_progress, callback, checkpoints)
    groups = (jobs[first : first + engine.group_size] for first in range(0, len(jobs), engine.group_size))
    # A callback gets one run after the other, on the caller's own thread, as it would from a plain loop.
    if callback or isinstance(engine, HostEngine):
        for group in groups:
            yield from driver.run(group)
    else:
        yield from _side_by_side(driver, groups, workers)


def _groups_at_once(engine: CompiledEngine) -> int:
    """Returns how many groups the cores and the memory have room for. Raises if not even one fits."""
    programs = engine.executables
    state = footprint.bytes_of(programs.start.output_shapes) // engine.group_size
    finishing = state + footprint.bytes_to_run(programs.finish)
    needed = max(footprint.bytes_to_run(programs.start), footprint.bytes_to_run(programs.advance), finishing)
    if engine.spread and jax.default_backend() == "cpu":  # A host's CPU devices share its memory.
        needed *= len(engine.spread.local())
    footprint.require_on_device(needed, "Training, with its weights, gradients and activations,")
    if engine.fills_machine:
        return 1
    most = cores() * (needed + GROUPS_AHEAD * _final_bytes(engine))
    return cores() if most < SMALL_BYTES else min(max(cores() * footprint.available() // most, 1), cores())


def _final_bytes(engine: CompiledEngine) -> int:
    return footprint.bytes_of(engine.executables.finish.output_shapes)


def _side_by_side(driver: "_Driver", groups: Iterator[Sequence[Job]], workers: int) -> Iterator[Run]:
    x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def run(group: Sequence[Job]) -> list[Run]:
        with jax.enable_x64(x64):  # The caller may have set it for its own thread alone.
            return driver.run(group)

    pool = ThreadPoolExecutor(workers)
    try:
        # Only a few groups are ahead at any time, so that memory does not grow with the number of runs.
        ahead = collections.deque(pool.submit(run, group) for group in itertools.islice(groups, GROUPS_AHEAD * workers))
        while ahead:
            yield from ahead.popleft().result()
            ahead.extend(pool.submit(run, group) for group in itertools.islice(groups, 1))
    finally:
        driver.cancel()
        pool.shutdown(wait=False, cancel_futures=True)  # A compiled chunk cannot be cut short, and may be long.


class _Driver:
    def __init__(
        self,
        trainer: Trainer,
        engine: Engine,
        on_progress: Callable[[float], None] | None,
        callback: Callback | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self.trainer = trainer
        self.engine = engine
        self.on_progress = on_progress or (lambda share: None)
        self.callback = callback
        self.checkpoints = checkpoints
        self.cancelled = threading.Event()
        self._saving = threading.Lock()

    def cancel(self) -> None:
        """Once this returns, no run saves itself, and each ends with its chunk."""
        with self._saving:
            self.cancelled.set()

    def run(self, jobs: Sequence[Job]) -> list[Run]:
        """Trains one group to its end."""
        group = self.engine.start(jobs)
        is_on_disk = self._resume(group, jobs)
        limits = [job.epochs for job in jobs]
        reported = [0] * len(jobs)
        self._call_back(group, jobs, limits, reported)
        if any(progress.epochs > limit for progress, limit in zip(group.progress, limits, strict=True)):
            group = self.engine.start(jobs)  # The callback stops a run before the epoch at which it was saved.
        saved_at = time.perf_counter()
        shown = 0.0
        while _goes_on(group, limits):
            if self.cancelled.is_set():
                return []
            group.advance(limits, 1 if self.callback else loop.CHUNK)
            self._call_back(group, jobs, limits, reported)
            done = sum((one.epochs + one.fraction) / job.epochs for one, job in zip(group.progress, jobs, strict=True))
            self.on_progress(done - shown)
            shown = done
            if self.checkpoints is None:
                continue
            is_due = agreed(self.checkpoints.is_due(saved_at), self.engine.spread)
            if is_due or (is_on_disk and not _goes_on(group, limits)):
                self._save(self.checkpoints, group, jobs)
                is_on_disk = True
                saved_at = time.perf_counter()
        self.on_progress(len(jobs) - shown)
        runs = []
        for job, progress, limit, (best_epoch, final) in zip(jobs, group.progress, limits, group.finish(), strict=True):
            runs.append(finished_run(self.trainer, job, progress, best_epoch, final))
            runs[-1].stopped_by_callback = limit < job.epochs
        return runs

    def _save(self, checkpoints: Checkpoints, group: RunGroup, jobs: Sequence[Job]) -> None:
        for job, state, progress in zip(jobs, group.states(), group.progress, strict=True):
            with self._saving:
                if not self.cancelled.is_set():
                    checkpoints.save(job, state, progress)

    def _call_back(self, group: RunGroup, jobs: Sequence[Job], limits: list[int], reported: list[int]) -> None:
        """Reports the new epochs, and lowers the limit of a run that the callback stops."""
        if self.callback is None:
            return
        for place, (job, progress) in enumerate(zip(jobs, group.progress, strict=True)):
            while reported[place] < min(progress.epochs, limits[place]):
                figures = dict(zip(loop.CURVES, progress.curves[reported[place]].tolist(), strict=True))
                figures |= {"seed": job.seed, "split": job.hyperparameters.split}
                reported[place] += 1
                answer = self.callback(job, reported[place], figures)
                if agreed(_is_true(answer), self.engine.spread):
                    limits[place] = reported[place]

    def _resume(self, group: RunGroup, jobs: Sequence[Job]) -> bool:
        """Takes up the saved runs among the jobs, and returns whether there were any."""
        checkpoints = self.checkpoints
        if checkpoints is None or not any(map(checkpoints.holds, jobs)):
            return False
        loaded = [
            checkpoints.load(job, fresh) if checkpoints.holds(job) else (fresh, Progress())
            for job, fresh in zip(jobs, group.states(), strict=True)
        ]
        states, progress = zip(*loaded, strict=True)
        if any(map(checkpoints.needs_replay, jobs)) and not self._replays(jobs, progress):
            raise checkpoints.changed_code()
        group.restore(states, progress)
        return True

    def _replays(self, jobs: Sequence[Job], saved: Sequence[Progress]) -> bool:
        """Whether today's code gives the first epochs of the saved runs again, or the first step if there are none."""
        group = self.engine.start(jobs)
        limits = [min(progress.epochs, REPLAYED_EPOCHS) for progress in saved]
        while _goes_on(group, limits):
            group.advance(limits, loop.CHUNK)
        if saved[0].losses and not saved[0].epochs:
            group.advance([1], 1)
            replayed = group.progress[0]
            first_loss = replayed.losses[0] if replayed.losses else replayed.curves[0][0]
            return agree(first_loss, saved[0].losses[0])
        pairs = zip(group.progress, saved, limits, strict=True)
        return all(curves_agree(new.curve_table(), old.curve_table()[:limit]) for new, old, limit in pairs)


def _goes_on(group: RunGroup, limits: Sequence[int]) -> bool:
    return any(progress.goes_on(limit) for progress, limit in zip(group.progress, limits, strict=True))


def _is_true(answer: Any) -> bool:
    """Only a boolean stops a run, and not whatever a logging call happens to return."""
    if isinstance(answer, np.ndarray | jax.Array):
        answer = answer.item()
    return isinstance(answer, bool | np.bool_) and bool(answer)
