"""Checks a user's own code before it trains, and keeps only the shortcuts under which it gives the same values."""

import contextlib
import functools
import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.experiment.assembly import inputs_for, loaders_for, trainer_for
from gcn_jax.experiment.decay import first_layer_of
from gcn_jax.experiment.plan import Plan, Shortcuts
from gcn_jax.experiment.planning import feature_forms_of
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.loaders.features import LARGE_ELEMENTS, FeatureForm
from gcn_jax.memory import available_bytes
from gcn_jax.nn.promises import takes_node_mask
from gcn_jax.training import loop
from gcn_jax.training.batch import Batch, select
from gcn_jax.training.footprint import CheckedProgram
from gcn_jax.training.optimizers import is_optimizer, uniform
from gcn_jax.training.programs import Program
from gcn_jax.training.state import pack, unpack
from gcn_jax.training.supervised import forward, initialized

TOLERANCE = {None: 1e-4, "float32": 1e-4, "bfloat16": 3e-2}  # As a share of the largest value.


def verified(plan: Plan) -> Plan:
    """Returns the plan with the shortcuts that hold for it. Raises if the user's model or learner cannot train."""
    if "optimizer" in plan.own and not _takes_traced_rate(plan.optimizer):
        plan = _with(plan, traced_learning_rate=False)
    if not plan.own.keys() & {"model", "learner"} or plan.blueprint.is_built_in:
        return plan
    claimed = plan.shortcuts
    plainest = _Trial.plainest(plan)
    plan = plainest.plan
    changes = [{name: True} for name in ("pruned", "first_hop") if getattr(claimed, name)]
    if claimed.features == "sparse" != plan.shortcuts.features:
        changes.append({"features": "sparse"})  # type: ignore[dict-item]
    for name in ("traced_settings", "traced_fields"):
        if _with(plan, **{name: True}).traced:
            changes.append({name: True})

    everything = _with(plan, **{name: value for change in changes for name, value in change.items()})
    if changes and plainest.allows(everything):
        plan = everything
    elif len(changes) > 1:
        for change in changes:
            if plainest.allows(_with(plan, **change)):
                plan = _with(plan, **change)
    if not plan.blueprint.is_paper_model:
        plan.task.check_batching(plan.data, inputs_for(plan), functools.partial(_same_through_loader, plan))
    return plan


def check_shards(plan: Plan) -> None:
    """Refuses a user's model whose layers do not give the whole graph's values on the blocks of a few devices."""
    if plan.blueprint.is_paper_model or plan.shortcuts.pruned:
        return
    if not _Trial(plan).allows(_with(plan, pruned=True)):
        raise InputError(
            "The nodes cannot be shared out among devices: the model's layers give other values on blocks than on the "
            "whole graph. Use one device, or several seeds."
        )


class _Trial:
    """A plan's first training batch. Making one traces a step and an evaluation, and so raises if either fails."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.batch = _first_batch(plan)
        self._arguments = self.batch, plan.hyperparameters().values
        self._program = functools.partial(_loss_and_outputs, trainer_for(plan))
        self._compiled = CheckedProgram(self._program, "trial", lightly=True)

    @classmethod
    def plainest(cls, plan: Plan) -> "_Trial":
        """Returns the trial without shortcuts, in the first form of the features that the user's code takes."""
        errors = []
        for form in _forms_to_try(plan):
            shortcuts = Shortcuts(form, traced_learning_rate=plan.shortcuts.traced_learning_rate)
            try:
                trial = cls(_with_model_checked(replace(plan, shortcuts=shortcuts)))
                trial.trace()
            except Exception as error:  # The next form may suit it. If none does, the first error is the one to show.
                errors.append(error)
            else:
                return trial
        raise errors[0]

    def trace(self) -> None:
        jax.eval_shape(lambda *arguments: self._program(*arguments), *self._arguments)

    @functools.cached_property
    def values(self) -> Any:
        with jax.default_matmul_precision("highest"):
            return jax.device_get(self._compiled(*self._arguments))

    def allows(self, other: Plan) -> bool:
        """Whether the same loss and outputs come from the other plan's shortcuts."""
        with contextlib.suppress(Exception):  # Whatever goes wrong under a shortcut, training does without it.
            trial = _Trial(other)
            untraced = replace(other.shortcuts, traced_settings=False, traced_fields=False)
            if untraced == self.plan.shortcuts:  # A number that can be traced gives the same values, as under any jit.
                trial.trace()
                return True
            return _close(trial.values, self.values, self.plan)
        return False


def _with(plan: Plan, **shortcuts: Any) -> Plan:
    return replace(plan, shortcuts=replace(plan.shortcuts, **shortcuts))


def _first_batch(plan: Plan) -> Batch:
    loaders = loaders_for(plan)
    if plan.task.is_sampled:
        return loaders.at(plan.settings.split).train.first_batch()
    # Inside one program, because each eager operation would be compiled on its own.
    first = Program(lambda loaders: loaders.at(plan.settings.split).train.first_batch(), "first_batch", lightly=True)
    train = getattr(loaders, "train", None)
    return train if isinstance(train, Batch) else first(loaders)


def _forms_to_try(plan: Plan) -> list[FeatureForm]:
    """Large sparse features are made dense only for code that cannot take them as they are."""
    forms = list(feature_forms_of(plan.task, plan.data))
    if forms[-1] != "sparse":
        return forms
    graph = plan.data.graph
    elements = count_nodes(graph) * (count_features(graph) or count_nodes(graph))
    if 4 * elements > available_bytes() / 4:
        return ["sparse"]
    return forms if elements <= LARGE_ELEMENTS else ["sparse", *forms[:-1]]


def _with_model_checked(plan: Plan) -> Plan:
    """Checks a new model's outputs and collections, and notes its first layer."""
    network = plan.network
    if network is None:
        return plan
    batch = _first_batch(plan)
    first_layers = []

    def initialize(batch: Batch) -> Any:
        outputs, variables = initialized(network, jax.random.key(0), loop.thawed(batch))
        first_layers.append(first_layer_of(variables))  # The order of the variables is known only inside the trace.
        sown = forward(network, variables, loop.thawed(batch), jax.random.key(0))[1] if plan.settings.warmup else {}
        return outputs, variables.get("batch_stats"), sown.get("losses")

    outputs, statistics, own_losses = jax.eval_shape(initialize, batch)
    width = plan.task.output_width(plan.data.num_classes)
    rows = _output_rows(batch)
    if getattr(outputs, "shape", ())[1:] != (width,) or (rows is not None and len(outputs) != rows):
        raise InputError(f"The model must return (rows, {width} classes), not {jax.tree.map(jnp.shape, outputs)}.")
    if plan.settings.warmup and not own_losses:
        raise InputError('warmup has no effect, because the model sows nothing into "losses"; pass warmup_epochs.')
    if statistics and plan.task.is_sampled:
        raise InputError("A model with batch statistics cannot train on samples, whose padding they would count.")
    if statistics and batch.node_mask is not None and not takes_node_mask(plan.model):  # type: ignore[arg-type]
        raise InputError("A model with batch statistics must take node_mask, which is false on a batch's padding.")
    return replace(plan, first_layer=None if plan.blueprint.is_paper_model else first_layers[0])


def _output_rows(batch: Batch) -> int | None:
    """Sampled batches have fewer outputs than inputs, and a head gives one for each graph."""
    return batch.x.shape[0] if batch.rows is not None else None


def _loss_and_outputs(trainer: loop.Trainer, batch: Batch, values: dict[str, Any]) -> Any:
    learner = trainer.make_learner(values)
    batch = loop.thawed(batch)
    state = _perturbed(learner.init(jax.random.key(0), batch))
    return learner.step(state, batch, jax.random.key(1))[1], select(learner.apply(state, batch), batch.rows)


def _perturbed(state: Any) -> Any:
    """A weight that starts at 0, such as a gate, would hide whatever it multiplies. Variances stay positive."""

    def perturb(leaf: Any) -> Any:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        wave = jnp.sin(1 + jnp.arange(leaf.size, dtype=jnp.float32)).reshape(leaf.shape)
        return leaf + (0.1 * wave**2 / math.sqrt(max(leaf.shape[:-1], default=1))).astype(leaf.dtype)

    return unpack(jax.tree.map(perturb, pack(state)))


def _same_through_loader(plan: Plan, batch: Batch, loader: Any) -> bool:
    trainer = trainer_for(plan)
    hyperparameters = plan.hyperparameters()

    def new_state(batch: Batch) -> Any:
        learner = trainer.make_learner(hyperparameters.values)
        return pack(learner.keep(_perturbed(learner.init(jax.random.key(0), loop.thawed(batch)))))

    def through(state: Any, loader: Any) -> Any:
        return loader.outputs(functools.partial(loop.outputs_of, trainer, hyperparameters, state))

    with jax.default_matmul_precision("highest"):
        if plan.task.is_sampled:
            state = CheckedProgram(new_state, "trial", lightly=True)(batch)
            apply = CheckedProgram(functools.partial(loop.outputs_of, trainer, hyperparameters), "trial", lightly=True)
            try:
                return _close(loader.outputs(functools.partial(apply, state)), apply(state, batch), plan)
            except Exception:  # The layers take the whole graph, so it is the blocks that do not suit them.
                return False

        def both(batch: Batch, loader: Any) -> Any:
            state = new_state(loader.first_batch())
            return through(state, loader), through(state, batch)

        actual, expected = CheckedProgram(both, "trial", lightly=True)(batch, loader)
        return _close(actual, expected, plan)


def _close(actual: Any, expected: Any, plan: Plan) -> bool:
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    tolerance = TOLERANCE[plan.settings.precision]
    return all(
        np.shape(one) == np.shape(other) and np.max(np.abs(one - other)) <= tolerance * np.max(np.abs(other))
        for one, other in pairs
    )


def _takes_traced_rate(optimizer: Any) -> bool:
    """A function that builds a schedule from the learning rate may need its value."""
    if is_optimizer(optimizer):
        return True

    def one_update(learning_rate: jax.Array, params: Any) -> Any:
        made = uniform(optimizer(learning_rate))
        return made.update(params, made.init(params), params, value=learning_rate)

    try:
        jax.eval_shape(one_update, 0.1, {"layer": {"kernel": np.ones((2, 2), np.float32)}})
    except Exception:  # If it fails for another reason, training says so.
        return False
    return True
