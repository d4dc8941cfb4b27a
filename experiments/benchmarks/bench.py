"""Starts the processes of both sides, one at a time."""

import collections
import functools
import hashlib
import json
import operator
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from experiments.benchmarks import workloads
from experiments.benchmarks.measuring import CORES, ask, peers_best, process_seconds

LIBRARIES = ("PyG", "DGL")
by_seconds = operator.itemgetter("seconds")


@dataclass
class Bench:
    """`folder` holds the graphs and the peers' times."""

    peer_python: Path
    folder: Path
    _repeats: collections.Counter[str] = field(default_factory=collections.Counter)

    def ours(self, function: str, graph: str, module: str = "ours", **arguments: Any) -> dict[str, Any]:
        return ask(sys.executable, module, function, {"data": workloads.export(graph, self.folder), **arguments}, {})

    def peer(self, function: str, graph: str, module: str = "peers", **arguments: Any) -> dict[str, Any]:
        return self.kept([function, graph, arguments], self._ask_peer, function, graph, module, arguments)

    def kept(self, key: Any, measure: Callable[..., Any], *arguments: Any) -> Any:
        """Takes a measurement of the peers, unless the folder has it. Each repeat of a key is one of its own."""
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
        self._repeats[name] += 1
        path = self.folder / f"peer_{name}_{self._repeats[name]}.json"
        if not path.exists():
            path.write_text(json.dumps(measure(*arguments)))
        return json.loads(path.read_text())

    def peer_epochs(self, graph: str, spec: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
        """Each library's epoch at its best settings, without `torch.compile` and with it."""
        layouts = ["dense", "csr", "coo", "cached"] if spec["normalize_features"] else ["dense"]
        threads = [CORES] if graph == "large" else [1, CORES]
        ways = {}
        for library in LIBRARIES:
            epoch = functools.partial(self.peer, "epoch", graph, library=library, spec=spec)
            eager = epoch(layouts=layouts, threads=threads)
            compiled = epoch(layouts=[eager["layout"]], threads=[eager["threads"]], compiled=True)
            ways[library] = [eager | {"compiled": False}, compiled | {"compiled": True}]
        return ways

    def peer_runs(self, graph: str, spec: dict[str, Any], work: list[tuple[dict[str, Any], int]]) -> tuple[float, str]:
        """Seconds for whole processes that train each pair of settings and seed, and the quicker library."""
        eager = {library: ways[0] for library, ways in self.peer_epochs(graph, spec).items()}

        def seconds(library: str) -> float:
            shares = [work[core::CORES] for core in range(min(CORES, len(work)))]
            threads = eager[library]["threads"] if len(shares) == 1 else 1
            options = {"library": library, "layout": eager[library]["layout"], "threads": threads}
            began = time.perf_counter()
            with ThreadPoolExecutor(CORES) as pool:
                list(pool.map(lambda share: self._ask_peer("runs", graph, "peers", options | {"work": share}), shares))
            return time.perf_counter() - began

        # A single run is mostly imports, which may favour the library with the slower epoch.
        libraries = LIBRARIES if len(work) == 1 else [min(eager, key=lambda library: eager[library]["seconds"])]
        return min((self.kept([library, work], seconds, library), library) for library in libraries)

    def _ask_peer(self, function: str, graph: str, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        data = workloads.export(graph, self.folder)
        return ask(self.peer_python, module, function, arguments | {"data": data}, peers_best())


def cold_and_warm_seconds(line: str, folder: Path | None = None) -> tuple[float, float]:
    """Times a `gcn-jax` command with an empty cache, and then again."""
    command = [Path(sys.executable).with_name("gcn-jax"), *line.split()]
    with tempfile.TemporaryDirectory() as cache:
        variables = {"GCN_JAX_CACHE": cache}
        return process_seconds(command, variables, folder), process_seconds(command, variables, folder)
