"""Training from settings."""

import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from gcn_jax.datasets import Dataset, Signals, load
from gcn_jax.errors import InputError
from gcn_jax.runs.plan import Plan, make_plan
from gcn_jax.runs.progress import progress_bar
from gcn_jax.runs.result import Result
from gcn_jax.runs.settings import Settings
from gcn_jax.training.driver import Run, run_jobs


def train(
    data: Dataset | Signals | str | Path,
    settings: Settings | None = None,
    *,
    progress: bool | None = None,
    **changes: Any,
) -> Result:
    """Trains a model once for each seed, and scores it.

    Args:
        data: A `Dataset` or `Signals`, or a name or path for `datasets.load`.
        settings: By default `Settings()`.
        progress: Whether to show a bar; by default only in a terminal.
        **changes: Any fields of `Settings`. `model` may also be your own Linen module, called as
            `model(operator, x, train=...)`, or its class, which is given `classes` and the settings that it has
            fields for, or a propagation rule for a GCN: a function from the graph to an operator.
            `optimizer` may also be an optax optimiser, or a function from the learning rate to one.

    >>> train("karate", epochs=50).test.mean > 0.9
    True
    """
    plan = make_plan(as_dataset(data), settings or Settings(), changes)
    asked = (settings or Settings()).given() | changes
    # A result's own settings are complete, and must be accepted again.
    refuse_needless(
        [plan], () if settings == plan.settings else {name for name in asked if asked[name] not in (False, "none")}
    )
    return run_plan(plan, progress)


def refuse_needless(plans: Sequence[Plan], asked: Collection[str]) -> None:
    """Refuses a setting that has no effect in any of the plans."""
    for name, message in plans[0].needless().items():
        if name in asked and all(name in plan.needless() for plan in plans):
            raise InputError(message)


def run_plan(plan: Plan, progress: bool | None) -> Result:
    label = f"{plan.settings.model} on {plan.data.name}"
    runs: list[Run] = []
    best = None
    with progress_bar(label, plan.settings.seeds, progress) as advance:
        for run in run_jobs(plan.program(), plan.task(), plan.jobs(), advance):
            runs.append(run)
            if not run.diverged and (best is None or run.validation > best.validation):
                best, run = run, best
            if run is not None:
                run.variables = run.outputs = None
    result = Result(plan, runs)
    if result.diverged:
        warnings.warn(
            f"The loss went non-finite in {len(result.diverged)} of {len(runs)} runs of {label} (seeds "
            f"{result.diverged}), which have no scores. Lower the learning rate or scale the features.",
            RuntimeWarning,
            stacklevel=3,
        )
    return result


def as_dataset(data: Dataset | Signals | str | Path) -> Dataset | Signals:
    if isinstance(data, str | Path):
        return load(data)
    if not isinstance(data, Dataset | Signals):
        raise InputError(
            f"Expected a Dataset, a name or a path, not {type(data).__name__}; use Dataset(graph, labels)."
        )
    return data
