"""What sampled training learns from: batches that the host draws from a graph."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array
from gcn_jax.errors import InputError
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows, padded
from gcn_jax.sampling.sampler import NeighborSampler
from gcn_jax.training.objectives import unknown
from gcn_jax.training.parts import Batch
from gcn_jax.training.task import Parts, Task

WALK_LENGTH = 5
DRAWN = 20  # Random nodes for each batch.


@dataclass(frozen=True, eq=False)
class Stream:
    """Labelled nodes in shuffled batches, each cut into `shares` for as many devices.

    Attributes:
        graphs: What "train", "validation" and "test" see, which differs only in inductive training.
        negatives: For a `WalkStream`, how many random nodes count against each pair.
    """

    graphs: dict[str, Neighbors]
    features: FeatureRows
    labels: np.ndarray
    parts: Parts
    metrics: tuple[str, ...]
    fanouts: tuple[int, ...]
    batch_size: int
    shares: int = 1
    negatives: int = 1

    @property
    def nodes(self) -> np.ndarray:
        """Those that an epoch goes through."""
        return self.parts["train"]

    @property
    def share_size(self) -> int:
        return math.ceil(min(self.batch_size, len(self.nodes)) / self.shares)

    @functools.cached_property
    def sampler(self) -> NeighborSampler:
        return NeighborSampler(self.graphs["train"], self.fanouts, self._most_targets())

    def batches(self, seed: int, epoch: int) -> list[np.ndarray]:
        order = np.random.default_rng([seed, epoch]).permutation(self.nodes)
        return [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]

    def batch(self, nodes: np.ndarray, share: int, seed: list[int]) -> Batch:
        nodes = nodes[share :: self.shares]
        return self._sampled(nodes, seed, padded(self.labels[nodes], self.sampler.batch_size, unknown(self.labels)))

    def example(self) -> Task:
        """Enough to initialise a run."""
        first = replace(self.batch(self.nodes[:1], 0, [0]), targets=self.labels[self.parts["train"]])
        return Task(first, None, first, {}, self.metrics)

    def _most_targets(self) -> int:
        return self.share_size

    def _sampled(self, nodes: np.ndarray, seed: list[int], targets: Any) -> Batch:
        blocks, reached = self.sampler.sample(nodes, seed)
        return Batch(blocks, self.features.take(reached, blocks[0].shape[1], self._nonzeros), targets)

    @functools.cached_property
    def _nonzeros(self) -> int:
        return self.features.entries(self.sampler.hops[-1].shape[1])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Walks:
    """Rows of the embeddings: where walks start, where they end, and nodes drawn at random. -1 pads the starts."""

    starts: Array
    ends: Array
    negatives: Array
    weight: int = field(metadata={"static": True})

    def count(self) -> jax.Array:
        return jnp.sum(self.starts >= 0)

    def loss(self, z: jax.Array, key: jax.Array) -> jax.Array:
        """GraphSAGE's unsupervised objective: -log σ(z_u · z_v) - Q · mean_n log σ(-z_u · z_n), with Q the `weight`."""
        starts = z[self.starts]
        near = jax.nn.softplus(-jnp.sum(starts * z[self.ends], axis=-1))
        far = jax.nn.softplus(starts @ z[self.negatives].T).mean(axis=-1) * self.weight
        return jnp.sum(near + far, where=self.starts >= 0) / jnp.maximum(self.count(), 1)


class WalkStream(Stream):
    """Every node that has an edge, paired with the end of a short random walk from it. No label takes part."""

    @functools.cached_property
    def nodes(self) -> np.ndarray:
        if not len(self.graphs["train"].senders):
            raise InputError("Unsupervised training walks along edges, and this model sees none.")
        return np.flatnonzero(np.diff(self.graphs["train"].offsets)).astype(np.int32)

    def batch(self, nodes: np.ndarray, share: int, seed: list[int]) -> Batch:
        from gcn_jax.sampling import loops

        graph, rng = self.graphs["train"], np.random.default_rng(seed)
        steps = rng.integers(1, WALK_LENGTH, len(nodes), endpoint=True)
        ends = loops.walk(graph.offsets, graph.senders, nodes, steps, rng.integers(2**64, dtype=np.uint64))
        negatives = np.searchsorted(self._chances, rng.random(DRAWN) * self._chances[-1], "right")
        nodes, ends = nodes[share :: self.shares], ends[share :: self.shares]
        distinct, rows = np.unique(np.concatenate([nodes, ends, negatives]), return_inverse=True)
        starts, ends, negatives = np.split(rows.astype(np.int32), [len(nodes), 2 * len(nodes)])
        return self._sampled(
            distinct,
            seed,
            Walks(padded(starts, self.share_size, -1), padded(ends, self.share_size), negatives, self.negatives),
        )

    def _most_targets(self) -> int:
        return 2 * self.share_size + DRAWN

    @functools.cached_property
    def _chances(self) -> np.ndarray:
        return np.cumsum(np.diff(self.graphs["train"].offsets) ** 0.75)
