"""Measures gcn_jax against the fastest peer, one process at a time, and writes a table for each suite."""

import functools
import operator
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from experiments.benchmarks import workloads
from experiments.benchmarks.breadth import tables as breadth
from experiments.benchmarks.measuring import CORES, PEERS_BEST, ask, duration, median_seconds
from experiments.reporting import write_table

WIDTHS = [7, 16, 40, 64, 100, 256]
ROUNDS = 2  # The sides take turns, and each keeps its best, as a shared machine's speed drifts.
Row = dict[str, str]
by_seconds = operator.itemgetter("seconds")


@dataclass
class Bench:
    peer_python: Path
    folder: Path

    def ours(self, function: str, graph: str, **arguments: Any) -> dict[str, Any]:
        return ask(sys.executable, "ours", function, {"data": workloads.export(graph, self.folder), **arguments}, {})

    def peer(self, function: str, graph: str, module: str = "peers", **arguments: Any) -> dict[str, Any]:
        arguments |= {"data": workloads.export(graph, self.folder)}
        return ask(self.peer_python, module, function, arguments, PEERS_BEST)

    def peer_epochs(self, model: str, graph: str) -> dict[str, dict[str, Any]]:
        small = graph != "large"
        choices = {"layouts": ["dense"] + ["csr", "coo", "cached"] * small, "threads": [1] * small + [CORES]}
        spec = workloads.spec(model, graph)
        return {library: self.peer("epoch", graph, library=library, spec=spec, **choices) for library in ("PyG", "DGL")}


def epochs(bench: Bench, model: str, graphs: list[str]) -> Iterator[Row]:
    for graph in graphs:
        large, spec = graph == "large", workloads.spec(model, graph)
        variants = {"": True} | ({", every row": False} if model == "gcn" else {})
        rounds = [
            bench.peer_epochs(model, graph)
            | {
                name: bench.ours("epoch", graph, spec=spec, repeats=1 if large else 5, pruned=pruned)
                for name, pruned in variants.items()
            }
            for _ in range(1 if large else ROUNDS)
        ]
        best = {side: min((times[side] for times in rounds), key=by_seconds) for side in rounds[0]}
        fastest = min(best["PyG"], best["DGL"], key=by_seconds)
        for name in variants:
            yield {
                "Epoch": f"{model} on {graph}{name}",
                "gcn_jax": duration(best[name]["seconds"]),
                **{library: duration(best[library]["seconds"]) for library in ("PyG", "DGL")},
                "Ratio": f"{fastest['seconds'] / best[name]['seconds']:.1f}×",
                "Peak GB, ours / fastest peer": f"{best[name]['gigabytes']:.2f} / {fastest['gigabytes']:.2f}" * large,
                "Building and compiling": duration(best[name]["setup"]),
            }


def products(bench: Bench) -> Iterator[Row]:
    ratios = []
    for graph in ("cora", "pubmed", "facebook", "dense", "large", "web-NotreDame"):
        rounds = [[side("product", graph, widths=WIDTHS) for side in (bench.ours, bench.peer)] for _ in range(ROUNDS)]
        row = {"Â·X, at width": graph}
        for width in map(str, WIDTHS):
            ours, peer = (min(times[side][width] for times in rounds) for side in (0, 1))
            ratios.append(peer / ours)
            row[width] = f"{duration(ours)}, {ratios[-1]:.1f}×"
        yield row
    yield {"Â·X, at width": f"geometric mean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×"}


def processes(bench: Bench) -> Iterator[Row]:
    """Whole processes on Cora. For many seeds the peer gets one process a core."""
    spec, peers = workloads.spec("gcn", "cora"), bench.peer_epochs("gcn", "cora")
    command = [
        Path(sys.executable).with_name("gcn-jax"),
        "train",
        "--dataset",
        "cora",
        "--no-early-stopping",
        "--seeds",
    ]

    def ours(seeds: int) -> float:
        return median_seconds(lambda: subprocess.run([*command, str(seeds)], check=True, capture_output=True))

    def peer(library: str, seeds: int, threads: int) -> None:
        bench.peer(
            "runs", "cora", library=library, layout=peers[library]["layout"], threads=threads, seeds=seeds, spec=spec
        )

    single = min((median_seconds(lambda name=name: peer(name, 1, peers[name]["threads"])), name) for name in peers)
    library, began = min(peers, key=lambda name: peers[name]["seconds"]), time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda core: peer(library, len(range(core, 100, CORES)), 1), range(CORES)))
    for seeds, (seconds, name) in ((1, single), (100, (time.perf_counter() - began, library))):
        mine = ours(seeds)
        yield {
            "GCN on Cora, whole process": f"{seeds} × 200 epochs",
            "gcn_jax": duration(mine),
            "Fastest peer": f"{duration(seconds)} ({name})",
            "Ratio": f"{seconds / mine:.1f}×",
        }


def own_steps(bench: Bench) -> Iterator[Row]:
    for hidden, layers in ((256, 3), (64, 2)):
        times = bench.ours(
            "own_step", "large", spec=workloads.spec("gcn", "large") | {"hidden": hidden, "layers": layers}
        )
        yield {
            "Your own jitted step, large graph": f"GCN {layers} × {hidden}",
            "Prebuilt operator": duration(times["operator"]),
            "GraphsTuple": duration(times["graph"]),
            "Cost": f"{times['graph'] / times['operator']:.2f}×",
        }


def scaling(bench: Bench) -> Iterator[Row]:
    for scale in (0.5, 1, 2, 4.4):
        graph = f"largex{scale}"
        ours = bench.ours("epoch", graph, spec=workloads.spec("gcn", graph) | {"hidden": 64, "layers": 2}, repeats=1)
        yield {
            "GCN 2 × 64, directed edges": f"{2.3 * scale:.1f} million",
            "Epoch": duration(ours["seconds"]),
            "Building and compiling": duration(ours["setup"]),
            "Peak GB": f"{ours['gigabytes']:.2f}",
        }


def spectral(bench: Bench) -> Iterator[Row]:
    ours, peer = (side("filtering", "web-NotreDame", order=30, signals=64) for side in (bench.ours, bench.peer))
    peers = [(bench.peer("mnist_epoch", "mnist", library=library)["seconds"], library) for library in ("PyG", "DGL")]
    for work, mine, (seconds, name) in (
        ("Order-30 filter, 64 signals, web-NotreDame", ours["seconds"], (peer["seconds"], "PyGSP")),
        ("ChebNet epoch on 400 + 100 MNIST images", bench.ours("mnist_epoch", "mnist")["seconds"], min(peers)),
    ):
        yield compared(work, mine, seconds, name)
    yield {"Work": "λmax of web-NotreDame, compilation included", "gcn_jax": duration(ours["lambda_max"])}


def compared(work: str, ours: float, peer: float, library: str) -> Row:
    return {
        "Work": work,
        "gcn_jax": duration(ours),
        "Fastest peer": f"{duration(peer)} ({library})",
        "Ratio": f"{peer / ours:.1f}×",
    }


def tasks(bench: Bench) -> Iterator[Row]:
    for work, function, graph, arguments in (
        ("GCN epoch on NCI1, batching included", "graph_epoch", "nci1", {"batch_size": 64}),
        ("VGAE epoch on Cora, all pairs", "vgae_epoch", "cora_links", {}),
        ("Text GCN epoch on R8", "text_epoch", "R8", {}),
    ):
        ours, peer = bench.ours(function, graph, **arguments), bench.peer(function, graph, "task_peers", **arguments)
        yield compared(work, ours["seconds"], peer["seconds"], peer["library"])


def sampling(bench: Bench) -> Iterator[Row]:
    arguments: dict[str, Any] = {"fanouts": [15, 10], "batch_size": 1024, "hidden": 128}
    ours, peer = (
        bench.ours("sampled_epoch", "sampled", **arguments),
        bench.peer("sampled_epoch", "sampled", "task_peers", **arguments),
    )
    for work, key in (
        ("Sampling 24 batches of 1,024, fan-outs 15 and 10", "sampling"),
        ("GraphSAGE 2 × 128 on them", "seconds"),
    ):
        yield compared(work, ours[key], peer[key], "DGL")


def partition(bench: Bench) -> Iterator[Row]:
    for graph in ("large", "grid"):
        sizes = bench.ours("partition_memory", graph)
        yield {
            "GCN 3 × 256: GB on each of so many devices": graph,
            **{count: f"{sizes[count] / 1e9:.2f}" for count in "1248"},
        }


SUITES = {
    "gcn": lambda bench: epochs(bench, "gcn", ["cora", "citeseer", "pubmed", "large"]),
    **{model: functools.partial(epochs, model=model, graphs=["cora", "large"]) for model in list(workloads.MODELS)[1:]},
    "spectral": spectral,
    "tasks": tasks,
    "partition": partition,
    "sampling": sampling,
    "products": products,
    "processes": processes,
    "own_steps": own_steps,
    "scaling": scaling,
    "breadth": breadth.calls,
    "commands": breadth.commands,
}


def main(peer_python: Path, suites: tuple[str, ...] = tuple(SUITES)) -> None:
    """Run on a quiet Linux machine. Each suite replaces its table in experiments/results."""
    processor = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    with tempfile.TemporaryDirectory() as folder:
        for suite in suites:
            rows = list(SUITES[suite](Bench(peer_python, Path(folder))))
            write_table(
                f"speed_{suite}", rows, f"`make bench SUITES={suite}` on {CORES} cores of {processor.split(': ')[1]}."
            )


if __name__ == "__main__":
    tyro.cli(main)
