"""Decides whether work that is saved on disk came from the code that is about to go on with it."""

from typing import Any, Literal

import jax
import numpy as np

from gcn_jax import fingerprint
from gcn_jax.training import loop
from gcn_jax.training.loader import HostLoader, Loaders, SplitLoaders
from gcn_jax.training.loop import Hyperparameters, Trainer

Provenance = dict[str, str | None]
"""The fingerprint of the libraries, and that of the traced program or None if it cannot be taken."""

LIBRARIES = "libraries' fingerprint"
PROGRAM = "own code's fingerprint"
REPLAYED_EPOCHS = 8
LOSS_TOLERANCE = 2e-3  # Other hardware rounds differently, but a few epochs do not magnify that much.
METRIC_TOLERANCE = 3e-2  # Rounding can also turn a near tie.
FORMAT_1_CODE_DIGESTS = ("code", "GRAND's norm")


def provenance_of(trainer: Trainer, data: SplitLoaders | None, hyperparameters: Hyperparameters) -> Provenance:
    """Without data, the trainer runs only this package's code, which the libraries' fingerprint covers."""
    program = "built in" if data is None else _of_program(trainer, data, hyperparameters)
    return {LIBRARIES: fingerprint.of_libraries(), PROGRAM: program}


def is_format_1(saved: dict[str, Any]) -> bool:
    """Whether a record of an experiment is from before it held the fingerprints of a `Provenance`."""
    return LIBRARIES not in saved


def compare(saved: dict[str, Any], current: Provenance) -> Literal["same", "changed", "unknown"]:
    """An upgrade changes a trace without changing its meaning, so after one only a replay can tell."""
    if saved.get(LIBRARIES) != current[LIBRARIES]:
        return "unknown"
    if saved[PROGRAM] != current[PROGRAM]:
        return "changed"
    return "unknown" if current[PROGRAM] is None else "same"


def first_difference(saved: dict[str, Any], current: dict[str, Any]) -> str | None:
    """Returns the first name on which two records of an experiment's settings and data differ.

    Format 1 recorded a model's own fields as settings, and had no positive class. A replay checks those, and the later
    settings that are given the values which mean what it did.
    """
    names = (saved.keys() | current.keys()) - {LIBRARIES, PROGRAM}
    if is_format_1(saved):
        names -= {"fields", "positive", *current.get("fields", ()), *FORMAT_1_CODE_DIGESTS}
        names -= {name for name in current.keys() - saved.keys() if current[name] in (False, "none", "laplacian")}
    return next((name for name in [*current, *saved] if name in names and saved.get(name) != current.get(name)), None)


def agree(replayed: Any, saved: Any, tolerance: float = LOSS_TOLERANCE) -> bool:
    saved = np.array(saved, float)
    replayed = np.array(replayed, float)
    return replayed.shape == saved.shape and np.allclose(replayed, saved, tolerance, 2e-5, equal_nan=True)


def curves_agree(replayed: np.ndarray, saved: np.ndarray) -> bool:
    """Whether the points of a replay, with a column for each of `CURVES`, are those that were saved."""
    return agree(replayed[:, :2], saved[:, :2]) and agree(replayed[:, 2], saved[:, 2], METRIC_TOLERANCE)


def _of_program(trainer: Trainer, data: SplitLoaders, hyperparameters: Hyperparameters) -> str | None:
    if isinstance(data, Loaders) and isinstance(data.train, HostLoader):
        batch = data.train.first_batch()
        data = Loaders(batch, None if data.validation is None else batch, batch)

    @jax.make_jaxpr
    def one_run(data: SplitLoaders, hyperparameters: Hyperparameters, seed: jax.Array) -> Any:
        state = loop.start_on_loaders(trainer, data, hyperparameters, seed)
        state, curves = loop.advance(trainer, data, hyperparameters, state, jax.numpy.int32(1))
        return curves, loop.finish(trainer, data, hyperparameters, state)

    program = fingerprint.of_program(one_run(data, hyperparameters, np.uint32(0)))
    # What the model prepared on the host is an argument of the program, and not one of its constants.
    return program and program + fingerprint.of_arrays(data)
