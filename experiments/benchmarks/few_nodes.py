"""Times the prediction of a few nodes of a large graph that is already loaded."""

import statistics
import time

import numpy as np

import gcn_jax as gj
from experiments.reporting import write_table

NODES = 500_000
CALLS = 30


def main() -> None:
    graph = gj.datasets.block_model(NODES, degree=12, features=32).graph
    small = gj.datasets.block_model(1000, degree=12, features=32)
    rng = np.random.default_rng(0)
    rows = []
    for name in ("gcn", "sage", "gat"):
        model = gj.TrainedModel.of(gj.train(small, model=name, epochs=5))
        began = time.perf_counter()
        loaded = model.load_graph(graph)
        row = {"Model": name, "Loading, s": f"{time.perf_counter() - began:.1f}"}
        for count in (1, 10, 100):
            seconds = []
            for _ in range(CALLS):
                ids = rng.integers(NODES, size=count)
                began = time.perf_counter()
                loaded.predict(ids)
                seconds.append(time.perf_counter() - began)
            row[f"{count}, ms"] = f"{1000 * statistics.median(seconds):.0f} ({1000 * max(seconds):.0f})"
        rows.append(row)
    method = (
        f"`python -m experiments.benchmarks.few_nodes`. Two layers on a generated graph of {NODES:,} nodes of degree "
        f"12. A cell is the median of {CALLS} calls for that many random nodes, with the slowest in brackets."
    )
    write_table("speed_few_nodes", rows, method)


if __name__ == "__main__":
    main()
