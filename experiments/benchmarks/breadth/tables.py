"""Runs both sides on every shape, and turns their times into rows."""

import functools
import statistics
import sys
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks import workloads
from experiments.benchmarks.bench import Bench, cold_and_warm_seconds
from experiments.benchmarks.breadth import shapes
from experiments.benchmarks.measuring import ask, duration, peers_best, process_seconds
from experiments.reporting import write_table


def exported(graph: str, parent: Path) -> Path:
    if not (folder := parent / f"shape_{graph}").exists() and graph != "tenfold":
        folder.mkdir()
        np.savez(folder / "arrays.npz", **shapes.as_arrays(shape := shapes.make(graph)))
        shapes.write_tables(shape, folder)
    return folder


def measure(python: Any, side: str, graph: str, parent: Path, only: str = "") -> dict[str, dict[str, float]]:
    """`only` is a regular expression for the calls to time."""
    narrow = {"hidden": 6}  # For each of eight heads.
    specs = {name: workloads.spec(name, graph) | {"layers": 2, "hidden": 48} for name in workloads.MODELS}
    specs = {name: spec | (narrow if "heads" in spec else {}) for name, spec in specs.items()}
    arguments = {"graph": graph, "folder": str(exported(graph, parent)), "specs": specs, "only": only}
    return ask(python, f"breadth.{side}", "calls", arguments, peers_best() if side == "peers" else {})["calls"]


def calls(bench: Bench) -> Iterator[dict[str, str]]:
    ours = {}
    peers = {}
    for graph in shapes.SHAPES:
        ours[graph] = measure(sys.executable, "ours", graph, bench.folder)
        peers[graph] = bench.kept(["breadth", graph], measure, bench.peer_python, "peers", graph, bench.folder)
    ratios: dict[str, list[float]] = {graph: [] for graph in ours}
    for name in dict.fromkeys(name for graph in ("wide", *ours) for name in ours[graph]):
        row = {"Call": name}
        for graph in ours:
            mine, theirs = ours[graph].get(name), peers[graph].get(name)
            row[graph] = duration(mine["seconds"]) if mine else ""
            if mine and theirs:
                ratios[graph].append(theirs["seconds"] / mine["seconds"])
                row[graph] += f", {ratios[graph][-1]:.1f}×"
        first = next(ours[graph][name]["first"] for graph in ("wide", *ours) if name in ours[graph])
        yield row | {"First call": duration(first)}
    yield {"Call": "Geometric mean"} | {graph: f"{statistics.geometric_mean(ratios[graph]):.1f}×" for graph in ours}
    yield {"Call": "Under 1×"} | {
        graph: f"{sum(one < 1 for one in each)} of {len(each)}" for graph, each in ratios.items()
    }


READING_METHOD = (
    "`python -m experiments.benchmarks.breadth.tables`. The least of four calls on CSV files of the breadth table's "
    "graphs, and of its small graph with many columns. pandas reads the files, numbers the ids, makes the graph "
    "undirected and standardises the features."
)


def commands(bench: Bench) -> Iterator[dict[str, str]]:
    """From start to exit, with an empty cache and then with a warm one."""
    for graph in ("small", "wide", "star"):
        folder = exported(graph, bench.folder)
        tables, epochs = "--edges edges.csv --nodes nodes.csv", "--label kind --epochs 100 --no-early-stopping"
        lines = {
            "inspect": f"{tables} --label kind",
            "train": f"{tables} {epochs} --out model --overwrite",
            "predict": f"model {tables} --out ours.csv --overwrite",
        }
        lines |= {"ablate": f"{tables} {epochs} --vary dropout=0.2,0.4,0.6 --seeds 2"} if graph != "star" else {}
        for name, line in lines.items():
            cold, warm = cold_and_warm_seconds(f"{name} {line}", folder)
            row = {"Command": f"{name} on {graph}", "Empty cache": duration(cold), "Warm": duration(warm)}
            row |= {"PyG script": "", "Ratios": ""}
            if name in ("train", "predict"):
                script = [bench.peer_python, "-m", "experiments.benchmarks.breadth.peer_script", name, folder]
                peer = min(bench.kept([name, graph], process_seconds, script, peers_best()) for _ in range(2))
                row |= {"PyG script": duration(peer), "Ratios": f"{peer / cold:.1f}×, {peer / warm:.1f}×"}
            yield row


def reading(parent: Path) -> Iterator[dict[str, str]]:
    """`read_tables` beside the peer's pandas script, with NumPy in the place of PyTorch."""
    import pandas

    import gcn_jax as gj

    def ours(folder: Path) -> None:
        gj.read_tables(folder / "edges.csv", folder / "nodes.csv", label="kind")

    def script(folder: Path) -> tuple[Any, ...]:
        nodes = pandas.read_csv(folder / "nodes.csv", index_col="id")
        edges = pandas.read_csv(folder / "edges.csv")
        ends = np.stack([nodes.index.get_indexer(edges[end]) for end in ("source", "target")])
        keys = np.sort(ends * len(nodes) + ends[::-1], axis=None)
        undirected = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(nodes))
        pandas.factorize(nodes.pop("kind"))
        x = nodes.to_numpy(np.float32)
        return undirected, (x - x.mean(0)) / x.std(0)

    folders = {graph: exported(graph, parent) for graph in ("wide", "star", "path", "many")}
    for width in (5_000, 50_000):
        folder = folders[f"{width:,} columns"] = parent / f"columns_{width}"
        folder.mkdir()
        small = shapes.make("small")
        shapes.write_tables(small._replace(x=np.random.default_rng(0).standard_normal((len(small.x), width))), folder)
    for name, folder in folders.items():
        calls = (functools.partial(call, folder) for call in (ours, script))
        mine, theirs = (min(timeit.repeat(call, "gc.enable()", number=1, repeat=4)) for call in calls)
        yield {
            "Tables": name,
            "`read_tables`": duration(mine),
            "pandas": duration(theirs),
            "Ratio": f"{theirs / mine:.1f}×",
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_table("speed_reading", list(reading(Path(scratch))), READING_METHOD)
