"""Which columns are the ids and the ends, and which ids are one node."""

import os

import networkx
import numpy as np
import pandas
import pytest
import scipy.io
import scipy.sparse

import gcn_jax as gj
from gcn_jax.datasets.formats.tables.options import Reading, TableOptions
from gcn_jax.datasets.formats.tables.reading import read_contents
from gcn_jax.datasets.formats.tables.structure import open_structure

RNG = np.random.default_rng(0)
ONE = RNG.integers(40, size=120)
OTHER = (ONE + RNG.integers(1, 40, size=120)) % 40
PAIRS = {(str(one), str(other)) for one, other in zip(ONE, OTHER, strict=True)}
SHUFFLED = RNG.permutation(40)
FLAGS = RNG.integers(2, size=120)


def pairs(edges, nodes=None, **options):
    read = read_contents(edges, nodes, TableOptions(directed=True, **options))
    return set(zip(read.ids[read.graph.senders], read.ids[read.graph.receivers], strict=True))


@pytest.fixture(params=["frame", "dict", "file"])
def table(request, tmp_path):
    def make(columns, name="edges.csv"):
        if request.param == "file":
            pandas.DataFrame(columns).to_csv(tmp_path / name, index=False)
            return tmp_path / name
        return pandas.DataFrame(columns) if request.param == "frame" else columns

    return make


@pytest.mark.parametrize(
    "columns",
    [
        {"txn_id": [f"t{row}" for row in range(120)], "payer": ONE, "payee": OTHER},
        {"ref": [f"t{row}" for row in range(120)], "payer": ONE, "payee": OTHER, "fee": ONE / 7},
        {"user_id": ONE, "friend_id": OTHER, "target": FLAGS},
        {"graph_id": FLAGS, "dst_id": OTHER, "src_id": ONE},
        {"head": ONE, "relation": FLAGS, "tail": OTHER},
        {"when": ["2024-01-05"] * 120, "to_account": OTHER, "from_account": ONE, "note": ["x"] * 120},
        {"source": ["web", "app"] * 60, "from": ONE, "to": OTHER},
        {"Unnamed: 0": range(120), "gene1": ONE, "gene2": OTHER, "assay": FLAGS},
        {"source": ONE, "target": OTHER.astype(float)},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_the_ends_are_found_among_other_columns(table, columns):
    assert pairs(table(columns)) == PAIRS


@pytest.mark.parametrize(
    "columns",
    [
        {"id": range(120), "parent": np.arange(120) // 2, "depth": ONE + 500},
        {"payer": ONE, "payee": OTHER, "from_bank": ONE % 3, "to_bank": OTHER % 3},
        {"source": ONE, "b": OTHER, "target": FLAGS},
        {"ref": range(120), "payer": ONE, "payee": OTHER},
        {"c": ONE[::-1], "x": ONE, "y": OTHER},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_ends_are_never_taken_by_place_among_several(table, columns):
    with pytest.raises(gj.InputError, match="--source and --target"):
        pairs(table(columns))


def test_triples_without_a_header_are_refused_though_the_weights_are_settled(tmp_path):
    np.savetxt(path := tmp_path / "triples.txt", np.c_[ONE, FLAGS, OTHER], "%d")
    with pytest.raises(gj.InputError, match="--source and --target"):
        pairs(path, weight="none")
    assert pairs(path, source=1, target=3, weight="none") == PAIRS


def test_a_whole_number_is_one_id_however_it_is_spelt(tmp_path):
    np.savetxt(path := tmp_path / "edges.txt", np.c_[ONE, OTHER])
    assert pairs(path) == pairs(path, {"id": range(40)}) == PAIRS
    assert pairs({"source": ONE, "target": OTHER}, {"id": [f"{node}.0" for node in range(40)]}) == PAIRS
    distinct = {"source": ["1.0", "1.1", "007", "12e3"], "target": ["1", "1.10", "7", "12000"]}
    assert gj.from_tables(distinct).n_node == 8
    with pytest.raises(gj.InputError, match="held as a float"):
        pairs({"source": [1.2345678901234567e18], "target": [1.0]})


def test_dropping_edges_is_not_advised_or_done_where_it_would_empty_the_graph():
    for options in ({}, {"drop_unknown": True}):
        with pytest.raises(gj.InputError, match="is not in") as raised:
            pairs({"source": ["x", "y"], "target": ["y", "z"]}, {"id": ["a", "b"]}, **options)
        assert "--drop-unknown" not in str(raised.value)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Unnamed: 0": range(40), "user_id": SHUFFLED}, SHUFFLED),
        ({"": range(1, 41), "x": SHUFFLED / 3, "account": SHUFFLED}, SHUFFLED),
        ({"id": SHUFFLED + 10**7, "days": SHUFFLED[::-1], "new_id": SHUFFLED}, SHUFFLED),
        ({"": SHUFFLED, "x": SHUFFLED / 3}, SHUFFLED),
        ({"thing": SHUFFLED, "x": SHUFFLED / 3}, None),
    ],
)
def test_the_ids_are_the_column_that_the_edges_refer_to(table, columns, expected):
    nodes = table(columns, "nodes.csv")
    edges = {"source": ONE, "target": OTHER}
    if expected is None and isinstance(nodes, pandas.DataFrame):
        with pytest.raises(gj.InputError, match=r"'thing', 'index'.*--id"):
            read_contents(edges, nodes, TableOptions())
        schema = read_contents(edges, nodes, TableOptions(id="index")).schema
        assert schema.read(edges, nodes.assign(id=SHUFFLED), Reading())[1].tolist() == list(map(str, range(40)))
        return
    read = read_contents(edges, nodes, TableOptions())
    assert read.ids.tolist() == list(map(str, SHUFFLED))
    assert read.schema.read(edges, nodes, Reading())[1].tolist() == read.ids.tolist()


def test_row_numbers_do_not_stand_in_for_the_ids_of_a_part_of_the_graph():
    kept = [node for node in SHUFFLED if node % 4]
    found = pairs({"source": ONE, "target": OTHER}, pandas.DataFrame({"thing": kept}), drop_unknown=True)
    assert found == {pair for pair in PAIRS if all(int(end) % 4 for end in pair)}


def test_ids_may_be_in_an_index_without_a_name():
    nodes = pandas.DataFrame({"age": [31, 45, 27]}, index=list("abc"))
    assert pairs({"source": ["a"], "target": ["c"]}, nodes) == {("a", "c")}
    ranked = pandas.DataFrame({"rank": [2, 0, 1]})
    assert gj.from_tables({"source": [0], "target": [1]}, ranked, directed=True).senders.tolist() == [0]
    with pytest.raises(gj.InputError, match=r"'id', 'node_id'.*--id"):
        pairs({"source": ONE, "target": OTHER}, {"id": range(40), "node_id": SHUFFLED})


@pytest.mark.parametrize("names", [("user_id", "item_id"), ("userId", "movieId"), ("who", "what")])
def test_users_and_items_are_never_merged_silently(names):
    edges = dict(zip(names, (1 + np.arange(600) // 10, 1 + np.arange(600) % 37), strict=True))
    with pytest.raises(gj.InputError, match="--node-kinds two"):
        gj.read_tables(edges, task="link")
    assert gj.read_tables(edges, task="link", node_kinds="one").num_nodes == 60
    data = gj.read_tables(edges, task="link", node_kinds="two")
    assert (data.num_nodes, len(data.graph.senders)) == (97, 1200)
    assert data.schema.read(edges, None, Reading())[1].tolist() == data.ids.tolist()
    asked = dict(zip(names, ([3], [8]), strict=True))
    with open_structure(asked, {"id": data.ids}, Reading(weight="none"), (), data.schema.columns) as structure:
        ends = data.ids[[structure.graph.senders[0], structure.graph.receivers[0]]]
    assert ends.tolist() == [f"{names[0]}:3", f"{names[1]}:8"]


def test_friends_and_trees_are_one_kind_of_node():
    assert pairs({"user_id": ONE, "friend_id": OTHER}) == PAIRS
    assert gj.from_tables({"boss": np.arange(1, 100) // 2, "worker": np.arange(1, 100)}).n_node == 100


def test_text_stays_text(tmp_path):
    words = "the,cat\ncat,sat\nsat,on\nfrom,to\non,mat\nmat,the\n"
    for name in ("words.csv", "a\\b[1].csv", os.fsdecode(b"caf\xe9.csv")):
        (tmp_path / name).write_text(words)
        assert len(pairs(tmp_path / name, source=1, target=2)) == len(pairs(tmp_path / name)) == 6
    (tmp_path / "twice.txt").write_text("node_id\tnode_id\n0\t1\n")
    assert pairs(tmp_path / "twice.txt") == {("0", "1")}
    gj.Prediction(np.array(["n"], object), ["A", "a"], np.ones((1, 1)), np.array(["a"], object), np.eye(1, 2)).save(
        tmp_path / "p.csv"
    )
    assert (tmp_path / "p.csv").read_text() == "id,prediction,p_A,p_a\nn,a,1.0,0.0\n"


@pytest.mark.parametrize("trained", [["C#"], ["C#", "C"], ["c", "C"], ["C-"]])
def test_a_column_does_not_stand_in_for_one_with_another_name(trained):
    edges = {"source": ["a"], "target": ["b"]}
    nodes = {"id": ["a", "b"]}
    schema = read_contents(edges, nodes | {name: [1, 2] for name in trained}, TableOptions()).schema
    with pytest.raises(gj.InputError, match=f"no column '{trained[0]}'"):
        schema.read(edges, nodes | {"C": [9, 9]}, Reading())


def test_a_graph_file_brings_its_own_nodes(tmp_path):
    club = networkx.karate_club_graph()
    club.add_node(34, club="Officer")
    networkx.write_graphml(club, path := tmp_path / "club.graphml")
    data = gj.read_tables(path, label="club")
    assert (data.num_nodes, data.classes) == (35, ("Mr. Hi", "Officer"))
    np.testing.assert_array_equal(gj.to_scipy(data.graph).toarray(), networkx.to_numpy_array(club))
    assert data.schema.read(path, None, Reading())[1].tolist() == data.ids.tolist()
    scipy.io.mmwrite(path := tmp_path / "matrix.mtx", scipy.sparse.coo_array(([1], ([0], [1])), (3, 3)))
    assert pairs(path, {"id": [2, 1, 0]}) == {("0", "1")}
    assert pairs(path, {"id": [3, 2, 1]}) == {("1", "2")}


@pytest.mark.parametrize("combine", ["max", "sum"])
def test_repeats_and_mutual_pairs_are_counted(combine):
    rows = np.random.default_rng(1).integers(12, size=(150, 2))
    listed = set(map(tuple, rows.tolist()))
    mirrored = {(other, one) for one, other in listed}
    read = read_contents({"source": rows[:, 0], "target": rows[:, 1]}, None, TableOptions(combine_edges=combine))
    assert read.repeats == len(rows) - len(listed)
    assert f"added {len(mirrored - listed)} reverse edges" in read.notes
    mutual = sum(one < other for one, other in listed & mirrored)
    assert any(note.startswith(f"{mutual} pairs listed both ways") for note in read.notes)
