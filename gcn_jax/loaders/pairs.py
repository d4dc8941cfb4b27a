"""The edges of a graph against as many random pairs of nodes, drawn anew for each epoch."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array
from gcn_jax.training.batch import Batch, Step


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PairLoader:
    """A batch's rows are pairs: the `edges`, with the target 1, and then random ones, with the target 0."""

    whole: Batch
    edges: Array

    def first_batch(self) -> Batch:
        return self._batch(jax.random.key(0))

    def train_epoch(self, step: Step, state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        pair_key, key = jax.random.split(key)
        return step(state, self._batch(pair_key), key)

    def _batch(self, key: jax.Array) -> Batch:
        count = len(self.edges)
        nodes = self.whole.x.shape[0]
        source_key, offset_key = jax.random.split(key)
        sources = jax.random.randint(source_key, (count,), 0, nodes, self.edges.dtype)
        offsets = jax.random.randint(offset_key, (count,), 1, nodes, self.edges.dtype)
        drawn = jnp.stack([sources, (sources - offsets) % nodes], axis=1)
        targets = (jnp.arange(2 * count) < count).astype(jnp.int32)
        return replace(self.whole, rows=jnp.concatenate([self.edges, drawn]), targets=targets)
