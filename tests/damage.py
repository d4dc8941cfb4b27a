"""Small valid inputs of every reader, and random damage to their bytes, their cells and their arrays."""

import functools
import gzip
import io
import json
import re
import tempfile
import zipfile
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

import gcn_jax as gj

COUNT = 12
PAIRS = np.array([(node, (node + step) % COUNT) for node in range(COUNT) for step in (1, 5)])
MATRIX = scipy.sparse.csr_array((np.arange(1.0, len(PAIRS) + 1), PAIRS.T))
X = np.arange(2.0 * COUNT).reshape(COUNT, 2) / 4
Y = np.arange(COUNT) % 2
PARTS = {"train": np.arange(6), "valid": np.arange(6, 9), "test": np.arange(9, COUNT)}
NODES = pd.DataFrame(
    {
        "id": range(COUNT),
        "size": X[:, 0],
        "colour": ["red", "green", "blue"] * 4,
        "born": [f"2020-{month:02}-15" for month in range(1, 13)],
        "price": [f"${node}.50" for node in range(COUNT)],
        "vector": [str(row.tolist()) for row in X],
        "tags": ["a;b", "b;c", "a"] * 4,
        "split": ["train"] * 6 + ["val"] * 3 + ["test"] * 3,
        "label": ["yes", "no"] * 6,
    }
)
EDGES = pd.DataFrame({"source": PAIRS[:, 0], "target": PAIRS[:, 1], "weight": MATRIX.data})
TU_PARTS = ("labels", "attributes")
CSR_PARTS = ("data", "indices", "indptr", "shape")
SPARSE_FORMS = ("coo", "csc", "bsr", "dia")
TOKENS = [
    *b"0 -1 1.5 nan inf -inf 1e999 1e39 1e-320 2147483648 2000000000 99999999999999999999999 0x10 007 NA true".split(),
    *b"\" ' , ; # % [ ] [] { } ( \\ | $ - . 9999-99-99 0001-01-01 1,5 1_0 [1e999,1] id label".split(),
    *(b"", b" ", b"\t", b"\n", b"\r", b"\n\n", b"\0", b"\xff", b"\xef\xbb\xbf", b"9" * 5000, b"\xff\xff\xff\x7f"),
    *(text.encode() for text in ("²", "٣", "é", "\u2028", "\xa0")),
]
DTYPES = [bool, "i1", "u1", "u8", ">i4", "f2", ">f8", "g", "c8", "U3", "S3", "M8[s]", "m8[s]", "V4", "i4,i4", object]
VALUES = [-1, -2, 0, COUNT, 2 * 10**9, 2**62, 0.5, 1e39, np.nan, np.inf]


def written(write, *arguments, **options):
    write(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


def rows(array):
    return written(np.savetxt, array, "%g", ",")


def saved(matrix):
    return dict(np.load(io.BytesIO(written(scipy.sparse.save_npz, matrix))))


def parquet(frame):
    with tempfile.TemporaryDirectory() as folder:
        duckdb.from_df(frame).write_parquet(f"{folder}/table.parquet")
        return Path(folder, "table.parquet").read_bytes()


def network():
    graph = nx.Graph(PAIRS.tolist())
    nx.set_node_attributes(graph, {node: {"y": int(Y[node]), "size": float(X[node, 0])} for node in graph})
    nx.set_edge_attributes(graph, 2.0, "weight")
    return graph


@functools.cache
def samples():
    """Each is a tree of files. A dict under a file's name holds its members, and .gz and .npy are encoded last."""
    tu = {
        "T_A.txt": rows([(node + 1, (node ^ 1) + 1) for node in range(COUNT)]),
        "T_graph_indicator.txt": rows(np.arange(COUNT) // 2 + 1),
        "T_graph_labels.txt": rows(Y[:6]),
        "T_graph_attributes.txt": rows(X[:6]),
        **{f"T_{of}_{what}.txt": rows(X if "at" in what else Y) for of in ("node", "edge") for what in TU_PARTS},
    }
    split = {f"split/time/{part}.csv.gz": rows(nodes) for part, nodes in PARTS.items()}
    ogb = {"edge": PAIRS, "edge-feat": PAIRS / 2, "node-label": Y, "num-node-list": [12], "num-edge-list": [24]}
    binary = {"edge_index": PAIRS.T, "num_nodes_list": [12], "num_edges_list": [24], "node_feat": X, "edge_feat": PAIRS}
    csr = {f"{name}_{part}": saved(MATRIX)[part] for name in ("adj", "attr") for part in CSR_PARTS}
    mapped = {"senders": PAIRS[:, 0], "receivers": PAIRS[:, 1], "features": X, "labels": Y, "train": PARTS["train"]}
    graph = network()
    text = {"edges.csv": EDGES.to_csv(index=False).encode(), "nodes.csv": NODES.to_csv(index=False).encode()}
    return {
        "csv": text,
        "gzip": {f"{name}.gz": content for name, content in text.items()},
        "headless": {"edges.txt": written(np.savetxt, PAIRS, "%d"), "nodes.content": rows(np.c_[range(COUNT), X, Y])},
        "parquet": {"edges.parquet": parquet(EDGES), "nodes.parquet": parquet(NODES)},
        "tu": tu,
        "tu_zip": {"T.zip": tu},
        "npz": {"g.npz": npy({"edge_index": PAIRS.T, "edge_weight": MATRIX.data, "x": X, "y": Y, **PARTS})},
        "npz_masks": {"g.npz": npy({"adj": MATRIX.toarray(), "y": np.eye(2)[Y], "train_mask": np.arange(COUNT) < 6})},
        "npz_csr": {"g.npz": npy(csr | {"labels": Y})},
        **{f"npz_{form}_matrix": {"g.npz": npy(saved(MATRIX.asformat(form)) | {"y": Y})} for form in SPARSE_FORMS},
        "npy": npy(mapped | {"weights": MATRIX.data}),
        "saint": {
            "adj_full.npz": npy(saved(MATRIX)),
            "feats.npy": X,
            "class_map.json": json.dumps(dict(enumerate(Y.tolist()))).encode(),
            "role.json": json.dumps({part[:2]: nodes.tolist() for part, nodes in PARTS.items()}).encode(),
        },
        "ogb": {f"raw/{name}.csv.gz": rows(array) for name, array in ogb.items()} | split,
        "ogb_binary": {"raw/data.npz": npy(binary), "raw/node-label.npz": npy({"node_label": 1.0 * Y[:, None]})}
        | split,
        "mat": {"g.mat": written(scipy.io.savemat, {"network": MATRIX, "group": Y, "fea": X})},
        "mat_struct": {"g.mat": written(scipy.io.savemat, {"Problem": {"A": MATRIX, "title": "A ring", "y": Y}})},
        "mat_packed": {"g.mat": written(scipy.io.savemat, {"A": MATRIX, "y": Y}, do_compression=True)},
        "mat_4": {"g.mat": written(scipy.io.savemat, {"A": MATRIX, "y": 1.0 * Y}, format="4")},
        "mtx": {"g.mtx": written(scipy.io.mmwrite, MATRIX)},
        "graphml": {"g.graphml": "\n".join(nx.generate_graphml(graph)).encode()},
        "gml": {"g.gml": "\n".join(nx.generate_gml(graph)).encode()},
        "pajek": {"g.net": "\n".join(nx.generate_pajek(nx.Graph(PAIRS.tolist()))).encode()},
        "json": {"g.json": json.dumps(nx.node_link_data(graph, edges="edges")).encode()},
        "adjlist": {"g.adjlist": "\n".join(nx.generate_adjlist(graph)).encode()},
        "matrix": {"g.csv": pd.DataFrame(MATRIX.toarray()).to_csv().encode()},
    }


def npy(arrays):
    return {f"{name}.npy": np.asarray(array) for name, array in arrays.items()}


def encoded(name, content):
    if isinstance(content, dict):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for member, inner in content.items():
                archive.writestr(zipfile.ZipInfo(member), encoded(member, inner), zipfile.ZIP_DEFLATED)
        return buffer.getvalue()
    if isinstance(content, np.ndarray):
        return written(np.save, content)
    return gzip.compress(content, mtime=0) if name.endswith(".gz") and type(content) is bytes else bytes(content)


def damaged(tree, random):
    """The tree with one file or member removed or changed. A `bytearray` is encoded already."""
    if not tree:
        return tree
    name = random.choice(list(tree))
    content = tree[name]
    chance = random.random()
    if chance < 0.05:
        return {other: tree[other] for other in tree if other != name}
    if chance < 0.25 or isinstance(content, bytearray):
        return tree | {name: bytearray(damaged_bytes(encoded(name, content), random))}
    change = {dict: damaged, np.ndarray: damaged_array, bytes: damaged_bytes}[type(content)]
    return tree | {name: change(content, random)}


def damaged_bytes(content, random):
    place = random.randrange(len(content) + 1)
    token = random.choice(TOKENS)
    cell = random.choice([*re.finditer(rb"[\w.]+", content), re.match(b"", content)])
    lines = content.splitlines(keepends=True) or [b""]
    line = random.randrange(len(lines))
    return random.choice(
        [
            content[:place],
            content[:place] + bytes([random.randrange(256)]) + content[place + 1 :],
            content[:place] + token + content[place + len(token) :],
            content[:place] + token + content[place:],
            content[:place] + content[place + random.randrange(1, 20) :],
            *[content[: cell.start()] + token + content[cell.end() :]] * 3,
            content.replace(cell[0], token) if len(token) < 100 else token,
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join(lines[: line + 1] + lines[line:]),
            b"".join(lines[:line]),
        ]
    )


def damaged_array(array, random):
    flat = array.ravel()
    kind = random.randrange(3)
    if kind == 0 or array.dtype.kind not in "iuf" or not array.size:
        some = np.atleast_1d(array)
        shapes = [flat, array.T, array[None], array[..., None], some[:0], some[:1], some[1:], some[..., :0]]
        return np.array(random.choice([*shapes, np.zeros(()), np.stack([array, array], -1)]))
    if kind == 1:
        with np.errstate(all="ignore"):
            return array.astype(random.choice(DTYPES))
    value = random.choice(VALUES)
    changed = flat.astype(np.result_type(array, type(value)))
    changed[random.choice([slice(None), *[random.randrange(flat.size)] * 3])] = value
    return changed.reshape(array.shape)


def read(tree, folder, task=None):
    """Writes the tree into an empty folder, and reads it as its names call for."""
    for name, content in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(name, content))
    tables = {name[:5]: folder / name for name in tree if name[:6] in ("edges.", "nodes.")}
    if "edges" in tables:
        return gj.read_tables(
            tables["edges"], tables.get("nodes"), task=task, label=None if task == "link" else "label"
        )
    return gj.datasets.load(folder / next(iter(tree)) if len(tree) == 1 else folder, task=task)
