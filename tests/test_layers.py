"""What holds for every layer and every model."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from flax import linen
from graphs import NODE_MODELS, PATH, TRI, X, close, normal, random_graph, value_and_gradients

import gcn_jax as gj
from gcn_jax import nn
from gcn_jax.nn.catalog import MODELS

KEY = jax.random.key(0)
LAYERS = {
    "gcn": nn.GCNConv(3),
    "cheb": nn.ChebConv(3, 3),
    "poly": nn.PolyConv(3),
    "first_order": nn.FirstOrderConv(3),
    "gat": nn.GATConv(3, 2, residual=True),
    "gatv2": nn.GATv2Conv(3, 2, concat=False),
    **{f"sage_{name}": nn.SAGEConv(3, name, normalize=True) for name in ("mean", "gcn", "pool", "lstm")},
    "monet": nn.MoNetConv(3),
    "monet_normalized": nn.MoNetConv(3, normalize=True),
    "ordered": nn.OrderedConv(3, 2),
}
every_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
GRAPH = gj.to_undirected(random_graph(0, 9, 14))


def applied(layer, graph, x):
    """The layer as a jitted function of (graph, x), with random weights."""
    shapes = jax.eval_shape(lambda: layer.init(KEY, graph, x))
    variables = jax.tree.map(lambda leaf: normal(*leaf.shape) / 2, shapes)
    return jax.jit(lambda graph, x: layer.apply(variables, graph, x)), variables


@every_layer
def test_permutation_equivariance(layer):
    x, new_id = normal(9, 4), np.random.default_rng(0).permutation(9).astype(np.int32)
    apply, _ = applied(layer, GRAPH, x)
    renamed = GRAPH._replace(senders=new_id[GRAPH.senders], receivers=new_id[GRAPH.receivers])
    close(apply(renamed, x[np.argsort(new_id)])[new_id], apply(GRAPH, x))


@pytest.mark.thorough
@every_layer
def test_batching_padding_and_jit_change_no_value_or_gradient(layer):
    graph = GRAPH._replace(nodes=normal(9, 4))
    padded = gj.pad(gj.batch([TRI._replace(nodes=normal(3, 4)), graph]), num_nodes=16, num_edges=50, num_graphs=4).graph
    _, variables = applied(layer, graph, graph.nodes)
    alone = value_and_gradients(lambda variables: layer.apply(variables, graph, graph.nodes), variables)
    together = jax.jit(
        lambda padded: value_and_gradients(lambda v: layer.apply(v, padded, padded.nodes)[3:12], variables)
    )
    close(together(padded), alone, 5e-4)


@pytest.mark.parametrize("layer", [*LAYERS.values(), nn.SpectralConv(3)], ids=[*LAYERS, "spectral"])
def test_sparse_absent_and_half_precision_features(layer):
    x = normal(9, 9) * (normal(9, 9, seed=1) > 0.3)
    _, variables = applied(layer, GRAPH, x)
    given = [x, scipy.sparse.csr_array(x), np.eye(9), None, x.astype(jnp.bfloat16)]
    dense, sparse, identity, absent, half = jax.jit(lambda: [layer.apply(variables, GRAPH, x) for x in given])()
    close([sparse, absent], [dense, identity])
    close(half, dense, 0.1)


@every_layer
def test_a_vector_gives_a_vector_and_wrong_rows_are_refused(layer):
    narrow = layer.clone(features=1, **({"heads": 1} if hasattr(layer, "heads") else {}))
    assert jax.eval_shape(lambda: narrow.init_with_output(KEY, PATH, X)[0]).shape == (3,)
    with pytest.raises(gj.InputError):
        layer.init(KEY, PATH, np.ones((4, 2)))


@every_layer
def test_a_bad_index_under_jit_gives_nan(layer):
    apply, _ = applied(layer, TRI, normal(3, 2))
    assert np.isnan(apply(TRI._replace(senders=np.int32([0, 1, 7, 1, 2, 2])), normal(3, 2))).any()


@pytest.mark.thorough
@every_layer
def test_a_hub_huge_features_and_an_isolated_node_stay_finite_in_bounded_memory(layer):
    leaves = np.arange(1, 100_001)
    graph, x = gj.to_undirected(gj.from_edges(leaves, 0 * leaves, num_nodes=100_002)), normal(100_002, 4) * 1e4
    _, variables = applied(layer, PATH, x[:3])
    gradient = jax.jit(jax.value_and_grad(lambda variables, x, graph: layer.apply(variables, graph, x).mean(), (0, 1)))
    compiled = gradient.lower(variables, x, graph).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100e6
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(compiled(variables, x, graph)))


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (nn.GATConv(32, 8, attention_dropout=0.5), {"train": True}),
        (nn.GATv2Conv(32, 8), {}),
        (nn.GATv2Conv(32, 8), {"edge_features": np.ones((100_000, 2))}),
        (nn.SAGEConv(256, "pool", inner_features=256), {}),
        (nn.MoNetConv(64, 4), {}),
    ],
)
def test_no_buffer_of_edges_times_heads_times_width(layer, options, monkeypatch):
    monkeypatch.setattr("gcn_jax.kernels.portable.CHUNK_ELEMENTS", 2**20)  # A GPU's chunk would hold this graph.
    operator, x = gj.adjacency(random_graph(0, 500, 100_000)), normal(500, 64)
    variables = jax.eval_shape(lambda: layer.init(KEY, operator, x, **options))
    gradient = jax.grad(lambda variables, operator: layer.apply(variables, operator, x, rngs=KEY, **options).sum())
    assert (
        jax.jit(gradient).lower(variables, operator).compile().memory_analysis().temp_size_in_bytes
        < 100_000 * 256 * 4 / 3
    )


@pytest.mark.parametrize("name", ["gat", "gatv2", "sage_mean", "sage_gcn", "sage_pool", "sage_lstm", "first_order"])
def test_bipartite_input_comes_as_a_pair(name):
    operator, pair = gj.bipartite([0, 1, 4], [0, 0, 1], (3, 5)), (normal(5, 4), normal(3, 4))
    apply, _ = applied(LAYERS[name], operator, pair)
    assert np.any(apply(operator, pair) != apply(operator, (pair[0], 2 * pair[1])))
    with pytest.raises(gj.InputError, match="as a pair"):
        LAYERS[name].init(KEY, operator, pair[0])


DATA = gj.datasets.block_model(200, classes=3, degree=5, features=8, signal=2)
DATA = DATA.with_splits(gj.datasets.random_split(DATA.labels, train=10, validation=30))
SPECIAL = {
    "gat": {"attention_dropout": 0.3, "value_dropout": 0.2, "dropout_per_head": True, "input_dropout": 0.2},
    "monet": {"share_kernels": True},
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", NODE_MODELS)
def test_every_model_learns_and_its_weights_give_its_outputs(name):
    result = gj.train(DATA, model=name, epochs=60, **SPECIAL.get(name, {}))
    assert result.test.mean > 0.5
    close(
        jax.jit(lambda: result.model.apply(result.best.variables, DATA.graph, DATA.graph.nodes))(),
        result.best.outputs,
        1e-3,
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *SPECIAL.items(),
        ("gatv2", SPECIAL["gat"]),
        ("sage", {"aggregator": "lstm"}),
        ("sage", {}),
        ("ordered", {}),
        ("first_order", {}),
    ],
)
def test_pruning_changes_nothing(name, options):
    unpruned = type("Unpruned", (MODELS[name],), {"one_hop": False, "propagate": None})
    # With fewer units, all of a node's can be dead, and rounding then decides between two equal biases.
    pruned, whole = (gj.train(DATA, model=model, hidden=12, epochs=5, **options).best for model in (name, unpruned))
    close(pruned.curves, whole.curves)


class Pooled(linen.Module):
    classes: int

    @linen.compact
    def __call__(self, operator, x, *, train):
        return linen.Dense(self.classes)((operator @ x.T).T)


def test_signals_train_in_batches_and_a_short_batch_counts_rightly():
    x = normal(70, 6)
    labels = (x[:, 0] > x[:, 1]).astype(int)
    data = gj.datasets.Signals(
        gj.adjacency(gj.grid_graph(1, 6)), x, labels, gj.Split(range(45), range(45, 58), range(58, 70))
    )
    still = gj.train(data, model=Pooled, batch_size=8, epochs=1, learning_rate=0.0).best
    losses = -jax.nn.log_softmax(Pooled(2).apply(still.variables, data.operators, x, train=False))[
        np.arange(70), labels
    ]
    close(
        [still.curves["train_loss"][0], still.curves["validation_loss"][0]], [losses[:45].mean(), losses[45:58].mean()]
    )
    assert gj.train(data, model=Pooled, batch_size=8, epochs=100, learning_rate=0.1).test.mean > 0.8


@pytest.mark.parametrize(("name", "least"), [("gat", 0.815), ("monet", 0.80), ("sage", 0.80)])
@pytest.mark.slow
def test_published_recipes_on_cora(data_folder, name, least):
    assert gj.train("cora", model=name, seeds=4).test.mean > least
