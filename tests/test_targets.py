"""Links, several labels, and numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, dense_adjacency, matches_in_float64, normal
from sklearn import metrics

import gcn_jax as gj
from gcn_jax.cli import main
from gcn_jax.experiment.assembly import loaders_for, trainer_for
from gcn_jax.experiment.planning import make_plan
from gcn_jax.tasks import reconstruction
from gcn_jax.training import binary_cross_entropy, loop, mean_loss, squared_error
from gcn_jax.training.batch import targets_at
from gcn_jax.training.metrics import METRICS

DATA = gj.datasets.block_model(150, classes=3, degree=8, features=8)
KEY = jax.random.key(0)


def pair_set(pairs):
    return {(min(pair), max(pair)) for pair in np.asarray(pairs).tolist()}


@pytest.mark.parametrize("graph", [DATA.graph, gj.from_edges(*np.nonzero(normal(12, 12) > 0))])
def test_an_edge_split_leaks_nothing(graph):
    train, *held = gj.datasets.split_edges(graph, seed=3)
    edges = {pair for pair in pair_set(np.c_[graph.senders, graph.receivers]) if pair[0] != pair[1]}
    positives, negatives = ([pair_set(np.split(part, 2)[half]) for part in held] for half in (0, 1))
    assert list(map(len, positives)) == list(map(len, negatives)) == [len(edges) // 20, len(edges) // 10]
    left = pair_set(np.c_[train.senders, train.receivers])
    assert sorted([*left, *positives[0], *positives[1]]) == sorted(edges)
    assert len(train.senders) == 2 * len(left)
    assert not (negatives[0] | negatives[1]) & edges and not negatives[0] & negatives[1]
    assert all(first != second for first, second in negatives[0] | negatives[1])


@pytest.mark.parametrize(
    ("matrix", "message"), [(np.ones((9, 9)), "0 pairs of nodes are not"), (np.eye(9, k=1), "too few")]
)
def test_a_graph_that_cannot_be_split_is_refused(matrix, message):
    with pytest.raises(gj.InputError, match=message):
        gj.datasets.split_edges(gj.from_edges(*np.nonzero(matrix)))


def papers_loss(z):
    matrix, pairs = dense_adjacency(DATA.graph, self_loops="remove"), 150**2
    targets, scores, edges = matrix + np.eye(150), z @ z.T, matrix.sum()
    terms = (pairs - edges) / edges * targets * jax.nn.softplus(-scores) + (1 - targets) * jax.nn.softplus(scores)
    return pairs / (2 * (pairs - edges)) * terms.mean()


def test_the_all_pairs_loss_is_the_papers(monkeypatch):
    monkeypatch.setitem(reconstruction.TILE_PAIRS, "cpu", 6000)
    target = reconstruction.Reconstruction(gj.adjacency(DATA.graph, self_loops="remove"), 0)
    matches_in_float64(lambda z: 100 * target.loss(z, KEY), lambda z: 100 * papers_loss(z), 2 * normal(150, 4))


@pytest.mark.thorough
def test_the_sampled_loss_is_unbiased():
    target, z = reconstruction.Reconstruction(gj.adjacency(DATA.graph, self_loops="remove"), 16), normal(150, 4)
    draws = jax.jit(jax.vmap(jax.value_and_grad(target.loss), (None, 0)))(z, jax.random.split(KEY, 2000))
    for sampled, exact in zip(draws, jax.value_and_grad(papers_loss)(z), strict=True):
        assert np.all(abs(sampled.mean(0) - exact) < 5 * sampled.std(0) / 2000**0.5)


@pytest.mark.thorough
def test_a_large_graph_needs_no_buffer_of_all_pairs(monkeypatch):
    monkeypatch.setattr(reconstruction, "DEVICE_TILE_PAIRS", 2**20)  # The usual tile is for larger graphs.
    plan = make_plan(gj.datasets.Links(gj.datasets.block_model(20_000).graph), gj.Settings(), {"model": "vgae"})
    trainer, values = trainer_for(plan), plan.hyperparameters()
    step = jax.jit(lambda data: loop.advance(trainer, data, values, loop.start_on_loaders(trainer, data, values, 0), 1))
    assert plan.settings.negatives
    assert step.lower(loaders_for(plan)).compile().memory_analysis().temp_size_in_bytes < 20_000**2 / 4


@pytest.mark.thorough
def test_the_variational_term():
    model, x = gj.nn.VGAE(4, hidden=5), DATA.graph.nodes
    params = jax.jit(model.init)(KEY, DATA.graph, x)["params"]
    z, sown = model.apply({"params": params}, DATA.graph, x, train=True, rngs=KEY, mutable="losses")
    mean, log_deviation = (
        gj.nn.GAE(4, hidden=5).apply({"params": params | {"layer_1": params[name]}}, DATA.graph, x)
        for name in ("layer_1", "deviation_1")
    )
    close(
        sown["losses"]["divergence"][0] * 150**2,
        -jnp.sum(1 + 2 * log_deviation - mean**2 - jnp.exp(2 * log_deviation)) / 2,
    )
    assert np.std((z - mean) / np.exp(log_deviation)) == pytest.approx(1, abs=0.1)


@pytest.mark.thorough
def test_links_from_tables_to_scored_pairs(tmp_path, capsys):
    names = np.array([f"n{node}" for node in range(150)])
    np.savetxt(
        edges := tmp_path / "edges.csv",
        names[np.c_[DATA.graph.senders, DATA.graph.receivers]],
        "%s",
        ",",
        header="from,to",
        comments="",
    )
    assert main(f"train --edges {edges} --task link --model vgae --epochs 60 --out {tmp_path}/model".split()) == 0
    assert "average_precision" in capsys.readouterr().out
    result = gj.train(gj.read_tables(edges, task="link"), model="vgae", epochs=60)
    saved = np.loadtxt(tmp_path / "model/predictions.csv", str, delimiter=",", skiprows=1)
    for name, metric in (("roc_auc", metrics.roc_auc_score), ("average_precision", metrics.average_precision_score)):
        assert result.test_scores[name].mean == pytest.approx(
            metric(saved[:, 3] == "true", saved[:, 2].astype(float)), abs=1e-3
        )
    (pairs := tmp_path / "pairs.csv").write_text("who,whom\nn3,n70\nn70,n3\nn5,n6\n")
    command = f"predict {tmp_path}/model --edges {edges} --out {tmp_path}/scores.csv".split()
    assert main(command) == 2 and "--pairs" in capsys.readouterr().err
    assert main([*command, "--pairs", str(pairs)]) == 0
    z = gj.load_model(tmp_path / "model").predict(edges).embeddings
    close(
        np.loadtxt(tmp_path / "scores.csv", delimiter=",", skiprows=1, usecols=2),
        jax.nn.sigmoid((z @ z.T)[[3, 3, 5], [70, 70, 6]]),
    )
    with pytest.raises(gj.InputError, match="'stranger' is not in"):
        gj.load_model(tmp_path / "model").predict(edges, pairs={"from": ["n1"], "to": ["stranger"]})


@pytest.mark.thorough
def test_losses_and_metrics_agree_with_scikit_learn_and_skip_the_unknown():
    logits, labels, numbers = np.round(normal(60, 4), 1), np.int32(normal(60, 4, seed=1) > 0.5), normal(60, 4, seed=2)
    expected = {
        "f1": metrics.f1_score(labels, logits > 0, average="macro"),
        "micro_f1": metrics.f1_score(labels, logits > 0, average="micro"),
        "accuracy": 1 - metrics.hamming_loss(labels, logits > 0),
        "roc_auc": metrics.roc_auc_score(labels, logits),
        "average_precision": metrics.average_precision_score(labels, logits),
        "r2": metrics.r2_score(numbers, logits),
        "mae": metrics.mean_absolute_error(numbers, logits),
        "rmse": metrics.mean_squared_error(numbers, logits) ** 0.5,
    }
    rows = np.r_[np.arange(60), -1, -1]
    for name, value in expected.items():
        targets = targets_at(numbers if name in ("r2", "mae", "rmse") else labels, rows)
        close(jax.jit(METRICS[name].function)(logits[rows], targets), value)
    pairs = (binary_cross_entropy, labels), (squared_error, numbers)
    losses = [mean_loss(loss, logits[rows], targets_at(targets, rows)) for loss, targets in pairs]
    close(np.array(losses), [metrics.log_loss(labels.ravel(), jax.nn.sigmoid(logits).ravel()), expected["rmse"] ** 2])


EDGES = {"from": DATA.graph.senders, "to": DATA.graph.receivers}
NODES = {"id": np.arange(150), **{f"x{place}": column for place, column in enumerate(DATA.graph.nodes.T)}}


@pytest.mark.thorough
def test_regression_from_tables(tmp_path):
    prices = np.where(np.arange(150) % 10, 5e5 + 1e5 * DATA.labels + 1e3 * normal(150), np.nan)
    with pytest.raises(gj.InputError, match="--task regression"):
        gj.read_tables(EDGES, NODES | {"price": prices}, label="price")
    result = gj.train(gj.read_tables(EDGES, NODES | {"price": prices}, label="price", task="regression"))
    assert result.metric == "r2" and result.test.mean > 0.5
    scale = result.best.variables["targets"]["scale"]
    close(scale, [prices[result.plan.data.split.train].std()], 1e-3)
    gj.save(result, tmp_path)
    close(gj.load_model(tmp_path).predict(EDGES, NODES).table()["prediction"], result.predictions[:, 0])


@pytest.mark.thorough
def test_several_labels_from_one_column_or_from_many(tmp_path):
    tags = np.array(["red", "red; round", "round|soft"])[DATA.labels]
    flags = {name: np.char.find(tags, name) >= 0 for name in ("red", "round", "soft")}
    data = gj.read_tables(EDGES, NODES | {"tags": tags}, label="tags", task="multilabel")
    same = gj.read_tables(EDGES, NODES | flags, label="red,round,soft", task="multilabel")
    assert data.classes == same.classes and np.array_equal(data.labels, same.labels)
    gj.save(result := gj.train(data), tmp_path)
    assert result.metric == "micro_f1" and result.test.mean > 0.85
    assert (
        np.mean(
            gj.load_model(tmp_path).predict(EDGES, NODES).labels
            == [";".join(sorted(set(tag.replace("|", "; ").split("; ")))) for tag in tags]
        )
        > 0.7
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gae"}, "--task link"),
        ({"task": "regression"}, "are for classification"),
        ({"task": "link", "metric": "accuracy"}, "no metric for link"),
        ({"readout": "max"}, "whole graphs"),
        ({"negatives": 5}, "no effect"),
        ({"folds": 2}, "blocks has 1"),
    ],
)
def test_settings_that_do_not_suit_the_task_are_refused(options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.train(DATA, **options)


@pytest.mark.thorough
def test_a_link_model_takes_edges_as_undirected_when_it_predicts_too():
    once = DATA.graph.senders < DATA.graph.receivers
    listed = gj.from_edges(DATA.graph.senders[once], DATA.graph.receivers[once], nodes=DATA.graph.nodes)
    model = gj.TrainedModel.of(gj.train(listed, task="link", epochs=2))
    close(model.predict(listed).embeddings, model.predict(DATA.graph).embeddings)
