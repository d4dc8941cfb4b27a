"""Label propagation (Zhou et al. 2004), the baseline that uses the edges and the training labels but no features."""

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.graph.checks import count_nodes
from gcn_jax.operators.adjacency import normalized_adjacency

STEPS = 50
SPREAD = 0.9


def propagated_labels(graph: GraphsTuple, nodes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns for every node a mean of the given labels, weighted by how much of each reaches it along the edges.

    Args:
        graph: Its weights count if none is negative.
        nodes: The nodes whose labels are known.
        labels: (len(nodes), width) numbers, such as one-hot classes, with NaN for unknown.

    Returns:
        (all nodes, width). A node that no label reaches gets the plain mean.
    """
    has_weights = np.ndim(graph.edges) == 1 and np.min(np.asarray(graph.edges), initial=0) >= 0
    operator = normalized_adjacency(graph, self_loops="remove", weights=None if has_weights else False)
    is_known = ~np.isnan(labels)
    mean = np.nansum(labels, axis=0) / np.maximum(is_known.sum(axis=0), 1)
    counts = is_known[:, :1] if is_known.all() else is_known
    seeds = np.zeros((count_nodes(graph), labels.shape[1] + counts.shape[1]), np.float32)
    seeds[nodes] = np.concatenate([np.nan_to_num(labels - mean), counts], axis=1)
    spread = seeds
    for _ in range(STEPS):
        spread = SPREAD * np.asarray(operator @ jax.device_put(spread)) + seeds
    sums, weights = np.split(spread, [labels.shape[1]], axis=1)
    return (mean + sums / np.where(weights > 0, weights, 1)).astype(np.float32)
