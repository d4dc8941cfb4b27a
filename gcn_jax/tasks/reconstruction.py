"""The graph autoencoder's loss (Kipf & Welling 2016), in memory that is linear in the nodes."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp

from gcn_jax.operators.messages import edge_dot
from gcn_jax.operators.operator import Operator

TILE_PAIRS = {"cpu": 2**20}  # Scored at a time: on a CPU, what stays in the last cache.
DEVICE_TILE_PAIRS = 2**25


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reconstruction:
    """The edges that embeddings are to tell from all other pairs.

    Attributes:
        edges: The training graph, unweighted and without loops.
        negatives: How many nodes are drawn for each step, to be paired with every node; 0 takes all pairs.
    """

    edges: Operator
    negatives: int = field(metadata={"static": True})

    def loss(self, z: jax.Array, key: jax.Array) -> jax.Array:
        """Returns half the mean cross-entropy of the edges and loops, plus half that of the non-edges.

        The non-edges' sum is that of all pairs less that of the edges. Only the first is ever sampled, and the
        second is exact, so the estimate is unbiased: on average, no edge counts as a negative.
        """
        count = len(z)
        edges = self.edges.pattern.size
        positives = jnp.concatenate([edge_dot(self.edges, z, z), jnp.sum(z * z, axis=-1)])
        fixed = jax.lax.stop_gradient(z)
        others = fixed[jax.random.randint(key, (self.negatives,), 0, count)] if self.negatives else fixed
        total, gradient = (part * (count / len(others)) for part in _softplus_of_pairs(fixed, others))
        # A pair pulls on both its ends alike, so one side's gradient, twice, is the whole.
        all_pairs = total + 2 * jnp.vdot(z - fixed, gradient)
        as_negatives = jax.nn.softplus(positives)
        # The paper counts the loops as positives, but not in its weights.
        on_edges = (as_negatives - positives).sum() / edges
        on_other_pairs = (all_pairs - as_negatives.sum()) / float(count**2 - edges)
        return (on_edges + on_other_pairs) / 2


def _softplus_of_pairs(z: jax.Array, others: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Σ softplus(z_i · other_j), and its gradient in z."""
    tiles = math.ceil(len(z) * len(others) / TILE_PAIRS.get(jax.default_backend(), DEVICE_TILE_PAIRS))
    size = math.ceil(len(z) / tiles)
    spare = -len(z) % size

    def tile(rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        scores = rows @ others.T
        chances = 1 / (1 + jnp.exp(-scores))
        return jnp.sum(jnp.maximum(scores, 0) - jnp.log(jnp.maximum(chances, 1 - chances))), chances @ others

    totals, gradients = jax.lax.map(tile, jnp.pad(z, ((0, spare), (0, 0))).reshape(-1, size, z.shape[1]))
    return totals.sum() - spare * len(others) * math.log(2), jax.lax.collapse(gradients, 0, 2)[: len(z)]
