"""Refuses training that cannot fit, from the shapes of its state and the compiler's own count of its memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from gcn_jax import memory
from gcn_jax.errors import InputError
from gcn_jax.training.learner import Learner
from gcn_jax.training.programs import Executable, Program

MOST_RUNS = 1_000_000
RUN_BYTES = 2000  # A finished run, without its curves and its arrays.
EPOCH_BYTES = 128  # An epoch's figures while the run goes on.
KEPT_EPOCH_BYTES = 12
SMALLER = "Make the model narrower or shallower, or the batches smaller."


def available() -> int:
    """Bytes on one accelerator, or else on the host."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or memory.available_bytes()


def require_on_device(bytes_needed: float, what: str, remedy: str = SMALLER) -> None:
    memory.require(bytes_needed, what, remedy, available)


def check_run_count(runs: int) -> None:
    if runs > MOST_RUNS:
        raise InputError(f"That makes {runs:,} runs or more, and the limit is {MOST_RUNS:,}; ask for fewer.")


def check_histories(runs: int, epochs: int) -> None:
    """Refuses so many finished runs, of at least so many epochs each, if their curves cannot be held."""
    check_run_count(runs)
    needed = runs * (RUN_BYTES + epochs * KEPT_EPOCH_BYTES) + epochs * EPOCH_BYTES
    memory.require(needed, f"The record of {runs:,} × {epochs:,} epochs", "Lower epochs or seeds.")


def check_kept(runs: int, bytes_each: int) -> None:
    memory.require(runs * bytes_each, f"Keeping the arrays of all {runs:,} runs", "Keep fewer.")


def counted(make_learner: Callable[[Any], Learner]) -> Callable[[Any], Learner]:
    """The learner then refuses a state that cannot fit while it is traced, which is before anything is compiled."""

    def make(values: Any) -> Learner:
        learner = make_learner(values)

        def init(key: jax.Array, batch: Any) -> Any:
            state = learner.init(key, batch)
            require_on_device(bytes_of(state), "The state of training, with its weights and its optimiser,")
            return state

        return replace(learner, init=init)

    return make


def bytes_of(tree: Any) -> int:
    """Takes arrays or their shapes. Other leaves count for nothing."""
    arrays = (leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array | jax.ShapeDtypeStruct))
    return sum(array.size * array.dtype.itemsize for array in arrays)


def bytes_to_run(executable: Executable) -> int:
    """Returns what a call takes besides its arguments: its results, and all that it holds in between."""
    analysis = executable.memory()
    return 0 if analysis is None else analysis.temp_size_in_bytes + analysis.output_size_in_bytes


class CheckedProgram(Program):
    """Refuses a call that cannot fit. XLA would wait for ever for the memory, or have the process killed."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._fitting: set[int] = set()

    def __call__(self, *arguments: Any) -> Any:
        executable = self.compile(*arguments)
        if id(executable) not in self._fitting:
            require_on_device(bytes_to_run(executable), "One pass of the model")
            self._fitting.add(id(executable))
        return executable(*arguments)
