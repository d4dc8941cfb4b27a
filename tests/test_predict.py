import csv
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas
import pytest
import safetensors.numpy
from graphs import NODE_MODELS
from sklearn import metrics

import gcn_jax as gj
from gcn_jax.cli import main
from gcn_jax.experiment.planning import make_plan
from gcn_jax.experiment.settings import Settings
from gcn_jax.predict.model_file import write_model
from gcn_jax.storage.checkpoint import read_checkpoint, write_checkpoint
from gcn_jax.training import Run

DATA = gj.datasets.block_model(40, classes=3, degree=4, features=5, signal=2)
ONE_WAY = dataclasses.replace(
    DATA, graph=gj.from_edges(*np.random.default_rng(0).integers(40, size=(2, 90)), nodes=DATA.graph.nodes)
)


def untrained(data, **settings):
    """A result with random weights, and its model's own logits on the bare graph. Training would only cost time."""
    plan, rng = make_plan(data, Settings(), settings), np.random.default_rng(0)
    whole = plan.model.prepare(data.graph) if hasattr(plan.model, "prepare") else gj.normalized_adjacency(data.graph)
    x = data.graph.nodes
    shapes = jax.eval_shape(lambda: plan.model.init(jax.random.key(0), whole, x))
    # Transposed, so that the arrays do not lie in C order.
    variables = jax.tree.map(lambda leaf: rng.uniform(0.01, 0.3, leaf.shape[::-1]).astype(np.float32).T, shapes)
    logits = np.asarray(jax.jit(plan.model.apply)(variables, whole, x))
    return gj.Result(plan, [Run(0, False, 1, 1, 0.0, 0.0, {}, 0.0, variables, logits)])


def reloaded(result, tmp_path, **options):
    write_model(gj.TrainedModel.of(result), tmp_path / "model.safetensors")
    return gj.load_model(tmp_path, **options)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "settings",
    [*({"model": name} for name in NODE_MODELS), {"norm": "batch", "edge_dropout": 0.2}, {"both_directions": True}],
    ids=str,
)
def test_every_model_saves_and_loads(settings, tmp_path):
    data = ONE_WAY if "both_directions" in settings else DATA
    result = untrained(data, **settings)
    prediction = reloaded(result, tmp_path).predict(data.graph)
    np.testing.assert_allclose(prediction.probabilities, jax.nn.softmax(result.best.outputs), atol=1e-4)


def test_a_reloaded_gcn_gives_a_grown_graph_its_values(tmp_path):
    path = gj.to_undirected(gj.from_edges([0, 1], [1, 2], nodes=[[1.0], [2], [4]]))
    result = untrained(gj.Dataset(path, [0, 1, 0]), hidden=1, bias=False)
    result.best.variables = jax.tree.map(np.ones_like, result.best.variables)
    grown = gj.to_undirected(gj.from_edges([0, 1, 2], [1, 2, 3], nodes=[[1.0], [2], [4], [8]]))
    embeddings = reloaded(result, tmp_path).predict(grown).embeddings
    np.testing.assert_allclose(embeddings[:, 0], [1.3165, 2.4082, 5.266, 5.633], 1e-4)


@pytest.mark.parametrize("share", [1, 0.05], ids=["dense", "sparse"])
def test_snapshots_share_one_compilation(share, caplog):
    model, rng = gj.TrainedModel.of(untrained(DATA)), np.random.default_rng(0)
    for count in (100, 131, 187):
        x = (rng.normal(size=(count, 5)) * (rng.random((count, 5)) < share)).astype(np.float32)
        graph = gj.from_edges(*rng.integers(count, size=(2, 3 * count)), nodes=x)
        matrix = gj.to_scipy(graph).toarray().T
        matrix += np.diag(matrix.diagonal() == 0)
        matrix /= np.sqrt(np.outer(matrix.sum(axis=1), matrix.sum(axis=0)))
        first = jax.device_get(model.variables)["params"]["layer_0"]
        expected = np.maximum(matrix @ x @ first["kernel"] + first["bias"], 0)
        with jax.log_compiles(count > 100):
            np.testing.assert_allclose(model.predict(graph).embeddings, expected, atol=1e-5)
    assert not caplog.records


@pytest.mark.thorough
def test_attention_adds_up_to_one_in_each_direction():
    model = gj.TrainedModel.of(untrained(ONE_WAY, model="gat", heads=2, both_directions=True))
    table = pandas.DataFrame(model.predict(ONE_WAY, attention=True).table("attention"))
    listed = {*zip(ONE_WAY.graph.senders, ONE_WAY.graph.receivers, strict=True), *((node, node) for node in range(40))}
    assert set(zip(table.source.astype(int), table.target.astype(int), strict=True)) == listed
    for end, column in (("target", "layer_0_head_1"), ("source", "reverse_layer_1_head_0")):
        np.testing.assert_allclose(table.groupby(end)[column].sum(), np.ones(40), 1e-5)
    with pytest.raises(gj.InputError, match="no attention"):
        gj.TrainedModel.of(untrained(DATA)).predict(DATA, attention=True)


def test_both_directions_is_the_mean_of_two_convolutions():
    star, x = gj.from_edges([0, 0], [1, 2]), np.array([[1.0], [2], [4]])
    weights = {"layer_0": {"kernel": np.full((1, 1), 2.0)}, "reverse_layer_0": {"kernel": np.full((1, 1), 20.0)}}
    model = gj.nn.GCN(1, layers=1, bias=False, normalization=None, self_loops="keep", both_directions=True)
    assert model.apply({"params": weights}, star, x).ravel().tolist() == [60, 1, 1]
    for settings, message in [({}, "undirected"), ({"model": "appnp"}, "no effect on the model appnp")]:
        with pytest.raises(gj.InputError, match=message):
            gj.train(DATA, both_directions=True, **settings)


@pytest.mark.thorough
def test_both_directions_learns_what_only_outgoing_edges_tell():
    rng = np.random.default_rng(0)
    marks, cited = rng.integers(2, size=200), rng.integers(100, 200, 100)
    graph = gj.from_edges(np.arange(100), cited, nodes=np.eye(2)[marks])
    data = gj.Dataset(graph, np.concatenate([marks[cited], np.full(100, -1)]))
    assert gj.train(data, both_directions=True, edge_dropout=0.1, epochs=60).test.mean > 0.9
    assert make_plan(data, Settings(), {}).settings.both_directions is None


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "ignore", "why"), [("gcn", "x", "Without features"), ("spline", (), "Fourier basis")])
def test_a_model_of_one_graph_takes_it_in_any_order_and_says_why_no_other(name, ignore, why, tmp_path):
    nodes = pandas.DataFrame({"id": range(40), "x": DATA.graph.nodes[:, 0], "kind": DATA.labels})
    edges = pandas.DataFrame({"source": DATA.graph.senders, "target": DATA.graph.receivers})
    result = untrained(gj.read_tables(edges, nodes, label="kind", ignore=ignore), model=name)
    model, shuffled = reloaded(result, tmp_path), nodes.sample(frac=1, random_state=0)
    expected = jax.nn.softmax(result.best.outputs[shuffled.id])
    np.testing.assert_allclose(model.predict(edges, shuffled).probabilities, expected, atol=1e-5)
    with pytest.raises(gj.InputError, match=f"the node '40' is new.*{why}"):
        model.predict(edges, pandas.concat([nodes, nodes[:1].assign(id=40)]))
    with pytest.raises(gj.InputError, match="other edges"):
        model.predict(edges[:20], nodes)


def test_a_users_own_model_is_handed_in_again(tmp_path):
    class Own(gj.nn.GCN):
        activation = "tanh"

    result = untrained(DATA, model=Own, hidden=3)
    with pytest.raises(gj.InputError, match="your own Own"):
        reloaded(result, tmp_path)
    prediction = gj.load_model(tmp_path, model=Own).predict(DATA)
    np.testing.assert_allclose(prediction.probabilities, jax.nn.softmax(result.best.outputs), atol=1e-5)


def test_a_bad_checkpoint_is_named(tmp_path):
    reloaded(untrained(DATA), tmp_path)
    path = tmp_path / "model.safetensors"
    whole, (record, arrays) = path.read_bytes(), read_checkpoint(path)
    for spoil, message in [
        (lambda: path.write_bytes(whole[:-9]), "truncated"),
        (lambda: path.write_bytes(whole.replace(b'"format":"1"', b'"format":"2"')), "has format 2.*upgrade"),
        (lambda: safetensors.numpy.save_file({"w": np.ones(2)}, path), "not a model of gcn_jax"),
        (lambda: write_checkpoint(path, record | {"settings": {"task": "other"}}, arrays), "newer gcn_jax"),
        (lambda: write_checkpoint(path, record | {"width": 6}, arrays), r"layer_0/kernel has shape \(5, 64\)"),
    ]:
        spoil()
        with pytest.raises(gj.InputError, match=f"model.safetensors .*{message}"):
            gj.load_model(tmp_path)


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    """A fifth of the nodes are of the class =rare, as tables, a result and its folder."""
    blocks, folder = gj.datasets.block_model(400, features=3, signal=1.5), tmp_path_factory.mktemp("rare")
    ids = np.array(["=1+1", "007", "-5", 'a,"b"', *(f"n{node}" for node in range(4, 400))])
    nodes = pandas.DataFrame(blocks.graph.nodes * 100 + 7, columns=["a", "b", "c"])
    nodes = nodes.assign(id=ids, town=np.resize(["x", "y"], 400), kind=np.where(blocks.labels, "0", "=rare"))
    edges = pandas.DataFrame({"source": ids[blocks.graph.senders], "target": ids[blocks.graph.receivers], "weight": 2})
    for name, frame in (("edges", edges), ("nodes", nodes)):
        frame.to_csv(folder / f"{name}.csv", index=False)
    result = gj.train(gj.read_tables(folder / "edges.csv", folder / "nodes.csv", label="kind"), epochs=40)
    gj.save(result, folder / "out")
    return edges, nodes, result, folder


@pytest.mark.thorough
def test_scores_and_the_threshold_agree_with_scikit_learn(rare):
    _, _, result, folder = rare
    data, saved = result.plan.data, json.loads((folder / "out/result.json").read_text())["evaluation"]
    (_, validation, test), chance = data.split, np.asarray(jax.nn.softmax(result.best.outputs))[:, 1]
    assert (result.metric, result.settings.stopping) == ("roc_auc", "metric")
    assert saved["model"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(data.labels[test], chance[test]), abs=1e-5)
    for name, predicted in (("model", result.predictions[test]), ("majority", np.zeros(len(test), int))):
        ours = [[one[key] for one in saved[name]["classes"]] for key in ("precision", "recall", "f1", "support")]
        np.testing.assert_allclose(
            ours, metrics.precision_recall_fscore_support(data.labels[test], predicted, zero_division=0)
        )
    assert saved["graph_blind"]["roc_auc"] == gj.train(data, model="mlp", epochs=40).test.mean
    cuts = [saved["threshold"], *chance[validation]]
    f1 = [metrics.f1_score(data.labels[validation], chance[validation] > cut, average="macro") for cut in cuts]
    assert f1[0] == pytest.approx(max(f1))


@pytest.mark.thorough
def test_a_new_process_predicts_the_same_and_text_stays_text(rare):
    _, _, result, folder = rare
    flags = ["predict", "out", "--edges", "edges.csv", "--nodes", "nodes.csv", "--out", "again.csv"]
    subprocess.run([sys.executable, "-m", "gcn_jax.cli", *flags, "--embeddings", "e.csv"], cwd=folder, check=True)
    saved = pandas.read_csv(folder / "out/predictions.csv", dtype=str)
    assert pandas.read_csv(folder / "again.csv", dtype=str).equals(saved.drop(columns=["split", "label"]))
    data = result.plan.data
    assert list(saved.label) == [["0", "'=rare"][label] for label in data.labels]
    assert all(set(saved.split[nodes]) == {part} for part, nodes in data.split._asdict().items())
    header, *rows = csv.reader((folder / "again.csv").read_text().splitlines())
    assert header == ["id", "prediction", "p_0", "p_=rare"]
    assert [row[0] for row in rows[:4]] == ["'=1+1", "007", "-5", 'a,"b"']
    assert [row[1] for row in rows] == [["0", "'=rare"][label] for label in result.predictions]
    np.testing.assert_allclose(np.array(rows)[:, 2:].astype(float), jax.nn.softmax(result.best.outputs), atol=1e-5)
    np.testing.assert_allclose(pandas.read_csv(folder / "e.csv").iloc[:, 1:], result.embeddings(), atol=1e-5)


def test_the_command_says_what_it_read_and_gives_the_python_result(rare, monkeypatch, capsys):
    _, _, result, folder = rare
    monkeypatch.chdir(folder)
    monkeypatch.setattr(gj, "cache_compilations", lambda: None)
    assert main(["train", "--edges=edges.csv", "--nodes=nodes.csv", "--label=kind", "--epochs=40"]) == 0
    out, err = capsys.readouterr()
    assert f"test        {result.test}" in out
    assert "'=rare' is predicted above" in out
    assert all(note in err for note in ("nodes.csv: 400 rows, id 'id'", "listed both ways", "features: 'town'"))
    assert main(["predict", "out", "--edges=edges.csv", "--nodes=nodes.csv", "--out=nodes.csv", "--overwrite"]) == 2
    assert "also an input" in capsys.readouterr().err


def test_columns_match_by_name_and_nothing_is_fitted_again(rare):
    edges, nodes, result, folder = rare
    model = gj.load_model(folder / "out")
    stray = nodes[:1].assign(id="new", a=1e6, town="z")
    grown = pandas.concat([nodes, stray]).drop(columns="kind").iloc[:, ::-1].rename(columns=str.upper)
    prediction = model.predict(edges, grown)
    np.testing.assert_allclose(prediction.probabilities[:400], jax.nn.softmax(result.best.outputs), atol=1e-5)
    assert "1 values of 'town'" in prediction.notes[-1]
    for inputs, message in [
        ((edges, nodes.drop(columns="b")), "no column 'b'.*trained with it"),
        ((edges.drop(columns="weight"), nodes), "--weight none"),
        ((edges,), "pass --nodes"),
        ((gj.from_tables(edges, nodes, ignore="kind"),), "not scaled and encoded as the model's"),
    ]:
        with pytest.raises(gj.InputError, match=message):
            model.predict(*inputs)


def test_an_earlier_result_survives_a_refusal_and_a_failed_write(rare, monkeypatch):
    edges, nodes, result, folder = rare
    before = {path.name: path.stat().st_ino for path in (folder / "out").iterdir()}
    with pytest.raises(gj.InputError, match="--overwrite"):
        gj.save(result, folder / "out")
    with pytest.raises(gj.InputError, match="--overwrite"):
        gj.load_model(folder / "out").predict(edges, nodes).save(folder / "out/predictions.csv")
    monkeypatch.setattr(gj.TrainedModel, "predict", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gj.save(result, folder / "out", overwrite=True)
    assert {path.name: path.stat().st_ino for path in (folder / "out").iterdir()} == before
    assert len(before) == 5


def test_a_checkpoint_of_format_1_still_gives_what_it_gave_when_it_was_saved():
    model = gj.load_model(Path(__file__).parent / "stored/format_1.safetensors")
    nodes = {"id": list("abcdef"), "age": [21, 25, None, 60, 64, 58], "town": list("xxyxyy")}
    prediction = model.predict({"source": list("abcde"), "target": list("bcdef")}, nodes)
    np.testing.assert_allclose(
        prediction.probabilities[:, 1], [0.56621, 0.55152, 0.50097, 0.48449, 0.48357, 0.48369], atol=1e-4
    )
