"""Times a user's own step against the built-in GCN on Cora, and what checking a user's code costs before it trains."""

import statistics
import time
from typing import Any

import gcn_jax as gj
from experiments.benchmarks.ours import UnprunedGCN
from experiments.equinox_model import equinox_gcn
from experiments.reporting import write_table

EPOCHS = 2000
REPEATS = 7
VARIANTS: dict[str, dict[str, Any]] = {
    "Built-in GCN, every row": {"model": UnprunedGCN},
    "Equinox GCN through `Learner`": {"learner": equinox_gcn},
    "Built-in GCN, pruned": {},
    "Built-in GCN, pruned, with a callback": {"callback": lambda epoch, figures: None},
}


def main() -> None:
    data = gj.datasets.load("cora")
    epoch_seconds: dict[str, list[float]] = {name: [] for name in VARIANTS}
    other_seconds: dict[str, list[float]] = {name: [] for name in VARIANTS}
    for _ in range(REPEATS):
        for name, options in VARIANTS.items():
            began = time.perf_counter()
            run = gj.train(data, recipe="paper", epochs=EPOCHS, early_stopping=False, **options).best
            epoch_seconds[name].append(run.seconds / run.epochs)
            other_seconds[name].append(time.perf_counter() - began - run.seconds)
    medians = {name: statistics.median(seconds) for name, seconds in epoch_seconds.items()}
    equal_work = next(iter(medians.values()))
    rows = [
        {
            "Step": name,
            "Epoch, ms": f"{1000 * median:.3f}",
            "Over the first row": f"{median / equal_work:.2f}×",
            "Rest of a repeated call, s": f"{statistics.median(other_seconds[name][1:]):.2f}",
        }
        for name, median in medians.items()
    ]
    method = (
        f"`python -m experiments.benchmarks.own_learner`. Cora under the paper's recipe; medians of {REPEATS} "
        f"interleaved calls of {EPOCHS:,} epochs, with validation in each. The first two rows do the same work."
    )
    write_table("speed_own_learner", rows, method)


if __name__ == "__main__":
    main()
