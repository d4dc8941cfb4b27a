"""Batches of nodes with sampled neighbours, which the host draws while the last one trains."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np

from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows, padded
from gcn_jax.sampling.sampler import NeighborSampler, prefetched
from gcn_jax.training.batch import Batch, unknown
from gcn_jax.training.devices import Spread


@dataclass(frozen=True, eq=False)
class SampledLoader:
    """Goes through `nodes` in shuffled batches, each cut into `shards` for as many devices."""

    graph: Neighbors
    features: FeatureRows
    labels: np.ndarray
    nodes: np.ndarray
    fanouts: tuple[int, ...]
    batch_size: int
    shards: int = 1

    @property
    def shard_size(self) -> int:
        return math.ceil(min(self.batch_size, len(self.nodes)) / self.shards)

    @property
    def most_targets(self) -> int:
        """How many nodes a shard may need outputs for."""
        return self.shard_size

    @functools.cached_property
    def sampler(self) -> NeighborSampler:
        return NeighborSampler(self.graph, self.fanouts, self.most_targets)

    def first_batch(self) -> Batch:
        return self.shard(self.nodes[: self.batch_size], 0, [0])

    def batch_sizes(self) -> list[int]:
        return [min(self.batch_size, len(self.nodes) - first) for first in range(0, len(self.nodes), self.batch_size)]

    def batches(self, seed: int, epoch: int, start: int, spread: Spread | None) -> Iterator[Batch]:
        order = np.random.default_rng([seed, epoch]).permutation(self.nodes)

        def draw(number: int) -> Batch:
            nodes = order[number * self.batch_size : (number + 1) * self.batch_size]
            if spread is None:
                return jax.device_put(self.shard(nodes, 0, [seed, epoch, number]))
            return spread.joined([self.shard(nodes, device, [seed, epoch, number]) for device in spread.local()])

        return prefetched(draw, range(start, math.ceil(len(order) / self.batch_size)))

    def shard(self, nodes: np.ndarray, number: int, seed: list[int]) -> Batch:
        """Returns one device's part of the batch of these nodes."""
        nodes = nodes[number :: self.shards]
        targets = padded(self.labels[nodes], self.sampler.batch_size, unknown(self.labels))
        return self.sample(nodes, seed, targets)

    def sample(self, nodes: np.ndarray, seed: list[int], targets: object) -> Batch:
        blocks, reached = self.sampler.sample(nodes, seed)
        return Batch(blocks, self.features.take(reached, blocks[0].shape[1], self._most_nonzeros), targets)

    @functools.cached_property
    def _most_nonzeros(self) -> int:
        return self.features.entries(self.sampler.hops[-1].shape[1])
