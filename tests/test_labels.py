"""The ways to spell labels and splits, in arrays and in files of arrays."""

import dataclasses
import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import gcn_jax as gj
from gcn_jax.datasets.labels import with_validation

COUNT = 30
RING = np.stack([np.arange(COUNT), (np.arange(COUNT) + 1) % COUNT])
GRAPH = gj.from_edge_index(RING)
CLASSES = np.arange(COUNT) % 3
PARTLY = np.where(np.arange(COUNT) < 12, CLASSES, -1)
BINARY = np.arange(COUNT) % 2
PARTS = (np.arange(10), np.arange(10, 16), np.arange(16, COUNT))
MASKS = [np.isin(np.arange(COUNT), part) for part in PARTS]


@pytest.fixture
def load(tmp_path):
    def load(task=None, **arrays):
        np.savez(tmp_path / "graph.npz", **{"edge_index": RING, "y": BINARY, **arrays})
        return gj.datasets.load(tmp_path / "graph.npz", task=task)

    return load


def listed(split):
    return [list(part) for part in split]


def one_hot(labels):
    return (labels[:, None] == np.arange(3)).astype(float)


@pytest.mark.parametrize(
    ("stored", "labels", "classes"),
    [
        (one_hot(PARTLY), PARTLY, "0 1 2"),
        (one_hot(CLASSES).T, CLASSES, "0 1 2"),
        (CLASSES + 1, CLASSES, "1 2 3"),
        (np.where(PARTLY < 0, -1, PARTLY + 1), PARTLY, "1 2 3"),
        (5 * CLASSES.astype(np.uint8), CLASSES, "0 5 10"),
        (2 * BINARY - 1, BINARY, "-1 1"),
        (np.where(PARTLY < 0, np.nan, 2.0 * BINARY - 1), np.where(PARTLY < 0, -1, BINARY), "-1 1"),
        (np.where(PARTLY < 0, np.nan, PARTLY)[:, None], PARTLY, "0 1 2"),
        (np.array(["a", "b", "c", "unknown"])[PARTLY], PARTLY, "a b c"),
        (BINARY == 1, BINARY, "0 1"),
    ],
)
def test_a_files_labels_become_classes_that_keep_their_names(load, stored, labels, classes):
    data = load(y=stored, x=np.eye(COUNT))
    assert (data.task, list(data.labels), data.class_names) == ("classification", list(labels), tuple(classes.split()))
    assert sorted(np.concatenate(data.split)) == list(np.flatnonzero(labels >= 0))


def test_rows_stay_several_labels_if_they_overlap_or_the_task_says_so(load):
    tags = np.stack([BINARY, CLASSES == 0], axis=1)
    assert load(y=tags).labels.tolist() == load(y=2 * tags - 1).labels.tolist() == tags.tolist()
    assert load(y=one_hot(PARTLY), task="multilabel").labels.shape == (COUNT, 3)
    assert gj.Dataset(GRAPH, one_hot(PARTLY), task="multilabel").without_test().labels.shape == (COUNT, 3)


def test_a_row_of_zeros_in_the_split_is_refused():
    with pytest.raises(gj.InputError, match=r"row 12 has no 1.*--task multilabel"):
        gj.Dataset(GRAPH, one_hot(PARTLY), gj.Split(*PARTS))


def test_a_class_outside_the_split_means_no_label(load):
    data = load(y=np.where(np.arange(COUNT) < 16, BINARY, 2), idx_train=PARTS[0], idx_val=PARTS[1])
    assert (data.num_classes, list(data.labels[14:18])) == (2, [0, 1, -1, -1])


def test_arrays_keep_their_class_numbers():
    for stored in (one_hot(PARTLY), np.where(PARTLY < 0, np.nan, PARTLY)):
        assert list(gj.Dataset(GRAPH, stored).labels) == list(PARTLY)
    assert list(gj.Dataset(GRAPH, CLASSES + 1).labels) == list(CLASSES + 1)
    with pytest.raises(gj.InputError, match=r"-1 means no label.*labels > 0"):
        gj.Dataset(GRAPH, 2 * BINARY - 1)
    with pytest.raises(gj.InputError, match="regression"):
        gj.Dataset(GRAPH, 100.0 * CLASSES)


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        ("idx_train idx_val idx_test", PARTS),
        ("train_idx valid_idx test_idx", [part[:, None] * 1.0 for part in PARTS]),
        ("trainIndices devIndices testIndices", PARTS),
        ("train valid test", PARTS),
        ("train_mask valid_mask test_mask", PARTS),
        ("train_mask val_mask test_mask", [mask.astype(np.uint8) for mask in MASKS]),
        ("is_train is_val is_test", [mask * 1.0 for mask in MASKS]),
    ],
)
def test_a_files_split_is_kept(load, names, parts):
    assert listed(load(**dict(zip(names.split(), parts, strict=True))).split) == listed(PARTS)


def test_a_split_of_words_and_several_splits(load):
    assert listed(load(split=np.repeat(["train", "val", "Test"], [10, 6, 14])).split) == listed(PARTS)
    data = load(train_mask=np.stack(MASKS[:2], axis=1), val_mask=np.stack(MASKS[1::-1], axis=1), test_mask=MASKS[2])
    assert [listed(split) for split in data.splits] == [listed(PARTS), listed([PARTS[1], PARTS[0], PARTS[2]])]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"split": CLASSES}, "split must say train"),
        ({"fold": CLASSES}, "fold looks like part of a split"),
        ({"train_rows": PARTS[0]}, "train_rows looks like"),
        ({"idx_train": PARTS[0], "final_test": PARTS[2]}, "final_test looks like"),
        ({"idx_train": PARTS[0], "train_ids": PARTS[1]}, "both idx_train and train_ids"),
        ({"test_pos_edge_index": RING, "task": "link"}, "split of the edges"),
    ],
)
def test_a_split_that_is_not_understood_is_refused(load, arrays, message):
    with pytest.raises(gj.InputError, match=message):
        load(**arrays)


@pytest.mark.parametrize("kind", [bool, np.uint8, int, float])
def test_masks_of_any_type(kind):
    assert listed(gj.Dataset(GRAPH, BINARY, gj.Split(*(mask.astype(kind) for mask in MASKS))).split) == listed(PARTS)


def test_a_split_with_a_test_set_gets_validation_once(load):
    given = gj.Split(np.arange(20), test=np.arange(20, COUNT))
    data = gj.Dataset(GRAPH, BINARY, given)
    assert list(np.bincount(BINARY[data.split.validation])) == [2, 2]
    assert sorted([*data.split.train, *data.split.validation]) == list(given.train)
    assert list(data.split.test) == list(given.test)
    for again in (data.with_splits(data.split), data.with_splits(given), dataclasses.replace(data, name="other")):
        assert (listed(again.split), again.notes) == (listed(data.split), data.notes)
    assert listed(data.without_test().split)[:2] == listed(data.split)[:2]
    assert "no validation set" in data.notes[0]
    assert listed(load(idx_train=given.train, idx_test=given.test).split) == listed(data.split)


def test_some_splits_stay_without_validation():
    alone = gj.Dataset(GRAPH, BINARY, gj.Split(np.arange(20)))
    declined = gj.Dataset(GRAPH, BINARY, gj.Split(np.arange(20), test=[25]), draw_validation=False)
    for data in (alone, declined, declined.without_test(), gj.datasets.load("karate")):
        assert (len(data.split.validation), data.notes) == (0, ())


def test_drawn_validation_has_a_rare_class_and_ignores_order():
    labels = np.repeat([0, 1, 2], [27, 2, 1])
    split = with_validation(gj.Split(np.arange(COUNT)), labels)
    assert list(np.bincount(labels[split.validation], minlength=3)) == [5, 1, 0]
    assert list(with_validation(gj.Split(np.arange(COUNT)[::-1]), labels).validation) == list(split.validation)
    assert len(with_validation(gj.Split(np.arange(COUNT)), np.arange(COUNT) - 9.0).validation) == 6


def test_matlab_counts_from_one(tmp_path):
    arrays = {"edges": RING.T + 1.0, "gnd": BINARY + 1.0, "fea": np.eye(COUNT)[:4]}
    split = {name: part + 1.0 for name, part in zip(("trainIdx", "valIdx", "testIdx"), PARTS, strict=True)}
    scipy.io.savemat(tmp_path / "a.mat", {"A": gj.to_scipy(GRAPH), "gnd": arrays["gnd"], "fea": arrays["fea"], **split})
    scipy.io.savemat(tmp_path / "b.mat", {**arrays, "fea": arrays["fea"].T, **split})
    for name in ("a.mat", "b.mat"):
        data = gj.datasets.load(tmp_path / name)
        assert (listed(data.split), list(data.labels)) == (listed(PARTS), list(BINARY))
        assert (gj.to_scipy(data.graph) != gj.to_scipy(gj.to_undirected(GRAPH))).nnz == 0
        assert data.graph.nodes.shape == (COUNT, 4)
    scipy.io.savemat(tmp_path / "c.mat", {"A": gj.to_scipy(GRAPH), "gnd": BINARY, "trainIdx": [3, 4, 5]})
    with pytest.raises(gj.InputError, match="from 0 or from 1"):
        gj.datasets.load(tmp_path / "c.mat")


def test_folders_keep_their_splits(tmp_path):
    mapped = tmp_path / "mapped"
    mapped.mkdir()
    arrays = {"senders": RING[0], "receivers": RING[1], "labels": BINARY + 1, "weights": np.ones((COUNT, 1))}
    for name, array in (arrays | dict(zip(("idx_train", "val", "test"), PARTS, strict=True))).items():
        np.save(mapped / name, array)
    saint = tmp_path / "saint"
    saint.mkdir()
    for name in ("adj_full", "adj_train"):
        scipy.sparse.save_npz(saint / name, gj.to_scipy(GRAPH))
    np.save(saint / "feats", np.eye(COUNT))
    (saint / "class_map.json").write_text(json.dumps({str(node): node % 2 for node in reversed(range(COUNT))}))
    (saint / "role.json").write_text(
        json.dumps(dict(zip(("tr", "va", "te"), map(np.ndarray.tolist, PARTS), strict=True)))
    )
    for folder in (mapped, saint):
        data = gj.datasets.load(folder)
        assert (data.name, listed(data.split), list(data.labels)) == (folder.name, listed(PARTS), list(BINARY))


def test_integer_features_stay_integers(load):
    codes = np.arange(2 * COUNT, dtype=np.int32).reshape(COUNT, 2)
    graph = GRAPH._replace(nodes=codes, edges=codes)
    for kept in (gj.Dataset(graph, BINARY).graph, gj.datasets.Graphs([graph] * 4, [0, 1, 0, 1]).graph):
        assert kept.nodes.dtype.kind == kept.edges.dtype.kind == "i"
    assert load(x=codes).graph.nodes.dtype.kind == "i"


@pytest.mark.parametrize("labels", ["1 -1 7 -1 1 nan", "1 -1 -1 1 nan"])
def test_tu_graphs_without_nodes_are_left_out(tmp_path, labels):
    files = {"graph_indicator": "1 1 2 4 5 6", "A": "1,2", "graph_labels": labels}
    for part, rows in files.items():
        (tmp_path / f"T_{part}.txt").write_text(rows.replace(" ", "\n"))
    data = gj.datasets.load(tmp_path)
    assert (list(data.labels), data.classes, list(data.graph.n_node)) == (
        [1, 0, 0, 1, -1],
        ("-1", "1"),
        [2, 1, 1, 1, 1],
    )
    assert "number 3" in data.notes[0]
