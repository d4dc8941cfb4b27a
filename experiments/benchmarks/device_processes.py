"""Times 100 seeds of GCN on Cora on a GPU, from the start of a process to its exit, beside PyTorch Geometric."""

import json
import os
import sys
import tempfile
from pathlib import Path

import tyro

from experiments.benchmarks import workloads
from experiments.benchmarks.measuring import duration, process_seconds
from experiments.reporting import write_table

SEEDS = 100
# The arguments `edge_list`, `compiled` and `captured` of the peer's ways.
WAYS = {"PyG": (True, False, False), "PyG as a CUDA graph": (True, False, True)}


def main(peer_python: Path) -> None:
    """Args:
    peer_python: An interpreter that has PyTorch Geometric and sees the GPU.
    """
    line = f"train --dataset cora --no-early-stopping --seeds {SEEDS}"
    command = [sys.executable, "-m", "gcn_jax.cli", *line.split()]
    with tempfile.TemporaryDirectory() as folder:
        variables = {"GCN_JAX_CACHE": folder}
        cold = process_seconds(command, variables)
        warm = process_seconds(command, variables)
        data = workloads.export("cora", Path(folder))
        rows = []
        for name, way in WAYS.items():
            arguments = {"data": data, "spec": workloads.spec("gcn", "cora"), "seeds": SEEDS}
            arguments |= dict(zip(("edge_list", "compiled", "captured"), way, strict=True))
            peer = [peer_python, "-m", "experiments.benchmarks.gpu_peer", "device_runs", json.dumps(arguments)]
            seconds = process_seconds(peer, {})
            row = {"Peer": name, "Its process": duration(seconds)}
            row |= {"gcn_jax, empty cache": duration(cold), "Warm": duration(warm)}
            rows.append(row | {"Ratios": f"{seconds / cold:.1f}×, {seconds / warm:.1f}×"})
    method = f"`python -m experiments.benchmarks.device_processes`: {SEEDS} seeds of 200 epochs of GCN on Cora."
    write_table("device_processes", rows, method)


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    tyro.cli(main)
