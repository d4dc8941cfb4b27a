"""What training yields for one seed."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from gcn_jax.functional.probe import through_probe
from gcn_jax.training import loop
from gcn_jax.training.engine import Progress
from gcn_jax.training.state import unpack


@dataclass
class Run:
    """One seed's outcome.

    Attributes:
        seed: Decides the initial weights and every dropout mask.
        diverged: Whether a loss went non-finite, which ends the run and makes its scores NaN.
        epochs: How many ran.
        best_epoch: After how many the kept weights were reached.
        validation: The metric of the kept weights.
        test: The same on the test set.
        curves: `train_loss`, `validation_loss` and `validation_metric`, one value an epoch. Losses leave out L2.
        seconds: Wall time of the epochs, without compilation.
        variables: The kept weights, or the kept state of your own learner.
        outputs: For every node or graph, its logits, its numbers, or for links its embedding.
        split: Which of the data set's splits it trained on.
        test_scores: `test`, and the task's other metrics, by name.
        probe: After training without labels, the kernel and the bias that turn embeddings into `outputs`.
        outputs_apart: The outputs of the parts that were evaluated apart, as validation is in inductive training.
        stopped_by_callback: Whether the callback ended it.
    """

    seed: int
    diverged: bool
    epochs: int
    best_epoch: int
    validation: float
    test: float
    curves: dict[str, np.ndarray] = field(repr=False)
    seconds: float
    variables: Any = field(default=None, repr=False)
    outputs: Any = field(default=None, repr=False)
    split: int = 0
    test_scores: dict[str, float] = field(default_factory=dict, repr=False)
    probe: Any = field(default=None, repr=False)
    outputs_apart: dict[str, Any] = field(default_factory=dict, repr=False)
    stopped_by_callback: bool = field(default=False, repr=False)


def finished_run(trainer: loop.Trainer, job: loop.Job, progress: Progress, best_epoch: int, final: loop.Final) -> Run:
    outputs = final.outputs
    diverged = progress.status == loop.DIVERGED or not np.isfinite(outputs).all()
    scores = {} if diverged else final.parts
    probe = None
    apart = final.outputs_apart
    if trainer.probe and not diverged:
        probe = trainer.probe(*final.parts["train"])
        outputs = through_probe(probe, outputs)
        held_out = {name: pair for name, pair in final.parts.items() if name != "train"}
        probed = {name: (through_probe(probe, rows), targets) for name, (rows, targets) in held_out.items()}
        apart = {name: through_probe(probe, rows) for name, rows in apart.items()}
        scores = jax.device_get(jax.jit(lambda parts: loop.scores_of(trainer, parts))(probed))

    def scores_on(part: str) -> dict[str, float]:
        if part not in scores:
            return {metric.name: math.nan for metric in trainer.metrics}
        # Rounding leaves 0.816, without float32's trailing noise.
        return {metric.name: float(f"{scores[part][metric.name]:.6g}") for metric in trainer.metrics}

    chosen = trainer.metrics[0].name
    return Run(
        seed=job.seed,
        diverged=diverged,
        epochs=progress.epochs,
        best_epoch=int(best_epoch),
        validation=scores_on("validation")[chosen],
        test=scores_on("test")[chosen],
        curves=dict(zip(loop.CURVES, progress.curve_table().T, strict=True)),
        seconds=progress.seconds,
        variables=unpack(final.kept),
        outputs=outputs,
        split=job.hyperparameters.split,
        test_scores=scores_on("test"),
        probe=probe,
        outputs_apart=apart,
    )
