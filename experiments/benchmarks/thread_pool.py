"""Times small work under a thread pool far larger than the cores, as in a container with a small quota."""

import statistics
import sys
from typing import Any

import jax

import gcn_jax as gj
from experiments.benchmarks.measuring import ask, duration, median_seconds, serve
from experiments.reporting import write_table
from gcn_jax.threads import cores

LARGE_POOL = 128
ROUNDS = 5


def on_cora() -> dict[str, Any]:
    cora = gj.datasets.load("cora")
    a_hat, seconds = gj.normalized_adjacency(cora.graph), {}
    for width in (16, 128, 512):
        x = jax.random.uniform(jax.random.key(0), (a_hat.shape[1], width))
        seconds[f"Â·X, width {width}"] = median_seconds(lambda x=x: (a_hat @ x).block_until_ready(), budget=0.3)
    for name, settings in {"GCN": {}, "GCN of width 256": {"hidden": 256}, "GAT": {"model": "gat"}}.items():
        runs = [gj.train(cora, epochs=200, early_stopping=False, **settings).best for _ in range(3)]
        seconds[f"Epoch of {name}"] = min(run.seconds / run.epochs for run in runs[1:])
    return {"seconds": seconds}


def main() -> None:
    rounds: dict[int, list[dict[str, float]]] = {cores(): [], LARGE_POOL: []}
    for _ in range(ROUNDS):
        for pool, measured in rounds.items():
            measured.append(ask(sys.executable, "thread_pool", "on_cora", {}, {"PJRT_NPROC": str(pool)})["seconds"])
    rows = []
    for work in rounds[LARGE_POOL][0]:
        usual, large = (statistics.median(one[work] for one in rounds[pool]) for pool in (cores(), LARGE_POOL))
        times = {f"Pool of {cores()}": duration(usual), f"Pool of {LARGE_POOL}": duration(large)}
        rows.append({"Work on Cora": work, **times, "Ratio": f"{large / usual:.2f}×"})
    method = (
        f"`python -m experiments.benchmarks.thread_pool` on {cores()} cores. `PJRT_NPROC` sets the size of XLA's "
        f"thread pool. A time is the median of {ROUNDS} processes, which take turns."
    )
    write_table("speed_thread_pool", rows, method)


if __name__ == "__main__":
    if sys.argv[1:]:
        serve({"on_cora": on_cora})
    else:
        main()
