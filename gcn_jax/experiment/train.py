"""Training from settings."""

import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from jraph import GraphsTuple

from gcn_jax.datasets import Dataset, Graphs, Links, Signals, load
from gcn_jax.errors import InputError, check_choice
from gcn_jax.experiment import memory
from gcn_jax.experiment.execution import Execution, SpreadOver
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.planning import is_complete, make_plan, refuse_ineffective
from gcn_jax.experiment.progress import progress_bar
from gcn_jax.experiment.recorded import as_recorded
from gcn_jax.experiment.result import Result, best_of
from gcn_jax.experiment.settings import Settings
from gcn_jax.experiment.shortcuts import verified
from gcn_jax.tasks.catalog import task_for
from gcn_jax.training.checkpoints import SAVE_SECONDS, saved_identities
from gcn_jax.training.provenance import is_format_1
from gcn_jax.training.run import Run

type Source = Dataset | Graphs | Links | Signals | str | Path | GraphsTuple | list[GraphsTuple]
type EpochCallback = Callable[[int, dict[str, Any]], Any]
type Keep = Literal["best", "all"]


def train(
    data: Source,
    settings: Settings | None = None,
    *,
    callback: EpochCallback | None = None,
    keep: Keep = "best",
    progress: bool | None = None,
    devices: int = 1,
    spread: SpreadOver = None,
    checkpoint: str | Path | None = None,
    save_every: float = SAVE_SECONDS,
    **changes: Any,
) -> Result:
    """Trains a model once for each seed, and scores it.

    Args:
        data: A `Dataset`, `Graphs`, `Links` or `Signals`, or a name or path for `datasets.load`. It may also be a list
            of graphs with their labels as `globals`, or, for the task "link", one graph.
        settings: By default `Settings()`.
        callback: Is called as `callback(epoch, figures)` after every epoch, counted from 1. `figures` holds
            "train_loss", "validation_loss", "validation_metric", "seed" and "split". Returning True stops that run.
        keep: Whether only the "best" run on validation keeps its weights and outputs, or "all" runs do.
        progress: Whether to show a bar; by default only in a terminal.
        devices: How many to use.
        spread: What they share out: "runs", the "batches" of sampled training, or the "nodes" of a full batch. By
            default the runs if there are several and one fits a device.
        checkpoint: A folder in which long runs keep their state. Given again, they go on to the same result.
        save_every: The seconds between two such saves.
        **changes: Any fields of `Settings`, any fields of your own model, and these objects of your own:

            - `model`: a Linen module or class, an NNX class, or a function from the graph to a GCN's operator.
            - `loss`: a function of outputs and targets that returns one value for each row.
            - `metric`: a function of outputs and targets that returns one number, where higher is better.
            - `optimizer`: an optax optimiser, or a function from the learning rate to one.
            - `schedule`: an optax schedule, which gives the learning rate for each step.
            - `learner`: a `training.Learner`, or a function that returns one, in place of the model and its optimiser.

    Returns:
        The runs, with their scores, their curves and the best one's weights.

    >>> train("karate", epochs=50).test.mean > 0.9
    True
    """
    check_options(callback, keep)
    folder = None if checkpoint is None else Path(checkpoint).expanduser()
    execution = Execution(devices, spread, folder, save_every, keeps_all=keep == "all")
    settings = Settings() if settings is None else settings
    dataset = as_dataset(data, changes.get("task", getattr(settings, "task", None)))
    plan = make_plan(dataset, settings, changes)
    of_format_1 = list(filter(is_format_1, saved_identities(folder))) if folder else []
    if of_format_1:
        plan = make_plan(dataset, settings, as_recorded(of_format_1[0], dataset, settings, changes))
    else:
        asked = changes if is_complete(settings, plan) else settings.given() | changes
        refuse_ineffective([plan], [name for name, value in asked.items() if not _is_off(value)])
    runs = plan.settings.seeds * (plan.settings.folds or 1)
    memory.check_histories(plan, runs, has_callback=callback is not None)
    if keep == "all":
        memory.check_outputs([plan], runs)
    execution.check(plan, runs)
    return run_plan(verified(plan), progress, execution, callback, keep)


def run_plan(
    plan: Plan,
    progress: bool | None = None,
    execution: Execution | None = None,
    callback: EpochCallback | None = None,
    keep: Keep = "best",
) -> Result:
    """Trains every seed and fold of a verified plan."""
    execution = execution or Execution()
    label = f"{plan.settings.model} on {plan.data.name}"
    call_back = (lambda job, epoch, figures: callback(epoch, figures)) if callback else None
    runs: list[Run] = []
    best = None
    with progress_bar(label, plan.settings.seeds * (plan.settings.folds or 1), progress) as advance:
        for _, group in itertools.groupby(plan.each_split(), Plan.shared_key):
            plans = list(group)
            jobs = [job for one in plans for job in one.jobs()]
            for run in execution.run(plans[0], jobs, advance, call_back):
                runs.append(run)
                rivals = [run] if best is None else [best, run]
                best = best_of(rivals, plan.metric)
                for rival in rivals:
                    if rival is not best and keep == "best":
                        rival.variables = rival.outputs = rival.probe = None
                        rival.outputs_apart = {}
    result = Result(plan, runs)
    if result.diverged:
        warnings.warn(
            f"The loss went non-finite in {len(result.diverged)} of {len(runs)} runs of {label} (seeds "
            f"{result.diverged}), which have no scores. Lower the learning rate or scale the features.",
            RuntimeWarning,
            stacklevel=3,
        )
    return result


def as_dataset(data: Source, task: str | None = None) -> Any:
    source = load(data, task=task) if isinstance(data, str | Path) else data
    return task_for(source, task)[1]


def check_options(callback: Any, keep: Any) -> None:
    check_choice("keep", keep, ("best", "all"))
    if callback is not None and not callable(callback):
        raise InputError(f"callback is {callback!r}; give a function of the epoch and a dict of its figures.")


def _is_off(value: Any) -> bool:
    return isinstance(value, int | float | str | None) and value in (False, "none", None)
