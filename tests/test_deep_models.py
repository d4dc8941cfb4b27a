"""Residuals, normalisation, DropEdge, and the models that propagate over many hops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, dense_adjacency, dense_normalized, matches_in_float64, normal, random_graph, with_ones

import gcn_jax as gj
from gcn_jax.experiment.recipes import BEST

KEY = jax.random.key(0)
GRAPH, FEATURES = random_graph(), normal(9, 4)
MATRIX = dense_normalized(dense_adjacency(GRAPH, self_loops="fill"))
DATA = gj.datasets.block_model(200, classes=3, degree=5, features=8, signal=2)


def run(model):
    """The model's logits under random weights, and those weights."""
    shapes = jax.eval_shape(lambda: model.init(KEY, GRAPH, FEATURES))
    variables = jax.tree.map(lambda leaf: normal(*leaf.shape) / 2, shapes)
    return model.apply(variables, GRAPH, FEATURES), variables["params"]


def dense_layer(x, weights):
    return x @ weights["kernel"] + weights.get("bias", 0)


def test_residuals_and_layer_norm():
    logits, params = run(gj.nn.GCN(3, 5, 4, residual=True, norm="layer"))
    x = FEATURES
    for index in range(3):
        out, norm = dense_layer(MATRIX @ x, params[f"layer_{index}"]), params[f"norm_{index}"]
        out = (out - out.mean(1, keepdims=True)) / out.std(1, keepdims=True) * norm["scale"] + norm["bias"]
        x = np.maximum(out, 0) + (x if index else 0)
    close(logits, dense_layer(MATRIX @ x, params["layer_3"]))


@pytest.mark.thorough
@pytest.mark.parametrize(
    "model", [gj.nn.GCN(3, norm="batch", edge_dropout=0.3), gj.nn.GRAND(3, norm="batch", input_dropout=0.2)]
)
def test_padding_changes_no_row_statistic_or_loss_in_training(model):
    graph = GRAPH._replace(nodes=FEATURES)
    padded, variables = gj.pad(graph, num_nodes=14, num_edges=30), model.init(KEY, graph, FEATURES)

    def train(graph, mask):
        logits, changed = model.apply(
            variables, graph, graph.nodes, train=True, node_mask=mask, rngs=KEY, mutable=["batch_stats", "losses"]
        )
        return logits[:9], changed

    close(train(padded.graph, padded.node_mask), train(graph, None))


def test_drop_edge_takes_both_directions_and_normalises_what_is_left():
    left = np.asarray(gj.functional.drop_edges(KEY, DATA.graph, 0.3).to_dense())
    close(left, left.T * dense_adjacency(DATA.graph))
    assert left.sum() / len(DATA.graph.senders) == pytest.approx(0.7, abs=0.06)
    model = gj.nn.GCN(1, layers=1, dropout=0, edge_dropout=0.5, normalization="random_walk")
    trained, evaluated = (with_ones(model, DATA.graph, np.c_[DATA.labels], train=train) for train in (True, False))
    assert np.any(trained != evaluated)
    close(with_ones(model, DATA.graph, np.ones(200), train=True), np.ones(200))


@pytest.mark.thorough
@pytest.mark.parametrize("model", ["gcn", "gat", "sage", "monet", "cheb", "sgc"])
def test_every_option_at_once_trains(model):
    deep = {} if model == "sgc" else {"layers": 3, "hidden": 8, "residual": True, "norm": "batch"}
    assert gj.train(DATA, model=model, edge_dropout=0.2, epochs=60, **deep).test.mean > 0.6


@pytest.mark.thorough
def test_pruning_keeps_residuals_and_layer_norm():
    unpruned = type("Unpruned", (gj.nn.GCN,), {"one_hop": False})
    data = DATA.with_splits(gj.datasets.random_split(DATA.labels, train=1, validation=5))
    close(
        *(
            gj.train(data, model=model, layers=4, residual=True, norm="layer", epochs=4).best.curves
            for model in ("gcn", unpruned)
        )
    )


def test_sgc_and_appnp():
    logits, params = run(gj.nn.SGC(3, order=3))
    close(logits, MATRIX @ MATRIX @ MATRIX @ FEATURES @ params["layer_0"]["kernel"] + params["bias"])
    logits, params = run(gj.nn.APPNP(3, order=60, alpha=0.3))
    mlp = dense_layer(np.maximum(dense_layer(FEATURES, params["layer_0"]), 0), params["layer_1"])
    close(logits, 0.3 * np.linalg.solve(np.eye(9) - 0.7 * MATRIX, mlp))


def test_gcnii():
    logits, params = run(gj.nn.GCNII(3, 5, 4, alpha=0.2, strength=0.7))
    x = first = np.maximum(dense_layer(FEATURES, params["layer_0"]), 0)
    for layer, weight in enumerate(params["kernels_1"], 1):
        beta, mixed = np.log(0.7 / layer + 1), 0.8 * MATRIX @ x + 0.2 * first
        x = np.maximum((1 - beta) * mixed + beta * mixed @ weight, 0)
    close(logits, dense_layer(x, params["layer_2"]))


def test_grand_and_its_consistency_loss():
    logits, params = run(gj.nn.GRAND(3, order=2, node_dropout=0.4))
    mixed = (np.eye(9) + MATRIX + MATRIX @ MATRIX) / 3 @ (0.6 * FEATURES)
    close(logits, dense_layer(np.maximum(mixed @ params["kernel_0"] + params["bias_0"], 0), params["layer_1"]))

    def formula(logits):
        views = jax.nn.softmax(logits)
        sharp = jax.lax.stop_gradient(views.mean(1, keepdims=True)) ** (1 / 0.3)
        return jnp.mean(jnp.sum((views - sharp / sharp.sum(-1, keepdims=True)) ** 2, -1))

    matches_in_float64(lambda logits: gj.functional.consistency_loss(logits, 0.3), formula, normal(9, 4, 3))


def test_grand_with_a_norm_applies_it_before_both_layers():
    model = gj.nn.GRAND(3, order=1, node_dropout=0.0, dropout=0.0, norm="batch")
    variables = model.init(KEY, GRAPH, FEATURES)
    logits, _ = model.apply(variables, GRAPH, FEATURES, train=True, rngs=KEY, mutable=["batch_stats", "losses"])

    def standardised(x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)

    hidden = np.maximum(standardised((FEATURES + MATRIX @ FEATURES) / 2) @ variables["params"]["kernel_0"], 0)
    close(logits[:, 1], dense_layer(standardised(hidden), variables["params"]["layer_1"]), 1e-3)


@pytest.mark.thorough
def test_the_consistency_loss_and_other_decay_reach_the_weights():
    def kernel(**options):
        return gj.train(DATA, model="grand", epochs=20, stopping="plateau", decay_layers="0", **options).best.variables[
            "params"
        ]["layer_1"]["kernel"]

    assert np.any(kernel(consistency=0.0) != kernel())
    close(kernel(warmup=10**9), kernel(consistency=0.0))
    assert np.linalg.norm(kernel(other_decay=10.0)) < 0.5 * np.linalg.norm(kernel())


@pytest.mark.parametrize(
    ("name", "nodes", "pairs", "splits", "metric"),
    [
        ("amazon_photo", 7650, 119081, 1, "accuracy"),
        ("minesweeper", 10000, 39402, 10, "roc_auc"),
        ("tolokers", 11758, 519000, 10, "roc_auc"),
        ("chameleon_filtered", 890, 8854, 10, "accuracy"),
        ("squirrel_filtered", 2223, 46998, 10, "accuracy"),
    ],
)
def test_more_data_sets_by_name(data_folder, name, nodes, pairs, splits, metric):
    data = gj.datasets.load(name)
    assert (data.num_nodes, np.sum(data.graph.senders < data.graph.receivers), len(data.splits), data.metric) == (
        nodes,
        pairs,
        splits,
        metric,
    )


@pytest.mark.thorough
def test_the_best_recipe_picks_its_model_and_yields_to_flags(data_folder):
    settings = gj.train("cora", recipe="best", epochs=2).settings.given()
    assert settings == settings | BEST["cora"] | {"epochs": 2}
    for data, options, message in (("cora", {"model": "mlp"}, "leave model out"), (DATA, {}, "none for blocks")):
        with pytest.raises(gj.InputError, match=message):
            gj.train(data, recipe="best", **options)
