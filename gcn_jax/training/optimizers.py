"""The optimisers and learning-rate schedules that go by name."""

from collections.abc import Callable
from typing import Any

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
