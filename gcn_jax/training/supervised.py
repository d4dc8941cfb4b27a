"""The built-in learner: gradient steps on a Linen module."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen

from gcn_jax.arrays import Array, sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.operators.operator import SPARSE_INPUT
from gcn_jax.training.batch import Batch, select
from gcn_jax.training.learner import Learner
from gcn_jax.training.losses import Loss, Objective, cross_entropy, divided, mean_loss, total_loss
from gcn_jax.training.optimizers import uniform

OPTIMIZER = "optimizer"
_MUTABLE_IN_TRAINING = linen.DenyList(("params", "intermediates", "attention"))


def supervised(
    model: linen.Module,
    optimizer: optax.GradientTransformation,
    loss: Loss = cross_entropy,
    *,
    class_weights: Array | None = None,
    penalty: Callable[[Any], Array] | None = None,
    step_scale: Callable[[Array], Array] | None = None,
    own_loss_warmup: Array = 0,
    objective: Objective | None = None,
    constants: Mapping[str, Any] | None = None,
    axis_name: str | None = None,
) -> Learner:
    """Returns the learner that `gj.train` uses. Its state is the model's variables and the optimiser's state.

    Args:
        model: Called as `model(batch.operators, batch.x, train=...)`. What it sows into "losses" is added to the loss.
        optimizer: Any optax optimiser. One that asks for a value, a gradient or a function gets the training loss's.
        loss: Returns one value for each row. Its mean over the known targets is minimised.
        class_weights: As in `mean_loss`.
        penalty: A function of the parameters that is added to the loss, such as an L2 term.
        step_scale: A function of `batch.epoch` whose value multiplies each update.
        own_loss_warmup: The epochs over which the losses that the model sows rise to their full weight.
        objective: Replaces `loss` in training, for targets that do not belong to single rows.
        constants: Collections of variables that replace those which the model initialises.
        axis_name: The axis of `jax.shard_map` over which each batch is sharded, if it is.

    >>> import gcn_jax as gj
    >>> data = gj.datasets.block_model(200, classes=2)
    >>> batch = gj.training.Batch(gj.normalized_adjacency(data.graph), data.graph.nodes, data.labels)
    >>> learner = supervised(gj.nn.GCN(2), optax.adam(0.01))
    >>> state, loss = learner.step(learner.init(jax.random.key(0), batch), batch, jax.random.key(1))
    >>> learner.apply(state, batch).shape
    (200, 2)
    """
    optimizer = uniform(optimizer)

    def summed(tree: Any) -> Any:
        return jax.lax.psum(tree, axis_name) if axis_name else tree

    def init(key: jax.Array, batch: Batch) -> Any:
        variables = dict(initialized(model, key, batch)[1])
        if "params" not in variables:
            raise InputError("The model has no parameters to train.")
        variables.pop("losses", None)
        variables.pop("intermediates", None)
        variables |= constants or {}
        # A checkpoint lists the arrays in this order, with the optimiser's last.
        return collections.OrderedDict([*sorted(variables.items()), (OPTIMIZER, optimizer.init(variables["params"]))])

    def training_loss(params: Any, state: Any, batch: Batch, key: jax.Array) -> tuple[jax.Array, Any]:
        outputs, changed = forward(model, keep(state) | {"params": params}, batch, key)
        outputs = select(outputs, batch.rows)
        if objective is None:
            total, weight = total_loss(loss, outputs, batch.targets, class_weights)
        else:
            total, weight = objective(outputs, batch.targets, key)
        value = divided(total, summed(weight))
        own_losses = jax.tree.leaves(changed.pop("losses", ()))
        if own_losses:
            warmth = jnp.minimum((jnp.floor(_epoch(batch)) + 1) / (own_loss_warmup + 1), 1)
            value += sum(own_losses) * warmth * divided(weight, summed(weight))
        devices = jax.lax.axis_size(axis_name) if axis_name else 1
        return value + (penalty(params) / devices if penalty else 0), (value, changed)

    def step(state: Any, batch: Batch, key: jax.Array) -> tuple[Any, jax.Array]:
        params = state["params"]
        differentiated = jax.value_and_grad(training_loss, has_aux=True)
        (penalised, (value, changed)), gradients = differentiated(params, state, batch, key)
        penalised, value, gradients = summed((penalised, value, gradients))

        def value_fn(params: Any, obj_fn: Any = None, grad_fn: Any = None) -> jax.Array:
            """A line search refuses any extra argument that this function does not name."""
            return summed(training_loss(params, state, batch, key)[0])

        def grad_fn(params: Any, step: Any) -> Any:
            return summed(differentiated(params, state, batch, key)[1])

        updates, optimizer_state = optimizer.update(
            gradients,
            state[OPTIMIZER],
            params,
            value=penalised,
            grad=gradients,
            value_fn=value_fn,
            obj_fn=value_fn,
            grad_fn=grad_fn,
        )
        if step_scale:
            updates = optax.tree.scale(step_scale(_epoch(batch)), updates)
        new_state = collections.OrderedDict(state)
        new_state["params"] = optax.apply_updates(params, updates)
        for name, collection in (changed | {OPTIMIZER: optimizer_state}).items():
            # What a model only sows grows with every call, and is no state.
            layout: Any = jax.tree.structure(collection)
            if name in state and layout == jax.tree.structure(state[name]):
                new_state[name] = jax.tree.map(_with_type_of, collection, state[name])
        return new_state, value

    def keep(state: Any) -> dict[str, Any]:
        return {name: collection for name, collection in state.items() if name != OPTIMIZER}

    return Learner(
        init,
        step,
        apply=lambda state, batch: forward(model, keep(state), batch)[0],
        keep=keep,
        validation_loss=lambda outputs, targets: mean_loss(loss, outputs, targets, class_weights),
        penalty=(lambda state: penalty(state["params"])) if penalty else None,
    )


def initialized(model: linen.Module, key: jax.Array, batch: Batch) -> tuple[Any, Any]:
    """Returns the outputs of a new model, and its variables with all that it has sown."""
    operators, options = _arguments(batch)
    with _explained():
        return model.init_with_output(
            key, operators, batch.x, train=False, mutable=linen.DenyList("attention"), **options
        )


def forward(
    model: linen.Module, variables: Any, batch: Batch, key: jax.Array | None = None, mutable: Any = None
) -> tuple[jax.Array, dict[str, Any]]:
    """Returns the outputs, and the collections that the model changed or sowed. A key selects training mode."""
    operators, options = _arguments(batch)
    train = key is not None
    with _explained():
        outputs, changed = model.apply(
            variables,
            operators,
            batch.x,
            train=train,
            # Flax draws any stream that it is not given from "params".
            rngs={} if key is None else {"dropout": key, "params": jax.random.fold_in(key, 1)},
            mutable=_MUTABLE_IN_TRAINING if mutable is None else mutable,
            **options,
        )
    if not isinstance(outputs, jax.Array):
        raise InputError(f"The model must return one array, and it returned {jax.tree.map(jnp.shape, outputs)}.")
    is_final = batch.only_layer is None
    return outputs.astype(sum_dtype(outputs)) if is_final else outputs, dict(changed)


def _arguments(batch: Batch) -> tuple[Any, dict[str, Any]]:
    operators = batch.operators if batch.n_node is None else (batch.operators, batch.n_node)
    options = {"node_mask": batch.node_mask, "only_layer": batch.only_layer, "input_row": batch.input_row}
    return operators, {name: value for name, value in options.items() if value is not None}


def _epoch(batch: Batch) -> Array:
    return 0.0 if batch.epoch is None else batch.epoch


def _with_type_of(new: Any, old: Any) -> Any:
    return new.astype(old.dtype) if hasattr(new, "dtype") and new.dtype != getattr(old, "dtype", new.dtype) else new


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Says what to do about the two ways in which ordinary Flax code fails here."""
    try:
        yield
    except jax.errors.ConcretizationTypeError as error:
        raise InputError(
            "The model branches on the value of an array, which a compiled program cannot do. Use jnp.where instead."
        ) from error
    except (TypeError, AttributeError) as error:
        if "Operator" not in str(error):
            raise
        raise InputError(f"The model took an Operator for an array ({error}).{SPARSE_INPUT}") from error
