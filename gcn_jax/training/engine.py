"""What the driver asks of the two ways to run the loop: all of it compiled, or with batches from the host."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from gcn_jax.training.devices import Spread
from gcn_jax.training.loop import CURVES, RUNNING, Final, Job, State


@dataclass
class Progress:
    """How far a run has come.

    Attributes:
        curves: A row for each epoch that is done.
        losses: Within an epoch of batches from the host, one for each step that is done.
        fraction: The share of that epoch that is done.
        seconds: The time that training has taken.
        status: Whether the run goes on, has stopped, or has diverged.
    """

    curves: list[np.ndarray] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    fraction: float = 0.0
    seconds: float = 0.0
    status: int = RUNNING

    @property
    def epochs(self) -> int:
        return len(self.curves)

    def goes_on(self, limit: int) -> bool:
        return self.status == RUNNING and self.epochs < limit

    def curve_table(self) -> np.ndarray:
        return np.array(self.curves, np.float32).reshape(-1, len(CURVES))


class RunGroup(Protocol):
    """Runs that train together. `progress` has an entry for each."""

    progress: list[Progress]

    def advance(self, limits: Sequence[int], most_epochs: int) -> None:
        """Trains for a short while, for at most `most_epochs`, and takes no run past its limit."""

    def states(self) -> list[State]:
        """Returns each run's state on the host."""

    def restore(self, states: Sequence[State], progress: Sequence[Progress]) -> None:
        """Puts the runs where a checkpoint left them."""

    def finish(self) -> list[tuple[int, Final]]:
        """Returns each run's best epoch and its evaluation."""


class Engine(Protocol):
    """Starts groups of runs.

    Attributes:
        group_size: How many runs train together.
        fills_machine: Whether one group keeps the whole device busy.
    """

    group_size: int
    fills_machine: bool
    spread: Spread | None

    def start(self, jobs: Sequence[Job]) -> RunGroup: ...
