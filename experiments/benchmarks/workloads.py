"""The graphs and models that both sides are given."""

from pathlib import Path
from typing import Any

import numpy as np
from jraph import GraphsTuple

import gcn_jax as gj
from experiments import text_classification
from experiments.chebnet_mnist import coarsened_grid
from experiments.local_data import local_file, mnist

SNAP = {"facebook": "snap/facebook_combined.txt", "web-NotreDame": "snap/web-NotreDame.txt.gz"}

SMALL = {
    "hidden": 16,
    "layers": 2,
    "dropout": 0.5,
    "input_dropout": 0.5,
    "normalize_features": True,
    "learning_rate": 0.01,
    "weight_decay": 5e-4,
    "decay_layers": "first",
    "stopping": "plateau",
    "epochs": 200,
}
LARGE = SMALL | {"input_dropout": 0.0, "normalize_features": False, "weight_decay": 0.0, "epochs": 11}
ATTENTION = {"hidden": 8, "heads": 8, "attention_dropout": 0.6}
GAUSSIANS = {"kernels": 3, "normalize_kernels": False}
# For each model, its settings on the citation graphs and on the large graph.
MODELS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "gcn": (SMALL | {"bias": False}, LARGE | {"hidden": 256, "layers": 3, "bias": True}),
    "cheb": (SMALL | {"order": 2, "bias": False}, LARGE | {"order": 2, "hidden": 64, "bias": True}),
    "gat": (SMALL | ATTENTION, LARGE | ATTENTION),
    "gatv2": (SMALL | ATTENTION, LARGE | ATTENTION),
    "sage": (SMALL, LARGE | {"hidden": 256}),
    "monet": (SMALL | GAUSSIANS, LARGE | GAUSSIANS | {"hidden": 64}),
}


DEEP = LARGE | {"model": "gcn", "bias": True, "residual": True, "dropout": 0.2, "epochs": 31}
DEEP_MODELS = {
    "minesweeper": DEEP | {"layers": 12, "hidden": 64, "norm": "batch"},
    "tolokers": DEEP | {"layers": 4, "hidden": 128, "norm": "layer"},
}
SWEEP = {"hidden": [16, 32, 64, 128, 256], "layers": [2, 3, 4]}
SWEEP_SEEDS = 5


def spec(model: str, graph: str) -> dict[str, Any]:
    return {"model": model} | MODELS[model][graph not in ("cora", "citeseer", "pubmed")]


def arxiv_like(scale: float = 1.0) -> gj.Dataset:
    """ogbn-arxiv's nodes, edges, features, classes and split sizes, with power-law degrees."""
    data = gj.datasets.block_model(round(169_343 * scale), classes=40, degree=13.75, features=128, signal=3, skew=0.55)
    return data.with_splits(gj.datasets.random_split(data.labels, train=0.537, validation=0.176))


def snap(name: str) -> GraphsTuple:
    path = local_file(SNAP[name], "https://snap.stanford.edu/data/")
    return gj.to_undirected(gj.from_edges(*np.loadtxt(path, dtype=np.int32, unpack=True)))


def export(name: str, folder: Path) -> str:
    """Writes a graph as plain arrays, once, and returns the path."""
    path = folder / f"{name}.npz"
    if path.exists():
        return str(path)
    if name == "mnist":
        arrays = dict(zip(("x", "labels"), (array[:500] for array in mnist()), strict=True))
        for stage, (graph, pooling) in enumerate(coarsened_grid()):
            arrays[f"adjacency_{stage}"] = gj.adjacency(graph, self_loops="remove").to_dense()
            arrays[f"clusters_{stage}"] = pooling.to_dense().argmax(axis=0)
        np.savez(path, **arrays)
        return str(path)
    graph, rest = _graph_and_arrays(name)
    np.savez(path, senders=graph.senders, receivers=graph.receivers, num_nodes=graph.n_node.sum(), **rest)
    return str(path)


def _graph_and_arrays(name: str) -> tuple[GraphsTuple, dict[str, Any]]:
    if name in SNAP:
        return snap(name), {}
    if name == "cora_links":
        graph, pairs, _ = gj.datasets.split_edges(gj.datasets.load("cora").graph)
        return graph, {"x": graph.nodes, "pairs": pairs}
    if name.startswith("large"):
        data = arxiv_like(float(name.partition("x")[2] or 1))
    elif name == "grid":  # As many nodes as the large graph, but with locality.
        data = arxiv_like(411**2 / 169_343)
        data = gj.Dataset(gj.grid_graph(411, 411, diagonals=True)._replace(nodes=data.graph.nodes), data.labels)
    elif name == "R8":
        data = text_classification.dataset(text_classification.published(name), name)
    elif (
        name == "sampled"
    ):  # ogbn-products' degree, features, classes and share of training nodes, on an eighth of its nodes.
        data = gj.datasets.block_model(300_000, classes=47, degree=50, features=100, skew=0.5)
        data = data.with_splits(gj.datasets.random_split(data.labels, train=0.08, validation=0.02))
    else:
        data = gj.datasets.block_model(20_000, degree=95) if name == "dense" else gj.datasets.load(name)
    graph = data.graph
    arrays = {"x": graph.nodes, "labels": data.labels, "n_node": graph.n_node, **data.split._asdict()}
    if graph.edges is not None:
        arrays["weights" if graph.edges.ndim == 1 else "edge_features"] = graph.edges
    return graph, arrays | {"n_edge": graph.n_edge}
