"""The labels and the split that a node table holds."""

import numpy as np
import pandas
import pytest

import gcn_jax as gj
from gcn_jax.cli import main

EDGES = {"source": range(59), "target": range(1, 60)}
CLASSES = np.arange(60) % 3 - 1  # A third have no label.
PARTS = np.repeat([0, 1, 2], [10, 10, 40])


def read(columns, label="kind", **options):
    return gj.read_tables(EDGES, {"id": range(60)} | columns, label=label, **options)


def sizes(columns, **options):
    data = read({"kind": np.arange(60) % 2} | columns, **options)
    assert not data.schema.features
    return [part.tolist() for part in data.split]


@pytest.mark.parametrize(
    ("spellings", "options"),
    [
        (["unknown", "1", "2"], {}),
        (["-1", "1", "2"], {}),
        (["", "-1", "+1"], {}),
        (["nan", "-1.000e+00", "1.000e+00"], {}),
        (["Unknown", "illicit", "licit"], {}),
        (["-1", "0", "1"], {"unlabelled": -1}),
        (["3", "1", "2"], {"unlabelled": "3"}),
        (["[0, 0]", "[1, 0]", "[0, 1]"], {}),
    ],
)
def test_codings_of_two_classes_and_none(spellings, options):
    assert read({"kind": np.array(spellings)[CLASSES + 1]}, **options).labels.tolist() == CLASSES.tolist()


def test_minus_one_beside_zero_and_one_is_asked_about(tmp_path, capsys):
    pandas.DataFrame(EDGES).to_csv(edges := tmp_path / "edges.csv", index=False)
    pandas.DataFrame({"id": range(60), "kind": CLASSES}).to_csv(nodes := tmp_path / "nodes.csv", index=False)
    command = ["inspect", f"--edges={edges}", f"--nodes={nodes}", "--label=kind"]
    assert main(command) == 2
    assert "pass --unlabelled -1; if it is a class, pass --categorical kind" in capsys.readouterr().err
    assert main([*command, "--unlabelled", "-1"]) == 0
    assert "classes: '0', '1'; 20 nodes without a label" in capsys.readouterr().err
    assert read({"kind": CLASSES}, categorical="kind").classes == ("-1", "0", "1")
    assert read({"kind": ["none", "mild", "NA"] * 20}).num_classes == 3


def test_one_hot_columns_and_signs():
    data = read({"a": CLASSES == 0, "b": 1.0 * (CLASSES == 1)}, "a,b")
    assert (data.classes, data.labels.tolist()) == (("a", "b"), CLASSES.tolist())
    signs = {"a": np.where(CLASSES >= 0, 1, -1), "b": np.where(CLASSES > 0, 1, -1)}
    with pytest.raises(gj.InputError, match="--task multilabel"):
        read(signs, "a,b")
    np.testing.assert_array_equal(read(signs, "a,b", task="multilabel").labels, np.c_[CLASSES >= 0, CLASSES > 0])


def test_targets_may_be_amounts_with_a_mark_for_none():
    data = read({"kind": ["$1.50", "-999", "$2,000.00"] * 20}, task="regression", unlabelled=-999)
    np.testing.assert_array_equal(data.labels[:3, 0], [1.5, np.nan, 2000])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"train_mask": PARTS == 0, "val_mask": PARTS == 1, "test_mask": PARTS == 2}, {}),
        ({"test": 1 * (PARTS == 2), "train": 1 * (PARTS == 0), "valid": 1.0 * (PARTS == 1)}, {}),
        ({"isVal": PARTS == 1, "isTest": PARTS == 2}, {"ignore": ["isVal", "isTest"]}),
        ({"a": PARTS == 0, "b": PARTS == 1, "c": PARTS == 2}, {"split_column": "a,b,c"}),
        ({"group": np.array(["Train", "dev", "test"])[PARTS]}, {}),
        ({"step": PARTS + 5}, {"split_column": "step", "split_at": [6, 7]}),
        ({"t": [f"2024-0{part + 1}-20" for part in PARTS]}, {"split_column": "t", "split_at": ["2024-02", "2024-03"]}),
    ],
)
def test_a_users_split_is_kept(columns, options):
    assert sizes(columns, **options) == [np.flatnonzero(part == PARTS).tolist() for part in range(3)]


@pytest.mark.parametrize(
    "columns", [{"split": np.where(PARTS < 2, "train", "test")}, {"is_train": PARTS < 2}, {"test_mask": PARTS == 2}]
)
def test_validation_is_carved_from_training(columns):
    train, validation, test = sizes(columns)
    assert (sorted(train + validation), test) == (list(range(20)), list(range(20, 60)))
    assert sorted(node % 2 for node in validation) == [0, 0, 1, 1]


def test_a_split_by_date_tests_on_the_latest():
    days = np.random.default_rng(0).permutation(60) // 2
    split = sizes({"signup": pandas.Timestamp("2024-01-01") + pandas.to_timedelta(days, "D")}, split_column="signup")
    assert [sorted(set(days[part])) for part in split] == [[*range(18)], [*range(18, 24)], [*range(24, 30)]]


@pytest.mark.parametrize(
    "columns",
    [
        {"train_mask_0": PARTS == 0, "train_mask_1": PARTS == 1},
        {"train_mask": PARTS < 2, "test_mask": PARTS > 0},
        {"test": PARTS == 2},
        {"split": PARTS},
    ],
)
def test_an_unclear_split_is_refused_and_never_replaced(columns):
    with pytest.raises(gj.InputError, match="--split-column"):
        sizes(columns)
