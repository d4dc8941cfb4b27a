"""Ablations: many settings, data sets, splits and seeds, with one table at the end."""

import collections
import functools
import itertools
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from gcn_jax.ablation import grid
from gcn_jax.ablation.entry import Entry, naming_the_row
from gcn_jax.ablation.folder import save_ablation
from gcn_jax.ablation.journal import Record, changed_code, open_journal, recorded_rows
from gcn_jax.ablation.statistics import Ablation, Outcome
from gcn_jax.errors import InputError
from gcn_jax.experiment import memory
from gcn_jax.experiment.ahead import compile_ahead, meanwhile
from gcn_jax.experiment.assembly import loaders_for, trainer_for
from gcn_jax.experiment.execution import Execution, SpreadOver, provenance
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.planning import is_complete, own_blueprint, refuse_ineffective
from gcn_jax.experiment.progress import progress_bar
from gcn_jax.experiment.recorded import as_recorded
from gcn_jax.experiment.settings import NAMES, Settings
from gcn_jax.experiment.shortcuts import verified
from gcn_jax.experiment.train import EpochCallback, Source, as_dataset, check_options
from gcn_jax.tasks.catalog import task_for, task_named
from gcn_jax.tasks.graphs import is_graph_list
from gcn_jax.training import loop
from gcn_jax.training.devices import from_first
from gcn_jax.training.footprint import check_run_count
from gcn_jax.training.provenance import compare, is_format_1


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
    callback: EpochCallback | None = None,
    keep: Literal["best", "all"] = "best",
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
        callback: As for `train`. Its figures also hold the "row" and the "dataset".
        keep: With "all", each row's `outputs` hold those of every run. A folder has only scores, so the runs that it
            holds are then trained again.
        progress: Whether to show a bar; by default only in a terminal.
        devices: How many to use.
        spread: See `train`.
        **changes: Settings, your own model's fields and your own objects, as for `train`. They can also be varied.

    Returns:
        The rows with their scores, which print as a table.

    >>> table = ablate("blocks:300", {"model": ["mlp", "gcn"]}, seeds=3, epochs=30)
    >>> table.winner().label
    'model=gcn'
    """
    _check_types(
        vary=vary, rows=rows, search_seed=search_seed, baseline=baseline, test=test, out=out, settings=settings
    )
    check_options(callback, keep)
    settings = settings or Settings()
    labelled = grid.expand(vary or {}, rows, samples, search_seed, _own_fields(changes, vary or {}, rows or ()))
    shared = {name for name in NAMES if getattr(settings, name) != getattr(Settings, name)} | set(changes)
    _check_arguments(labelled, shared, vary or {}, splits, baseline)

    folder = None if out is None else Path(out).expanduser()
    recorded = recorded_rows(folder) if folder else None
    has_format_1 = recorded is not None and all(map(is_format_1, recorded))
    entries: list[Entry] = []
    datasets = _datasets(data, test, changes.get("task", settings.task))
    seeds = settings.updated(seeds=changes.get("seeds", settings.seeds)).seeds
    row_count = len(datasets) * len(labelled)
    total = 0
    for dataset, data_fingerprint in datasets:
        pooled = range(dataset.num_splits) if splits == "all" else splits
        grid.check_size(row_count, len(labelled) * len(pooled or [0]) * seeds)
        for label, varied in labelled.items():
            row_changes = changes | varied
            if recorded and has_format_1 and len(entries) < len(recorded):
                row_changes = as_recorded(recorded[len(entries)], dataset, settings, row_changes)
            entries.append(Entry(dataset, data_fingerprint, label, varied, pooled, settings, row_changes))
            total += len(entries[-1].plans) * seeds
            check_run_count(total)
            with naming_the_row(label, dataset.name):
                memory.check_histories(entries[-1].plans[0], 1, has_callback=callback is not None)
    grid.check_size(row_count, total)
    if keep == "all":
        memory.check_outputs([entry.plans[0] for entry in entries], total)
    if not has_format_1:
        asked = set(changes) if is_complete(settings, entries[0].plans[0]) else shared
        refuse_ineffective([entry.plans[0] for entry in entries], asked.union(*labelled.values()))
    if spread is None and devices > 1 and not any(entry.plans[0].task.is_sampled for entry in entries):
        spread = "runs"
    execution = Execution(devices, spread)
    _verify(entries, execution, with_provenance=folder is not None)

    own_folder = None if jax.process_index() else folder
    identities = [entry.identity() for entry in entries]
    with open_journal(own_folder, identities, lambda record: entries[record["row"]].remember(record)) as save:
        if own_folder and recorded:
            _replay_where_unsure(entries, recorded, own_folder)
        if devices > 1:
            _share_finished_runs(entries)
        batches = _pending(entries, again=keep == "all")
        with progress_bar("ablation", total, progress) as advance:
            advance(total - sum(map(len, batches)))
            for batch in _compiled_in_turn(batches) if devices == 1 and callback is None else batches:
                _train(batch, execution, advance, callback, save, keep == "all")
        baseline_label = list(labelled)[baseline] if isinstance(baseline, int) else baseline
        table = Ablation([entry.row for entry in entries], baseline_label)
        if own_folder is not None:
            save_ablation(table, own_folder)
    failed = sum(row.failed for row in table.rows)
    if failed:
        message = f"{failed} of {total} runs diverged; the table counts them as failed."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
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


def _check_arguments(
    labelled: dict[str, dict[str, Any]], shared: set[str], vary: Mapping[str, Any], splits: Any, baseline: int | str
) -> None:
    both = sorted(shared & set(vary))
    if both:
        raise InputError(f"{both[0]} is both set and varied; leave one out.")
    if splits is not None and any({"split", "folds"} & set(names) for names in (shared, *labelled.values())):
        raise InputError("split and folds have no effect when splits are pooled; leave one out.")
    check_run_count(len(splits) if isinstance(splits, Sequence) else 0)
    is_list = isinstance(splits, Sequence) and 0 < len(set(map(str, splits))) == len(splits)
    if not (splits is None or is_list or splits == "all"):
        raise InputError(f'splits is {splits!r}; give "all", or a list of distinct numbers.')
    if baseline not in labelled and not (isinstance(baseline, int) and 0 <= baseline < len(labelled)):
        raise InputError(f"baseline is {baseline!r}; give a row's place from 0, or one of {list(labelled)[:20]}.")


def _own_fields(changes: dict[str, Any], vary: Mapping[str, Any], rows: Sequence[Any]) -> dict[str, Any]:
    """Returns the defaults of the fields of the user's own models and learners."""
    fields: dict[str, Any] = {}
    for name in ("model", "learner"):
        varied = vary[name] if type(vary.get(name)) in (list, tuple) else ()
        for value in (changes.get(name), *varied, *(row.get(name) for row in rows if isinstance(row, Mapping))):
            blueprint = None if isinstance(value, str | None) else own_blueprint({name: value})
            fields |= blueprint.fields if blueprint else {}
    return fields | {f"model.{name}": default for name, default in fields.items()}


def _datasets(data: Source | Sequence[Source], test: bool, goal: str | None) -> list[tuple[Any, str]]:
    """Returns each data set with its fingerprint."""
    several = type(data) in (list, tuple) and not is_graph_list(data)
    loaded = [as_dataset(one, goal) for one in (data if several else [data])]  # type: ignore[arg-type, union-attr]
    if not loaded or len({one.name for one in loaded}) < len(loaded):
        raise InputError(f"An ablation needs data sets with distinct names, not {[one.name for one in loaded]}.")
    pairs = []
    for one in loaded:
        task = task_named(task_for(one, None)[0].name, one.task, {})
        if not test and not task.has_validation(one, 0):
            raise InputError(f"{one.name} has no validation set, so without the test set nothing would be scored.")
        one = one if test else one.without_test()
        pairs.append((one, task.fingerprint(one)))
    return pairs


def _verify(entries: Sequence[Entry], execution: Execution, with_provenance: bool) -> None:
    """Tries each model before any trains, so that the last row cannot fail after the others have."""
    checked: dict[Hashable, Plan] = {}
    provenances: dict[Hashable, Any] = {}
    tried = set()
    for entry in entries:
        with naming_the_row(entry.row.label, entry.row.dataset):
            plan = entry.plans[0]
            execution.check(plan, plan.settings.seeds)
            key = id(plan.data), plan.program_key()
            if key not in checked:
                checked[key] = verified(plan)
            entry.adopt(checked[key])
            plan = entry.plans[0]
            settings = plan.settings
            kind = entry.row.dataset, settings.model, settings.layers, settings.decay_layers, memory.scale(plan)
            if kind not in tried and plan.blueprint.is_built_in:
                _trace_start(plan)
            tried.add(kind)
            if with_provenance:
                if plan.shared_key() not in provenances:
                    provenances[plan.shared_key()] = provenance(plan)
                entry.provenance = provenances[plan.shared_key()]


def _trace_start(plan: Plan) -> None:
    """Builds the loaders and traces the first weights, which finds the mistakes that only the data can show."""
    trainer = trainer_for(plan)
    loaders = loaders_for(plan)
    if plan.task.is_sampled:
        start = functools.partial(loop.start, trainer)
        loaders = loaders.at(plan.settings.split).train.first_batch()
    else:
        start = functools.partial(loop.start_on_loaders, trainer)
    jax.eval_shape(start, loaders, plan.hyperparameters(), np.uint32(0))


def _replay_where_unsure(entries: Sequence[Entry], recorded: Sequence[Record], folder: Path) -> None:
    """Where fingerprints cannot tell, trains a few epochs of one recorded run for each program, and compares."""
    replayed = set()
    for entry, row in zip(entries, recorded, strict=True):
        key = entry.plans[0].shared_key()
        if key in replayed or entry.with_curves is None or compare(row, entry.provenance) == "same":
            continue
        if not entry.replays():
            raise changed_code(folder, entry.row.label)
        replayed.add(key)


def _share_finished_runs(entries: Sequence[Entry]) -> None:
    """Only the first process has read what is done."""
    for entry in entries:
        listed = from_first([[*key, *outcome] for key, outcome in entry.row.runs.items()])
        entry.row.runs = {(split, seed): Outcome(*outcome) for split, seed, *outcome in listed}


class _Pending(NamedTuple):
    place: int
    entry: Entry
    plan: Plan
    job: loop.Job


def _pending(entries: Sequence[Entry], again: bool) -> list[list[_Pending]]:
    """Returns the runs still to do, in batches that share their loaders and a compilation."""
    batches = collections.defaultdict(list)
    for place, entry in enumerate(entries):
        for plan in entry.plans:
            key = plan.shared_key()
            for job in plan.jobs():
                if again or (plan.settings.split, job.seed) not in entry.row.runs:
                    batches[key].append(_Pending(place, entry, plan, job))
    return list(batches.values())


def _compiled_in_turn(batches: list[list[_Pending]]) -> Iterator[list[_Pending]]:
    """Yields each batch, and compiles the next one while the caller trains it."""
    for batch, following in itertools.pairwise(batches):
        compiling = meanwhile(compile_ahead, following[0].plan)
        yield batch
        compiling.join()
    yield from batches[-1:]


def _train(
    batch: Sequence[_Pending],
    execution: Execution,
    advance: Callable[[float], None],
    callback: EpochCallback | None,
    save: Callable[[Record], None],
    keeps_outputs: bool,
) -> None:
    row_of = {id(pending.job): pending.entry.row for pending in batch}

    def call_back(job: loop.Job, epoch: int, figures: dict[str, Any]) -> Any:
        assert callback is not None
        row = row_of[id(job)]
        return callback(epoch, figures | {"row": row.label, "dataset": row.dataset})

    runs = execution.run(batch[0].plan, [pending.job for pending in batch], advance, call_back if callback else None)
    for (place, entry, plan, _), run in zip(batch, runs, strict=True):
        record = entry.record(place, plan, run)
        key = plan.settings.split, run.seed
        if key not in entry.row.runs:
            save(record)
        entry.row.add(record)
        if keeps_outputs:
            entry.row.outputs[key] = run.outputs
