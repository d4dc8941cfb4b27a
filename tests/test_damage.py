"""Whatever a file holds or declares, a reader gives a result or an `InputError`, and does so in little memory."""

import gzip
import random
import struct
import tracemalloc

import damage
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from damage import COUNT, MATRIX, PAIRS, X, Y, npy, saved, written
from hypothesis import given, settings
from hypothesis import strategies as st

import gcn_jax as gj
from gcn_jax import memory
from gcn_jax.datasets.formats import unpacking

HUGE = 2 * 10**9
TASKS = [None, "link", "regression", "multilabel"]


@pytest.mark.parametrize("name", damage.samples())
def test_an_undamaged_sample_is_read(tmp_path, name):
    assert damage.read(damage.samples()[name], tmp_path, "link").graph.n_node.sum() == COUNT


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", damage.samples())
@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), times=st.integers(1, 3), task=st.sampled_from(TASKS))
def test_a_damaged_sample_gives_a_valid_graph_or_an_input_error(tmp_path_factory, name, seed, times, task):
    tree, chance = damage.samples()[name], random.Random(seed)
    for _ in range(times):
        tree = damage.damaged(tree, chance)
    try:
        graph = damage.read(tree, tmp_path_factory.mktemp(name), task).graph
    except gj.InputError:
        return
    assert all(0 <= end < graph.n_node.sum() for end in [*graph.senders, *graph.receivers])


def header(*shape, descr="<f4"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    return bytearray(written(np.lib.format.write_array_header_1_0, fields))


def wide(prefix, rows, columns):
    parts = saved(scipy.sparse.csr_array(X)) | {"shape": [rows, columns]}
    return {f"{prefix}_{part}": parts[part] for part in damage.CSR_PARTS}


def matlab(variables, shape, declared):
    content = written(scipy.io.savemat, variables)
    assert content.count(struct.pack("<4i", 5, 8, *shape)) == 1
    return content.replace(struct.pack("<4i", 5, 8, *shape), struct.pack("<4i", 5, 8, *declared))


def changed(name, **files):
    tree = damage.samples()[name]
    return tree | {next(path for path in tree if key.replace("_", "-") in path): files[key] for key in files}


GRAPH = npy({"edge_index": PAIRS.T, "y": Y})
CELLS = np.array([["a", "b", "c"]], object)
MARKET = "%%MatrixMarket matrix {} real general\n{}\n1 2 1\n"
DECLARED = {
    "columns": {"g.npz": GRAPH | npy(wide("attr", COUNT, HUGE))},
    "rows": {"g.npz": GRAPH | npy(wide("attr", HUGE, 2))},
    "coo": {"g.npz": npy(saved(MATRIX.tocoo()) | {"shape": [HUGE, HUGE]})},
    "smaller coo": {"g.npz": npy(saved(MATRIX.tocoo()) | {"shape": [4 * 10**8] * 2})},
    "sparse labels": {"g.npz": npy({"edge_index": PAIRS.T} | wide("labels", COUNT, 10**8) | wide("attr", COUNT, HUGE))},
    "member": {"g.npz": GRAPH | {"x.npy": header(COUNT, HUGE)}},
    "no columns": {"g.npz": npy({"edge_index": PAIRS.T}) | {"x.npy": header(HUGE, 0)}},
    "fewer rows": {"g.npz": npy({"edge_index": PAIRS.T}) | {"x.npy": header(10**8, 0)}},
    "empty labels": {"g.npz": GRAPH | {"y.npy": header(10**8, 0)}},
    "mapped rows": npy({"senders": [0], "receivers": [1]}) | {"features.npy": header(HUGE, 0)},
    "empty texts": {"g.npz": GRAPH | {"y.npy": header(HUGE, descr="<U0")}},
    "npy": {"g.npy": header(HUGE, HUGE)},
    "mapped": damage.samples()["npy"] | {"features.npy": header(COUNT, HUGE)},
    "id": {"g.npz": npy({"edge_index": [[0, 1], [1, HUGE]]})},
    "smaller id": {"g.npz": npy({"edge_index": [[0, 1], [1, 10**8]]})},
    "mapped id": npy({"senders": [0, 1], "receivers": [1, HUGE]}),
    "market nodes": {"g.mtx": MARKET.format("coordinate", f"{HUGE} {HUGE} 1").encode()},
    "market entries": {"g.mtx": MARKET.format("coordinate", f"5 5 {HUGE}").encode()},
    "market dense": {"g.mtx": MARKET.format("array", "40000 40000").encode()},
    "pajek": {"g.net": f"*Vertices {HUGE}\n*Edges\n1 2\n".encode()},
    "mat": {"g.mat": matlab({"A": MATRIX}, MATRIX.shape, (HUGE, COUNT))},
    "mat cells": {"g.mat": matlab({"A": MATRIX, "names": CELLS}, (1, 3), (1, 10**8))},
    "mat inner cells": {"g.mat": matlab({"Problem": {"A": MATRIX, "names": CELLS}}, (1, 3), (1, 10**8))},
    "ogb nodes": changed("ogb", num_node=b"2000000000\n"),
    "ogb edges": changed("ogb", num_edge=b"4000000000\n"),
    "tu labels": {
        "T_A.txt": b"1,2\n",
        "T_graph_indicator.txt": b"1\n" * 5000,
        "T_node_labels.txt": damage.rows(np.tile(np.arange(5000)[:, None], 25)),
    },
}


def refusal_and_peak(read):
    tracemalloc.start()
    try:
        with pytest.raises(gj.InputError) as caught:
            read()
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def some_memory(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 16 * 10**9)


@pytest.mark.parametrize("task", [None, "link"])
@pytest.mark.parametrize("name", DECLARED)
def test_a_declared_size_is_refused_before_it_is_allocated(tmp_path, some_memory, name, task):
    message, peak = refusal_and_peak(lambda: damage.read(DECLARED[name], tmp_path, task))
    assert peak < 50e6
    assert any(word in message for word in ("of memory", "of disk", "declares", "at most", "too many", "there are"))


@pytest.mark.parametrize("nodes", [10**8, 3 * 10**7, 10**40, 10**99])
def test_a_generated_graph_that_cannot_fit_is_refused(some_memory, nodes):
    message, peak = refusal_and_peak(lambda: gj.datasets.load(f"blocks:{nodes}"))
    assert "block model" in message and peak < 1e6


@pytest.mark.parametrize("filler", [b"0,1\n", b"\n", b"0"])
@pytest.mark.parametrize("name", ["edges.csv.gz", "g.graphml.gz", "raw/edge.csv.gz"])
def test_a_gzip_bomb_is_refused_after_its_first_part(tmp_path, monkeypatch, name, filler):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 2**20)
    bomb = bytearray(gzip.compress(filler * (2**22 // len(filler))) * 1000)
    tree = (damage.samples()["ogb"] if "/" in name else {}) | {name: bomb}
    with pytest.raises(gj.InputError, match=r"unpacks to over|more rows than|empty lines|a line of over"):
        damage.read(tree, tmp_path, "link")


def test_a_zip_bomb_is_refused_by_its_declared_size(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "LARGE_BYTES", 2**16)
    with pytest.raises(gj.InputError, match=r"T_A\.txt .* unpacks to over"):
        damage.read({"T.zip": damage.samples()["tu"] | {"T_A.txt": b"1,2\n" * 2**18}}, tmp_path)


def test_packed_zeros_that_fit_no_other_array_are_not_unpacked(tmp_path):
    np.savez_compressed(tmp_path / "g.npz", edge_index=PAIRS.T, y=Y, x=np.zeros((10**7, 1), bool))
    message, peak = refusal_and_peak(lambda: gj.datasets.load(tmp_path / "g.npz"))
    assert "x has shape (10000000, 1)" in message and peak < 5e6


def test_parquet_is_refused_by_the_rows_that_it_declares(tmp_path, monkeypatch):
    import duckdb

    duckdb.sql("select 0 as source, 1 as target from range(2000000)").write_parquet(str(tmp_path / "edges.parquet"))
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**7)
    with pytest.raises(gj.InputError, match="2,000,000 rows of 2 columns"):
        gj.read_tables(tmp_path / "edges.parquet", task="link")


def test_a_large_graph_may_have_no_features(tmp_path):
    arrays = {"senders": [0], "receivers": [1], "features": np.zeros((2_000_001, 0))}
    assert damage.read(npy(arrays), tmp_path, "link").num_nodes == 2_000_001


def test_row_starts_that_lead_outside_an_empty_matrix_are_refused(tmp_path):
    starts = np.array([0, *[10**6] * (COUNT - 1), 0])
    with pytest.raises(gj.InputError, match="indptr must not decrease"):
        damage.read({"g.npz": GRAPH | npy(wide("attr", COUNT, 2) | {"attr_indptr": starts})}, tmp_path)


def test_a_huge_id_in_a_table_is_only_a_name():
    assert gj.from_tables({"source": [0, 1], "target": [1, HUGE]}).n_node.tolist() == [3]
