import dataclasses
import functools
import hashlib
import http.server
import os
import pickle
import shutil
import socket
import threading
import zipfile

import numpy as np
import pytest
import scipy.sparse
from graphs import PATH, close, dense_adjacency

import gcn_jax as gj
from gcn_jax.datasets import files
from gcn_jax.datasets.formats import planetoid


@pytest.mark.parametrize(
    ("name", "shape", "classes", "edges", "loops", "train", "unlabelled"),
    [
        ("cora", (2708, 1433), 7, 10556, 0, 140, 0),
        ("citeseer", (3327, 3703), 6, 9228, 124, 120, 15),
        ("pubmed", (19717, 500), 3, 88651, 3, 60, 0),
    ],
)
def test_planetoid_has_its_published_counts(data_folder, name, shape, classes, edges, loops, train, unlabelled):
    data = gj.datasets.load(name)
    graph = data.graph
    assert (graph.nodes.shape, data.num_classes, len(graph.senders)) == (shape, classes, edges)
    assert np.sum(graph.senders == graph.receivers) == loops
    assert [len(part) for part in data.split] == [train, 500, 1000]
    assert np.sum(data.labels < 0) == np.sum(~graph.nodes.any(axis=1)) == unlabelled
    # Test rows in the wrong places would leave neighbours' labels unrelated.
    tested = np.isin(graph.senders, data.split.test)
    assert np.mean(data.labels[graph.senders[tested]] == data.labels[graph.receivers[tested]]) > 0.7


@pytest.fixture
def pyg_folder(data_folder, tmp_path, monkeypatch):
    raw = tmp_path / "Cora" / "raw"
    raw.mkdir(parents=True)
    for path in data_folder.glob("planetoid/ind.cora.*"):
        shutil.copyfile(path, raw / path.name)
    monkeypatch.setenv("GCN_JAX_DATA", str(tmp_path))
    return raw


def test_pygs_raw_folder_is_read(pyg_folder):
    assert gj.datasets.load("Cora").num_nodes == 2708


def test_a_truncated_file_is_named(pyg_folder):
    path = pyg_folder / "ind.cora.allx"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(gj.InputError, match=r"ind\.cora\.allx"):
        gj.datasets.load("cora")


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "ind.cora.y").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(gj.InputError, match="mkdir, which is not an array type"):
        planetoid.read(tmp_path, "cora")
    assert not (tmp_path / "made").exists()


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.delenv("GCN_JAX_DATA", raising=False)
    monkeypatch.setenv("GCN_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.txt").write_bytes(b"content")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield files.Source(
            f"http://127.0.0.1:{server.server_port}", "toy", {"a.txt": hashlib.sha256(b"content").hexdigest()}
        )
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_copy_replaced(source, tmp_path):
    path = files.fetch(source) / "a.txt"
    path.write_bytes(b"cont")
    assert (files.fetch(source) / "a.txt").read_bytes() == b"content"
    (tmp_path / "a.txt").unlink()
    assert files.fetch(source) == path.parent


def test_a_wrong_checksum_is_refused_and_not_kept(source, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"other")
    with pytest.raises(gj.InputError, match="checksum is wrong"):
        files.fetch(source)
    assert files.find(source) is None


def test_with_no_network_the_error_says_what_to_put_where(source):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(gj.InputError, match=r"Get a\.txt from .* put them in .*toy.*GCN_JAX_DATA"):
            files.fetch(dataclasses.replace(source, url=f"http://127.0.0.1:{closed.getsockname()[1]}"))


@pytest.mark.parametrize(
    ("path", "nodes", "pairs", "features", "splits"),
    [
        ("npz/cora.npz", 2708, 5278, 1433, 1),
        ("npz/polblogs.npz", 1490, 16715, 0, 1),
        ("heterophilous/minesweeper.npz", 10000, 39402, 7, 10),
        ("anomaly/reddit.npz", 10984, 78516, 64, 1),
    ],
)
def test_real_npz_files(data_folder, path, nodes, pairs, features, splits):
    data = gj.datasets.load(data_folder / path)
    assert (data.graph.nodes.shape, len(data.splits)) == ((nodes, features), splits)
    assert np.sum(data.graph.senders != data.graph.receivers) == 2 * pairs


def test_the_three_layouts_give_one_graph(tmp_path):
    edges, x, y = np.array([[0, 1], [0, 1], [2, 1]]), np.eye(3), np.array([0, 1, 0])
    matrix = scipy.sparse.csr_array(([1, 1], ([0, 2], [1, 1])), shape=(3, 3))
    csr = {f"adj_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
    layouts = [
        csr | {"attr_matrix": x, "labels": y},
        {"edges": edges, "node_features": x, "node_labels": y},
        {"edge_index": edges.T, "x": x, "y": y[:, None] * 1.0},
    ]
    for arrays in layouts:
        np.savez(tmp_path / "graph.npz", **arrays)
        data = gj.datasets.load(tmp_path / "graph.npz")
        close([dense_adjacency(data.graph), data.graph.nodes, data.labels], [dense_adjacency(PATH), x, y])
    assert data.notes[:2] == ("merged 1 repeated edges", "added 2 reverse edges")
    np.savez(tmp_path / "graph.npz", edge_index=edges.T, y=y, colours=x)
    notes = " ".join(gj.datasets.load(tmp_path / "graph.npz").notes)
    assert all(note in notes for note in ("X = I", "no split", "ignored the arrays colours"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"b": [1]}, "needs the edges"),
        ({"edge_index": [[0], [5]], "y": [0, 1]}, "receiver 5"),
        ({"edge_index": [[0, 1, 1]], "y": [0, 1]}, r"must be \(2, edges\)"),
        ({"edge_index": [[0], [1]], "y": [0.5, 1]}, "labels must be 2 integers"),
        ({"edge_index": [[0], [1]], "y": np.array([0, None])}, "pickled Python objects"),
        ({"edge_index": [[0], [1]], "y": [0, 1], "test_mask": [1, 0]}, "no training set"),
    ],
)
def test_a_bad_npz_is_refused_by_name(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(gj.InputError, match=rf"bad\.npz.*{message}"):
        gj.datasets.load(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("labels", "split", "message"),
    [
        ([0, 1, 0], gj.Split([], [0], [1]), "training set is empty"),
        ([0, 1, 0], gj.Split([0, 1], [2], [1]), "overlap: node 1 .* train and test"),
        ([0, 1, -1], gj.Split([0], [1], [2]), "Node 2 is in the test set but has no label"),
        ([0, 1, 0], gj.Split([3]), "node ids from 0 to 2"),
        ([1, 1, 1], gj.Split([0]), "fewer than two classes"),
        ([0, 1, 10**9], gj.Split([0]), "number the classes from 0"),
    ],
)
def test_bad_labels_and_splits_are_refused(labels, split, message):
    with pytest.raises(gj.InputError, match=message):
        gj.Dataset(PATH, labels, split)


def test_random_splits_are_stratified_and_seeded():
    labels = np.repeat([0, 1, -1, 2], [100, 10, 5, 1])
    split = gj.datasets.random_split(labels)
    assert [list(np.bincount(labels[part], minlength=3)) for part in split] == [[60, 6, 1], [20, 2, 0], [20, 2, 0]]
    assert (
        list(split.train)
        == list(gj.datasets.random_split(labels).train)
        != list(gj.datasets.random_split(labels, seed=1).train)
    )
    assert [len(part) for part in gj.datasets.random_split(labels, train=np.int64(3), validation=30, test=40)] == [
        7,
        30,
        40,
    ]
    with pytest.raises(gj.InputError, match="at most 1"):
        gj.datasets.random_split(labels, train=0.9, validation=0.5)


def test_the_block_model_follows_its_parameters():
    data = gj.datasets.block_model(5003, classes=4, degree=8, homophily=0.6, seed=1)
    graph = data.graph
    assert len(graph.senders) / 5003 == pytest.approx(8, rel=0.02)
    assert np.mean(data.labels[graph.senders] == data.labels[graph.receivers]) == pytest.approx(0.6 + 0.4 / 4, abs=0.02)
    close(gj.datasets.load("blocks:50").graph.senders, gj.datasets.block_model(50).graph.senders)
    with pytest.raises(gj.InputError, match="at most"):
        gj.datasets.load("blocks:99999999999")


def test_a_page_in_the_place_of_an_archive_is_not_kept(source, tmp_path):
    unpinned = dataclasses.replace(source, checksums={"a.zip": None})
    (tmp_path / "a.zip").write_text("<html>Please log in</html>")
    with pytest.raises(gj.InputError, match=r"Could not download a\.zip"):
        files.fetch(unpinned)
    zipfile.ZipFile(tmp_path / "a.zip", "w").close()
    assert zipfile.is_zipfile(files.fetch(unpinned) / "a.zip")
