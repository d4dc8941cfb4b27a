"""The protocols through which the trainer gets its batches. `gcn_jax.loaders` holds the implementations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import jax

from gcn_jax.arrays import Array
from gcn_jax.training.batch import Apply, Batch, Step
from gcn_jax.training.devices import Spread


class Loader(Protocol):
    """One part of the data, as a pytree that the compiled loop goes through without the host."""

    @property
    def targets(self) -> Any:
        """The targets of the rows that `outputs` returns."""

    def first_batch(self) -> Batch:
        """Returns a batch to initialise a learner on."""

    def train_epoch(self, step: Step, state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        """Takes a step on each batch, and returns the new state and the mean loss."""

    def outputs(self, apply: Apply) -> jax.Array:
        """Returns a row of outputs for each target."""


@runtime_checkable
class HostLoader(Protocol):
    """Training batches that the host draws one by one."""

    def first_batch(self) -> Batch:
        """Returns a batch to initialise a learner on."""

    def batch_sizes(self) -> list[int]:
        """Returns the number of targets in each batch of an epoch."""

    def batches(self, seed: int, epoch: int, start: int, spread: Spread | None) -> Iterator[Batch]:
        """Yields an epoch's batches, from number `start` on. With a spread, each device gets a shard of every batch."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Loaders:
    """All that a run learns from and is scored on.

    Attributes:
        train: A `Loader` or a `HostLoader`.
        validation: What the stopping rule watches after each epoch, if anything.
        whole: Gives the outputs that a run keeps.
        scored: For each part that is scored on those outputs, its rows and its targets.
        scored_apart: The parts that have loaders of their own, because they must not see the whole graph.
    """

    train: Any
    validation: Any
    whole: Any
    scored: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    scored_apart: dict[str, Any] = field(default_factory=dict)

    def at(self, split: Array) -> "Loaders":
        return self


class SplitLoaders(Protocol):
    """The loaders of one or several splits. Runs on any of them share a compiled program."""

    def at(self, split: Array) -> Loaders: ...
