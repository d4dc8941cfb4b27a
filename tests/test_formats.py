"""Graph files: each is read as the graph that was saved, or refused by its name."""

import gzip
import json
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import gcn_jax as gj
from gcn_jax.datasets.formats.graph_files import read_graph_file

WEIGHTED = [(1, 2, 2.0), (1, 3, 1.0), (1, 4, 1.0), (2, 3, 0.5), (3, 6, 1.0), (4, 5, 1.0), (5, 6, 3.0)]
GRAPH = nx.empty_graph(range(1, 8))
GRAPH.add_weighted_edges_from(WEIGHTED)
MATRIX = nx.to_numpy_array(GRAPH)
SPARSE = scipy.sparse.csr_array(MATRIX)
FRAME = pd.DataFrame(MATRIX, list("abcdefg"), list("abcdefg"))
PAIRS = np.array(SPARSE.nonzero())


def matrix_of(read):
    places = {node: place for place, node in enumerate(sorted(read.nodes["id"]))}
    matrix = np.zeros((len(places), len(places)))
    weights = read.edges.get("weight", np.ones(len(read.edges["source"])))
    for source, target, weight in zip(read.edges["source"], read.edges["target"], weights, strict=True):
        matrix[places[source], places[target]] += weight
    return matrix


def read_text(tmp_path, text, name="graph.txt", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_graph_file(tmp_path / name, **options)


def pairs_of(read):
    return sorted(
        f"{source}>{target}" for source, target in zip(read.edges["source"], read.edges["target"], strict=True)
    )


WRITERS = {
    "symmetric.mtx": lambda path: scipy.io.mmwrite(path, SPARSE, symmetry="symmetric"),
    "dense.mtx": lambda path: scipy.io.mmwrite(path, MATRIX),
    "csr.npz": lambda path: scipy.sparse.save_npz(path, SPARSE),
    "coo.npz": lambda path: scipy.sparse.save_npz(path, SPARSE.tocoo()),
    "pyg.npz": lambda path: np.savez(path, edge_index=PAIRS.T, edge_weight=SPARSE.data[:, None], x=np.eye(7)),
    "dense.npy": lambda path: np.save(path, MATRIX),
    "network.mat": lambda path: scipy.io.savemat(path, {"network": SPARSE, "group": np.eye(7)}),
    "problem.mat": lambda path: scipy.io.savemat(path, {"Problem": {"A": SPARSE, "title": "Seven"}}),
    "graph.graphml": lambda path: nx.write_graphml(GRAPH, path),
    "graphml.xml": lambda path: nx.write_graphml(GRAPH, path),
    "graph.graphml.gz": lambda path: nx.write_graphml(GRAPH, path),
    "graph.gexf": lambda path: nx.write_gexf(GRAPH, path),
    "graph.gml": lambda path: nx.write_gml(GRAPH, path),
    "gml.txt": lambda path: nx.write_gml(GRAPH, path),
    "graph.net": lambda path: nx.write_pajek(GRAPH, path),
    "links.json": lambda path: path.write_text(json.dumps(nx.node_link_data(GRAPH, edges="links"))),
    "adjacency.json": lambda path: path.write_text(json.dumps(nx.adjacency_data(GRAPH))),
    "multiline.adjlist": lambda path: nx.write_multiline_adjlist(GRAPH.to_directed(), path),
    "savetxt.txt": lambda path: np.savetxt(path, MATRIX),
    "named.csv": lambda path: FRAME.to_csv(path),
    "corner.tsv": lambda path: FRAME.to_csv(path, sep="\t", index_label="node"),
    "shuffled.csv": lambda path: FRAME.iloc[::-1].to_csv(path),
    "blanks.csv": lambda path: FRAME.replace(0, np.nan).to_csv(path),
    "commas.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=","),
    "r.txt": lambda path: FRAME.to_csv(path, sep=" ", index_label=False),
    "header.csv": lambda path: FRAME.to_csv(path, index=False),
    "index.csv": lambda path: FRAME.to_csv(path, header=False),
    "counted.csv": lambda path: FRAME.reset_index(drop=True).to_csv(path),
    "numbered.csv": lambda path: pd.DataFrame(MATRIX).to_csv(path),
    "numbered_header.csv": lambda path: pd.DataFrame(MATRIX).to_csv(path, index=False),
    "titled.csv": lambda path: path.write_text("Who knows whom\n\n" + FRAME.to_csv()),
    "trailing.csv": lambda path: path.write_text(FRAME.to_csv().replace("\n", ",\n")),
    "bare_trailing.csv": lambda path: path.write_text(FRAME.to_csv(index=False, header=False).replace("\n", ",\n")),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_weighted_graph_with_a_lone_node_comes_back(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert matrix_of(read_graph_file(tmp_path / name)).tolist() == MATRIX.tolist()


@pytest.mark.parametrize("seed", range(20))
def test_random_directed_matrices_and_lists_keep_their_direction(tmp_path, seed):
    graph = nx.gnp_random_graph(5 + seed, 0.35, seed=seed, directed=True)
    matrix = nx.to_numpy_array(graph)
    np.savetxt(tmp_path / "matrix.csv", matrix, "%d", ",")
    assert matrix_of(read_graph_file(tmp_path / "matrix.csv")).tolist() == matrix.tolist()
    nx.write_adjlist(graph, tmp_path / "lists.txt")
    assert pairs_of(read_graph_file(tmp_path / "lists.txt")) == sorted(f"{u}>{v}" for u, v in graph.edges)


@pytest.mark.parametrize("seed", range(20))
def test_random_edge_lists_are_left_to_the_table_reader(tmp_path, seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers(40, size=(2, 6 + 10 * seed))
    rows = np.stack([*ends, *rng.integers(1, 9, size=(seed % 4, ends.shape[1]))], axis=1)
    np.savetxt(tmp_path / "edges.txt", rows, "%d")
    assert read_graph_file(tmp_path / "edges.txt") is None


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 0\n",
        "1 2 0.5\n2 3 1.5\n3 1 2\n",
        "source,target,weight\n0,1,1\n1,0,1\n1,1,0\n",
        "a,b,w\n0,1,5\n1,2,7\n2,0,9\n",
        "Edges of my graph\nann bo\nbo cy\ncy ann\n",
        "person,friend,note\nann,bo,old\nbo,cy\ncy,ann,new\n",
        "who,whom\nAnn Lee,Bo Chen\nBo Chen,Cy Young\n",
        "2 1 7\n3 1 8\n4 2 9\n5 2 6\n",
    ],
)
def test_small_tables_are_left_to_the_table_reader(tmp_path, text):
    assert read_text(tmp_path, text) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.adjlist", "# A comment\na b C#\nb C#\nd\n"),
        ("a.txt", "a b C#\nb C#\nC#\nd\n"),
        ("a.txt", "a: b, C#\nb: C#\nC#:\nd:\n"),
        ("a.csv", "a,b,C#\nb,C#,\nC#,,\nd,,\n"),
        ("a.csv", "node,neighbours\na,\"['b', 'C#']\"\nb,['C#']\nC#,[]\nd,[]\n"),
        ("a.tsv", "a\tb,C#\nb\tC#\nC#\t\nd\t\n"),
        ("a.json", '{"a": ["b", "C#"], "b": ["C#"], "C#": [], "d": []}'),
        ("a.net", '*Network n\n*Vertices 4\n1 "a"\n2 "b"\n3 "C#"\n4 "d"\n*Arcslist\n1 2 3\n*Arcs\n2 3\n*Edges\n'),
    ],
)
def test_adjacency_lists(tmp_path, name, text):
    read = read_text(tmp_path, text, name)
    assert (pairs_of(read), sorted(read.nodes["id"])) == (["a>C#", "a>b", "b>C#"], ["C#", "a", "b", "d"])


@pytest.mark.parametrize("text", ["1 2 3\n2 3 4\n3 4 1\n4 2 3\n", "1 2 3 4\n2 5\n3 5 6\n"])
def test_lists_that_may_be_edges_are_refused_until_the_user_decides(tmp_path, text):
    with pytest.raises(gj.InputError, match=r"\.adjlist.*--source 1 --target 2"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, ends_named=True) is None
    assert len(read_text(tmp_path, text, "a.adjlist").edges["source"]) == len(text.split()) - text.count("\n")


def test_a_networkx_edge_list_keeps_its_attributes(tmp_path):
    read = read_text(tmp_path, "C# b {'weight': 2.5, 'kind': 'x y'}\nb c {}\n")
    assert {name: list(column) for name, column in read.edges.items()} == {
        "source": ["C#", "b"],
        "target": ["b", "c"],
        "weight": [2.5, 1.0],
        "kind": ["x y", None],
    }


def test_pajek_and_gml_nodes_that_share_a_label_stay_apart(tmp_path):
    read = read_text(tmp_path, '*Vertices 3\n1 "a"\n2 "a"\n3 "b"\n*Arcs\n1 2\n*Edges\n2 3\n')
    assert pairs_of(read) == ["1>2", "2>3", "3>2"]
    nodes = 'node [ id 5 label "a" ] node [ id 6 label "a" ]'
    read = read_text(tmp_path, f"graph [ directed 1 {nodes} edge [ source 5 target 6 ] edge [ source 5 target 6 ] ]")
    assert (pairs_of(read), list(read.nodes["label"])) == (["5>6", "5>6"], ["a", "a"])


def test_a_matrixs_rows_follow_the_node_tables_numbers(tmp_path):
    read = read_text(tmp_path, "%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2")
    assert (pairs_of(read), pairs_of(read.numbered_like(["2", "0", "1"]))) == (["1>2"], ["0>1"])
    with pytest.raises(gj.InputError, match="from 0 or from 1"):
        read.numbered_like(["1", "2"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pt", b"PK\x03\x04", "PyTorch"),
        ("a.txt", pickle.dumps([1]), "pickle"),
        ("a.xlsx", b"PK\x03\x04", "spreadsheet"),
        ("a.mat", b"MATLAB 7.3 MAT-file", "MATLAB 7.3"),
        ("a.mat", b"MATLAB 5.0 MAT-file", "not a whole .mat"),
        ("a.txt", b"digraph G {\n1 -> 2\n}", "DOT"),
        ("a.txt", b"c roads\np sp 2 1\na 1 2 5\n", "DIMACS"),
        ("a.graph", b"4 4\n2\n1 3 4\n2 4\n2 3\n", "METIS"),
        ("a.txt.gz", gzip.compress(b"dl n=3\ndata:\n", mtime=0), "UCINET"),
        ("a.mtx", b"1 2\n2 3\n", "as MatrixMarket"),
        ("a.mtx", b"%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 1\n", "is square"),
        ("a.csv", b",x,y,z\na,0,1,0\nb,1,0,0\nc,0,0,1\nd,1,1,0\n", "looks like a matrix"),
        ("a.csv", b",x,y,z\na,0,1,0\nb,1,0,0\nc,0,0,0\n", "different names"),
        ("a.csv", FRAME.assign(total=FRAME.sum()).to_csv().encode(), "Remove any totals"),
        ("a.csv", b"0,1,2,1\n1,0,NA,0\n2,1,0,0\n1,0,0,0\n", "node 2 and its node 3"),
        ("a.graphml", b"<graphml><graph>", "as GraphML"),
        ("a.json", b'[{"from": 1, "to": 2}]', "as JSON"),
    ],
)
def test_what_is_not_read_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    for read in (read_graph_file, gj.datasets.load):
        with pytest.raises(gj.InputError, match=message):
            read(tmp_path / name)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["raw/edge.csv.gz", "split/time/train.pt"], "ogbl-"),
        (["raw/triplet-type-list.csv.gz"], "ogbn-mag"),
    ],
)
def test_ogbs_other_layouts_are_refused_by_name(tmp_path, files, message):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(gj.InputError, match=message):
        gj.datasets.load(tmp_path)


@pytest.mark.parametrize("name", ["csr.npz", "pyg.npz", "problem.mat", "symmetric.mtx", "graph.net", "named.csv"])
def test_a_file_without_labels_serves_for_links_and_inspection(tmp_path, capsys, name):
    from gcn_jax.cli import main

    WRITERS[name](tmp_path / name)
    assert gj.to_scipy(gj.datasets.load(tmp_path / name, task="link").graph).toarray().tolist() == MATRIX.tolist()
    with pytest.raises(gj.InputError, match="--task link"):
        gj.datasets.load(tmp_path / name)
    for flag in ("--dataset", "--edges"):
        assert main(["inspect", flag, str(tmp_path / name), "--json"]) == 0
        figures = json.loads(capsys.readouterr().out)
        assert [figures[name] for name in ("nodes", "edges", "loops", "isolated")] == [7, 7, 0, 1]


def test_a_graph_files_attributes_are_its_label_and_features(tmp_path):
    graph = nx.path_graph(10)
    nx.set_node_attributes(graph, {node: {"class": "ab"[node % 2], "size": 1.5 * node} for node in graph})
    nx.write_graphml(graph, tmp_path / "a.graphml")
    data = gj.datasets.load(tmp_path / "a.graphml")
    assert (data.classes, list(data.labels), data.graph.nodes.shape) == (("a", "b"), [0, 1] * 5, (10, 1))


def test_weights_may_be_a_column():
    graph = gj.from_edge_index([[0, 1], [1, 0]], edge_weight=[[2.0], [3.0]])
    assert graph.edges.tolist() == [2, 3]
    assert gj.to_scipy(graph._replace(edges=graph.edges[:, None])).toarray().tolist() == [[0, 2], [3, 0]]
