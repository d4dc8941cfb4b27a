"""Table 3 of Kipf & Welling (2017): seven propagation rules on three citation graphs, 100 seeds each."""

import time

import gcn_jax as gj
from experiments.reporting import write_table

DATASETS = ["cora", "citeseer", "pubmed"]
RULES = {
    "Chebyshev, K = 3": ({"model": "cheb", "order": 3}, (79.5, 69.8, 74.4)),
    "Chebyshev, K = 2": ({"model": "cheb", "order": 2}, (81.2, 69.6, 73.8)),
    "First-order model": ({"model": "first_order"}, (80.0, 68.3, 77.5)),
    "Single parameter": ({"model": "single_parameter"}, (79.2, 69.3, 77.4)),
    "Renormalisation": ({"model": "gcn"}, (81.5, 70.3, 79.0)),
    "First-order term only": ({"model": "first_order_term"}, (80.5, 68.7, 77.8)),
    "MLP": ({"model": "mlp"}, (55.1, 46.5, 71.4)),
}


def main() -> None:
    began = time.perf_counter()
    table = gj.ablate(DATASETS, rows=[{"name": name, **settings} for name, (settings, _) in RULES.items()], seeds=100)
    rows = [
        {"Rule": name}
        | {
            dataset: f"{table.on(dataset)[place].test} ({paper})"
            for dataset, paper in zip(DATASETS, published, strict=True)
        }
        for place, (name, (_, published)) in enumerate(RULES.items())
    ]
    write_table(
        "kipf_table3",
        rows,
        "`python -m experiments.kipf_table3`. Test accuracy in %, mean ± deviation of 100 seeds, with the paper's "
        f"figure in brackets. The 2,100 runs took {(time.perf_counter() - began) / 60:.1f} minutes.",
    )


if __name__ == "__main__":
    gj.cache_compilations()
    main()
