"""When to stop, and which weights to keep. Only validation data has a say."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Records(NamedTuple):
    loss: jax.Array
    metric: jax.Array
    waited: jax.Array
    window: jax.Array


@dataclass(frozen=True)
class Stopping:
    """A stopping rule; `Settings.stopping` describes them."""

    rule: str
    patience: int

    @property
    def restores_best(self) -> bool:
        return self.rule not in ("plateau", "window")

    def start(self) -> Records:
        window = jnp.zeros(self.patience if self.rule == "window" else 0, jnp.float32)
        return Records(jnp.float32(jnp.inf), jnp.float32(-jnp.inf), jnp.int32(0), window)

    def update(
        self, records: Records, epoch: jax.Array, loss: jax.Array, penalty: jax.Array, metric: jax.Array
    ) -> tuple[Records, jax.Array, jax.Array]:
        """The new records, whether this epoch's weights are the ones to keep, and whether to stop."""
        if self.rule == "window":
            stop = (epoch > self.patience) & (loss + penalty > records.window.mean())
            return records._replace(window=jnp.append(records.window[1:], loss + penalty)), jnp.bool_(True), stop
        as_low, as_high = loss <= records.loss, metric >= records.metric
        progress, keep = {
            "plateau": (loss < records.loss, jnp.bool_(True)),
            "loss": (loss < records.loss,) * 2,
            "metric": (metric > records.metric,) * 2,
            "both": (as_low | as_high, as_low & as_high),
            "either": (as_low | as_high, as_low),
        }[self.rule]
        waited = jnp.where(progress, 0, records.waited + 1)
        records = Records(jnp.minimum(loss, records.loss), jnp.maximum(metric, records.metric), waited, records.window)
        return records, keep, waited >= self.patience
