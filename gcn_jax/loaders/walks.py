"""Batches of nodes that are paired with the ends of short random walks. No label takes part."""

import functools
from dataclasses import dataclass

import jax
import numpy as np

from gcn_jax.arrays import Array
from gcn_jax.loaders.sampled import SampledLoader
from gcn_jax.sampling.padding import padded
from gcn_jax.training.batch import Batch

WALK_LENGTH = 5
DRAWN = 20  # Random nodes for each batch.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Walks:
    """Rows of the embeddings: where walks start, where they end, and nodes drawn at random. -1 pads the starts."""

    starts: Array
    ends: Array
    negatives: Array


class WalkLoader(SampledLoader):
    """A batch's targets are `Walks`."""

    @property
    def most_targets(self) -> int:
        return 2 * self.shard_size + DRAWN

    def shard(self, nodes: np.ndarray, number: int, seed: list[int]) -> Batch:
        from gcn_jax.sampling import loops

        rng = np.random.default_rng(seed)
        steps = rng.integers(1, WALK_LENGTH, len(nodes), endpoint=True)
        ends = loops.walk(self.graph.offsets, self.graph.senders, nodes, steps, rng.integers(2**64, dtype=np.uint64))
        negatives = np.searchsorted(self._chances, rng.random(DRAWN) * self._chances[-1], "right")
        nodes = nodes[number :: self.shards]
        ends = ends[number :: self.shards]
        distinct, rows = np.unique(np.concatenate([nodes, ends, negatives]), return_inverse=True)
        starts, ends, negatives = np.split(rows.astype(np.int32), [len(nodes), 2 * len(nodes)])
        walks = Walks(padded(starts, self.shard_size, -1), padded(ends, self.shard_size), negatives)
        return self.sample(distinct, seed, walks)

    @functools.cached_property
    def _chances(self) -> np.ndarray:
        """Cumulative, in proportion to degree^¾."""
        return np.cumsum(np.diff(self.graph.offsets) ** 0.75)
