"""Baselines on the same split, the positive class, and predictions for a few nodes."""

import pickle

import jax
import numpy as np
import pandas
import pytest
from graphs import close, dense_adjacency, dense_normalized
from released import GRAPHS, NODES, NUMBERS, SPARSE, TAGS
from sklearn import metrics

import gcn_jax as gj
from gcn_jax.cli import main
from gcn_jax.functional.label_propagation import propagated_labels
from gcn_jax.reports.comparison import evaluation_text

QUICK = {"epochs": 2, "hidden": 4}


def spread(data, rows):
    """Label propagation in closed form: (I - 0.9 S)⁻¹ Y, over the same for labels of 1."""
    train = data.split.train
    reach = np.linalg.inv(np.eye(90) - 0.9 * dense_normalized(dense_adjacency(data.graph, self_loops="remove")))
    weights = reach[:, train].sum(axis=1, keepdims=True)
    return np.where(weights > 0, reach[:, train] @ rows[train] / np.maximum(weights, 1e-30), rows[train].mean(axis=0))


def test_label_propagation_is_its_closed_form():
    train = NODES.split.train
    rows = np.eye(3)[NODES.labels]
    close(propagated_labels(NODES.graph, train, rows[train]), spread(NODES, rows), 5e-3)


@pytest.mark.thorough
def test_the_baselines_of_classes_and_the_verdict():
    evaluation = gj.evaluate(gj.train(NODES, learning_rate=0.0, **QUICK))
    train, _, test = NODES.split
    truth = NODES.labels[test]
    close(evaluation["majority"]["accuracy"], np.mean(truth == np.bincount(NODES.labels[train]).argmax()))
    propagated = np.mean(truth == spread(NODES, np.eye(3)[NODES.labels])[test].argmax(axis=1))
    close(evaluation["label_propagation"]["accuracy"], propagated)
    assert evaluation["graph_blind"]["accuracy"] == gj.train(NODES, model="mlp", epochs=2).test.mean
    assert evaluation["verdict"].startswith('The model loses to the baseline "label propagation"')
    assert evaluation_text(evaluation).endswith(f"against {100 * propagated:.1f}.")


@pytest.mark.thorough
def test_the_baselines_of_numbers_and_of_labels():
    train, _, test = NUMBERS.split
    evaluation = gj.evaluate(gj.train(NUMBERS, metric="mae", **QUICK))
    close(evaluation["mean"]["mae"], np.abs(NUMBERS.labels[test] - NUMBERS.labels[train].mean()).mean())
    close(
        evaluation["label_propagation"]["mae"],
        np.abs(NUMBERS.labels - spread(NUMBERS, NUMBERS.labels))[test].mean(),
        5e-3,
    )
    least = min(evaluation[name]["mae"] for name in ("mean", "label_propagation", "graph_blind"))
    assert (evaluation["verdict"] is None) == (evaluation["model"]["mae"] < least)
    train, _, test = TAGS.split
    commonest = np.tile(TAGS.labels[train].mean(axis=0) > 0.5, (len(test), 1))
    expected = metrics.f1_score(TAGS.labels[test], commonest, average="micro")
    close(gj.evaluate(gj.train(TAGS, **QUICK))["majority"]["micro_f1"], expected)


@pytest.mark.thorough
def test_the_baselines_of_links_and_of_graphs():
    result = gj.train(NODES, task="link", **QUICK)
    graph, _, pairs = result.plan.data.split_at(0)
    matrix = dense_adjacency(graph)
    is_edge = np.arange(len(pairs)) < len(pairs) / 2
    evaluation = gj.evaluate(result)
    for name, scores in (("common_neighbors", matrix @ matrix), ("popularity", np.outer(matrix.sum(0), matrix.sum(0)))):
        close(evaluation[name]["roc_auc"], metrics.roc_auc_score(is_edge, scores[tuple(pairs.T)]))
    assert evaluation["chance"]["roc_auc"] == 0.5 and evaluation["graph_blind"]
    assert {"majority", "graph_blind"} < gj.evaluate(gj.train(GRAPHS, folds=1, **QUICK)).keys()


def test_a_file_of_the_users_own_is_reported_with_baselines(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(gj, "cache_compilations", lambda: None)
    np.savez(tmp_path / "own.npz", edge_index=[NODES.graph.senders, NODES.graph.receivers], y=NODES.labels)
    assert main(f"train --dataset {tmp_path}/own.npz --epochs 2 --hidden 4".split()) == 0
    assert "label propagation" in capsys.readouterr().out


@pytest.mark.thorough
@pytest.mark.parametrize(("positive", "number"), [(None, 0), ("fraud", 0), ("legit", 1)])
def test_the_positive_class_is_the_rare_one_unless_it_is_named(positive, number):
    data = gj.Dataset(NODES.graph, np.minimum(NODES.labels, 1), classes=("fraud", "legit"))
    result = gj.train(data, metric="average_precision", positive=positive, **QUICK)
    test = data.split.test
    chances = jax.nn.softmax(result.best.outputs[test])[:, number]
    close(result.test.mean, metrics.average_precision_score(data.labels[test] == number, chances))
    close(gj.evaluate(result)["majority"]["average_precision"], np.mean(data.labels[test] == number))
    assert result.settings.positive == data.classes[number]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("data", "options", "by_layers"),
    [
        (NODES, {"layers": 3, "norm": "batch", "residual": True}, True),
        (SPARSE, {"model": "gat", "heads": 2}, True),
        (NUMBERS, {"model": "cheb"}, False),
    ],
)
def test_a_few_nodes_get_the_answer_that_all_get(data, options, by_layers):
    model = gj.TrainedModel.of(gj.train(data, **QUICK, **options))
    whole = pandas.DataFrame(model.predict(data).table())
    loaded = pickle.loads(pickle.dumps(model)).load_graph(data)
    assert model.evaluator.can_go_by_layers == by_layers
    for nodes in ([70, 3, 70], [89]):
        some = loaded.predict(nodes)
        pandas.testing.assert_frame_equal(
            pandas.DataFrame(some.table()), whole.iloc[nodes].reset_index(drop=True), atol=1e-5
        )
        close(some.embeddings, model.predict(data).embeddings[nodes])
    with pytest.raises(gj.InputError, match="no node '90'"):
        model.predict(data, only=[90])


EDGES = pandas.DataFrame({"source": NODES.graph.senders, "target": NODES.graph.receivers})
ROWS = pandas.DataFrame({"id": range(90), "x": np.sign(NODES.graph.nodes[:, 0]) + NODES.labels, "kind": NODES.labels})


@pytest.mark.thorough
@pytest.mark.parametrize("options", [{"model": "ordered", "neighbors": 2}, {"model": "sage", "aggregator": "lstm"}])
def test_the_order_of_the_rows_changes_no_prediction(options, tmp_path):
    trained, asked = (ROWS.sample(frac=1, random_state=seed) for seed in range(2))
    result = gj.train(gj.read_tables(EDGES, trained, label="kind", numeric="x"), **QUICK, **options)
    gj.save(result, tmp_path)
    prediction = gj.load_model(tmp_path).predict(EDGES[::-1], asked)
    close(
        prediction.probabilities[np.argsort(asked.id)],
        jax.nn.softmax(result.best.outputs)[np.argsort(trained.id).values],
    )


@pytest.mark.thorough
def test_edge_features_from_a_table_need_a_model_that_reads_them():
    data = gj.read_tables(EDGES.assign(length=EDGES.source % 3), ROWS, label="kind", edge_features="length")
    with pytest.raises(gj.InputError, match="reads no edge features"):
        gj.train(data, model="sage")
    assert gj.TrainedModel.of(gj.train(data, **QUICK)).edge_width == 2


def test_a_spreadsheet_of_nodes_is_refused_by_its_name(tmp_path):
    (tmp_path / "nodes.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(gj.InputError, match="is a spreadsheet"):
        gj.read_tables(EDGES, tmp_path / "nodes.xlsx", label="kind")
