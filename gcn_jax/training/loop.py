"""The compiled part of training: start a run, advance it by a chunk of epochs, and score it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen

from gcn_jax.arrays import sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.kernels.hints import after_reserving
from gcn_jax.operators.halo import AXIS
from gcn_jax.operators.operator import SPARSE_INPUT
from gcn_jax.training.objectives import METRICS, fitting_loss, known
from gcn_jax.training.parts import Batch, Part, pick
from gcn_jax.training.stopping import Records, Stopping
from gcn_jax.training.task import Folds, Task

CHUNK = 256
CURVES = ("train_loss", "validation_loss", "validation_metric")
RUNNING, STOPPED, DIVERGED = range(3)


class Numbers(NamedTuple):
    """The settings that are traced, so that runs which differ only in them share a compilation."""

    learning_rate: float
    weight_decay: float
    other_decay: float
    warmup: int
    early_stopping: bool
    model: dict[str, Any]
    split: int = 0


@dataclass(frozen=True)
class Job:
    seed: int
    epochs: int
    numbers: Numbers


class State(NamedTuple):
    key: jax.Array
    variables: Any
    optimizer: Any
    best: Any
    best_epoch: jax.Array
    records: Records
    epoch: jax.Array
    status: jax.Array


@dataclass(frozen=True)
class Program:
    """The settings that shape the compiled code."""

    model: linen.Module
    optimizer: Callable[[Any], optax.GradientTransformation]
    stopping: Stopping
    decay_layers: str
    classes: int
    head: Callable[[linen.Module], linen.Module] | None = None
    shared: bool = False
    """Whether a batch is one device's share of the step."""

    def network(self, numbers: Numbers) -> linen.Module:
        model = self.model.clone(**numbers.model)
        return self.head(model) if self.head else model

    def __hash__(self) -> int:
        return hash((type(self.model), self.stopping))  # A user's module may have fields that do not hash.


def start(program: Program, tasks: Task | Folds, numbers: Numbers, seed: jax.Array) -> State:
    init_key, key = jax.random.split(jax.random.key(seed))
    train, model = tasks.at(numbers.split).train, program.network(numbers)
    batch = train.first()
    with _explained():
        outputs, variables = model.init_with_output(init_key, batch.operators, batch.x, train=False, **_inputs(batch))
    if getattr(outputs, "shape", ())[1:] != (program.classes,):
        raise InputError(
            f"The model must return (rows, {program.classes} classes), not {jax.tree.map(jnp.shape, outputs)}."
        )
    _decayed(variables["params"], program.decay_layers)
    variables = {name: collection for name, collection in variables.items() if name != "losses"}
    if "targets" in variables:
        mean, deviation = jnp.nanmean(train.targets, axis=0), jnp.nanstd(train.targets, axis=0)
        variables["targets"] = {"mean": jnp.nan_to_num(mean), "scale": jnp.where(deviation > 0, deviation, 1)}
    best = variables if program.stopping.restores_best else None
    optimizer = program.optimizer(numbers.learning_rate).init(variables["params"])
    return State(
        jax.random.key_data(key),
        variables,
        optimizer,
        best,
        jnp.int32(0),
        program.stopping.start(),
        jnp.int32(0),
        jnp.int32(RUNNING),
    )


def advance(
    program: Program, tasks: Task | Folds, numbers: Numbers, state: State, until: jax.Array, scratch: int = 0
) -> tuple[State, jax.Array]:
    """Trains until epoch `until`, at most `CHUNK` on, or until the run ends. Also returns those epochs' `CURVES`.

    `scratch` is the size of this program's own scratch memory, if that is to be put on huge pages.
    """
    until = after_reserving(scratch, until)
    first, task = state.epoch, tasks.at(numbers.split)

    def body(carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state, point = _epoch(program, task, numbers, carry[0])
        return state, jax.lax.dynamic_update_index_in_dim(carry[1], point, carry[0].epoch - first, 0)

    curves = jnp.zeros((CHUNK, len(CURVES)), jnp.float32)
    return jax.lax.while_loop(
        lambda carry: (carry[0].epoch < until) & (carry[0].status == RUNNING), body, (state, curves)
    )


def score(program: Program, tasks: Task | Folds, numbers: Numbers, state: State) -> tuple[Any, jax.Array, Any]:
    """The weights that the run keeps, their output on the whole data, and each metric on each scored part."""
    task, variables = tasks.at(numbers.split), kept_variables(state)
    outputs = evaluate(program.network(numbers), variables, task.whole)
    judged = {name: (pick(outputs, rows), targets) for name, (rows, targets) in task.scored.items()}
    if task.validation is not None and "validation" not in judged:  # It must not see the test nodes.
        judged["validation"] = evaluate(program.network(numbers), variables, task.validation), task.validation.targets
    return (
        variables,
        outputs,
        {part: {name: METRICS[name](*pair) for name in task.metrics} for part, pair in judged.items()},
    )


def kept_variables(state: State) -> Any:
    return state.variables if state.best is None else state.best


def epoch_key(state: State) -> jax.Array:
    return jax.random.fold_in(jax.random.wrap_key_data(state.key), state.epoch)


def train_step(
    program: Program, numbers: Numbers, state: State, batch: Batch, key: jax.Array
) -> tuple[State, jax.Array]:
    """One update, and the batch's loss."""
    model, variables, devices = program.network(numbers), state.variables, 1
    share: Any = 1.0
    if program.shared:
        count = batch.targets.count() if hasattr(batch.targets, "loss") else known(batch.targets).sum()
        share, devices = count / jnp.maximum(jax.lax.psum(count, AXIS), 1), jax.lax.axis_size(AXIS)

    def objective(params: Any) -> tuple[jax.Array, Any]:
        outputs, statistics = _outputs(model, {**variables, "params": params}, batch, key)
        warmth = jnp.minimum((state.epoch + 1) / (numbers.warmup + 1), 1)
        own_losses = sum(jax.tree.leaves(statistics.pop("losses", ()))) * warmth
        loss = share * (_loss(variables, outputs, batch.targets, key) + own_losses)
        return loss + _penalty(program, numbers, params) / devices, (loss, statistics)

    gradients, (loss, statistics) = jax.grad(objective, has_aux=True)(variables["params"])
    if program.shared:
        gradients, loss = jax.lax.psum((gradients, loss), AXIS)
    statistics = {
        name: jax.tree.map(lambda new, old: new.astype(old.dtype), tree, variables[name])
        for name, tree in statistics.items()
    }
    updates, optimizer = program.optimizer(numbers.learning_rate).update(
        gradients, state.optimizer, variables["params"]
    )
    variables = {**variables, **statistics, "params": optax.apply_updates(variables["params"], updates)}
    return state._replace(variables=variables, optimizer=optimizer), loss


def end_epoch(
    program: Program, metric_name: str, numbers: Numbers, state: State, train_loss: jax.Array, validation: Any
) -> tuple[State, jax.Array]:
    """Applies the stopping rule to `validation`, which is outputs and targets, or None. Also gives the `CURVES`."""
    variables = state.variables
    if validation is None:
        loss = metric = jnp.float32(jnp.nan)
        records, keep, stop, finite = state.records, jnp.bool_(True), jnp.bool_(False), jnp.isfinite(train_loss)
    else:
        loss, metric = (
            score.astype(jnp.float32) for score in (_loss(variables, *validation), METRICS[metric_name](*validation))
        )
        penalty = _penalty(program, numbers, variables["params"]).astype(jnp.float32)
        records, keep, stop = program.stopping.update(state.records, state.epoch, loss, penalty, metric)
        finite = jnp.isfinite(train_loss) & jnp.isfinite(loss)
    best = None if state.best is None else jax.tree.map(functools.partial(jnp.where, keep), variables, state.best)
    status = jnp.where(finite, jnp.where(stop & numbers.early_stopping, STOPPED, RUNNING), DIVERGED).astype(jnp.int32)
    epoch = state.epoch + 1
    best_epoch = jnp.where(keep, epoch, state.best_epoch)
    state = state._replace(best=best, best_epoch=best_epoch, records=records, epoch=epoch, status=status)
    return state, jnp.stack([train_loss.astype(jnp.float32), loss, metric])


def _epoch(program: Program, task: Task, numbers: Numbers, state: State) -> tuple[State, jax.Array]:
    state, loss = task.train.epoch(functools.partial(train_step, program, numbers), state, epoch_key(state))
    part = task.validation
    validation = part and (evaluate(program.network(numbers), state.variables, part), part.targets)
    return end_epoch(program, task.metrics[0], numbers, state, loss, validation)


def _penalty(program: Program, numbers: Numbers, params: Any) -> Any:
    chosen = _decayed(params, program.decay_layers)
    rates = {name: numbers.weight_decay if name in chosen else numbers.other_decay for name in params}
    return sum(rates[name] / 2 * jnp.vdot(w, w) for name in params for w in jax.tree.leaves(params[name]))


def _loss(variables: Any, outputs: jax.Array, targets: Any, key: jax.Array | None = None) -> jax.Array:
    if hasattr(targets, "loss"):  # Edges to reconstruct, or random walks.
        return targets.loss(outputs, key)
    if "targets" in variables:  # In standard deviations, so that the settings suit numbers of any size.
        outputs, targets = (numbers / variables["targets"]["scale"] for numbers in (outputs, targets))
    return fitting_loss(outputs, targets)


def evaluate(model: linen.Module, variables: Any, part: Part) -> jax.Array:
    return part.outputs(lambda batch: _outputs(model, variables, batch)[0])


def _inputs(batch: Batch) -> dict[str, Any]:
    """Only a model that is given padding has to take a mask."""
    return {} if batch.node_mask is None else {"node_mask": batch.node_mask}


def _outputs(model: linen.Module, variables: Any, batch: Batch, key: jax.Array | None = None) -> tuple[jax.Array, Any]:
    """The batch's outputs and what it changed or sowed; with a key, in training mode."""
    train = key is not None
    with _explained():
        outputs, statistics = model.apply(
            variables,
            batch.operators,
            batch.x,
            train=train,
            rngs={} if key is None else {"dropout": key},
            mutable=["batch_stats", "losses"],
            **_inputs(batch),
        )
    return pick(outputs.astype(sum_dtype(outputs)), batch.rows), statistics


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Names the mend for the two ways in which an ordinary Flax module fails here."""
    try:
        yield
    except jax.errors.ConcretizationTypeError as error:
        raise InputError(
            "The model branches on a traced value. Its rates are traced, so use gcn_jax.nn.Dropout and not Flax's."
        ) from error
    except (TypeError, AttributeError) as error:
        if "Operator" not in str(error):
            raise
        raise InputError(f"The model took an Operator for an array ({error}).{SPARSE_INPUT}") from error


def _decayed(params: Any, layers: str) -> list[str]:
    """The names of the chosen layers. A layer's number is the one that ends its name, as in `GCNConv_0`."""
    if layers == "all":
        return list(params)
    numbers = layers.replace("first", "0").split(",")
    by_number = [[name for name in params if name.endswith(f"_{number}")] for number in numbers]
    if not all(by_number):
        raise InputError(
            f"decay_layers is {layers!r}, but the model's layers are {', '.join(params)}. End their names in _0, _1 "
            'and so on, or pass decay_layers="all".'
        )
    return [name for names in by_number for name in names]
