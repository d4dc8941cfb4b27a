"""Times the products and the epochs on whatever device JAX finds, and on a GPU PyTorch Geometric's beside them."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tyro

from experiments.benchmarks import workloads
from experiments.benchmarks.measuring import CORES, duration
from experiments.benchmarks.run import Row, by_seconds
from experiments.reporting import write_table

WIDTHS = [7, 40, 64, 256]
# A row's model, graph, and what else our side is told.
EPOCHS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "GCN on Cora, one seed": ("gcn", "cora", {}),
    "GCN on Cora, each of 100 seeds": ("gcn", "cora", {"seeds": 100}),
    "GAT on Cora, one seed": ("gat", "cora", {}),
    "GCN 3 × 256, large graph": ("gcn", "large", {}),
    "GAT 8 × 8, large graph": ("gat", "large", {}),
}
Call = tuple[Any, str, str, dict[str, Any]]
"""An interpreter, a module of the benchmark, its function, and the arguments."""


def in_turns(calls: list[Call], together: int) -> list[dict[str, Any] | None]:
    """Prepares several calls at a time, and times each while the others wait. One that fails gives None."""
    results, variables = [], os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    for start in range(0, len(calls), together):
        commands = [
            [python, "-m", f"experiments.benchmarks.{module}", function, json.dumps(arguments)]
            for python, module, function, arguments in calls[start : start + together]
        ]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": variables}
        processes = [subprocess.Popen(command, **pipes) for command in commands]
        for process in processes:
            any(line == "ready\n" for line in process.stdout)
        for process in processes:
            output = process.communicate("\n")[0]
            results.append(None if process.returncode else json.loads(output.splitlines()[-1]))
    return results


def peer_calls(python: Path, data: str, spec: dict[str, Any]) -> list[Call]:
    """GATConv gains nothing from CSR, as it goes back to an edge list."""
    ways = [(True, True, False), (True, True, True), (True, False, False)]
    ways += [(False, True, False), (False, False, False), (False, False, True)] * (spec["model"] == "gcn")
    names = "edge_list", "compiled", "captured"
    return [
        (python, "gpu_peer", "device_epoch", {"data": data, "spec": spec, **dict(zip(names, way, strict=True))})
        for way in ways
    ]


def product_rows(result: dict[str, Any]) -> Iterator[Row]:
    for name, times in result["times"].items():
        row = {"Large graph": "Attention, 8 × 8" if name == "attention" else f"Â·X, width {name}"}
        row |= {way: duration(seconds) for way, seconds in times.items()}
        if name != "attention":
            share = {
                reads: (4 * int(name) * (result[reads] + result["nodes"]) + 8 * result["entries"])
                / times["gcn_jax"]
                / result["copy"]
                for reads in ("nodes", "entries")
            }
            row["Share of copy bandwidth: least bytes, gathered bytes"] = "{nodes:.0%}, {entries:.0%}".format(**share)
        yield row


def epoch_row(name: str, ours: dict[str, Any], again: dict[str, Any], peers: list[tuple[Call, Any]]) -> Row:
    row = {"Epoch": name, "gcn_jax": duration(ours["seconds"]), "Peak GB": f"{ours['device_bytes'] / 1e9:.2f}"}
    row["Same bits in a second process"] = "yes" if ours["bits"] == again["bits"] else "no"
    for column, captured in (("PyG", False), ("PyG as a CUDA graph", True)):
        if times := [result for call, result in peers if result and call[3]["captured"] == captured]:
            best = min(times, key=by_seconds)
            ratio, gigabytes = best["seconds"] / ours["seconds"], best["device_bytes"] / 1e9
            row[column] = f"{duration(best['seconds'])}, {ratio:.1f}×, {gigabytes:.2f} GB"
    return row


def main(peer_python: Path | None = None, epochs: int | None = None, together: int = 1) -> None:
    """Args:
    peer_python: An interpreter that has PyTorch Geometric and sees the GPU. Also times the products' other ways.
    epochs: For each run; by default 200, or 11 on a CPU.
    together: How many processes may compile at once. Only a GPU can be shared.
    """
    on_cpu = (
        subprocess.check_output([sys.executable, "-c", "import jax; print(jax.default_backend())"]).strip() == b"cpu"
    )
    epochs = epochs or (11 if on_cpu else 200)
    with tempfile.TemporaryDirectory() as folder:
        data = {graph: workloads.export(graph, Path(folder)) for graph in ("cora", "large")}
        arguments = {"data": data["large"], "widths": WIDTHS, "rivals": bool(peer_python)}
        calls: list[Call] = [(sys.executable, "device_products", "products", arguments)]
        for model, graph, changes in EPOCHS.values():
            spec = workloads.spec(model, graph) | changes | {"epochs": epochs}
            calls += [(sys.executable, "ours", "device_epoch", {"data": data[graph], "spec": spec})] * 2
        ours = len(calls)
        for model, graph in dict.fromkeys(row[:2] for row in EPOCHS.values()) if peer_python else ():
            calls += peer_calls(peer_python, data[graph], workloads.spec(model, graph))
        results = in_turns(calls, together)
    if None in results[:ours]:
        sys.exit("The benchmark failed; see above.")
    rows = []
    for place, (name, (model, graph, _)) in enumerate(EPOCHS.items()):
        peers = [
            (call, result)
            for call, result in zip(calls[ours:], results[ours:], strict=True)
            if (call[3]["spec"]["model"], call[3]["data"]) == (model, data[graph])
        ]
        rows.append(epoch_row(name, *results[1 + 2 * place : 3 + 2 * place], peers))
    products = results[0]
    method = f"`make device` on {products['device']}, with jax {products['jax']} and {CORES} host cores."
    write_table(
        "device_products", list(product_rows(products)), f"{method} A copy moves {products['copy'] / 1e9:,.0f} GB/s."
    )
    write_table("device_epochs", rows, method)


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    tyro.cli(main)
