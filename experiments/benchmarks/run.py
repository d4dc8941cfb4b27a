"""Measures gcn_jax against the fastest peer, one process at a time, and writes a table for each suite."""

import functools
import itertools
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tyro

from experiments.benchmarks import workloads
from experiments.benchmarks.bench import Bench, by_seconds, cold_and_warm_seconds
from experiments.benchmarks.breadth import tables as breadth
from experiments.benchmarks.measuring import CORES, duration
from experiments.benchmarks.messages import tables as messages
from experiments.reporting import write_table

WIDTHS = [7, 16, 40, 64, 100, 256]
ROUNDS = 2  # The sides take turns, and each keeps its best, as a shared machine's speed drifts.
Row = dict[str, str]


def epochs(bench: Bench, model: str, graphs: list[str]) -> Iterator[Row]:
    for graph in graphs:
        variants = {"": True} | ({", every row": False} if model == "gcn" else {})
        yield from _epoch_rows(bench, model, graph, workloads.spec(model, graph), variants)


def deep_epochs(bench: Bench) -> Iterator[Row]:
    for graph, spec in workloads.DEEP_MODELS.items():
        name = f"gcn {spec['layers']} × {spec['hidden']} with {spec['norm']} norm and residuals"
        yield from _epoch_rows(bench, name, graph, spec, {"": True})


def _epoch_rows(bench: Bench, model: str, graph: str, spec: dict[str, Any], pruned: dict[str, bool]) -> Iterator[Row]:
    """A row for each of the variants in `pruned`."""
    large = graph == "large"
    peers = bench.peer_epochs(graph, spec)
    best = {library: min(ways, key=by_seconds) for library, ways in peers.items()}
    fastest = min(best.values(), key=by_seconds)
    leanest = min(way["gigabytes"] for ways in peers.values() for way in ways)
    for name, is_pruned in pruned.items():
        ours = bench.ours("epoch", graph, spec=spec, repeats=1 if large else 5, pruned=is_pruned)
        yield {
            "Epoch": f"{model} on {graph}{name}",
            "gcn_jax": duration(ours["seconds"]),
            **{library: duration(way["seconds"]) + ", compiled" * way["compiled"] for library, way in best.items()},
            "Ratio": f"{fastest['seconds'] / ours['seconds']:.1f}×",
            "Peak GB, ours / leanest peer": f"{ours['gigabytes']:.2f} / {leanest:.2f}" * large,
            "Building and compiling": duration(ours["setup"]),
        }


def products(bench: Bench) -> Iterator[Row]:
    ratios = []
    for graph in ("cora", "pubmed", "facebook", "dense", "large", "web-NotreDame"):
        sides = bench.ours, bench.peer
        rounds = [[side("product", graph, widths=WIDTHS) for side in sides] for _ in range(ROUNDS)]
        row = {"Â·X, at width": graph}
        for width in map(str, WIDTHS):
            ours, peer = (min(times[side][width] for times in rounds) for side in (0, 1))
            ratios.append(peer / ours)
            row[width] = f"{duration(ours)}, {ratios[-1]:.1f}×"
        yield row
    yield {"Â·X, at width": f"geometric mean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×"}


def precision(bench: Bench) -> Iterator[Row]:
    for width, times in bench.ours("narrow_product", "large", widths=[96, 256])["widths"].items():
        row = {"Â·X on the large graph, at width": width, **{name: duration(one) for name, one in times.items()}}
        yield row | {"Ratio": f"{times['float32'] / times['bfloat16']:.1f}×"}


def processes(bench: Bench) -> Iterator[Row]:
    """Whole processes on Cora. For many runs the peer gets one process a core."""
    spec = workloads.spec("gcn", "cora")
    common = "--dataset cora --no-early-stopping"
    varied = [f"--vary {name}={','.join(map(str, values))}" for name, values in workloads.SWEEP.items()]
    shapes = [dict(zip(workloads.SWEEP, shape, strict=True)) for shape in itertools.product(*workloads.SWEEP.values())]
    cases = {
        "1 seed": (f"train {common}", [(spec, 0)]),
        "100 seeds": (f"train {common} --seeds 100", [(spec, seed) for seed in range(100)]),
        "5 widths × 3 depths × 5 seeds": (
            f"ablate {common} --seeds {workloads.SWEEP_SEEDS} {' '.join(varied)}",
            [(spec | shape, seed) for shape in shapes for seed in range(workloads.SWEEP_SEEDS)],
        ),
    }
    for name, (line, work) in cases.items():
        cold, warm = cold_and_warm_seconds(line)
        seconds, library = bench.peer_runs("cora", spec, work)
        yield {
            "GCN on Cora, 200 epochs, whole process": name,
            "Empty cache": duration(cold),
            "Warm": duration(warm),
            "Fastest peer": f"{duration(seconds)} ({library})",
            "Ratios": f"{seconds / cold:.1f}×, {seconds / warm:.1f}×",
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
        ("GINE epoch on molbace, batching included", "molecule_epoch", "molbace", {"batch_size": 64}),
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
    "deep": deep_epochs,
    "messages": messages.layers,
    "spectral": spectral,
    "tasks": tasks,
    "partition": partition,
    "sampling": sampling,
    "products": products,
    "precision": precision,
    "processes": processes,
    "own_steps": own_steps,
    "scaling": scaling,
    "breadth": breadth.calls,
    "commands": breadth.commands,
}


def main(peer_python: Path, suites: tuple[str, ...] = tuple(SUITES), keep: Path | None = None) -> None:
    """Run on a quiet Linux machine. Each suite replaces its table in experiments/results.

    Args:
        peer_python: An interpreter that has PyG and DGL.
        suites: The tables to measure.
        keep: A folder for the graphs and the peers' times. Given again, only our side is measured anew.
    """
    processor = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    with tempfile.TemporaryDirectory() as temporary:
        folder = keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for suite in suites:
            rows = list(SUITES[suite](Bench(peer_python, folder)))
            method = f"`make bench SUITES={suite}` on {CORES} cores of {processor.split(': ')[1]}."
            write_table(f"speed_{suite}", rows, method)


if __name__ == "__main__":
    tyro.cli(main)
