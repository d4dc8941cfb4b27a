"""When to stop, and which weights to keep. The test set never has a say."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gcn_jax.errors import InputError, check_choice

RULES = ("plateau", "window", "loss", "metric", "both", "either")


class Records(NamedTuple):
    """The lowest loss and the highest metric so far, the epochs since the last progress, and the latest losses."""

    loss: jax.Array
    metric: jax.Array
    waited: jax.Array
    window: jax.Array


@dataclass(frozen=True)
class Stopping:
    """A rule for early stopping.

    Attributes:
        rule: "loss" and "metric" stop after `patience` epochs without progress in that figure on the validation set,
            and restore the best weights. "both" and "either" wait while one of the two improves. "both" restores the
            weights of the last epoch at which both were at their best, and "either" those of the lowest loss.
            "plateau" stops like "loss", and "window" stops when the loss passes its mean over the last `patience`
            epochs; these two keep the last weights.
        patience: A number of epochs.
    """

    rule: str = "loss"
    patience: int = 50

    def __post_init__(self) -> None:
        check_choice("The stopping rule", self.rule, RULES)
        if self.patience < 1:
            raise InputError(f"patience is {self.patience}; it must be at least 1.")

    @property
    def restores_best(self) -> bool:
        return self.rule not in ("plateau", "window")

    def start(self) -> Records:
        window = jnp.zeros(self.patience if self.rule == "window" else 0, jnp.float32)
        return Records(jnp.float32(jnp.inf), jnp.float32(-jnp.inf), jnp.int32(0), window)

    def update(
        self, records: Records, epoch: jax.Array, loss: jax.Array, penalty: jax.Array, metric: jax.Array
    ) -> tuple[Records, jax.Array, jax.Array]:
        """Returns the new records, whether this epoch's weights are the ones to keep, and whether to stop.

        Higher values of `metric` must be the better ones.
        """
        always = jnp.bool_(True)
        if self.rule == "window":
            stop = (epoch > self.patience) & (loss + penalty > records.window.mean())
            return records._replace(window=jnp.append(records.window[1:], loss + penalty)), always, stop
        lower = loss < records.loss
        higher = metric > records.metric
        as_low = loss <= records.loss
        as_high = metric >= records.metric
        progress, keep = {
            "plateau": (lower, always),
            "loss": (lower, lower),
            "metric": (higher, higher),
            "both": (as_low | as_high, as_low & as_high),
            "either": (as_low | as_high, as_low),
        }[self.rule]
        waited = jnp.where(progress, 0, records.waited + 1)
        records = Records(jnp.fmin(loss, records.loss), jnp.fmax(metric, records.metric), waited, records.window)
        return records, keep, waited >= self.patience
