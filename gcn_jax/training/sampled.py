"""The host's part of sampled training: draw the next batch while this one trains, and evaluate exactly."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from gcn_jax.functional.probe import linear_probe, through_probe
from gcn_jax.sampling.sampler import prefetched
from gcn_jax.training import loop
from gcn_jax.training.devices import Spread, agreed, fetch, own_share
from gcn_jax.training.exact import exact_outputs
from gcn_jax.training.objectives import METRICS
from gcn_jax.training.parts import Batch
from gcn_jax.training.resuming import Keeper, Progress
from gcn_jax.training.run import Run, finished
from gcn_jax.training.streams import Stream, WalkStream

_start = jax.jit(loop.start, static_argnums=0)
_end_epoch = jax.jit(loop.end_epoch, static_argnums=(0, 1))


def run_sampled(
    program: loop.Program,
    stream: Stream,
    jobs: Sequence[loop.Job],
    on_progress: Callable[[float], None],
    spread: Spread | None = None,
    keeper: Keeper | None = None,
) -> Iterator[Run]:
    """Yields each job's run, in order. With a spread, each device takes a share of every batch."""
    for job in jobs:
        run = _SampledRun(program, stream, job, spread, keeper)
        while run.state.epoch < job.epochs and run.state.status == loop.RUNNING:
            run.epoch(on_progress)
        on_progress(1 - int(run.state.epoch) / job.epochs)
        if keeper and keeper.holds(job):
            keeper.save(job, run.progress)
        yield run.finish()


@functools.cache
def _compiled_step(spread: Spread | None) -> Any:
    def step(program: loop.Program, numbers: loop.Numbers, state: loop.State, batch: Batch, number: Any) -> Any:
        def on_device(numbers: loop.Numbers, state: loop.State, batch: Batch, number: Any) -> Any:
            key = jax.random.fold_in(loop.epoch_key(state), number)
            return loop.train_step(program, numbers, state, own_share(batch) if spread else batch, key)

        mapped = spread.mapped(on_device, (False, False, True, False), False) if spread else on_device
        return mapped(numbers, state, batch, number)

    return jax.jit(step, static_argnums=0)


class _SampledRun:
    def __init__(
        self, program: loop.Program, stream: Stream, job: loop.Job, spread: Spread | None, keeper: Keeper | None
    ) -> None:
        self.program, self.stream, self.job, self.spread, self.keeper = program, stream, job, spread, keeper
        fresh = Progress(fetch(_start(program, stream.example(), job.numbers, np.uint32(job.seed))))
        self.progress = keeper.restored(job, fresh) if keeper else fresh
        self.saved_at = time.perf_counter()

    @property
    def state(self) -> loop.State:
        return self.progress.state

    def epoch(self, on_progress: Callable[[float], None]) -> None:
        stream, spread, progress, job, epoch = self.stream, self.spread, self.progress, self.job, int(self.state.epoch)
        batches, step = stream.batches(job.seed, epoch), _compiled_step(spread)
        program = replace(self.program, shared=bool(spread))
        place = functools.partial(spread.place, split=False) if spread else jax.device_put

        def prepare(number: int) -> tuple[Batch, Any]:
            shares = [
                stream.batch(batches[number], share, [job.seed, epoch, number])
                for share in (spread.local() if spread else [0])
            ]
            return spread.joined(shares) if spread else jax.device_put(shares[0]), place(np.int32(number))

        numbers, progress.state, began = place(job.numbers), place(progress.state), time.perf_counter()
        for batch, number in prefetched(prepare, range(len(progress.losses), len(batches))):
            progress.state, loss = step(program, numbers, progress.state, batch, number)
            progress.losses.append(float(loss))
            now = time.perf_counter()
            progress.seconds, began = progress.seconds + now - began, now
            on_progress(1 / len(batches) / job.epochs)
            if self.keeper and agreed(self.keeper.is_due(self.saved_at), spread):
                self.keeper.save(job, progress)
                self.saved_at = time.perf_counter()
        state, nodes, judged = fetch(progress.state), stream.parts["validation"], None
        if len(nodes) and not isinstance(stream, WalkStream):
            judged = self._outputs(state.variables, "validation", nodes), stream.labels[nodes]
        loss = np.float32(np.average(progress.losses, weights=list(map(len, batches))))
        progress.state, point = fetch(_end_epoch(self.program, stream.metrics[0], job.numbers, state, loss, judged))
        progress.curves, progress.losses = np.vstack([progress.curves, point]), []
        progress.seconds += time.perf_counter() - began

    def finish(self) -> Run:
        stream, variables = self.stream, loop.kept_variables(self.state)
        whole = self._outputs(variables, "test")
        outputs = {
            part: whole[nodes]
            if stream.graphs[part] is stream.graphs["test"]
            else self._outputs(variables, part, nodes)
            for part, nodes in stream.parts.items()
            if len(nodes) and (part != "train" or isinstance(stream, WalkStream))  # Only the probe reads those.
        }
        if isinstance(stream, WalkStream) and np.isfinite(whole).all():
            probe = linear_probe(outputs["train"], stream.labels[stream.parts["train"]], int(stream.labels.max()) + 1)
            whole, outputs = jax.tree.map(functools.partial(through_probe, probe), (whole, outputs))
            variables = {**variables, "probe": probe}
        scores = {
            part: {name: jax.jit(METRICS[name])(rows, stream.labels[stream.parts[part]]) for name in stream.metrics}
            for part, rows in outputs.items()
            if part != "train"
        }
        return finished(self.job, self.progress, stream.metrics, variables, whole, scores)

    def _outputs(self, variables: Any, part: str, nodes: np.ndarray | None = None) -> np.ndarray:
        stream, network = self.stream, self.program.network(self.job.numbers._replace(model={}))
        return exact_outputs(network, variables, len(stream.fanouts), stream.graphs[part], stream.features, nodes)[0]
