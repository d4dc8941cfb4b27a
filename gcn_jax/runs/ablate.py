"""Ablations: many settings, data sets, splits and seeds, with one table at the end."""

import collections
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from gcn_jax import nn
from gcn_jax.datasets import Links
from gcn_jax.errors import InputError
from gcn_jax.runs import fingerprints, grid
from gcn_jax.runs.execution import Execution, SpreadOver
from gcn_jax.runs.journal import Record, open_journal
from gcn_jax.runs.output import save_ablation
from gcn_jax.runs.plan import Data, Plan
from gcn_jax.runs.planning import make_plan, own_objects
from gcn_jax.runs.progress import progress_bar
from gcn_jax.runs.report import Ablation, Outcome, Row
from gcn_jax.runs.result import environment, or_null
from gcn_jax.runs.settings import NAMES, Settings, name_of
from gcn_jax.runs.tasks import check_task
from gcn_jax.runs.train import Source, as_dataset, is_graph_list, refuse_needless
from gcn_jax.training.devices import from_first
from gcn_jax.training.loop import Job
from gcn_jax.training.run import Run

CURVE_POINTS = 60
OWN_CODE = "own code's fingerprint"


def ablate(
    data: Source | Sequence[Source],
    vary: Mapping[str, Any] | None = None,
    settings: Settings | None = None,
    *,
    rows: Sequence[Mapping[str, Any]] | None = None,
    samples: int | None = None,
    search_seed: int = 0,
    splits: Sequence[int] | Literal["all"] | None = None,
    baseline: int | str = 0,
    test: bool = True,
    out: str | Path | None = None,
    progress: bool | None = None,
    devices: int = 1,
    spread: SpreadOver = None,
    **changes: Any,
) -> Ablation:
    """Trains every row on every data set, split and seed. Settings and models are checked before any trains.

    Args:
        data: One data set or several, as for `train`.
        vary: For each setting, its values: a list, or text such as "0.2,0.5", "0.2..0.8" or "log:1e-4..1e-1".
        settings: What all rows share, along with `changes`.
        rows: Settings for each row, and perhaps its "name". They are crossed with `vary`.
        samples: Draw this many combinations at random, and not the whole grid. Ranges need it.
        search_seed: Decides that draw.
        splits: The splits whose runs are pooled in each row; by default those of `split` and `folds`.
        baseline: The row that the others are compared with, by its label or its place.
        test: False leaves the test set unscored, as while searching.
        out: A folder for the runs, tables and plots. Given again, it is resumed.
        progress: Whether to show a bar; by default only in a terminal.
        devices: How many to use.
        spread: See `train`.
        **changes: Any fields of `Settings`, as for `train`.

    >>> table = ablate("blocks:300", {"model": ["mlp", "gcn"]}, seeds=3, epochs=30)
    >>> table.winner().label
    'model=gcn'
    """
    _check_types(
        vary=vary, rows=rows, search_seed=search_seed, baseline=baseline, test=test, out=out, settings=settings
    )
    labelled = grid.expand(vary or {}, rows, samples, search_seed)
    settings = settings or Settings()
    shared = {name for name in NAMES if getattr(settings, name) != getattr(Settings, name)} | set(changes)
    for name in shared & set(vary or ()):
        raise InputError(f"{name} is both set and varied; leave one out.")
    if splits is not None and any({"split", "folds"} & set(names) for names in (shared, *labelled.values())):
        raise InputError("split and folds have no effect when splits are pooled; leave one out.")
    if baseline not in labelled and not (isinstance(baseline, int) and 0 <= baseline < len(labelled)):
        raise InputError(f"baseline is {baseline!r}; give a row's place from 0, or one of {list(labelled)[:20]}.")

    entries = [
        _Entry(dataset, digest, label, row, splits, settings, changes)
        for dataset, digest in _datasets(data, test, changes.get("task", settings.task))
        for label, row in labelled.items()
    ]
    grid.check_size(total := sum(len(entry.plans) * entry.row.settings.seeds for entry in entries))
    refuse_needless([entry.plans[0] for entry in entries], shared.union(*labelled.values()))
    execution = Execution(
        devices, spread or ("runs" if devices > 1 and not any(entry.row.settings.fanout for entry in entries) else None)
    )
    _check_programs(entries, execution)
    folder = None if out is None or jax.process_index() else Path(out).expanduser()
    with open_journal(
        folder, [entry.identity for entry in entries], lambda record: entries[record["row"]].remember(record)
    ) as save:
        for entry in entries if devices > 1 else ():  # Only the first process has read what is done.
            entry.row.runs = {
                (split, seed): Outcome(*rest)
                for split, seed, *rest in from_first([[*key, *run] for key, run in entry.row.runs.items()])
            }
        batches = _unfinished(entries)
        with progress_bar("ablation", total, progress) as advance:
            advance(total - sum(map(len, batches)))
            for batch in batches:
                plan = batch[0].plan
                for one, run in zip(batch, execution.run(plan, [one.job for one in batch], advance), strict=True):
                    save(entries[one.row].record(one.row, one.plan, run))
        table = Ablation(
            [entry.row for entry in entries], list(labelled)[baseline] if isinstance(baseline, int) else baseline
        )
        if folder is not None:
            save_ablation(table, folder)
    if failed := sum(row.failed for row in table.rows):
        warnings.warn(
            f"{failed} of {total} runs diverged; the table counts them as failed.", RuntimeWarning, stacklevel=2
        )
    return table


def _check_types(**arguments: Any) -> None:
    """These may come straight from a TOML file."""
    kinds: dict[str, Any] = {
        "vary": Mapping,
        "rows": list | tuple,
        "search_seed": int,
        "baseline": int | str,
        "test": bool,
    }
    for name, kind in (kinds | {"out": str | Path, "settings": Settings}).items():
        if arguments[name] is not None and not isinstance(arguments[name], kind):
            raise InputError(f"{name} is {arguments[name]!r}; it must be of type {getattr(kind, '__name__', kind)}.")


def _check_programs(entries: Sequence["_Entry"], execution: Execution) -> None:
    """Tries each model once on each data set, so that the last row cannot fail after the others have trained."""
    tried = set()
    for entry in entries:
        settings = entry.row.settings
        key = entry.row.dataset, settings.model, settings.layers, settings.decay_layers, entry.identity[OWN_CODE]
        try:
            execution.check(entry.plans[0], settings.seeds)
            if key not in tried:
                check_task(entry.plans[0])
        except InputError as error:
            raise InputError(f"Row {entry.row.label!r} on {entry.row.dataset}: {error}") from None
        tried.add(key)


def _datasets(data: Source | Sequence[Source], test: bool, task: str | None) -> list[tuple[Data, str]]:
    several = type(data) in (list, tuple) and not is_graph_list(data)
    loaded = [as_dataset(one, task) for one in (data if several else [data])]  # type: ignore[arg-type, union-attr]
    if not loaded or len({one.name for one in loaded}) < len(loaded):
        raise InputError(f"An ablation needs data sets with distinct names, not {[one.name for one in loaded]}.")
    if not test:
        for one in (
            one for one in loaded if not (one.validation if isinstance(one, Links) else len(one.split.validation))
        ):
            raise InputError(f"{one.name} has no validation set, so without the test set nothing would be scored.")
        loaded = [one.without_test() for one in loaded]
    return [(one, fingerprints.of_data(one)) for one in loaded]


class _Entry:
    """One row on one data set: its plan for each split, and the results so far."""

    def __init__(
        self,
        data: Data,
        digest: str,
        label: str,
        varied: dict[str, Any],
        splits: Any,
        settings: Settings,
        changes: dict[str, Any],
    ) -> None:
        if (
            splits is not None
            and splits != "all"
            and not (isinstance(splits, Sequence) and 0 < len(set(map(str, splits))) == len(splits))
        ):
            raise InputError(f'splits is {splits!r}; give "all", or a list of distinct numbers.')
        pooled = (
            [{}]
            if splits is None
            else [{"split": split} for split in (range(data.num_splits) if splits == "all" else splits)]
        )
        try:
            plans = [make_plan(data, settings, changes | varied | split) for split in pooled]
            self.plans = (
                plans[0].each_split() if splits is None else [one.at_split(one.settings.split) for one in plans]
            )
        except InputError as error:
            raise InputError(f"Row {label!r} on {data.name}: {error}") from None
        full = self.plans[0].settings
        own = own_objects(changes | varied)
        own |= {name: value for name, value in sorted((changes | varied).items()) if name not in NAMES}
        self.digest, self.splits = digest, [plan.settings.split for plan in self.plans]
        self.row = Row(data.name, label, {name: name_of(value) for name, value in varied.items()}, full, self.plans[0])
        # More seeds may be added to a folder later, so they are no part of what it holds.
        self.identity: Record = {
            "label": label,
            "dataset": data.name,
            "data fingerprint": digest,
            "splits": self.splits,
        }
        self.identity |= {OWN_CODE: fingerprints.of_value(own) if own else None}
        if isinstance(self.plans[0].model, nn.GRAND) and self.plans[0].model.norm:
            self.identity["GRAND's norm"] = "before both layers"  # Runs of 0.1.0, which had one, must not be mixed in.
        self.identity |= {name: value for name, value in vars(full).items() if name not in grid.SHARED}

    def record(self, index: int, plan: Plan, run: Run) -> Record:
        record: Record = {
            "row": index,
            "label": self.row.label,
            "dataset": self.row.dataset,
            "data_fingerprint": self.digest,
        }
        record |= {"split": plan.settings.split, "seed": run.seed, "diverged": run.diverged}
        record |= {"validation": or_null(run.validation), "test": or_null(run.test), "epochs": run.epochs}
        if len(run.test_scores) > 1:
            record["test_scores"] = {name: or_null(value) for name, value in run.test_scores.items()}
        record |= {
            "best_epoch": run.best_epoch,
            "seconds": run.seconds,
            "settings": plan.settings.given(),
            **environment(),
        }
        if plan is self.plans[0] and run.seed == plan.settings.first_seed:
            points = np.unique(np.linspace(0, run.epochs - 1, CURVE_POINTS).astype(int))
            record["curves"] = {"epoch": (points + 1).tolist()}
            record["curves"] |= {
                name: [or_null(round(float(v), 5)) for v in curve[points]] for name, curve in run.curves.items()
            }
        return record

    def remember(self, record: Record) -> None:
        if (record["label"], record["data_fingerprint"]) != (self.row.label, self.digest):
            raise ValueError("it belongs to another ablation")
        settings = self.row.settings
        if record["split"] in self.splits and 0 <= record["seed"] - settings.first_seed < settings.seeds:
            self.row.add(record)


@dataclass(frozen=True)
class _Pending:
    row: int
    plan: Plan
    job: Job


def _unfinished(entries: Sequence[_Entry]) -> list[list[_Pending]]:
    """The runs still to do, in batches that share a task and a compilation."""
    batches = collections.defaultdict(list)
    for index, entry in enumerate(entries):
        for plan in entry.plans:
            key = plan.shared_key()
            for job in plan.jobs():
                if (plan.settings.split, job.seed) not in entry.row.runs:
                    batches[key].append(_Pending(index, plan, job))
    return list(batches.values())
