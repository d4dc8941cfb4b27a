"""Graphs of unusual shapes and widths, and how a call on them is timed. Needs only NumPy."""

import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.benchmarks.measuring import median_seconds

# Each graph's nodes, and the widths of its features and of a layer's output.
SHAPES = {
    "small": (300, 24, 12),
    "wide": (20_000, 200, 72),
    "star": (200_000, 24, 20),
    "path": (500_000, 12, 28),
    "dense": (1_500, 48, 36),
    "many": (240_000, 20, 44),
    "tenfold": (1_700_000, 24, 20),
}
TINY = 12  # Nodes in each graph of "many".
CLASSES, HEADS = 5, 4
# The calls that would take minutes, here or in a peer, on any other graphs.
ONLY_ON = {
    "networkx|fourier|Spectral|lstm": ("small", "wide"),
    "batch|readout|whole graphs": ("many",),
    "^train (?!gcn,|gat,|whole|spectral|spline)": ("wide",),
    "^train (spectral|spline)": ("small",),
    "^train gat": ("small", "wide", "star", "dense"),
    "knn_graph": ("small", "wide"),
    "lambda_max|filter_signal": ("small", "wide", "star", "dense", "many"),
}
ON_TENFOLD = "from_edges|undirected|merge|adjacency|laplacian|blocks|Sampler|@|edge_(dot|softmax)|max$|GCNConv|GATConv"
EPOCHS = 20
Case = tuple[str, Callable[[], Callable[[], Any]]]
"""A name, and a function that makes the inputs and returns the call to time."""


class Shape(NamedTuple):
    """An undirected graph. Both directions are listed, in random order within each graph, and some edges twice."""

    senders: np.ndarray
    receivers: np.ndarray
    x: np.ndarray
    labels: np.ndarray
    out: int
    n_node: np.ndarray
    n_edge: np.ndarray


def make(name: str) -> Shape:
    (count, width, out), rng = SHAPES[name], np.random.default_rng(0)
    graphs, nodes = count // TINY if name == "many" else 1, np.arange(count)
    if name in ("star", "path"):
        ends = nodes[None, 1:], nodes[None, :-1] * (name == "path")
    elif name == "dense":
        ends = (side[None] for side in np.nonzero(np.triu(rng.random((count, count)) < 0.5, 1)))
    else:
        size = count // graphs
        first = (size * rng.random((graphs, size * {"small": 3, "many": 1}.get(name, 7))) ** 2).astype(int)
        ends = [side % size + nodes[::size, None] for side in (first, first + rng.integers(1, size, first.shape))]
    one, other = ends
    order = rng.permutation(2 * one.shape[1])
    senders, receivers = (np.hstack(pair)[:, order].ravel() for pair in ((one, other), (other, one)))
    sizes = (np.full(graphs, total // graphs, np.int32) for total in (count, len(senders)))
    x = rng.standard_normal((count, width), np.float32)
    return Shape(senders, receivers, x, x[:, :CLASSES].argmax(axis=1), out, *sizes)


def as_arrays(shape: Shape) -> dict[str, Any]:
    """As `workloads.export` saves a data set. Three in five nodes train, and one validates."""
    fifths = np.arange(len(shape.x)) % 5
    parts = {"train": np.flatnonzero(fifths < 3), "validation": np.flatnonzero(fifths == 3)}
    return {**shape._asdict(), **parts, "num_nodes": len(shape.x)}


def write_tables(shape: Shape, folder: Path) -> tuple[Path, Path]:
    """The edges and the nodes as CSV, with ids that are text."""
    edges, nodes = folder / "edges.csv", folder / "nodes.csv"
    pairs = zip(shape.senders.tolist(), shape.receivers.tolist(), strict=True)
    edges.write_text("source,target\n" + "".join(f"n{one},n{other}\n" for one, other in pairs))
    width, rows = shape.x.shape[1], np.c_[np.arange(len(shape.x)), shape.labels, shape.x]
    header = ",".join(["id", "kind", *(f"x{column}" for column in range(width))])
    np.savetxt(nodes, rows, ",".join(["n%d", "c%d", *["%.4f"] * width]), header=header, comments="")
    return edges, nodes


def time_cases(cases: Iterable[Case], graph: str, only: str) -> dict[str, dict[str, float]]:
    """Seconds for the first call, and for a later one. Of several cases with one name, the quickest counts."""
    times: dict[str, dict[str, float]] = {}
    for name, prepare in cases:
        left_out = any(re.search(pattern, name) and graph not in graphs for pattern, graphs in ONLY_ON.items())
        if left_out or not re.search(only, name) or (graph == "tenfold" and not re.search(ON_TENFOLD, name)):
            continue
        call = prepare()
        first = _seconds(call)
        later = _seconds(call)
        if later < 0.2:  # The allocator takes some calls to settle, so a quick one gets two rounds.
            later = min(median_seconds(call, min(30 * later, 0.07)) for _ in range(1 + (later < 0.03)))
        found = {"first": first, "seconds": later}
        times[name] = {key: min(value, times.get(name, found)[key]) for key, value in found.items()}
    return times


def _seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began
