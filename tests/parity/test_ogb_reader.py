"""Our reader of OGB's folders against OGB's own. `make parity` runs this."""

import sys

import numpy as np
from graphs import close

import gcn_jax as gj


def test_an_ogb_folder_is_read_as_by_ogb(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # Or importing ogb would ask the network for its latest version.
    from ogb.nodeproppred import NodePropPredDataset

    rng, order = np.random.default_rng(0), np.random.default_rng(1).permutation(50)
    tables = {
        "raw/edge": rng.integers(50, size=(400, 2)),
        "raw/num-node-list": [50],
        "raw/num-edge-list": [400],
        "raw/node-feat": rng.normal(size=(50, 5)),
        "raw/node-label": rng.integers(4, size=50),
        **{f"split/time/{part}": order[start::3] for start, part in enumerate(("train", "valid", "test"))},
    }
    for name, rows in tables.items():
        (path := tmp_path / f"{name}.csv.gz").parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, rows, "%.9g", ",")
    (tmp_path / "processed").mkdir()
    (tmp_path / "RELEASE_v1.txt").touch()
    meta = {"dir_path": str(tmp_path), "version": 1, "download_name": "toy", "num tasks": 1, "num classes": 4}
    meta |= {"task type": "multiclass classification", "eval metric": "acc", "split": "time", "is hetero": "False"}
    meta |= {
        "binary": "False",
        "add_inverse_edge": "True",
        "additional node files": "None",
        "additional edge files": "None",
    }
    theirs, ours = NodePropPredDataset("ogbn-toy", meta_dict=meta), gj.datasets.load(tmp_path)
    graph, labels = theirs[0]
    np.testing.assert_array_equal(
        [ours.graph.receivers, ours.graph.senders], np.unique(graph["edge_index"][::-1], axis=1)
    )
    close(
        [ours.graph.nodes, ours.labels, *ours.split],
        [graph["node_feat"], labels[:, 0], *theirs.get_idx_split().values()],
        1e-7,
    )
