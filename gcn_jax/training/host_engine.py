"""Runs one compiled step at a time, on batches that the host draws meanwhile."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from gcn_jax.training import loop
from gcn_jax.training.batch import Apply, Batch
from gcn_jax.training.devices import Spread, fetch, own_shard
from gcn_jax.training.engine import Progress
from gcn_jax.training.footprint import CheckedProgram
from gcn_jax.training.loader import Loaders
from gcn_jax.training.loop import Final, Hyperparameters, Job, State, Trainer
from gcn_jax.training.programs import Program


class HostEngine:
    """Trains one run at a time. With a spread, each device takes a shard of every batch, and of the scoring."""

    group_size = 1
    fills_machine = True

    def __init__(self, trainer: Trainer, loaders: Loaders, spread: Spread | None = None) -> None:
        self.trainer = trainer
        self.loaders = loaders
        self.spread = spread
        self.batch_sizes = loaders.train.batch_sizes()
        self.first_batch = loaders.train.first_batch()

        def program(function: Any, **options: Any) -> Program:
            return CheckedProgram(functools.partial(function, trainer), function.__name__, trainer.cache_key, **options)

        self.start_run = program(loop.start, lightly=True)
        self.end_epoch = program(loop.end_epoch)
        self.scores_of = program(loop.scores_of)
        step = functools.partial(_step, trainer, spread)
        if spread:
            step = spread.mapped(step, (False, False, True, False, False), False)  # type: ignore[assignment]
        self.step = CheckedProgram(step, "step", trainer.cache_key, spread)
        if spread:
            outputs = spread.mapped(functools.partial(_outputs_of_shard, trainer), (False, False, True), True)
            self.outputs_of: Program = CheckedProgram(outputs, "outputs_of_shard", trainer.cache_key, spread)
        else:
            self.outputs_of = program(loop.outputs_of)

    def start(self, jobs: Sequence[Job]) -> "_Run":
        (job,) = jobs
        return _Run(self, job)

    def place(self, tree: Any) -> Any:
        return self.spread.place(tree, split=False) if self.spread else jax.device_put(tree)


def _step(
    trainer: Trainer,
    spread: Spread | None,
    hyperparameters: Hyperparameters,
    state: State,
    batch: Batch,
    number: jax.Array,
    count: jax.Array,
) -> tuple[State, jax.Array]:
    batch = replace(own_shard(batch) if spread else batch, epoch=number / count)
    return loop.train_step(trainer, hyperparameters, state, batch, jax.random.fold_in(loop.epoch_key(state), number))


def _outputs_of_shard(trainer: Trainer, hyperparameters: Hyperparameters, packed: Any, batch: Batch) -> jax.Array:
    return loop.outputs_of(trainer, hyperparameters, packed, own_shard(batch))[None]


class _Run:
    def __init__(self, engine: HostEngine, job: Job) -> None:
        self._engine = engine
        self._job = job
        self.progress = [Progress()]
        self._state = fetch(engine.start_run(engine.first_batch, job.hyperparameters, np.uint32(job.seed)))
        self._hyperparameters = engine.place(job.hyperparameters)
        self._count = engine.place(np.int32(len(engine.batch_sizes)))
        self._batches: Iterator[Batch] | None = None

    def advance(self, limits: Sequence[int], most_epochs: int) -> None:
        """Takes one step, and ends the epoch if that was its last."""
        (progress,) = self.progress
        count = len(self._engine.batch_sizes)
        began = time.perf_counter()
        if len(progress.losses) < count:
            self._take_step(progress)
        if len(progress.losses) == count:
            self._end_epoch(progress)
        progress.fraction = len(progress.losses) / count
        progress.seconds += time.perf_counter() - began

    def states(self) -> list[State]:
        return [fetch(self._state)]

    def restore(self, states: Sequence[State], progress: Sequence[Progress]) -> None:
        (self._state,) = states
        self.progress = list(progress)
        self._batches = None

    def finish(self) -> list[tuple[int, Final]]:
        engine = self._engine
        state = fetch(self._state)
        kept = loop.kept_state(engine.trainer, self._job.hyperparameters, state)
        final = loop.evaluated(engine.trainer, engine.loaders, kept, self._apply(kept), engine.scores_of)
        return [(state.best_epoch, fetch(final))]

    def _take_step(self, progress: Progress) -> None:
        engine = self._engine
        number = len(progress.losses)
        if self._batches is None:
            self._batches = engine.loaders.train.batches(self._job.seed, progress.epochs, number, engine.spread)
            self._state = engine.place(self._state)
        placed_number = engine.place(np.int32(number)) if engine.spread else np.int32(number)
        batch = next(self._batches)
        self._state, loss = engine.step(self._hyperparameters, self._state, batch, placed_number, self._count)
        progress.losses.append(float(loss))

    def _end_epoch(self, progress: Progress) -> None:
        engine = self._engine
        state = fetch(self._state)
        validation = loop.validated(engine.loaders, self._apply(state.learner))
        loss = np.float32(np.average(progress.losses, weights=engine.batch_sizes))
        self._state, point = fetch(engine.end_epoch(self._job.hyperparameters, state, loss, validation))
        self._batches = None
        progress.curves.append(point)
        progress.losses = []
        progress.status = int(self._state.status)

    def _apply(self, packed: Any) -> Apply:
        return functools.partial(self._engine.outputs_of, self._hyperparameters, self._engine.place(packed))
