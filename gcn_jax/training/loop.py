"""The traced part of training: start a run, advance it by a chunk of epochs, and score it."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gcn_jax.kernels.hints import after_reserving
from gcn_jax.training.batch import Apply, Batch, select
from gcn_jax.training.learner import Learner
from gcn_jax.training.loader import Loaders, SplitLoaders
from gcn_jax.training.metrics import Metric
from gcn_jax.training.state import pack, unpack
from gcn_jax.training.stopping import Records, Stopping
from gcn_jax.trees import thaw

CHUNK = 256
CURVES = ("train_loss", "validation_loss", "validation_metric")
RUNNING, STOPPED, DIVERGED = range(3)


class Hyperparameters(NamedTuple):
    """What is traced, so that runs which differ only in it share a compiled program."""

    values: dict[str, Any]
    split: int = 0
    early_stopping: bool = True


@dataclass(frozen=True)
class Job:
    """One run that is still to be done."""

    seed: int
    epochs: int
    hyperparameters: Hyperparameters


@dataclass(frozen=True, eq=False)
class Trainer:
    """All that shapes the compiled program.

    Attributes:
        make_learner: Builds the learner from a run's `Hyperparameters.values`.
        metrics: The scores to report. The stopping rule watches the first.
        stopping: The stopping rule.
        watches_training: Whether the rule watches the training loss when there is no validation data.
        probe: For embeddings that are learnt without labels, fits the linear map through which they are scored.
        cache_key: Is equal only for trainers that compute the same. Without one, the functions are always traced again.
    """

    make_learner: Callable[[dict[str, Any]], Learner]
    metrics: tuple[Metric, ...]
    stopping: Stopping
    watches_training: bool = False
    probe: Callable[[Any, Any], Any] | None = None
    cache_key: Hashable | None = None


class State(NamedTuple):
    """A run between two epochs. `learner` and `best` are packed into plain arrays."""

    key: jax.Array
    learner: Any
    best: Any
    best_epoch: jax.Array
    records: Records
    epoch: jax.Array
    status: jax.Array


class Final(NamedTuple):
    """What a run keeps of its state, its outputs on the whole data, and each part's scores.

    If a probe is still to be fitted, `parts` holds each part's outputs and targets instead of its scores.
    `outputs_apart` are those of the parts that have loaders of their own.
    """

    kept: Any
    outputs: Any
    parts: dict[str, Any]
    outputs_apart: dict[str, Any]


def start(trainer: Trainer, batch: Batch, hyperparameters: Hyperparameters, seed: jax.Array) -> State:
    learner = trainer.make_learner(hyperparameters.values)
    init_key, key = jax.random.split(jax.random.key(seed))
    state = learner.init(init_key, thawed(batch))
    return State(
        key=jax.random.key_data(key),
        learner=pack(state),
        best=pack(learner.keep(state)) if trainer.stopping.restores_best else None,
        best_epoch=jnp.int32(0),
        records=trainer.stopping.start(),
        epoch=jnp.int32(0),
        status=jnp.int32(RUNNING),
    )


def start_on_loaders(trainer: Trainer, data: SplitLoaders, hyperparameters: Hyperparameters, seed: jax.Array) -> State:
    return start(trainer, data.at(hyperparameters.split).train.first_batch(), hyperparameters, seed)


def advance(
    trainer: Trainer,
    data: SplitLoaders,
    hyperparameters: Hyperparameters,
    state: State,
    until: jax.Array,
    scratch: int = 0,
) -> tuple[State, jax.Array]:
    """Trains until epoch `until`, which is at most `CHUNK` ahead, or until the run ends. Also returns the `CURVES`.

    `scratch` is the size of this program's own scratch memory, if that is to be put on huge pages.
    """
    until = after_reserving(scratch, until)
    first_epoch = state.epoch
    loaders = data.at(hyperparameters.split)

    def goes_on(carry: tuple[State, jax.Array]) -> jax.Array:
        return (carry[0].epoch < until) & (carry[0].status == RUNNING)

    def one_epoch(carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state, curves = carry
        place = state.epoch - first_epoch
        step = functools.partial(train_step, trainer, hyperparameters)
        state, loss = loaders.train.train_epoch(step, state, epoch_key(state))
        apply = functools.partial(outputs_of, trainer, hyperparameters, state.learner)
        state, point = end_epoch(trainer, hyperparameters, state, loss, validated(loaders, apply))
        return state, jax.lax.dynamic_update_index_in_dim(curves, point, place, 0)

    return jax.lax.while_loop(goes_on, one_epoch, (state, jnp.zeros((CHUNK, len(CURVES)), jnp.float32)))


def finish(trainer: Trainer, data: SplitLoaders, hyperparameters: Hyperparameters, state: State) -> Final:
    kept = kept_state(trainer, hyperparameters, state)
    apply = functools.partial(outputs_of, trainer, hyperparameters, kept)
    return evaluated(trainer, data.at(hyperparameters.split), kept, apply, functools.partial(scores_of, trainer))


def epoch_key(state: State) -> jax.Array:
    return jax.random.fold_in(jax.random.wrap_key_data(state.key), state.epoch)


def train_step(
    trainer: Trainer, hyperparameters: Hyperparameters, state: State, batch: Batch, key: jax.Array
) -> tuple[State, jax.Array]:
    """A loader sets `batch.epoch` to the fraction of its epoch that is done, and this adds the whole epochs."""
    learner = trainer.make_learner(hyperparameters.values)
    epoch = state.epoch.astype(jnp.float32) + (0 if batch.epoch is None else batch.epoch)
    new_state, loss = learner.step(unpack(state.learner), replace(thawed(batch), epoch=epoch), key)
    return state._replace(learner=pack(new_state)), loss


def outputs_of(trainer: Trainer, hyperparameters: Hyperparameters, packed: Any, batch: Batch) -> jax.Array:
    return trainer.make_learner(hyperparameters.values).apply(unpack(packed), thawed(batch))


def validated(loaders: Loaders, apply: Apply) -> tuple[Any, Any] | None:
    """Returns the outputs and the targets of the validation set, if there is one."""
    if loaders.validation is None:
        return None
    return loaders.validation.outputs(apply), loaders.validation.targets


def end_epoch(
    trainer: Trainer, hyperparameters: Hyperparameters, state: State, train_loss: jax.Array, validation: Any
) -> tuple[State, jax.Array]:
    """Applies the stopping rule to what `validated` returned. Also returns the epoch's point on the `CURVES`."""
    learner = trainer.make_learner(hyperparameters.values)
    learner_state = unpack(state.learner)
    train_loss = train_loss.astype(jnp.float32)
    loss = metric = jnp.float32(jnp.nan)
    watched = None
    if validation is not None:
        assert learner.validation_loss is not None
        loss = learner.validation_loss(*validation).astype(jnp.float32)
        metric = trainer.metrics[0](*validation)
        watched = loss, trainer.metrics[0].sign * metric
    elif trainer.watches_training:
        watched = train_loss, -train_loss

    finite = jnp.isfinite(train_loss)
    if watched is None:
        records, keep, stop = state.records, jnp.bool_(True), jnp.bool_(False)
    else:
        penalty = jnp.float32(learner.penalty(learner_state) if learner.penalty else 0)
        records, keep, stop = trainer.stopping.update(state.records, state.epoch, watched[0], penalty, watched[1])
        finite &= jnp.isfinite(watched[0])
    best = state.best
    if best is not None:
        best = jax.tree.map(functools.partial(jnp.where, keep), pack(learner.keep(learner_state)), best)
    status = jnp.where(stop & hyperparameters.early_stopping, STOPPED, RUNNING)
    state = state._replace(
        best=best,
        best_epoch=jnp.where(keep, state.epoch + 1, state.best_epoch),
        records=records,
        epoch=state.epoch + 1,
        status=jnp.where(finite, status, DIVERGED).astype(jnp.int32),
    )
    return state, jnp.stack([train_loss, loss, metric])


def kept_state(trainer: Trainer, hyperparameters: Hyperparameters, state: State) -> Any:
    if state.best is not None:
        return state.best
    return pack(trainer.make_learner(hyperparameters.values).keep(unpack(state.learner)))


def evaluated(trainer: Trainer, loaders: Loaders, kept: Any, apply: Apply, score: Callable[[Any], Any]) -> Final:
    outputs = loaders.whole.outputs(apply)
    parts = {name: (select(outputs, rows), targets) for name, (rows, targets) in loaders.scored.items()}
    apart = {name: loader.outputs(apply) for name, loader in loaders.scored_apart.items()}
    parts |= {name: (apart[name], loader.targets) for name, loader in loaders.scored_apart.items()}
    return Final(kept, outputs, parts if trainer.probe else score(parts), apart)


def scores_of(trainer: Trainer, parts: dict[str, tuple[Any, Any]]) -> dict[str, dict[str, jax.Array]]:
    return {part: {metric.name: metric(*pair) for metric in trainer.metrics} for part, pair in parts.items()}


def thawed(batch: Batch) -> Batch:
    return replace(batch, operators=thaw(batch.operators))
