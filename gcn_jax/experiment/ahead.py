"""Compiles a plan that is to train next while the present one keeps the caller waiting."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import jax

from gcn_jax.experiment import memory
from gcn_jax.experiment.assembly import loaders_for, trainer_for
from gcn_jax.experiment.plan import Plan
from gcn_jax.training.compiled_engine import CompiledEngine

SMALL_BYTES = 2**27  # A larger run spends little of its time compiling, and should not hold its data twice.


def compile_ahead(plan: Plan) -> None:
    """Leaves the plan's programs where training will find them. A user's own code is left out."""
    is_small = not plan.task.is_sampled and memory.needed(plan) < SMALL_BYTES
    if is_small and not plan.has_own_code and jax.default_backend() == "cpu":
        CompiledEngine(trainer_for(plan), loaders_for(plan), plan.jobs()[:1])


def meanwhile(work: Callable[..., Any], *arguments: Any) -> threading.Thread:
    """Starts work that only saves time. If it fails, the same error comes when the work is really needed."""

    def run() -> None:
        with contextlib.suppress(Exception):
            work(*arguments)

    thread = threading.Thread(target=run)
    thread.start()
    return thread
