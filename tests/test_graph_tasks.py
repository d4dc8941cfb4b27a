"""Predictions for whole graphs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, dense_adjacency, matches_in_float64, normal, random_graph
from sklearn import metrics

import gcn_jax as gj
from gcn_jax.cli import main
from gcn_jax.experiment.assembly import loaders_for
from gcn_jax.experiment.planning import make_plan


def small_graph(seed, nodes, edges):
    ends = np.random.default_rng(seed).integers(nodes, size=(2, edges))
    graph = gj.to_undirected(gj.from_edges(*ends, nodes=normal(nodes, 3, seed=seed) + seed % 2))
    return graph._replace(globals=np.array([seed % 2]))


# One node, no edges, and a graph that is bigger than a batch's budget.
SIZES = [(1, 0), (4, 0), (150, 400), *((3 + seed % 7, 2 + seed % 9) for seed in range(38))]
GRAPHS = [small_graph(seed, *size) for seed, size in enumerate(SIZES)]
DATA = gj.datasets.Graphs(GRAPHS)
SPLIT = gj.Split(range(23), range(23, 32), range(32, 41))


@pytest.mark.parametrize("how", ["sum", "mean", "max"])
def test_readout(how):
    def formula(x):
        return jnp.stack([getattr(jnp, how)(x[:3], 0), jnp.zeros(2), x[3], getattr(jnp, how)(x[4:6], 0)])

    matches_in_float64(lambda x: gj.functional.readout(x, np.array([3, 0, 1, 2]), how), formula, normal(8, 2))


@pytest.mark.parametrize("with_edges", [False, True])
def test_gin_is_its_formula(with_edges):
    graph, x, edges = random_graph(0, 9, 24)._replace(edges=None), normal(9, 4), normal(24, 2, seed=1)
    layer, given = gj.nn.GINConv(3, 5, learn_epsilon=True), graph._replace(edges=edges if with_edges else None)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), given._replace(nodes=x), x)
    params = jax.tree.map(lambda leaf: np.float32(normal(*leaf.shape, seed=leaf.size)), shapes)["params"]
    total = dense_adjacency(graph) @ x
    if with_edges:
        total = np.eye(9)[graph.receivers].T @ np.maximum(x[graph.senders] + edges @ params["edge_kernel"], 0)
    hidden = np.maximum((total + (1 + params["epsilon"]) * x) @ params["kernel"] + params["bias"], 0)
    close(layer.apply({"params": params}, given, x), hidden @ params["output"]["kernel"] + params["output"]["bias"])


def test_folds_are_stratified_and_test_every_graph_once():
    labels = np.arange(95) % 5 // 3
    folds = gj.datasets.stratified_folds(labels)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(95))
    for fold in folds:
        assert sorted(np.concatenate(fold)) == list(range(95))
        assert abs(labels[fold.test].sum() - labels.sum() / 10) < 1


@pytest.mark.thorough
@pytest.mark.parametrize("model", ["gcn", "cheb", "monet"])
def test_every_graph_counts_once_in_loss_and_metric(model):
    options = {"learning_rate": 0.0, "epochs": 1, "batch_size": 4, "norm": "none", "readout": "sum", "layers": 2}
    result = gj.train(DATA.with_splits(SPLIT), model=model, hidden=4, **options)
    assert len(loaders_for(result.plan).whole.budgets) == 2
    logits = np.asarray(jax.jit(result.model.apply)(result.best.variables, DATA.graph, DATA.graph.nodes))
    close(result.best.outputs, logits, 1e-3)
    for curve, rows in (("train_loss", SPLIT.train), ("validation_loss", SPLIT.validation)):
        losses = -jax.nn.log_softmax(logits)[np.array(rows), DATA.labels[rows]]
        close(result.best.curves[curve], [float(losses.mean())], 1e-3)
    assert result.best.test == pytest.approx(np.mean((logits.argmax(1) == DATA.labels)[32:]), abs=1e-6)


@pytest.mark.thorough
def test_a_packed_batch_has_the_gradients_of_the_same_graphs_batched_on_the_host():
    plan = make_plan(DATA, gj.Settings(), {"model": "gin", "batch_size": 8, "layers": 2, "hidden": 4})
    whole, ids = loaders_for(plan).whole, [7, 0, 5, 1]
    packed = jax.jit(lambda whole: whole._batch(jnp.array(ids + [-1] * 4), whole.budgets[0]))(whole)
    plain = gj.batch([GRAPHS[place] for place in ids])
    variables = jax.jit(plan.network.init)(jax.random.key(0), plain, plain.nodes)

    @jax.jit
    @functools.partial(jax.grad, has_aux=True)
    def gradients(variables, *inputs, **mask):
        logits, statistics = plan.network.apply(
            variables, *inputs, train=True, rngs=jax.random.key(0), mutable="batch_stats", **mask
        )
        return jnp.sin(logits[:4]).sum(), statistics

    close(
        gradients(variables, (packed.operators, packed.n_node), packed.x, node_mask=packed.node_mask),
        gradients(variables, plain, plain.nodes),
        1e-3,
    )


@pytest.mark.thorough
def test_the_default_runs_ten_folds_and_a_saved_model_predicts_on_new_graphs(tmp_path):
    result = gj.train(GRAPHS, model="gcn", epochs=25)
    assert [run.split for run in result.runs] == list(range(10))
    assert result.test.mean > 0.75
    widths = {name: layer["kernel"].shape[1] for name, layer in result.best.variables["params"].items()}
    assert widths == {"layer_0": 128, "layer_1": 64, "layer_2": 64, "head": 2}
    assert gj.train(DATA, epochs=25, split=4).test.values == [result.runs[4].test]
    gj.save(result, tmp_path)
    prediction = gj.load_model(tmp_path).predict(GRAPHS[::-1])
    close(prediction.probabilities[::-1], jax.nn.softmax(result.best.outputs))
    close(prediction.embeddings[::-1], result.embeddings())


@pytest.mark.thorough
def test_graph_regression_is_in_the_targets_units():
    targets = np.array([1e6 + 1e4 * graph.nodes.mean() for graph in GRAPHS[3:]])
    data = gj.datasets.Graphs(GRAPHS[3:], targets, task="regression")
    result = gj.train(data, model="mlp", folds=1, layers=1, hidden=8, learning_rate=0.02)
    test = data.split.test
    assert result.best.test == pytest.approx(metrics.r2_score(targets[test], result.predictions[test]), abs=1e-3)
    assert result.test_scores["mae"].mean < 0.6 * targets.std()


@pytest.mark.thorough
def test_an_ablation_pools_the_folds():
    table = gj.ablate(GRAPHS, {"learning_rate": [0.001, 0.01]}, epochs=2, test=False)
    assert [len(row.runs) for row in table.rows] == [10, 10]


TU = {
    "A": "1, 2\n2, 1\n2, 3\n5, 6\n",
    "graph_indicator": "1\n1\n1\n2\n3\n3\n",
    "graph_labels": "-1\n1\n1\n",
    "node_labels": "0\n4\n0\n2\n2\n0\n",
    "edge_labels": "0\n0\n1\n1\n",
}


def tu_folder(folder, **changes):
    folder.mkdir(exist_ok=True)
    for part, text in (TU | changes).items():
        if text is not None:
            (folder / f"toy_{part}.txt").write_text(text, encoding="utf-8")
    return folder


def test_a_tu_folder(tmp_path):
    data = gj.datasets.load(tu_folder(tmp_path, graph_labels="\ufeff-1\r\n1\r\n\r\n 1 \r\n"))
    assert (data.classes, data.labels.tolist(), data.graph.n_edge.tolist()) == (("-1", "1"), [0, 1, 1], [4, 0, 2])
    assert data.graph.nodes.argmax(1).tolist() == [0, 2, 0, 1, 1, 0]
    assert data.graph.edges.argmax(1).tolist() == [0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        ("A", "1, 7\n", "row 1: nodes are numbered from 1 to 6"),
        ("A", "1, 2\n3, 4\n", "row 2: the edge joins two different graphs"),
        ("A", "1 2\n", "commas"),
        ("A", "1, 2\n#N/A, 1\n", "row 2"),
        ("A", None, "must hold one file"),
        ("graph_indicator", "1\n2\n1\n2\n3\n3\n", "row 3"),
        ("graph_indicator", None, "is missing"),
        ("graph_labels", "1\n2\n", "has 2 rows, but there are 3 graphs"),
        ("graph_labels", "1\n1\n1\n", "a single class"),
        ("node_labels", "a\n" * 6, "numbers"),
        ("node_attributes", "nan\n" * 6, "row 1"),
    ],
)
def test_a_malformed_tu_folder_names_the_file(tmp_path, part, text, message):
    with pytest.raises(gj.InputError, match=f"_{part}.txt.*{message}|{message}.*_{part}.txt"):
        gj.datasets.load(tu_folder(tmp_path, **{part: text}))


@pytest.mark.thorough
def test_the_commands_match_the_labels_of_new_unlabelled_graphs(tmp_path):
    old, out = tu_folder(tmp_path / "old"), tmp_path / "model"
    assert main(f"train --dataset {old} --model gin --layers 1 --epochs 2 --out {out}".split()) == 0
    last = {"A": "1, 2\n", "graph_indicator": "1\n1\n", "node_labels": "2\n0\n", "edge_labels": "1\n"}
    new = tu_folder(tmp_path / "new", graph_labels=None, **last)
    assert main(f"predict {out} --dataset {new} --out {tmp_path}/new.csv".split()) == 0
    close(
        *(
            np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2, usecols=(1, 2, 3))[-1]
            for path in (tmp_path / "new.csv", out / "predictions.csv")
        )
    )


@pytest.mark.parametrize(
    ("name", "graphs", "pairs", "features"),
    [
        ("mutag", 188, 3721, 7),
        ("proteins", 1113, 81044, 3),
        ("nci1", 4110, 132753, 37),
        ("imdb_binary", 1000, 96531, 0),
    ],
)
def test_tu_collections_by_name(data_folder, name, graphs, pairs, features):
    graph = gj.datasets.load(name).graph
    assert (len(graph.n_node), np.sum(graph.senders < graph.receivers), graph.nodes.shape[1]) == (
        graphs,
        pairs,
        features,
    )
