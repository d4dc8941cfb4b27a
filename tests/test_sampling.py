"""Sampled, inductive and resumed training, and data on disk."""

import collections
import itertools

import jax
import numpy as np
import pytest
import scipy.stats
from graphs import close, normal, random_graph, without_accelerator

import gcn_jax as gj
from gcn_jax import memory as host_memory
from gcn_jax.cli import main
from gcn_jax.experiment import execution, memory
from gcn_jax.experiment.assembly import loaders_for
from gcn_jax.experiment.planning import make_plan
from gcn_jax.sampling import layerwise
from gcn_jax.tasks.unsupervised import walk_loss
from gcn_jax.training.checkpoints import Checkpoints

DATA = gj.datasets.block_model(200, classes=3, degree=6, features=8, skew=0.5)
SAMPLED = {"model": "sage", "fanout": "3,2", "batch_size": 32, "epochs": 4, "hidden": 8}


@pytest.mark.parametrize("self_loops", ["fill", "add", "keep", "remove"])
@pytest.mark.parametrize("normalization", ["symmetric", "random_walk", None])
def test_with_all_neighbours_a_block_is_rows_of_the_operator(normalization, self_loops):
    graph, options = random_graph(0, 12, 40), {"normalization": normalization, "self_loops": self_loops}
    (block,), nodes = gj.NeighborSampler(graph, [-1], 4, **options).sample([7, 2, 9])
    whole = np.asarray(gj.normalized_adjacency(graph, **options).to_dense())[[7, 2, 9]]
    x, cotangent = normal(12, 2), np.pad(normal(3, 2), ((0, 1), (0, 0)))
    close((block @ x[block.node_ids])[:3], whole @ x)
    close((block.T @ cotangent)[: len(nodes)], (whole.T @ cotangent[:3])[nodes])


def test_every_subset_of_neighbours_is_as_likely_and_nodes_draw_independently():
    graph = gj.from_edges([2, 3, 4, 5, 6] * 2, [0] * 5 + [1] * 5)
    sampler, counts = gj.NeighborSampler(graph, [2], 2, normalization=None, self_loops="keep"), collections.Counter()
    for seed in range(3000):
        (block,), _ = sampler.sample([0, 1], seed)
        counts[tuple(map(frozenset, block.node_ids[block.senders].reshape(2, 2)))] += 1
    assert len(counts) == 100 and all(len(drawn) == 2 for pair in counts for drawn in pair)
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.001
    close(block.values, [2.5] * 4)


def test_samples_are_seeded_and_share_their_shapes():
    sampler = gj.NeighborSampler(DATA.graph, [3, 2], 8)
    first, again, other = (
        sampler.sample(targets, seed).blocks for targets, seed in (([1, 5], 0), ([1, 5], 0), (range(8), 1))
    )
    close(first, again, 0)
    assert jax.tree.map(np.shape, jax.tree.leaves(first)) == jax.tree.map(np.shape, jax.tree.leaves(other))
    for targets in ([1, 1], [200], [-1], range(9), [0.5]):
        with pytest.raises(gj.InputError, match="distinct nodes"):
            sampler.sample(targets)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {"model": "gcn", "residual": True, "layers": 3, "norm": "layer"},
        {"model": "sage", "aggregator": "gcn"},
        {"model": "sage"},
        {"model": "gat"},
    ],
)
def test_unlimited_fanout_in_one_batch_is_full_batch_training(options, monkeypatch):
    monkeypatch.setattr(layerwise, "CHUNK_ENTRIES", 256)
    options = options | {"hidden": 4, "epochs": 5, "input_dropout": 0.0, "dropout": 0.0}
    full, sampled = gj.train(DATA, **options), gj.train(DATA, fanout="all", **options)
    close([sampled.best.curves, sampled.best.outputs], [full.best.curves, full.best.outputs], 1e-3)
    close(sampled.embeddings(), full.embeddings(), 1e-3)


@pytest.mark.thorough
def test_sparse_features_and_a_saved_model(tmp_path):
    data = gj.Dataset(DATA.graph._replace(nodes=np.float32(normal(200, 30) > 1.5)), DATA.labels)
    result = gj.train(data, normalize_features=True, **SAMPLED)
    x = data.graph.nodes / np.maximum(data.graph.nodes.sum(1, keepdims=True), 1)
    close(result.best.outputs, result.model.apply(result.best.variables, data.graph, x))
    gj.save(result, tmp_path)
    close(gj.load_model(tmp_path).predict(data).probabilities, jax.nn.softmax(result.best.outputs))


@pytest.mark.thorough
@pytest.mark.parametrize("options", [SAMPLED, {"epochs": 4, "norm": "batch", "hidden": 8}])
def test_inductive_training_never_sees_the_later_nodes(options):
    def run(*parts):
        x = DATA.graph.nodes.copy()
        x[np.concatenate([np.zeros(0, int), *parts])] += 5
        return gj.train(
            gj.Dataset(DATA.graph._replace(nodes=x), DATA.labels, DATA.splits), inductive=True, **options
        ).best

    plain, other_test, other_both = run(), run(DATA.split.test), run(*DATA.split[1:])
    close([other_test.curves, other_test.validation], [plain.curves, plain.validation], 0)
    close(other_both.curves["train_loss"], plain.curves["train_loss"], 0)
    assert np.all(other_both.curves["validation_loss"] != plain.curves["validation_loss"])
    assert np.any(other_test.outputs != plain.outputs)


@pytest.mark.thorough
@without_accelerator
def test_unsupervised_embeddings_use_no_label_and_serve_a_probe(tmp_path):
    options = {
        "task": "unsupervised",
        "epochs": 15,
        "embedding": 8,
        "hidden": 8,
        "batch_size": 64,
        "learning_rate": 0.01,
    }
    result = gj.train(DATA, **options)
    shuffled = gj.train(gj.Dataset(DATA.graph, DATA.labels[::-1], DATA.splits), **options)
    close(result.embeddings(), shuffled.embeddings(), 0)
    trained, untrained = (gj.train(DATA, **options | {"learning_rate": rate, "seeds": 3}) for rate in (0.01, 0.0))
    assert trained.validation.mean > untrained.validation.mean + 0.1
    assert result.best.curves["train_loss"][-1] < result.best.curves["train_loss"][0]
    close(result.model.apply(result.best.variables, DATA.graph, DATA.graph.nodes), result.best.outputs, 1e-3)
    gj.save(result, tmp_path)
    close(gj.load_model(tmp_path).predict(DATA).probabilities, jax.nn.softmax(result.best.outputs), 1e-3)


def test_walks_and_their_loss():
    loader = loaders_for(make_plan(DATA, gj.Settings(), {"task": "unsupervised", "batch_size": 50})).train
    batch = loader.shard(loader.nodes[:40], 0, [0])
    walks, nodes, z = batch.targets, batch.operators[-1].node_ids, normal(120, 3)
    hops = scipy.sparse.csgraph.shortest_path(gj.to_scipy(DATA.graph), unweighted=True)
    assert 1 < hops[nodes[walks.starts[:40]], nodes[walks.ends[:40]]].max() <= 5
    scores = (z @ z.T)[walks.starts[:40]]
    terms = np.log(jax.nn.sigmoid(np.c_[scores[range(40), walks.ends[:40]], -scores[:, walks.negatives]]))
    close(np.array(walk_loss(z, walks, None, weight=20)), [-terms.sum().item(), 40])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("options", "saves"), [(SAMPLED, 6), ({"epochs": 300, "early_stopping": False, "hidden": 8}, 1)]
)
@without_accelerator
def test_a_killed_run_resumes_to_the_same_bits(options, saves, tmp_path, monkeypatch):
    save, calls = Checkpoints.save, itertools.count(1)

    def save_and_die(*arguments):
        save(*arguments)
        if next(calls) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", save_and_die)
    with pytest.raises(KeyboardInterrupt):
        gj.train(DATA, checkpoint=tmp_path, save_every=0, **options)
    with pytest.raises(gj.InputError, match=r"unfinished run whose learning_rate is 0\.01"):
        gj.train(DATA, checkpoint=tmp_path, learning_rate=0.1, **options)
    resumed, whole = gj.train(DATA, checkpoint=tmp_path, save_every=0, **options).best, gj.train(DATA, **options).best
    close([resumed.curves, resumed.outputs], [whole.curves, whole.outputs], 0)
    if "fanout" in options:  # There is one save a step, so no step ran twice.
        assert next(calls) - 1 == 4 * 4


def test_a_run_that_cannot_fit_is_refused_with_flags_that_do(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10**5)
    monkeypatch.setattr(execution, "loaders_for", None)
    with pytest.raises(gj.InputError, match=r"needs [\d.]+ GB.* --batch-size 16 --fanout 15,10"):
        gj.train(DATA)
    monkeypatch.setattr(execution, "loaders_for", loaders_for)
    assert gj.train(DATA, **SAMPLED).best.epochs == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fanout": "0,5"}, "1 or more"),
        ({"fanout": "5,5", "layers": 3}, "one for each"),
        ({"fanout": "5,5", "model": "cheb"}, "Sampling needs"),
        ({"fanout": "5,5", "model": gj.laplacian}, "Sampling needs"),
        ({"fanout": "5,5", "norm": "batch"}, "Sampling needs"),
        ({"batch_size": 5}, "sample with fanout"),
        ({"devices": 999}, "JAX finds"),
    ],
)
def test_what_cannot_be_sampled_is_refused(options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.train(DATA, **options)


def test_mapped_files_and_scratch_on_disk_give_the_same_run(tmp_path, monkeypatch):
    arrays = {"senders": DATA.graph.senders, "receivers": DATA.graph.receivers, "features": DATA.graph.nodes}
    for name, array in (arrays | {"labels": DATA.labels} | DATA.split._asdict()).items():
        np.save(tmp_path / name, array)
    data, in_memory = gj.datasets.load(tmp_path), gj.train(DATA, **SAMPLED).best
    assert not any(array.flags.writeable for array in (data.graph.nodes, data.graph.senders, data.graph.receivers))
    monkeypatch.setattr(host_memory, "available_bytes", lambda: 64)
    monkeypatch.setattr(host_memory, "SMALL_BYTES", 0)
    monkeypatch.setattr(host_memory, "require", lambda *_: None)
    close(gj.train(data, **SAMPLED).best.outputs, in_memory.outputs, 0)


def ogb_folder(folder, **changes):
    tables = {
        "raw/edge": [[0, 1], [1, 0], [3, 1], [2, 2], [3, 1]],
        "raw/num-node-list": [5],
        "raw/num-edge-list": [5],
        "raw/node-feat": normal(5, 2),
        "raw/node-label": [0, 1, 1, np.nan, 0],
        **{f"split/time/{part}": nodes for part, nodes in (("train", [4, 1]), ("valid", [0]), ("test", [2]))},
    }
    for name, rows in (tables | changes).items():
        (path := folder / f"{name}.csv.gz").parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, rows, "%.9g", ",")
    return folder


@pytest.mark.parametrize("binary", [False, True])
def test_ogb_layout(tmp_path, binary):
    ogb_folder(tmp_path)
    if binary:
        ends = np.loadtxt(tmp_path / "raw/edge.csv.gz", int, delimiter=",").T
        np.savez_compressed(tmp_path / "raw/data", edge_index=ends, num_nodes_list=[5], node_feat=normal(5, 2))
        np.savez(tmp_path / "raw/node-label", node_label=np.c_[[0, 1, 1, np.nan, 0]])
        (tmp_path / "raw/edge.csv.gz").unlink()
    data = gj.datasets.load(tmp_path)
    assert list(zip(data.graph.receivers, data.graph.senders, strict=True)) == [(0, 1), (1, 0), (1, 3), (2, 2), (3, 1)]
    assert [part.tolist() for part in (data.labels, *data.split)] == [[0, 1, 1, -1, 0], [4, 1], [0], [2]]
    close(data.graph.nodes, normal(5, 2), 0)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("raw/edge", [[0, 5]] * 5, "edge.csv.gz must hold pairs of nodes from 0 to 4"),
        ("raw/edge", [[0, 1]], "edge.csv.gz .*has 1 rows"),
        ("raw/node-feat", [[1, 2]], "node-feat.* has 1 rows"),
        ("split/time/test", [1.5], "Cannot read .*test.csv.gz"),
    ],
)
def test_a_broken_ogb_folder_names_the_file_even_if_it_was_read_before(tmp_path, name, rows, message):
    gj.datasets.load(ogb_folder(tmp_path))
    with pytest.raises(gj.InputError, match=message):
        gj.datasets.load(ogb_folder(tmp_path, **{name: rows}))


def test_twitch_keeps_its_graphs_apart(data_folder):
    data = gj.datasets.load("twitch")
    assert list(map(len, data.split)) == [9498 + 4648, 1912, 7126]
    tested = np.isin(np.arange(data.num_nodes), data.split.test)
    assert (
        np.sum(tested[data.graph.senders])
        == np.sum(tested[data.graph.senders] & tested[data.graph.receivers])
        == 2 * 35324
    )


def test_leaving_the_test_set_unscored_still_hides_it():
    options = {"inductive": True, "epochs": 4, "norm": "batch", "hidden": 8}
    close(*(gj.train(data, **options).best.curves for data in (DATA, DATA.without_test())), 0)


@pytest.mark.thorough
def test_when_memory_is_short_a_model_is_still_saved_and_predicts_on_a_folder_without_labels(tmp_path, monkeypatch):
    result = gj.train(DATA, hidden=4, epochs=2)
    monkeypatch.setattr(memory, "available", lambda: 10**4)
    assert gj.save(result, tmp_path / "model")["evaluation"]["graph_blind"] is None
    for name, array in (("senders", DATA.graph.senders), ("receivers", DATA.graph.receivers)):
        np.save(tmp_path / name, array)
    np.save(tmp_path / "features", np.asfortranarray(DATA.graph.nodes))
    assert main(f"predict {tmp_path}/model --dataset {tmp_path} --out {tmp_path}/new.csv".split()) == 0
    close(np.loadtxt(tmp_path / "new.csv", delimiter=",", skiprows=1)[:, 2:], jax.nn.softmax(result.best.outputs))


def test_an_unknown_number_in_an_ogb_folder_stays_unknown(tmp_path):
    assert np.isnan(gj.datasets.load(ogb_folder(tmp_path), task="regression").labels[3])
