"""Edge features and integer codes, from building a graph to a saved model, and the layers that are made for them."""

import gzip
import shutil

import jax
import networkx
import numpy as np
import pytest
from graphs import close, normal, random_graph
from released import NODES
from test_agreement import check_agreement

import gcn_jax as gj
from gcn_jax.nn.categories import one_hot_columns

PLAIN = random_graph(0, 9, 30, weighted=False)
S, R = PLAIN.senders, PLAIN.receivers
X, E = normal(9, 4), normal(30, 2, seed=1)
GRAPH = gj.from_edges(S, R, nodes=X, edge_features=E)


def by_receiver(reduce, messages):
    return np.stack([reduce(messages[i == R], axis=0) if i in R else 0 * messages[0] for i in range(9)])


def gcn(p):
    into, out_of = np.bincount(R, minlength=9), np.bincount(S, minlength=9)
    lacks_loop = ~np.isin(range(9), S[S == R])
    into, out_of, h = into + lacks_loop, out_of + lacks_loop, X @ p["kernel"] + p["bias"]
    messages = np.maximum(h[S] + E @ p["edge_kernel"], 0) / np.sqrt(into[R] * out_of[S])[:, None]
    return by_receiver(np.sum, messages) + np.maximum(h, 0) * (lacks_loop / np.sqrt(into * out_of))[:, None]


def gine(p):
    total = X + by_receiver(np.sum, np.maximum(X[S] + E @ p["edge_kernel"], 0))
    return np.maximum(total @ p["kernel"] + p["bias"], 0) @ p["output"]["kernel"] + p["output"]["bias"]


def gated(p):
    scores = X[S] @ p["sender_kernel"] + X[R] @ p["receiver_kernel"] + E @ p["edge_kernel"] + p["gate_bias"]
    gates = 1 / (1 + np.exp(-scores))
    mean = by_receiver(np.sum, gates * (X[S] @ p["value_kernel"])) / (by_receiver(np.sum, gates) + 1e-6)
    return X @ p["self_kernel"] + mean + p["bias"]


def pna(p):
    messages = X[S] @ p["sender_kernel"] + X[R] @ p["receiver_kernel"] + E @ p["edge_kernel"] + p["message_bias"]
    joined = np.hstack([by_receiver(reduce, messages) for reduce in (np.mean, np.min, np.max, np.std)])
    scale = np.log1p(np.maximum(np.bincount(R, minlength=9), 1))[:, None]
    scaled = np.hstack([joined, joined * scale, joined / scale])
    return X @ p["self_kernel"] + scaled @ p["kernel"].reshape(-1, 3) + p["bias"]


def edge_conv(p):
    hidden = np.maximum(X[R] @ p["self_kernel"] + (X[S] - X[R]) @ p["offset_kernel"] + p["hidden_bias"], 0)
    return by_receiver(np.max, hidden @ p["kernel"] + p["bias"])


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (gj.nn.GCNConv(3, use_edge_features=True), gcn),
        (gj.nn.GINEConv(3), gine),
        (gj.nn.GatedGCNConv(3), gated),
        (gj.nn.PNAConv(3), pna),
        (gj.nn.EdgeConv(3), edge_conv),
    ],
)
def test_layers_follow_their_formulas(layer, formula):
    shapes = jax.eval_shape(layer.init, jax.random.key(0), GRAPH, X)["params"]
    params = jax.tree.map_with_path(lambda path, one: normal(*one.shape, seed=len(str(path))), shapes)
    close(layer.apply({"params": params}, GRAPH, X), formula(params), 1e-3)


def test_builders_take_edge_features():
    assert gj.from_edge_index(np.stack([S, R]), X, edge_attr=np.arange(30)).edges.shape == (30, 1)
    close(gj.batch([GRAPH, GRAPH]).edges, np.vstack([E, E]))
    kept = gj.functional.drop_edges(jax.random.key(0), GRAPH, 0.5)
    assert 0 < kept.pattern.size < 30
    close(kept.edge_features, E[kept.edge_ids])
    for arguments in ({"edge_features": E[1:]}, {"edge_features": E, "weights": E[:, 0]}):
        with pytest.raises(gj.InputError, match="edge features"):
            gj.from_edges(S, R, **arguments)


def told_by_edges():
    """A node's class is the kind of the edges that reach it, and nothing else tells."""
    graph = NODES.graph
    codes = np.stack([NODES.labels[graph.receivers], np.arange(len(graph.senders)) % 2], axis=1)
    shuffled = np.random.default_rng(0).permutation(graph.senders)
    return gj.Dataset(
        gj.from_edges(shuffled, graph.receivers, nodes=1 + normal(90, 2) / 9, edge_features=codes), NODES.labels
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {"model": "gcn", "edge_dropout": 0.2},
        {"model": "gin", "fanout": "3", "batch_size": 30},
        pytest.param({"model": "pna"}, marks=pytest.mark.thorough),
        pytest.param({"model": "gcn", "fanout": "3", "batch_size": 30}, marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_a_model_learns_from_edge_codes_and_is_saved(options):
    result = gj.train(told_by_edges(), epochs=60, dropout=0.0, hidden=16, **options)
    assert result.settings.edge_categories == "3,2" and result.test.mean > 0.85
    check_agreement(result, None)


@pytest.mark.thorough
def test_gated_gcn_reads_edge_codes():
    result = gj.train(told_by_edges(), model="gated_gcn", epochs=2, hidden=4)
    assert result.best.variables["params"]["layer_0"]["edge_kernel"].shape == (5, 4)
    check_agreement(result, None)


@pytest.mark.thorough
@pytest.mark.parametrize("model", ["gat", "gatv2"])
def test_attention_reads_edge_features_unless_told_not_to(model):
    results = [gj.train(told_by_edges(), model=model, epochs=2, use_edge_features=uses) for uses in (None, False)]
    assert ["edge_kernel" in result.best.variables["params"]["layer_0"] for result in results] == [True, False]
    for result in results:
        check_agreement(result, None)


def test_one_hot_columns_times_a_weight_are_a_sum_of_embeddings():
    codes, tables = np.array([[0, 2], [1, 0], [5, 1]]), normal(5, 4)
    expected = [tables[0] + tables[4], tables[1] + tables[2], tables[3]]  # The code 5 is new.
    close(one_hot_columns(codes, "2,3") @ tables, np.array(expected))


def test_subgraphs():
    part = gj.subgraph(GRAPH, [7, 2, 4, 0])
    inside = np.isin(S, [7, 2, 4, 0]) & np.isin(R, [7, 2, 4, 0])
    assert np.array_equal(part.node_ids[part.graph.senders], S[inside])
    assert np.array_equal(part.node_ids[part.graph.receivers], R[inside])
    close([part.graph.nodes, part.graph.edges], [X[[7, 2, 4, 0]], E[inside]])
    sparse = random_graph(1, 40, 70, weighted=False)
    for hops in range(4):
        around = networkx.ego_graph(gj.to_networkx(sparse).reverse(), 3, hops)
        found = gj.k_hop_subgraph(sparse, 3, hops)
        assert found.node_ids[0] == 3 and sorted(found.node_ids) == sorted(around)
        assert len(found.edge_ids) == around.number_of_edges()
    for nodes in ([1, 1], [9], [0.5]):
        with pytest.raises(gj.InputError, match="distinct"):
            gj.subgraph(GRAPH, nodes)


def test_a_virtual_node_joins_only_its_own_graph():
    graph = gj.add_virtual_node(gj.batch([GRAPH, GRAPH]))
    gj.check_graph(graph)
    one = np.pad(gj.adjacency(PLAIN).to_dense(), (0, 1), constant_values=1) * (1 - np.diag(np.arange(10) == 9))
    close(gj.adjacency(graph, weights=False).to_dense(), np.kron(np.eye(2), one))
    close([graph.nodes[10:], graph.edges[48:78]], [np.pad(X, ((0, 1), (0, 0))), E])


def test_positional_encodings_are_those_of_each_graph(monkeypatch):
    monkeypatch.setattr("gcn_jax.spectral.encodings.WALKED_ELEMENTS", 40)
    parts = [gj.to_undirected(random_graph(2, 9, 20)), gj.to_undirected(gj.from_edges([0], [1], weights=[2.0]))]
    graph = gj.batch([part._replace(nodes=None) for part in parts])
    matrix = gj.to_scipy(graph).toarray()
    walk = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-9)
    returns = np.stack([np.diag(np.linalg.matrix_power(walk, step)) for step in (1, 2, 3)], axis=1)
    close(gj.spectral.random_walk_encoding(graph, 3), returns)
    found = gj.spectral.laplacian_encoding(graph, 3)
    close(found[:9], gj.spectral.fourier_basis(gj.laplacian(parts[0], unit_diagonal=True), 4).eigenvectors[:, 1:], 1e-3)
    close(np.abs(found[9:]), np.array([[0.5**0.5, 0, 0]] * 2))


LARGE_NUMBERS = gzip.compress(b"9999999999\n" * 12)


def write_molecules(folder, labels):
    """Twelve paths of three atoms."""
    tables = {
        "raw/num-node-list": ["3"] * 12,
        "raw/num-edge-list": ["2"] * 12,
        "raw/edge": ["0,1", "1,2"] * 12,
        "raw/node-feat": [f"{atom % 5},{atom % 2}" for atom in range(36)],
        "raw/edge-feat": [f"{bond % 3},0" for bond in range(24)],
        "raw/graph-label": labels,
        "split/scaffold/train": range(6),
        "split/scaffold/valid": range(6, 9),
        "split/scaffold/test": range(9, 12),
    }
    for name, rows in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress("".join(f"{row}\n" for row in rows).encode()))
    return folder


@pytest.mark.parametrize(
    ("labels", "task", "metric", "first"),
    [
        (["", "1", "0"] * 4, "classification", "roc_auc", [-1, 1, 0]),
        (["1,", ",0", "0,1"] * 4, "multilabel", "roc_auc", [[1, -1], [-1, 0], [0, 1]]),
        (["2", "1", "0"] * 4, "classification", "accuracy", [2, 1, 0]),
        (["2,", "1,", "0,"] * 4, "classification", "accuracy", [2, 1, 0]),
        (["-0.5", "nan", "3"] * 4, "regression", "rmse", [[-0.5], [np.nan], [3]]),
    ],
)
def test_ogb_graphs_bring_their_task_metric_and_split(tmp_path, labels, task, metric, first):
    folder = write_molecules(tmp_path / "molecules", labels)
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "molecules")
    for data in map(gj.datasets.load, (folder, archive)):
        assert (len(data), data.task, data.metric, data.num_splits) == (12, task, metric, 1)
        np.testing.assert_array_equal(data.labels[:3], first)
        assert set(data.split.test) <= {9, 10, 11} and len(data.split.test) >= 2
    last = data[-1]
    assert (last.senders.tolist(), last.receivers.tolist()) == ([0, 1, 1, 2], [1, 0, 2, 1])
    assert last.edges[:, 0].tolist() == [1, 1, 2, 2] and last.nodes.tolist() == [[3, 1], [4, 0], [0, 1]]
    assert len(data[2:5]) == 3 and len(list(data)) == 12
    np.testing.assert_array_equal(gj.batch(data[[2, 0]]).globals, data.labels[[2, 0]])


@pytest.mark.parametrize(
    "name", ["raw/edge", "raw/node-feat", "raw/graph-label", "raw/num-node-list", "split/scaffold/test"]
)
@pytest.mark.parametrize(
    "content",
    [b"junk", gzip.compress(b""), gzip.compress(b"99,x\n"), LARGE_NUMBERS],
    ids=range(4),
)
def test_a_damaged_ogb_file_is_refused(tmp_path, name, content):
    folder = write_molecules(tmp_path, ["0", "1"] * 6)
    (folder / f"{name}.csv.gz").write_bytes(content)
    if name == "raw/graph-label" and content == LARGE_NUMBERS:  # Large numbers are targets like any others.
        assert gj.datasets.load(folder).task == "regression"
        return
    with pytest.raises(gj.InputError):
        gj.datasets.load(folder)


@pytest.mark.thorough
def test_molecules_train_with_embeddings_and_predict_from_their_folder(tmp_path):
    folder = write_molecules(tmp_path / "molecules", ["1,", ",0", "0,1", "1,0"] * 3)
    result = gj.train(folder, epochs=3, layers=2, hidden=8, virtual_node=True, metric="micro_f1")
    assert (result.settings.node_categories, result.settings.edge_categories) == ("5,2", "3,1")
    data = result.plan.data
    close(result.best.outputs, jax.jit(result.model.apply)(result.best.variables, data.graph, data.graph.nodes), 1e-3)
    close(gj.TrainedModel.of(result).predict(folder).probabilities, jax.nn.sigmoid(result.best.outputs), 1e-3)


@pytest.mark.parametrize(
    ("name", "sizes"), [("molbace", (1513, 51577, 111536)), ("ogbg-molesol", (1128, 14991, 30856))]
)
def test_molecules_go_by_name(data_folder, name, sizes):
    data = gj.datasets.load(name)
    assert (len(data), len(data.graph.nodes), len(data.graph.edges)) == sizes
