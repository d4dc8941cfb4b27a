"""Data sets that need no download."""

import numpy as np

from gcn_jax import memory
from gcn_jax.datasets.dataset import Dataset
from gcn_jax.datasets.labels import Split, random_split
from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges, to_undirected
from gcn_jax.graph.geometric import knn_graph

MAX_GENERATED = 2**30  # Edges, and feature values.
PAIR_BYTES = 64  # While it is drawn, mirrored and sorted.


def karate() -> Dataset:
    """Zachary's (1977) karate club, without features. Only the two leaders are labelled for training."""
    import networkx

    club = networkx.karate_club_graph()
    labels = np.array([club.nodes[member]["club"] == "Officer" for member in club], int)
    graph = to_undirected(from_edges(*np.array(club.edges).T))
    return Dataset(graph, labels, (Split(train=[0, 33], test=np.arange(1, 33)),), name="karate")


def digits() -> Dataset:
    """scikit-learn's 8 × 8 handwritten digits, each joined to its 10 nearest, with 5 training images a class."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    graph = knn_graph((images / 16).astype(np.float32), 10)
    return Dataset(graph, labels, (random_split(labels, train=5, validation=300),), name="digits")


def block_model(
    num_nodes: int = 2000,
    *,
    classes: int = 5,
    degree: float = 10.0,
    homophily: float = 0.7,
    features: int = 32,
    signal: float = 1.0,
    skew: float = 0.0,
    seed: int = 0,
) -> Dataset:
    """A random graph with one block for each class, made in time linear in its edges.

    Args:
        num_nodes: At least `classes`.
        classes: Blocks, of equal size.
        degree: The mean degree before repeated edges are merged.
        homophily: The share of edges drawn within a block; the rest join any two nodes.
        features: The width of the features: unit noise around the class's mean.
        signal: The typical length of a class's mean.
        skew: 0 gives even degrees. Up to 1, the r-th most popular node is drawn in proportion to r ** -skew.
        seed: Decides everything.
    """
    if not (2 <= classes <= num_nodes and degree >= 0 and 0 <= homophily <= 1 and 0 <= skew < 1 and features >= 0):
        raise InputError(
            "A block model needs 2 <= classes <= num_nodes, degree >= 0, homophily in [0, 1] and skew in [0, 1)."
        )
    if num_nodes > MAX_GENERATED / max(degree, features, 1):
        raise InputError(f"A block model may have at most {MAX_GENERATED:,} edges and as many feature values.")
    count = round(num_nodes * degree / 2)
    memory.require(PAIR_BYTES * count + num_nodes * (24 + 8 * features), f"A block model of {num_nodes:,} nodes")
    rng = np.random.default_rng(seed)
    # Nodes are drawn by popularity rank, whose remainder is the class, and shuffled afterwards.
    senders, receivers = (rng.random((2, count)) ** (1 / (1 - skew)) * num_nodes).astype(np.int32)
    same_class = receivers - receivers % classes + senders % classes
    same_class[same_class >= num_nodes] -= classes
    receivers = np.where(rng.random(count) < homophily, same_class, receivers)
    node_of_rank = rng.permutation(num_nodes).astype(np.int32)
    labels = np.argsort(node_of_rank) % classes
    means = rng.standard_normal((classes, features), np.float32) * (signal / max(features, 1) ** 0.5)
    x = rng.standard_normal((num_nodes, features), np.float32) + means[labels]
    distinct = senders != receivers
    graph = to_undirected(from_edges(node_of_rank[senders[distinct]], node_of_rank[receivers[distinct]], nodes=x))
    return Dataset(graph, labels, (random_split(labels, seed=seed),), name="blocks")
