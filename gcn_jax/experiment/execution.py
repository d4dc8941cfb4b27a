"""Where and how a plan's runs are carried out. None of this changes a result beyond rounding."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gcn_jax.errors import InputError, check_choice
from gcn_jax.experiment import memory
from gcn_jax.experiment.assembly import loaders_for, trainer_for
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.shortcuts import check_shards
from gcn_jax.nn.promises import takes_blocks
from gcn_jax.tasks.nodes import fits_an_operator
from gcn_jax.training.checkpoints import SAVE_SECONDS, Checkpoints
from gcn_jax.training.devices import Spread, device_mesh
from gcn_jax.training.driver import Callback, run_jobs
from gcn_jax.training.loop import Job
from gcn_jax.training.provenance import Provenance, provenance_of
from gcn_jax.training.run import Run

SpreadOver = Literal["runs", "batches", "nodes"] | None


@dataclass(frozen=True)
class Execution:
    """See `train` for the fields."""

    devices: int = 1
    spread: SpreadOver = None
    checkpoint: Path | None = None
    save_every: float = SAVE_SECONDS
    keeps_all: bool = False

    def __post_init__(self) -> None:
        check_choice("spread", self.spread, ("runs", "batches", "nodes", None))
        if not isinstance(self.devices, int) or self.devices < 1:
            raise InputError(f"devices is {self.devices!r}; it must be a count of 1 or more.")
        if self.spread and self.devices == 1:
            raise InputError("spread has no effect on one device; raise devices.")

    def check(self, plan: Plan, runs: int) -> Spread | None:
        """Refuses a plan that cannot be spread so, or that cannot fit, before anything large is allocated."""
        spread = self._spread(plan, runs) if self.devices > 1 else None
        shards = spread.size if spread and spread.over == "nodes" else 1
        memory.check(plan, shards)
        if shards == 1 and plan.task.needs_whole_graph and not plan.task.is_sampled:
            _check_entries(plan)
        return spread

    def run(
        self,
        plan: Plan,
        jobs: Sequence[Job],
        on_progress: Callable[[float], None] | None = None,
        callback: Callback | None = None,
    ) -> Iterator[Run]:
        """The plan is verified, and the jobs are those of plans with its `shared_key`."""
        spread = self.check(plan, len(jobs))
        if spread and spread.over == "nodes":
            check_shards(plan)
        checkpoints = self._checkpoints(plan)
        runs = run_jobs(
            trainer_for(plan, spread),
            loaders_for(plan, spread),
            jobs,
            on_progress=on_progress,
            callback=callback,
            checkpoints=checkpoints,
            spread=spread,
            keeps_all=self.keeps_all,
        )
        for run in runs:
            if run.probe is not None and plan.model is not None:  # The model's head applies it.
                run.variables = {**run.variables, "probe": run.probe}
            yield run

    def _spread(self, plan: Plan, runs: int) -> Spread:
        mesh = device_mesh(self.devices)
        obstacle = _obstacle_to_sharding(plan)
        if plan.task.is_sampled:
            if plan.learner is not None:
                raise InputError("A learner's step cannot be spread over devices, so sample on one device.")
            default = "batches"
        else:
            default = "runs" if obstacle or (runs > 1 and memory.fits(plan)) else "nodes"
        over: Any = self.spread or default
        if plan.task.is_sampled != (over == "batches"):
            raise InputError("Sampled training, with fanout, is spread over batches, and nothing else is.")
        is_pointless = over == "runs" and runs == 1 and not self.spread
        if obstacle and (over == "nodes" or is_pointless):
            raise InputError(f"The nodes cannot be shared out among devices: {obstacle}. Use one, or several seeds.")
        return Spread(mesh, over)

    def _checkpoints(self, plan: Plan) -> Checkpoints | None:
        if self.checkpoint is None:
            return None
        identity = dataclasses.replace(plan.settings, seeds=1, first_seed=0, split=0, folds=None).given()
        identity |= {"data": plan.task.fingerprint(plan.data), "fields": plan.recorded_fields()}
        # The folds of one plan share the folder, so all of them go by the first split's program.
        checkpoints = Checkpoints(self.checkpoint, identity, provenance(plan.at_split(0)), self.save_every)
        checkpoints.check()
        return checkpoints


def provenance(plan: Plan) -> Provenance:
    """Returns the fingerprints of the code that a verified plan runs."""
    loaders = loaders_for(plan) if plan.has_own_code else None
    return provenance_of(trainer_for(plan), loaders, plan.hyperparameters())


def _check_entries(plan: Plan) -> None:
    if not fits_an_operator(plan.data.graph):
        raise InputError(
            f"{plan.data.name} has {len(plan.data.graph.senders):,} edges, more than one operator can hold. To predict "
            "something about its nodes, sample with --fanout, or share the nodes out with --devices."
        )


def _obstacle_to_sharding(plan: Plan) -> str | None:
    if plan.learner is not None:
        return "a learner's step would have to add up its gradients over them"
    if not takes_blocks(plan.model):
        return "that needs a model whose layers reach one hop, such as gcn, sage or gat, without batch norm or DropEdge"
    return plan.task.obstacle_to_sharding()
