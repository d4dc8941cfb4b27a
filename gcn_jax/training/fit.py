"""Training without settings or tasks: a learner, its batches, and a stopping rule."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gcn_jax.arrays import to_device
from gcn_jax.errors import InputError
from gcn_jax.training import footprint
from gcn_jax.training.batch import Batch
from gcn_jax.training.checkpoints import SAVE_SECONDS, Checkpoints
from gcn_jax.training.driver import run_jobs
from gcn_jax.training.learner import Learner, guarded
from gcn_jax.training.loader import Loaders
from gcn_jax.training.loop import Hyperparameters, Job, Trainer
from gcn_jax.training.losses import Loss, cross_entropy, mean_loss
from gcn_jax.training.metrics import Metric, MetricFunction, as_metric
from gcn_jax.training.provenance import provenance_of
from gcn_jax.training.run import Run
from gcn_jax.training.stopping import Stopping
from gcn_jax.trees import freeze


def fit(
    learner: Learner,
    train: Batch,
    validation: Batch | None = None,
    test: Batch | None = None,
    *,
    epochs: int = 200,
    seeds: int | Sequence[int] = 1,
    loss: Loss | None = None,
    metric: str | MetricFunction | Metric = "accuracy",
    stopping: Stopping | None = Stopping(),  # noqa: B008
    callback: Callable[[int, dict[str, Any]], Any] | None = None,
    checkpoint: str | Path | None = None,
    save_every: float = SAVE_SECONDS,
) -> list[Run]:
    """Trains a learner once for each seed, in the compiled loop that `gj.train` uses.

    Args:
        learner: Your own, or `supervised(...)`.
        train: The batch of every step.
        validation: The batch that the stopping rule watches. Without one, every epoch runs.
        test: A batch that is scored once, at the end.
        epochs: The most epochs to run.
        seeds: A number of seeds that count from 0, or the seeds themselves.
        loss: The validation loss, with one value for each row; by default the learner's own, or else cross-entropy.
        metric: A name, a function or a `Metric`.
        stopping: None runs every epoch and keeps the last state.
        callback: As in `gj.train`.
        checkpoint: A folder in which long runs keep their state. Given again, they go on to the same result.
        save_every: The seconds between two such saves.

    Returns:
        A `Run` for each seed. Its `outputs` are all those of the last batch that is given.

    >>> import gcn_jax as gj, optax
    >>> data = gj.datasets.block_model(200, classes=2)
    >>> operator = gj.normalized_adjacency(data.graph)
    >>> batches = [Batch(operator, data.graph.nodes, data.labels[rows], rows) for rows in data.split]
    >>> (run,) = fit(gj.training.supervised(gj.nn.GCN(2), optax.adam(0.01)), *batches, epochs=30)
    >>> run.test > 0.8
    True
    """
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    if epochs < 1 or not len(seeds):
        raise InputError("fit needs at least one epoch and one seed.")
    least_epochs = min(epochs, stopping.patience) if stopping and validation is not None else epochs
    footprint.check_histories(len(seeds), 1 if callback else least_epochs)
    if loss is not None or learner.validation_loss is None:
        learner = replace(learner, validation_loss=functools.partial(mean_loss, loss or cross_entropy))
    learner = guarded(learner)
    trainer = Trainer(footprint.counted(lambda values: learner), (as_metric(metric),), stopping or Stopping("plateau"))

    given = {"train": train, "validation": validation, "test": test}
    batches = {name: _on_device(batch) for name, batch in given.items() if batch is not None}
    whole = replace(list(batches.values())[-1], targets=None, rows=None)
    held_out = {name: batch for name, batch in batches.items() if name != "train"}
    loaders = Loaders(batches["train"], batches.get("validation"), whole, scored_apart=held_out)

    hyperparameters = Hyperparameters({}, early_stopping=stopping is not None)
    checkpoints = None
    if checkpoint is not None:
        identity = {"epochs": epochs, "stopping": repr(stopping)}
        provenance = provenance_of(trainer, loaders, hyperparameters)
        checkpoints = Checkpoints(Path(checkpoint).expanduser(), identity, provenance, save_every)
        checkpoints.check()
    jobs = [Job(seed, epochs, hyperparameters) for seed in seeds]
    call_back = (lambda job, epoch, figures: callback(epoch, figures)) if callback else None
    return list(run_jobs(trainer, loaders, jobs, callback=call_back, checkpoints=checkpoints, keeps_all=True))


def _on_device(batch: Batch) -> Batch:
    if not isinstance(batch, Batch):
        raise InputError(f"fit takes a Batch for each part of the data, and not {type(batch).__name__}.")
    rows = batch.rows if batch.rows is None or isinstance(batch.rows, jax.Array) else np.asarray(batch.rows)
    if rows is not None and rows.dtype == bool:
        rows = np.flatnonzero(rows)
    return to_device(replace(batch, operators=freeze(batch.operators), rows=rows))
