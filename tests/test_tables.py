import gzip
import zipfile

import duckdb
import networkx
import numpy as np
import pandas
import pytest
import scipy.sparse

import gcn_jax as gj
from gcn_jax.cli import main
from gcn_jax.datasets.formats.tables.options import Reading

NODES = """\
id,income,city,kind,split
007,1200.5,Paris,yes,train
7,3400.25,Rome,no,train
Дом,,Paris,yes,train
d,2800.75,Oslo,,
e,1999.5,Rome,no,test
"""
EDGES = "source,target,weight\n007,7,1.5\n7,007,2.5\n7,Дом,1\n7,Дом,1\nd,e,0.5\n"
MATRIX = [[0, 2.5, 0, 0, 0], [2.5, 0, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0, 0, 0.5], [0, 0, 0, 0.5, 0]]
# By hand: the mean and the deviation of the two training incomes; then Paris and Rome, but not Oslo.
INCOME = (np.array([1200.5, 3400.25, 2300.375, 2800.75, 1999.5]) - 2300.375) / 1099.875
FEATURES = np.column_stack([INCOME, [1, 0, 1, 0, 0], [0, 1, 0, 0, 1]])


@pytest.fixture
def files(tmp_path):
    def write(edges=EDGES, nodes=NODES, names=("edges.csv", "nodes.csv")):
        for name, text in zip(names, (edges, nodes), strict=True):
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return [tmp_path / name for name in names]

    return write


def assert_clean(data):
    assert data.ids.tolist() == ["007", "7", "Дом", "d", "e"]
    assert (data.classes, data.labels.tolist()) == (("no", "yes"), [1, 0, 1, -1, 0])
    assert [part.tolist() for part in data.split] == [[0, 1], [2], [4]]
    np.testing.assert_allclose(data.graph.nodes, FEATURES, atol=1e-6)
    np.testing.assert_array_equal(gj.to_scipy(data.graph).toarray(), MATRIX)


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVED = {
    "clean": str,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "thousands": lambda text: text.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "tabs": lambda text: text.replace(",", "\t"),
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "doubled carriage returns": lambda text: text.replace("\n", "\r\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r").replace("\r", "\r\n", 1),
    "quotes in a comment": lambda text: f'# See,"Graphs" p. 4\n{text}',
    "quotes": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "padding": lambda text: text.replace(",", " , "),
    "blank rows": lambda text: text.replace("\n", "\n\n  \n,,\n"),
    "title": lambda text: f"Export of May; final, really\n\n{text}",
    "comments": lambda text: f"# From: a, b, c, d, e, f\n# Rows: 5\n{text}",
    "letter case": lambda text: text.replace(text.split()[0], text.split()[0].upper()).replace("e,no,t", "E,no,T"),
    "column order": each_line(lambda line: ",".join(np.array(line.split(","))[[-1, *range(line.count(","))]])),
    "trailing separator": each_line(lambda line: line + ","),
    "missing as NA": lambda text: text.replace("Дом,,", "Дом,NA,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(files, way):
    assert_clean(gj.read_tables(*files(SAVED[way](EDGES), SAVED[way](NODES)), label="kind"))


def test_without_headers_columns_go_by_number(files):
    paths = files(EDGES.partition("\n")[2], NODES.partition("\n")[2])
    assert_clean(gj.read_tables(*paths, label=4, split_column=5, weight=3))
    data = gj.read_tables(*paths, label=4, weight=3, source=2, target=1, directed=True)
    again = data.schema.read(*paths, Reading())[0]
    assert (gj.to_scipy(again) != gj.to_scipy(data.graph)).nnz == 0
    with pytest.raises(gj.InputError, match="--weight 3 or --weight none"):
        gj.read_tables(*paths, label=4)


def test_parquet_and_frames_give_the_same(files, tmp_path):
    frames = [pandas.read_csv(path, dtype={"id": str, "source": str, "target": str}) for path in files()]
    assert_clean(gj.read_tables(frames[0], frames[1].set_index("id"), label="kind"))
    folder = tmp_path / "kind=[a]*"
    folder.mkdir()
    for name, frame in zip("en", frames, strict=True):
        duckdb.from_df(frame).write_parquet(str(folder / f"{name}.parquet"))
    assert_clean(gj.read_tables(folder / "e.parquet", folder / "n.parquet", label="kind"))
    assert "merged 1 repeated edges" in (notes := gj.read_tables(*frames, label="kind").notes)
    assert "1 pairs listed both ways count once" in notes


@pytest.mark.parametrize(
    "text",
    [
        "# Directed, by A, B and C\r\n# FromNodeId\tToNodeId\r\n2\t10\r\n# more\r\n10\t99999999999999999999\r\n",
        "#A graph of three\n% sym\n 2  10 \n10 99999999999999999999\n",
        "u v\n2 10\n10 99999999999999999999",
        ",dst,src\n0,10,2\n1,99999999999999999999,10\n",
    ],
)
def test_edge_lists_need_no_nodes_and_a_huge_id_is_one_node(tmp_path, text):
    (path := tmp_path / "edges.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert gj.to_scipy(gj.from_tables(path, directed=True)).toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_values_are_keyed_by_id(files):
    graph = gj.from_tables(*files("a,b\nb,c\n", "id\nc\na\nb\n"))
    np.testing.assert_allclose(gj.normalized_adjacency(graph) @ np.array([4.0, 1, 2]), [2.8165, 1.3165, 2.7079], 1e-4)
    assert len(gj.from_tables(files("#a,#b\n#b,#c\n")[0]).senders) == 4


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        (EDGES + "e,0007,1\n", NODES, r"edges.csv, row 7, column 'target': the id '0007' is not in .* has '007'.*--id"),
        (EDGES + "e,,1\n", NODES, r"edges.csv, row 7, column 'target': the id is empty"),
        (EDGES + "e,d,-1\n", NODES, r"edges.csv, row 7, column 'weight': '-1' is no weight"),
        (EDGES + "e,d,1,5\n", NODES, r"edges.csv, row 7: it has more than the table's 3 columns"),
        (EDGES, NODES + "d,1,Rome,no,\n", r"nodes.csv, row 7, column 'id': the id 'd' is repeated; keep one"),
        (EDGES, NODES.replace("1999.5", "ask"), r"nodes.csv, row 6, column 'income': 'ask' is not.*--categorical"),
        (EDGES, NODES.replace("1999.5", "inf"), r"row 6, column 'income': 'inf' is not"),
        (EDGES, 'id,n,kind\n007,"1,234",a\n7,5,b\nДом,6,a\nd,7,a\ne,8,b', r"row 2, column 'n': '1,234'.*--decimal"),
        (EDGES, NODES.replace("kind", "sort"), r"nodes.csv has no column 'kind': its columns are 'id', .*--label"),
        (EDGES, NODES.replace("city", "income"), r"2 columns named 'income'"),
        (EDGES, NODES.replace(",no,", ",yes,"), r"nodes.csv, column 'kind' holds only the class 'yes'; label"),
        (EDGES, NODES.replace("no,test", "No,test"), r"row 6, column 'kind': 'No' may be the class 'no'"),
        (EDGES, NODES.replace("yes", "0.25").replace("no", "1"), r"'kind' holds continuous.*--task regression"),
        (EDGES, "id,kind\n007,31\n7,45\nДом,28\nd,52\ne,31", "--task regression"),
        (EDGES, NODES.replace("test", "holdout"), r"row 6, column 'split': 'holdout' is not train"),
        (EDGES, NODES.replace("Oslo", '"Oslo'), r"nodes.csv, row 5: a quote"),
        (EDGES, NODES.replace("Oslo", '"Oslo" west'), r"nodes.csv, row 5: a quote"),
        (EDGES, NODES.replace(",Rome", ',"Rome'), r"nodes.csv, row 3: a quote"),
        (EDGES, NODES.encode("cp1251"), r"nodes.csv cannot be read .*UTF-8"),
        (EDGES, NODES + "Total,9401,,,\n", "row 7, column 'id': 'Total' looks like a row of totals"),
        ("", NODES, "edges.csv has no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named_with_its_place_and_its_mend(files, edges, nodes, message):
    with pytest.raises(gj.InputError, match=message):
        gj.read_tables(*files(edges, nodes), label="kind")


def test_an_unclear_header_is_asked_about_and_the_mends_work(files):
    edges, _ = files("who,whom\na,b\n")
    with pytest.raises(gj.InputError, match="Cannot tell whether the first row"):
        gj.from_tables(edges)
    assert [gj.from_tables(edges, source=s, target=t).n_node[0] for s, t in [("who", "whom"), (1, 2)]] == [2, 4]
    assert_clean(gj.read_tables(*files(EDGES + "e,x,1\n"), label="kind", drop_unknown=True))
    data = gj.read_tables(*files(), label="income", categorical="income", ignore=["city", "kind"])
    assert (data.num_classes, data.graph.nodes.shape) == (4, (5, 0))


def test_the_order_of_rows_changes_no_split_and_text_columns_stay_small():
    count, rng = 3000, np.random.default_rng(0)
    nodes = pandas.DataFrame({"id": range(count), "kind": rng.choice([0, 1, np.nan], count, p=[0.8, 0.1, 0.1])})
    nodes = nodes.assign(note=[f"note {n}" for n in range(count)], town=[f"town {n % 1000}" for n in range(count)])
    edges = {"source": [0], "target": [1]}
    first, second = (gj.read_tables(edges, table, label="kind") for table in (nodes, nodes[::-1]))
    assert set(first.ids[first.split.test]) == set(second.ids[second.split.test])
    assert (first.classes, first.metric, first.graph.nodes.shape) == (("0", "1"), "roc_auc", (count, 256))
    assert scipy.sparse.issparse(first.graph.nodes)


@pytest.mark.thorough
def test_linqs_cora_is_cora(data_folder, tmp_path):
    zipfile.ZipFile(data_folder / "linqs/cora.zip").extractall(tmp_path)
    data = gj.read_tables(tmp_path / "cora/cora.cites", tmp_path / "cora/cora.content", directed=True)
    assert (data.ids[data.graph.receivers] == "35").sum() == 166  # The most cited paper.
    ours, built_in = gj.inspect(data), gj.inspect(cora := gj.datasets.load("cora"))
    assert (ours.edges, ours.components, ours.degrees) == (5429, 78, built_in.degrees)
    assert ours.homophily == pytest.approx(built_in.homophily)
    assert sorted(data.graph.nodes.sum(axis=0)) == sorted(cora.graph.nodes.sum(axis=0))


def test_other_libraries_graphs_come_and_go():
    club = networkx.karate_club_graph()
    networkx.set_node_attributes(club, {node: [node, 1] for node in club}, "x")
    club.add_edge(3, 3, weight=2)
    for original in (club, networkx.DiGraph(list(club.edges(data=True)))):
        graph, matrix = gj.from_networkx(original), networkx.to_scipy_sparse_array(original)
        for same in (
            graph,
            gj.from_scipy(matrix),
            gj.from_edge_index([graph.senders, graph.receivers], None, graph.edges),
        ):
            np.testing.assert_array_equal(gj.to_scipy(same).toarray(), matrix.toarray())
        back = gj.to_networkx(graph, ids=list(original))
        assert sorted(back.edges(data="weight")) == sorted(original.to_directed().edges(data="weight"))
    assert gj.to_networkx(gj.from_networkx(club, features="x")).nodes[5]["x"].tolist() == [5, 1]
    for convert, message in [
        (lambda: gj.from_networkx(club, features="club"), "must be numbers"),
        (lambda: gj.from_networkx(club, features="age"), "Node 0 has no attribute 'age'"),
        (lambda: gj.from_scipy(np.ones((2, 3))), "square"),
        (lambda: gj.from_edge_index(np.zeros((3, 2), int)), "transpose"),
    ]:
        with pytest.raises(gj.InputError, match=message):
            convert()


def test_inspect_agrees_with_networkx():
    club = networkx.karate_club_graph()
    found = gj.inspect(gj.datasets.load("karate"))
    assert found.degrees == {degree: n for degree, n in enumerate(networkx.degree_histogram(club)) if n}
    assert found.homophily == pytest.approx(np.trace(networkx.attribute_mixing_matrix(club, "club")))
    assert found.adjusted_homophily == pytest.approx(networkx.attribute_assortativity_coefficient(club, "club"))


def test_inspect_counts_and_prints_text_as_text(files, tmp_path, capsys):
    edges, nodes = files(EDGES + "e,e,1\n", NODES.replace("yes", "$\\bad{$\x1b[31m家") + "f,1,Rome,no,\n")
    picture = tmp_path / "graph.png"
    assert main(["inspect", f"--edges={edges}", f"--nodes={nodes}", "--label=kind", f"--out={picture}"]) == 0
    out, err = capsys.readouterr()
    rows = dict(line.split(maxsplit=1) for line in out.splitlines()[1:])
    assert [rows[name][0] for name in ("nodes", "edges", "loops", "repeats", "isolated", "components")] == list(
        "631113"
    )
    assert "\\x1b[31m家 40.0%" in out
    assert "\x1b" not in out + err
    assert "warning" not in err
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_quoted_cells_may_hold_separators_quotes_and_line_ends(tmp_path):
    (path := tmp_path / "t.csv").write_text('id,text\n1,"a,""b"" c\n"\n2,say "hi" now\n3, "x,"\n')
    assert gj.read_columns(path, "text")[0].tolist() == ['a,"b" c\n', 'say "hi" now', "x,"]


def test_one_fraction_in_a_long_list_of_integers_is_kept():
    weights = [0.4 if edge == 2502 else 1 for edge in range(5000)]
    edges = {"source": list(range(5000)), "target": list(range(1, 5001)), "weight": weights}
    np.testing.assert_allclose(gj.from_tables(edges, directed=True).edges, weights)


def test_a_compressed_table_is_checked_and_may_be_a_link(tmp_path):
    packed = bytearray(gzip.compress(EDGES.encode(), compresslevel=0))
    (tmp_path / "blob").write_bytes(packed)
    (path := tmp_path / "edges.csv.gz").symlink_to(tmp_path / "blob")
    assert gj.from_tables(path).edges.max() == 2.5
    path.write_bytes(packed.replace(b"2.5", b"3.5"))
    with pytest.raises(gj.InputError, match="CRC"):
        gj.from_tables(path)


def test_a_frames_columns_keep_their_names():
    nodes = pandas.DataFrame([["a", 1, 2], ["b", 3, 4]], columns=["id", "x", "X"])
    assert gj.read_columns(nodes, "X")[0].tolist() == ["2", "4"]
    with pytest.raises(gj.InputError, match="2 columns named 'x'"):
        gj.read_columns(nodes.set_axis(["id", "x", "x"], axis=1), "x")
