"""The optimisers and learning-rate schedules that go by name, and one way to call any of optax's."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from gcn_jax.arrays import Array

OPTIMIZERS = {
    name: getattr(optax, name) for name in ("adam", "adamw", "sgd", "rmsprop", "adagrad", "nadam", "radam", "lion")
}
DECOUPLED = {optax.adamw: optax.scale_by_adam, optax.lion: optax.scale_by_lion}
"""The optimisers that shrink the weights themselves, each with the part of it that comes before that."""

SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": jnp.ones_like,
    "cosine": lambda progress: (1 + jnp.cos(jnp.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
}
"""The factor on the learning rate, as a function of the share of the epochs after the warm-up that is done."""


class _WithSlowWeights(NamedTuple):
    lookahead: optax.LookaheadState
    slow: Any


def is_optimizer(value: Any) -> bool:
    return isinstance(value, optax.GradientTransformation | optax.MultiSteps)


def uniform(optimizer: Any) -> optax.GradientTransformationExtraArgs:
    """Returns the optimiser such that it takes plain parameters, and ignores extra arguments that it does not want."""
    taken = inspect.signature(optimizer.update).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())

    def init(params: Any) -> Any:
        state = optimizer.init(params)
        return _WithSlowWeights(state, params) if isinstance(state, optax.LookaheadState) else state

    def update(gradients: Any, state: Any, params: Any = None, **offered: Any) -> tuple[Any, Any]:
        extra = {name: value for name, value in offered.items() if takes_any or name in taken}
        if not isinstance(state, _WithSlowWeights):
            return optimizer.update(gradients, state, params, **extra)
        both = optax.LookaheadParams(params, state.slow)
        updates, lookahead = optimizer.update(gradients, state.lookahead, both, **extra)
        return updates.fast, _WithSlowWeights(lookahead, optax.apply_updates(state.slow, updates.slow))

    return optax.GradientTransformationExtraArgs(init, update)


def with_decoupled_decay(
    optimizer: Any, learning_rate: Any, rates: Callable[[Any], Any]
) -> optax.GradientTransformation:
    """Returns one of `DECOUPLED`, where `rates(params)` gives the weight decay of each array."""

    def add_decay(updates: Any, params: Any) -> Any:
        return jax.tree.map(lambda update, weight, rate: update + rate * weight, updates, params, rates(params))

    return optax.chain(DECOUPLED[optimizer](), optax.stateless(add_decay), optax.scale_by_learning_rate(learning_rate))


def schedule_factor(schedule: str, epochs: Array, warmup_epochs: Array, epoch: Array) -> jax.Array:
    """Returns the factor on the learning rate, which rises from 0 during the warm-up and then follows the schedule."""
    progress = (epoch - warmup_epochs) / jnp.maximum(epochs - warmup_epochs, 1)
    return jnp.where(epoch < warmup_epochs, epoch / jnp.maximum(warmup_epochs, 1), SCHEDULES[schedule](progress))
