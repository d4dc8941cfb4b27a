"""The GCN rows of Table 2 in Kipf & Welling (2017): the public split, and random splits of the same sizes."""

import numpy as np

import gcn_jax as gj
from experiments.reporting import write_table

PAPER = {"cora": (81.5, 80.1), "citeseer": (70.3, 67.9), "pubmed": (79.0, 78.9)}


def main() -> None:
    rows = []
    for name, (public, random) in PAPER.items():
        data = gj.datasets.load(name)
        sizes = {"train": 20, "validation": 500, "test": 1000}
        splits = (gj.datasets.random_split(data.labels, seed=seed, **sizes) for seed in range(10))
        means = [100 * gj.train(data.with_splits(split), seeds=10).test.mean for split in splits]
        by_code = gj.train(data, seeds=100, stopping="window")
        rows.append(
            {
                "Data": name,
                "Public split": str(gj.train(data, seeds=100).test),
                "Paper, public": str(public),
                "Random splits": f"{np.mean(means):.1f} ± {np.std(means, ddof=1) / len(means) ** 0.5:.1f}",
                "Paper, random": str(random),
                "Public, `--stopping window`": str(by_code.test),
                "Of those, stopped by epoch 20": str(sum(run.epochs <= 20 for run in by_code.runs)),
            }
        )
    write_table(
        "kipf_table2",
        rows,
        "`python -m experiments.kipf_table2`. Test accuracy in %. Public split: mean ± deviation of 100 seeds. "
        "Random splits: mean ± standard error over 10 splits, with 10 seeds each.",
    )


if __name__ == "__main__":
    gj.cache_compilations()
    main()
