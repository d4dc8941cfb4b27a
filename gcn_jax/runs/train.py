"""Training from settings."""

import itertools
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from jraph import GraphsTuple

from gcn_jax.datasets import Dataset, Graphs, Links, load
from gcn_jax.errors import InputError
from gcn_jax.runs.execution import SAVE_SECONDS, Execution, SpreadOver
from gcn_jax.runs.plan import Data, Plan
from gcn_jax.runs.planning import make_plan
from gcn_jax.runs.progress import progress_bar
from gcn_jax.runs.result import Result
from gcn_jax.runs.settings import Settings
from gcn_jax.training.run import Run

Source: TypeAlias = Data | str | Path | GraphsTuple | list[GraphsTuple]


def train(
    data: Source,
    settings: Settings | None = None,
    *,
    progress: bool | None = None,
    devices: int = 1,
    spread: SpreadOver = None,
    checkpoint: str | Path | None = None,
    save_every: float = SAVE_SECONDS,
    **changes: Any,
) -> Result:
    """Trains a model once for each seed, and scores it.

    Args:
        data: A `Dataset`, `Graphs`, `Links` or `Signals`, or a name or path for `datasets.load`. Or a list of
            graphs with their labels as `globals`; or, for the task "link", one graph.
        settings: By default `Settings()`.
        progress: Whether to show a bar; by default only in a terminal.
        devices: How many to use.
        spread: What they share out: "runs", the "batches" of sampled training, or the "nodes" of a full batch. By
            default the runs if there are several and one fits a device.
        checkpoint: A folder in which long runs keep their state. Given again, they go on to the same result.
        save_every: The seconds between two such saves.
        **changes: Any fields of `Settings`. `model` may also be your own Linen module, called as
            `model(operator, x, train=...)`, or its class, which is given `classes` and the settings that it has
            fields for, and any other of its fields that is named here. Or a propagation rule for a GCN: a function
            from the graph to an operator.
            `optimizer` may also be an optax optimiser, or a function from the learning rate to one.

    >>> train("karate", epochs=50).test.mean > 0.9
    True
    """
    execution = Execution(devices, spread, None if checkpoint is None else Path(checkpoint).expanduser(), save_every)
    plan = make_plan(
        as_dataset(data, changes.get("task", getattr(settings, "task", None))), settings or Settings(), changes
    )
    asked = (settings or Settings()).given() | changes
    # A result's own settings are complete, and must be accepted again.
    refuse_needless(
        [plan], () if settings == plan.settings else {name for name in asked if asked[name] not in (False, "none")}
    )
    return run_plan(plan, progress, execution)


def refuse_needless(plans: Sequence[Plan], asked: Collection[str]) -> None:
    """Refuses a setting that has no effect in any of the plans."""
    for name, message in plans[0].needless().items():
        if name in asked and all(name in plan.needless() for plan in plans):
            raise InputError(message)


def run_plan(plan: Plan, progress: bool | None, execution: Execution | None = None) -> Result:
    label = f"{plan.settings.model} on {plan.data.name}"
    runs: list[Run] = []
    execution = execution or Execution()
    best, batches = None, [list(plans) for _, plans in itertools.groupby(plan.each_split(), Plan.shared_key)]
    with progress_bar(label, plan.settings.seeds * (plan.settings.folds or 1), progress) as advance:
        each = (execution.run(plans[0], [job for one in plans for job in one.jobs()], advance) for plans in batches)
        for run in itertools.chain.from_iterable(each):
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


def as_dataset(data: Source, task: str | None = None) -> Data:
    data = load(data, task=task) if isinstance(data, str | Path) else data
    if task == "link" and isinstance(data, Dataset):
        return Links(data.graph, name=data.name, notes=data.notes, ids=data.ids, schema=data.schema)
    if task == "link" and isinstance(data, GraphsTuple):
        return Links(data)
    if is_graph_list(data):
        return Graphs(data, task=task)
    if not isinstance(data, Data):
        raise InputError(
            f"Expected a Dataset, a name or a path, not {type(data).__name__}; use Dataset(graph, labels)."
        )
    return data


def is_graph_list(data: Any) -> bool:
    return type(data) in (list, tuple) and bool(data) and all(isinstance(one, GraphsTuple) for one in data)
