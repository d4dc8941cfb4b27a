"""Separate examples that share their operators, shuffled into batches inside the compiled loop."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array
from gcn_jax.training.batch import Apply, Batch, Step, targets_at


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExampleLoader:
    """The examples are the rows of x."""

    operators: Any
    x: Array
    targets: Array
    batch_size: int = field(metadata={"static": True})

    def first_batch(self) -> Batch:
        return self._batch(jnp.arange(min(self.batch_size, len(self.x))))

    def train_epoch(self, step: Step, state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        order_key, key = jax.random.split(key)
        rows = self._in_batches(jax.random.permutation(order_key, len(self.x)))
        keys = jax.random.split(key, len(rows))

        def one_step(state: Any, number: jax.Array) -> tuple[Any, jax.Array]:
            batch = replace(self._batch(rows[number]), epoch=number / len(rows))
            return step(state, batch, keys[number])

        state, losses = jax.lax.scan(one_step, state, jnp.arange(len(rows), dtype=jnp.int32))
        return state, jnp.average(losses, weights=jnp.sum(rows >= 0, axis=1))

    def outputs(self, apply: Apply) -> jax.Array:
        outputs = jax.lax.map(lambda rows: apply(self._batch(rows)), self._in_batches(jnp.arange(len(self.x))))
        return jax.lax.collapse(outputs, 0, 2)[: len(self.x)]

    def _in_batches(self, rows: jax.Array) -> jax.Array:
        """Returns (batches, size). The last is filled up with rows from the start, which count from the end."""
        size = min(self.batch_size, len(rows))
        filling = rows[: -len(rows) % size] - len(rows)
        return jnp.concatenate([rows, filling]).reshape(-1, size)

    def _batch(self, rows: jax.Array) -> Batch:
        return Batch(self.operators, self.x[rows], targets_at(self.targets, rows))
