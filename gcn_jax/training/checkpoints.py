"""Keeps unfinished runs on disk, so that after a kill they go on to the same result."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.storage.atomic import atomically, remove_partial_files
from gcn_jax.storage.checkpoint import read_checkpoint, write_checkpoint
from gcn_jax.training.engine import Progress
from gcn_jax.training.loop import Job, State
from gcn_jax.training.provenance import Provenance, compare, first_difference

PATTERN = "split_*_seed_*.safetensors"
SAVE_SECONDS = 30.0
ADVICE = "Finish that run, delete the folder, or choose another."


@dataclass(frozen=True)
class Checkpoints:
    """Saves runs in `folder`, at most every `interval` seconds, and takes up only those that are the same experiment.

    Attributes:
        identity: The settings and the data, which a saved run must share.
        provenance: The code, which it must share too.
    """

    folder: Path
    identity: dict[str, Any]
    provenance: Provenance
    interval: float = SAVE_SECONDS
    _records: dict[Path, dict[str, Any]] = field(default_factory=dict, init=False)

    def check(self) -> None:
        """Refuses a folder that holds the runs of another experiment."""
        if not jax.process_index():
            remove_partial_files(self.folder, [PATTERN])
        for path in self.folder.glob(PATTERN):
            record = _read(path)[0]
            saved = record.get("identity", {})
            name = first_difference(saved, self.identity)
            if name:
                raise InputError(
                    f"{self.folder} holds an unfinished run whose {name} is {saved.get(name)!r} and not "
                    f"{self.identity.get(name)!r}. {ADVICE}"
                )
            if compare(saved, self.provenance) == "changed":
                raise self.changed_code()
            self._records[path] = record

    def changed_code(self) -> InputError:
        return InputError(
            f"{self.folder} holds an unfinished run of other code: the model, the loss or a value that they use has "
            f"changed. {ADVICE}"
        )

    def holds(self, job: Job) -> bool:
        return self._path(job).exists()

    def needs_replay(self, job: Job) -> bool:
        record = self._records.get(self._path(job))
        return record is not None and compare(record["identity"], self.provenance) == "unknown"

    def is_due(self, last_saved: float) -> bool:
        return time.perf_counter() - last_saved >= self.interval

    def load(self, job: Job, fresh: State) -> tuple[State, Progress]:
        """Returns the saved run in the structure of `fresh`."""
        record, arrays = _read(self._path(job))
        leaves, layout = jax.tree.flatten(fresh)
        saved = [arrays["state"].get(str(place)) for place in range(len(arrays["state"]))]
        if list(map(np.shape, saved)) != list(map(np.shape, leaves)):
            raise InputError(f"{self._path(job)} does not fit this model and optimiser; delete it to start again.")
        state = jax.tree.unflatten(layout, saved)
        progress = Progress(list(arrays["curves"]), list(arrays["losses"]), 0.0, record["seconds"], int(state.status))
        return state, progress

    def save(self, job: Job, state: State, progress: Progress) -> None:
        if jax.process_index():
            return
        path = self._path(job)
        # A run that was taken up keeps its record, which says where its first epochs came from.
        record = self._records.get(path, {"identity": self.identity | self.provenance})
        arrays = {
            "state": {str(place): leaf for place, leaf in enumerate(jax.tree.leaves(state))},
            "curves": progress.curve_table(),
            "losses": np.array(progress.losses, np.float32),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomically(path) as partial:
            write_checkpoint(partial, record | {"seconds": progress.seconds}, arrays)

    def _path(self, job: Job) -> Path:
        return self.folder / f"split_{job.hyperparameters.split}_seed_{job.seed}.safetensors"


def saved_identities(folder: Path) -> list[dict[str, Any]]:
    return [_read(path)[0].get("identity", {}) for path in sorted(folder.glob(PATTERN))]


def discard(folder: Path) -> None:
    """Removes the saved runs, and the folder if nothing else is in it."""
    remove_partial_files(folder, [PATTERN])
    for path in folder.glob(PATTERN):
        path.unlink(missing_ok=True)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    return read_checkpoint(path, remedy="delete it, and that run starts again")
