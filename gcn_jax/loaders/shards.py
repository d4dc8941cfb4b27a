"""Full-batch training with the nodes sharded over devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from gcn_jax.arrays import Array
from gcn_jax.operators.halo import AXIS
from gcn_jax.sampling.entries import Entries
from gcn_jax.sampling.padding import FeatureRows, padded
from gcn_jax.sampling.partition import partition
from gcn_jax.training.batch import Apply, Batch, Step, unknown
from gcn_jax.training.loader import Loaders


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ShardLoader:
    """This device's shard of one batch. `order` picks the real rows, in their order, from those of all devices."""

    batch: Batch
    order: Array

    @property
    def targets(self) -> jax.Array:
        return jax.lax.all_gather(self.batch.targets, AXIS, tiled=True)[self.order]

    def first_batch(self) -> Batch:
        return self.batch

    def train_epoch(self, step: Step, state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        return step(state, self.batch, key)

    def outputs(self, apply: Apply) -> jax.Array:
        return jax.lax.all_gather(self.batch.outputs(apply), AXIS, tiled=True)[self.order]


def sharded_loaders(
    entries: Entries,
    features: FeatureRows,
    labels: np.ndarray,
    parts: dict[str, np.ndarray],
    devices: int,
    local: Sequence[int],
) -> list[Loaders]:
    """Returns, on the host, the loaders of each of the `local` devices. All have the same shapes."""
    cut = partition(entries, features, devices, local)
    scored = {name: (rows, labels[rows]) for name, rows in parts.items() if name != "train" and len(rows)}

    def loaders(device: int, shard: Any, x: Any) -> Loaders:
        def loader(nodes: np.ndarray) -> ShardLoader:
            owners = cut.owners[nodes]
            size = int(np.bincount(owners).max())
            order = np.empty(len(nodes), np.int32)
            for owner in range(devices):
                order[owners == owner] = owner * size + np.arange(np.sum(owners == owner))
            own = nodes[owners == device]
            batch = Batch(shard, x, padded(labels[own], size, unknown(labels)), padded(cut.places[own], size))
            return ShardLoader(batch, order)

        whole = ShardLoader(Batch(shard, x), cut.owners * shard.shape[0] + cut.places)
        validation = loader(parts["validation"]) if "validation" in scored else None
        return Loaders(loader(parts["train"]), validation, whole, scored)

    return [loaders(device, *shard) for device, shard in zip(local, cut.shards, strict=True)]
