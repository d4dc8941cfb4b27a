"""The three pure functions that the trainer runs, and how a user's own are made safe to compile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.operators.adjacency import operator_with_features
from gcn_jax.training.batch import Batch, Step, known
from gcn_jax.training.state import settled


def _whole_state(state: Any) -> Any:
    return state


@dataclass(frozen=True)
class Learner:
    """A way to learn, as three pure functions. The trainer adds seeds, stopping, checkpoints and devices.

    Attributes:
        init: `init(key, batch)` returns the state, which may be any pytree.
        step: `step(state, batch, key)` returns the new state and the loss.
        apply: `apply(state, batch)` returns a row of outputs for each node, graph or example of the batch, so that
            `outputs[batch.rows]` match `batch.targets`. Every score comes from it, and it is not shown the targets.
        prepare: Turns the graph into `batch.operators`, which may be any pytree.
        keep: Returns the part of the state that `apply` needs, which is all that is kept of the best epoch.
        validation_loss: A function of outputs and targets for the stopping rule; by default the task's mean loss.
        penalty: A function of the state, whose value the stopping rule "window" adds to the validation loss.

    >>> import gcn_jax as gj
    >>> def init(key, batch):
    ...     return jnp.zeros((batch.x.shape[1], 2))
    >>> def apply(weight, batch):
    ...     return batch.operators @ (batch.x @ weight)
    >>> def step(weight, batch, key):
    ...     def loss(weight):
    ...         return gj.training.cross_entropy(apply(weight, batch)[batch.rows], batch.targets).mean()
    ...     value, gradient = jax.value_and_grad(loss)(weight)
    ...     return weight - gradient, value
    >>> data = gj.datasets.block_model(200, classes=2)
    >>> gj.train(data, learner=Learner(init, step, apply), epochs=20).test.mean > 0.8
    True
    """

    init: Callable[[jax.Array, Batch], Any]
    step: Step
    apply: Callable[[Any, Batch], jax.Array]
    prepare: Callable[[GraphsTuple], Any] = operator_with_features
    keep: Callable[[Any], Any] = _whole_state
    validation_loss: Callable[[jax.Array, Any], jax.Array] | None = None
    penalty: Callable[[Any], jax.Array] | None = None

    def __post_init__(self) -> None:
        for name in ("init", "step", "apply", "prepare", "keep"):
            if not callable(getattr(self, name)):
                raise InputError(f"A Learner's {name} must be a function, and this one is {getattr(self, name)!r}.")


def guarded(learner: Learner) -> Learner:
    """Returns a user's learner such that its batches are complete, its state compiles, and its mistakes are named."""

    def step(state: Any, batch: Batch, key: jax.Array) -> tuple[Any, jax.Array]:
        returned = learner.step(state, completed(batch), key)
        if not (isinstance(returned, tuple) and len(returned) == 2 and _is_scalar(returned[1])):
            raise InputError("A Learner's step must return a pair: the new state, and the loss as one number.")
        return returned[0], jnp.asarray(returned[1], jnp.float32)

    def init(key: jax.Array, batch: Batch) -> Any:
        state = learner.init(key, completed(batch))
        return settled(state, lambda state: step(state, batch, key)[0])

    def apply(state: Any, batch: Batch) -> jax.Array:
        without_targets = replace(completed(batch), targets=None)  # What is being scored must not be seen.
        return checked_outputs(learner.apply(state, without_targets), batch)

    return replace(learner, init=init, step=step, apply=apply)


def completed(batch: Batch) -> Batch:
    """Spells out the rows, and puts real rows in the place of padding, so that a plain mean is a fair loss."""
    epoch = jnp.float32(0) if batch.epoch is None else batch.epoch
    if batch.rows is not None:
        return replace(batch, mask=jnp.ones(len(batch.rows), bool), epoch=epoch)
    if batch.targets is None:
        rows = jnp.arange(_output_rows(batch))
        return replace(batch, rows=rows, mask=jnp.ones(len(rows), bool), epoch=epoch)
    targets = jnp.asarray(batch.targets)
    mask = known(targets).reshape(len(targets), -1).any(axis=1)
    real = jnp.flatnonzero(mask, size=len(mask))
    places = jnp.arange(len(mask))
    rows = jnp.where(mask, places, real[places % jnp.maximum(mask.sum(), 1)])
    return replace(batch, targets=targets[rows], rows=rows, mask=mask, epoch=epoch)


def checked_outputs(outputs: Any, batch: Batch) -> jax.Array:
    """JAX would read too few rows without an error, by taking the last one again."""
    if not isinstance(outputs, jax.Array) or outputs.ndim != 2 or len(outputs) < _output_rows(batch):
        raise InputError(
            f"A Learner's apply must return a matrix with a row for each of the batch's {_output_rows(batch)} nodes, "
            f"graphs or examples, and it returned {jax.tree.map(jnp.shape, outputs)}. The trainer picks batch.rows."
        )
    return outputs[: _output_rows(batch)]


def _output_rows(batch: Batch) -> int:
    if batch.n_node is not None:
        return len(batch.n_node)
    if batch.rows is None and batch.targets is not None:
        return len(batch.targets)
    return batch.x.shape[0]


def _is_scalar(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()
