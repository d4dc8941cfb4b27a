"""One row of an ablation on one data set: its plans, what its folder records of it, and its runs so far."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gcn_jax.ablation import grid
from gcn_jax.ablation.journal import Record
from gcn_jax.ablation.statistics import Row
from gcn_jax.errors import InputError, name_of
from gcn_jax.experiment.execution import Execution
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.planning import make_plan
from gcn_jax.experiment.result import environment, or_null, own_record
from gcn_jax.experiment.settings import Settings
from gcn_jax.training.loop import CURVES, Job
from gcn_jax.training.provenance import REPLAYED_EPOCHS, Provenance, curves_agree
from gcn_jax.training.run import Run

CURVE_POINTS = 60
MOST_REPLAYED_EPOCHS = 50


class Entry:
    """`plans` has a plan for each split. `with_curves` is the folder's record of the row's first run, if it has one."""

    def __init__(
        self,
        data: Any,
        data_fingerprint: str,
        label: str,
        varied: dict[str, Any],
        splits: Sequence[int] | None,
        settings: Settings,
        changes: dict[str, Any],
    ) -> None:
        self.data_fingerprint = data_fingerprint
        self.provenance: Provenance = {}
        self.with_curves: Record | None = None
        with naming_the_row(label, data.name):
            if splits is None:
                self.plans = make_plan(data, settings, changes).each_split()
            else:
                self.plans = [make_plan(data, settings, changes | {"split": split}).at_split(split) for split in splits]
        names = {name: name_of(value) for name, value in varied.items()}
        self.row = Row(data.name, label, names, self.plans[0].settings, self.plans[0])

    @property
    def splits(self) -> list[int]:
        return [plan.settings.split for plan in self.plans]

    def adopt(self, verified: Plan) -> None:
        """Takes over what was checked for a plan that runs the same code."""
        self.plans = [
            replace(plan, shortcuts=verified.shortcuts, first_layer=verified.first_layer) for plan in self.plans
        ]
        self.row.plan = self.plans[0]

    def identity(self) -> Record:
        """Returns what a folder must hold for this row to go on there. More seeds may be added later."""
        identity: Record = {"label": self.row.label, "dataset": self.row.dataset}
        identity |= {"data fingerprint": self.data_fingerprint, "splits": self.splits}
        identity |= {name: value for name, value in vars(self.row.settings).items() if name not in grid.SHARED}
        return identity | {"fields": self.plans[0].recorded_fields()} | self.provenance

    def record(self, index: int, plan: Plan, run: Run) -> Record:
        record: Record = {
            "row": index,
            "label": self.row.label,
            "dataset": self.row.dataset,
            "data_fingerprint": self.data_fingerprint,
            "split": plan.settings.split,
            "seed": run.seed,
            "diverged": run.diverged,
            "validation": or_null(run.validation),
            "test": or_null(run.test),
            "epochs": run.epochs,
        }
        if len(run.test_scores) > 1:
            record["test_scores"] = {name: or_null(value) for name, value in run.test_scores.items()}
        record |= {"best_epoch": run.best_epoch, "seconds": run.seconds, "settings": plan.settings.given()}
        record |= own_record(plan) | environment()
        if run.stopped_by_callback:
            record["stopped_by_callback"] = True
        if plan is self.plans[0] and run.seed == plan.settings.first_seed:
            points = np.unique(np.linspace(0, run.epochs - 1, CURVE_POINTS).astype(int))
            record["curves"] = {"epoch": (points + 1).tolist()}
            for name, curve in run.curves.items():
                record["curves"][name] = [or_null(round(float(value), 5)) for value in curve[points]]
        return record

    def remember(self, record: Record) -> None:
        """Takes up a run from the folder. One that a callback stopped is left out, as the callback may have changed."""
        if (record["label"], record["data_fingerprint"]) != (self.row.label, self.data_fingerprint):
            raise ValueError("it belongs to another ablation")
        if "curves" in record:
            self.with_curves = record
        settings = self.row.settings
        is_asked = record["split"] in self.splits and 0 <= record["seed"] - settings.first_seed < settings.seeds
        if is_asked and not record.get("stopped_by_callback"):
            self.row.add(record)

    def replays(self) -> bool:
        """Whether today's code gives the first recorded points of the row's curves again."""
        assert self.with_curves is not None
        curves = self.with_curves["curves"]
        epochs = np.array(curves["epoch"])
        reach = min(max(REPLAYED_EPOCHS, *epochs[:2]), MOST_REPLAYED_EPOCHS)
        epochs = epochs[epochs <= reach]
        plan = self.plans[0]
        (run,) = Execution().run(plan, [Job(self.with_curves["seed"], int(epochs[-1]), plan.hyperparameters())])
        if run.epochs < epochs[-1]:
            return False
        replayed = np.stack([run.curves[name][epochs - 1] for name in CURVES], axis=1)
        return curves_agree(replayed, np.array([curves[name][: len(epochs)] for name in CURVES], float).T)


@contextlib.contextmanager
def naming_the_row(label: str, dataset: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Row {label!r} on {dataset}: {error}") from error.__cause__
