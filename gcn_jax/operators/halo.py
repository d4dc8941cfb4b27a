"""A device's shard of a partitioned operator, for use inside `jax.shard_map`."""

import itertools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp

from gcn_jax.operators.operator import Operator

AXIS = "devices"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shard:
    """A block whose receivers are the device's own rows, and whose senders are those and then the halo.

    Attributes:
        outbox: Picks the own rows that the next device needs for its halo, then those for the one after, and so on.
        lengths: How many rows go to each of those, padding included. They are the same on every device.
    """

    block: Operator
    outbox: Operator
    lengths: tuple[int, ...] = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.block.shape

    def with_halo(self, x: jax.Array) -> jax.Array:
        count, parts = len(self.lengths) + 1, jnp.split(self.outbox @ x, list(itertools.accumulate(self.lengths)))
        halo = [
            jax.lax.ppermute(part, AXIS, [(device, (device + ahead) % count) for device in range(count)])
            for ahead, part in enumerate(parts, 1)
            if len(part)
        ]
        return jnp.concatenate([x, *halo])
