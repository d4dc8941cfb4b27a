"""From a plan to what the trainer takes: a learner, and loaders."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import optax

from gcn_jax.errors import InputError
from gcn_jax.experiment.decay import decay_rates
from gcn_jax.experiment.plan import Plan
from gcn_jax.nn.promises import prepare_graph
from gcn_jax.operators.halo import AXIS
from gcn_jax.tasks.task import Inputs
from gcn_jax.training.devices import Spread
from gcn_jax.training.footprint import CheckedProgram, counted
from gcn_jax.training.learner import Learner, guarded
from gcn_jax.training.loader import SplitLoaders
from gcn_jax.training.loop import Trainer
from gcn_jax.training.losses import Loss, mean_loss
from gcn_jax.training.optimizers import DECOUPLED, is_optimizer, schedule_factor, uniform, with_decoupled_decay
from gcn_jax.training.stopping import Stopping
from gcn_jax.training.supervised import supervised
from gcn_jax.trees import freeze, thaw


def trainer_for(plan: Plan, spread: Spread | None = None) -> Trainer:
    axis_name = AXIS if spread and spread.over != "runs" else None
    make_learner = functools.partial(_supervised, plan, axis_name) if plan.learner is None else _own_learner(plan)
    return Trainer(
        make_learner=counted(make_learner),
        metrics=plan.metrics,
        stopping=Stopping(str(plan.settings.stopping), plan.settings.patience or 1),
        watches_training=plan.learner is not None and not plan.task.has_validation_curve,
        probe=plan.task.probe(plan.data),
        cache_key=None if plan.has_own_code else (plan.program_key(), axis_name),
    )


def loaders_for(plan: Plan, spread: Spread | None = None) -> SplitLoaders:
    return plan.task.loaders(plan.data, plan.settings.split, inputs_for(plan), spread)


def inputs_for(plan: Plan) -> Inputs:
    shortcuts = plan.shortcuts
    inputs = Inputs(
        prepare=preparer(plan.model, plan.learner),
        module=None,
        features=shortcuts.features,
        plain_targets="loss" in plan.own or plan.learner is not None,
        unpadded="metric" in plan.own,
    )
    if plan.model is None:
        return inputs
    # Runs that differ in a traced field share their loaders, so nothing in them may depend on its value.
    hidden: dict[str, Any] = {name: _Unreadable() for name in plan.traced if name != "edge_dropout"}
    module = plan.model.clone(**hidden) if hidden else plan.model
    propagate = None
    if shortcuts.first_hop:
        cache_key = None if plan.has_own_code else plan.program_key()
        propagate = CheckedProgram(lambda operators, x: module.propagate(thaw(operators), x), "propagate", cache_key)
    return replace(inputs, prepare=preparer(module, None), module=module, pruned=shortcuts.pruned, propagate=propagate)


def preparer(model: Any, learner: Learner | None) -> Callable[[Any], Any]:
    """Returns the function from a graph to a batch's operators."""
    prepare = functools.partial(prepare_graph, model) if learner is None else learner.prepare
    return lambda graph: freeze(prepare(graph))


class _Unreadable:
    """Stands for a traced field while the graph is prepared. Any use of it raises."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A traced field has no value while the graph is prepared.")

    __bool__ = __eq__ = __hash__ = __array__ = __str__ = __format__ = _refuse  # type: ignore[assignment]


def _loss(plan: Plan, values: dict[str, Any]) -> Loss:
    return plan.own.get("loss") or plan.task.targets.loss(values)


def _own_learner(plan: Plan) -> Callable[[dict[str, Any]], Learner]:
    assert plan.learner is not None
    learner = guarded(plan.learner)
    is_embedding = plan.task.scores_pairs or plan.task.probe(plan.data)
    width = plan.data.num_classes

    def apply(state: Any, batch: Any) -> jax.Array:
        outputs = learner.apply(state, batch)
        if not is_embedding and outputs.shape[1] != width:
            raise InputError(f"The learner's apply must return (rows, {width} classes), not {outputs.shape}.")
        return outputs.astype(jnp.promote_types(outputs.dtype, jnp.float32))

    def make(values: dict[str, Any]) -> Learner:
        if learner.validation_loss is not None and "loss" not in plan.own:
            return replace(learner, apply=apply)
        return replace(learner, apply=apply, validation_loss=functools.partial(mean_loss, _loss(plan, values)))

    return make


def _supervised(plan: Plan, axis_name: str | None, values: dict[str, Any]) -> Learner:
    """`values` are a run's hyperparameters, which are traced."""
    assert plan.model is not None
    settings = plan.settings
    body = plan.model.clone(**values["model"]) if values["model"] else plan.model

    def rates(params: Any) -> Any:
        layers = str(settings.decay_layers)
        return decay_rates(params, layers, plan.first_layer, values["weight_decay"], values["other_decay"])

    def l2_penalty(params: Any) -> Any:
        pairs = zip(jax.tree.leaves(rates(params)), jax.tree.leaves(params), strict=True)
        return sum(rate / 2 * jnp.vdot(weight, weight) for rate, weight in pairs)

    is_decoupled = any(plan.optimizer is one for one in DECOUPLED)
    learning_rate = plan.own.get("schedule") or values.get("learning_rate", settings.learning_rate)
    if is_decoupled:
        optimizer = with_decoupled_decay(plan.optimizer, learning_rate, rates)
    elif is_optimizer(plan.optimizer):
        optimizer = plan.optimizer
    else:
        optimizer = plan.optimizer(learning_rate)
        if not is_optimizer(optimizer):
            raise InputError(f"optimizer must return an optax optimiser, and it returned {type(optimizer).__name__}.")
    if "clip_norm" in values:
        optimizer = optax.chain(optax.clip_by_global_norm(values["clip_norm"]), uniform(optimizer))
    step_scale = None
    if "schedule" not in plan.own and (settings.schedule or "warmup_epochs" in values):
        schedule = settings.schedule or "constant"
        step_scale = functools.partial(schedule_factor, schedule, values["epochs"], values.get("warmup_epochs", 0))

    learner = supervised(
        plan.task.with_head(body, plan.data.num_classes),
        optimizer,
        _loss(plan, values),
        class_weights=values.get("class_weights"),
        penalty=None if is_decoupled else l2_penalty,
        step_scale=step_scale,
        own_loss_warmup=values.get("warmup", 0),
        objective=plan.task.objective(own_loss="loss" in plan.own),
        constants={"targets": jax.tree.map(jnp.asarray, values["targets"])} if "targets" in values else None,
        axis_name=axis_name,
    )

    def init(key: jax.Array, batch: Any) -> Any:
        state = learner.init(key, batch)
        rates(state["params"])  # This refuses layers that the model lacks, before a whole step is traced.
        return state

    return replace(learner, init=init)
