"""How both sides of the benchmark are timed. Needs only the standard library."""

import ctypes.util
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))


def peers_best() -> dict[str, str]:
    """The variables under which the peers are quickest. Huge pages without tcmalloc can slow DGL threefold."""
    tcmalloc = ctypes.util.find_library("tcmalloc_minimal")
    if tcmalloc is None:
        raise SystemExit("The peers are measured under tcmalloc; install it, on Debian as libtcmalloc-minimal4.")
    return {"LD_PRELOAD": tcmalloc, "THP_MEM_ALLOC_ENABLE": "1", "DGLBACKEND": "pytorch"}


def median_seconds(work: Callable[[], Any], budget: float = 0.5) -> float:
    """The median of at least three calls, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def wait_for_turn() -> None:
    """Lets many processes compile side by side and then be timed one at a time, each when a line arrives."""
    print("ready", flush=True)
    sys.stdin.readline()


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def process_seconds(command: list[Any], variables: dict[str, str], folder: Path | None = None) -> float:
    """From start to exit."""
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=folder, env=os.environ | variables)
    return time.perf_counter() - began


def ask(python: Any, module: str, function: str, arguments: Any, variables: dict[str, str]) -> dict[str, Any]:
    """What `serve` prints, in a process of its own."""
    command = [python, "-m", f"experiments.benchmarks.{module}", function, json.dumps(arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | variables).splitlines()[-1])


def serve(functions: dict[str, Any]) -> None:
    """Calls the function that the command line names, and prints its result and the process's peak memory."""
    result = functions[sys.argv[1]](**json.loads(sys.argv[2]))
    # getrusage would count the parent's memory from before the fork.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps({**result, "gigabytes": int(status["VmHWM"].split()[0]) * 1024 / 1e9}))
