"""OGB's folders at the layouts of ogbn-papers100M and ogbn-proteins."""

import shutil
import types

import damage
import numpy as np
import pytest
from graphs import close, normal
from test_sampling import ogb_folder

import gcn_jax as gj
from gcn_jax import memory
from gcn_jax.datasets.formats import ogb_raw, undirected
from gcn_jax.tasks import nodes

RNG = np.random.default_rng(0)
PAIRS = RNG.integers(29, size=(200, 2))  # Of 30 nodes, so that the last has no edge.


def papers(folder, **changes):
    """Binary, with labels that are a column of floats, and NaN outside the split."""
    labels = np.where(np.arange(30) < 12, np.arange(30) % 3, np.nan).astype(np.float32)[:, None]
    arrays = {"edge_index": PAIRS.T, "node_feat": normal(30, 4), "node_year": np.full((30, 1), 2019)}
    arrays |= {"num_nodes_list": [30], "num_edges_list": [200]}
    tree = {"raw/data.npz": damage.npy(arrays | changes), "raw/node-label.npz": damage.npy({"node_label": labels})}
    parts = {"train": range(6), "valid": range(6, 9), "test": range(9, 12)}
    return damage.read(tree | {f"split/time/{part}.csv.gz": damage.rows(ids) for part, ids in parts.items()}, folder)


def first_rows():
    """For each (receiver, sender), the first row that joins them."""
    rows = {}
    for row, (one, other) in enumerate(PAIRS.tolist()):
        rows.setdefault((one, other), row)
        rows.setdefault((other, one), row)
    return dict(sorted(rows.items()))


@pytest.mark.parametrize("entries", [10**6, 50, 1])
def test_edges_and_their_features_are_converted_in_as_many_passes_as_memory_needs(tmp_path, monkeypatch, entries):
    monkeypatch.setattr(memory, "available_bytes", lambda: entries * undirected.ENTRY_BYTES)
    graph = papers(tmp_path, edge_feat=normal(200, 3)).graph
    assert list(zip(graph.receivers, graph.senders, strict=True)) == list(first_rows())
    close([graph.edges, graph.nodes], [normal(200, 3)[list(first_rows().values())], normal(30, 4)], 0)


@pytest.mark.thorough
def test_a_graph_with_more_edges_than_an_operator_holds_loads_and_trains_on_samples(tmp_path, monkeypatch):
    for module in (ogb_raw, nodes):
        monkeypatch.setattr(module, "MAX_COUNT", 250)
    data = papers(tmp_path)
    assert list(zip(data.graph.receivers, data.graph.senders, strict=True)) == list(first_rows())
    assert len(data.graph.senders) > 250 and data.labels.tolist() == [0, 1, 2] * 4 + [-1] * 18
    assert not any(array.flags.writeable for array in (data.graph.nodes, data.graph.senders, data.graph.receivers))
    result = gj.train(data, model="sage", fanout="3,3", epochs=2, hidden=4)
    close(result.best.outputs, result.model.apply(result.best.variables, data.graph, data.graph.nodes))


def test_nodes_without_features_get_the_mean_of_their_edges(tmp_path, monkeypatch):
    monkeypatch.setattr(undirected, "FEATURE_ROWS", 7)
    tables = {"raw/edge": PAIRS, "raw/edge-feat": normal(200, 8), "raw/num-edge-list": [200], "raw/num-node-list": [30]}
    ogb_folder(tmp_path, **tables, **{"raw/node-label": normal(30, 5) > 0})
    (tmp_path / "raw/node-feat.csv.gz").unlink()
    data = gj.datasets.load(tmp_path)
    of_nodes = [[row for (receiver, _), row in first_rows().items() if receiver == node] for node in range(29)]
    close(data.graph.nodes, np.array([*(normal(200, 8)[rows].mean(axis=0) for rows in of_nodes), np.zeros(8)]))
    close(data.graph.edges, normal(200, 8)[list(first_rows().values())])
    assert data.task == "multilabel" and "mean of its edges'" in data.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_nodes_list": [2**31]}, "2,147,483,648 nodes, and the limit"),
        ({"num_nodes_list": [2 * 10**9]}, "GB of memory|has 30 rows"),
        ({"num_edges_list": [2**32]}, "4,294,967,296 edges, and the limit"),
        ({"num_edges_list": [1_615_685_872]}, "edge_index .* has 200 rows"),
        ({"node_feat": normal(29, 4)}, "node_feat .* has 29 rows"),
        ({"edge_feat": normal(5, 4)}, "edge_feat .* has 5 rows"),
        ({}, "GB of disk.*GCN_JAX_CACHE"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_unpacked(tmp_path, monkeypatch, changes, message):
    monkeypatch.setattr(ogb_raw, "_extracted", None)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: types.SimpleNamespace(free=5000))
    with pytest.raises(gj.InputError, match=message):
        papers(tmp_path, **changes)
