"""Small graphs, and dense float64 formulas that share no code with the package."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies

import gcn_jax as gj
from gcn_jax.nn.catalog import MODELS

NODE_MODELS = [name for name, kind in MODELS.items() if not issubclass(kind, gj.nn.GAE)]

X = np.array([1.0, 2.0, 4.0], np.float32)


def both_ways(pairs, weights=None, num_nodes=None):
    senders, receivers = np.array(pairs).T
    weights = None if weights is None else np.tile(np.float32(weights), 2)
    return gj.from_edges(np.r_[senders, receivers], np.r_[receivers, senders], num_nodes=num_nodes, weights=weights)


PATH = both_ways([(0, 1), (1, 2)])
TRI = both_ways([(0, 1), (1, 2), (0, 2)])
PAIR = both_ways([(0, 1)])
PAIR_AND_ONE = both_ways([(0, 1)], num_nodes=3)
STAR = gj.from_edges([0, 0], [1, 2])
EDGELESS = gj.from_edges([], [], num_nodes=3)
SIX = both_ways([(0, 1), (0, 2), (0, 3), (0, 4), (0, 5), (1, 2), (1, 3), (1, 5), (2, 5), (4, 5)])


def hub(leaves):
    return both_ways([(0, leaf) for leaf in range(1, leaves + 1)])


def random_graph(seed=0, nodes=9, edges=24, weighted=True):
    """Directed, with repeated edges and self-loops; the last node is isolated."""
    rng = np.random.default_rng(seed)
    senders, receivers = rng.integers(0, max(nodes - 1, 1), (2, edges))
    weights = rng.uniform(0.2, 2, edges).astype(np.float32) if weighted else None
    return gj.from_edges(senders, receivers, num_nodes=nodes, weights=weights)


def graphs():
    # Few distinct sizes, since each one compiles.
    sizes = strategies.sampled_from([(1, 0), (1, 2), (5, 0), (9, 24), (9, 24), (9, 24)])
    return strategies.builds(lambda seed, size: random_graph(seed, *size), strategies.integers(0, 1000), sizes)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def dense_adjacency(graph, weights=None, self_loops="keep"):
    size = int(graph.n_node.sum())
    if weights is None:
        weights = np.ones(len(graph.senders)) if graph.edges is None else graph.edges
    identity = np.eye(size)
    matrix = (identity[graph.receivers].T * weights) @ identity[graph.senders]
    looped = np.isin(np.arange(size), graph.senders[graph.senders == graph.receivers])
    return {
        "keep": matrix,
        "add": matrix + identity,
        "fill": matrix + np.diag(~looped),
        "remove": matrix * (1 - identity),
    }[self_loops]


def dense_normalized(matrix, normalization="symmetric"):
    xp = jnp if isinstance(matrix, jax.Array) else np
    into, out_of = (
        xp.where(total > 0, total, 1) for total in (matrix.sum(1, keepdims=True), matrix.sum(0, keepdims=True))
    )
    return matrix / {"symmetric": xp.sqrt(into * out_of), "random_walk": into, "sender": out_of, None: 1}[normalization]


def close(actual, expected, tolerance=1e-4):
    for one, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected, is_leaf=is_numbers), strict=True):
        assert np.shape(one) == np.shape(other)
        np.testing.assert_allclose(
            np.asarray(one, float), np.asarray(other, float), tolerance, tolerance, equal_nan=False
        )


def is_numbers(tree):
    return isinstance(tree, list) and all(isinstance(item, int | float) or is_numbers(item) for item in tree)


def value_and_gradients(function, *arguments):
    """The value, and every argument's gradient under a fixed random cotangent."""

    def run(*arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, pull_back(jnp.asarray(normal(*value.shape, seed=9), value.dtype))

    return jax.jit(run)(*arguments)


def matches_in_float64(function, formula, *arguments, tolerance=1e-4):
    actual = value_and_gradients(function, *arguments)
    with jax.enable_x64():
        expected = value_and_gradients(formula, *jax.tree.map(np.float64, arguments))
    close(actual, expected, tolerance)


def with_ones(layer, graph, x, **options):
    """A layer's output with every weight 1 and every bias 0."""
    shapes = jax.eval_shape(lambda: layer.init(jax.random.key(0), graph, x, **options))

    def fill(path, leaf):
        return np.full(leaf.shape, "kernel" in path[-1].key, np.float32)

    return layer.apply(jax.tree.map_with_path(fill, shapes), graph, x, rngs=jax.random.key(0), **options)


without_accelerator = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="there, runs are vmapped and bits differ"
)


def decayed_layers(data, model):
    """The layers whose first step changes with the weight decay, under `decay_layers="first"`."""
    options = {"model": model, "optimizer": "sgd", "learning_rate": 0.1, "epochs": 1, "decay_layers": "first"}
    free, decayed = (gj.train(data, weight_decay=rate, **options).best.variables["params"] for rate in (0.0, 1.0))
    differs = jax.tree.map(lambda one, other: bool(np.abs(one - other).max() > 1e-6), free, decayed)
    return {name for name, tree in differs.items() if any(jax.tree.leaves(tree))}
