"""Every model on Cora's public split, with its default recipe."""

import gcn_jax as gj
from experiments.reporting import result_path, write_table

PUBLISHED = {
    "mlp": 55.1,
    "spectral": None,
    "spline": None,
    "poly": None,
    "cheb": 81.2,
    "first_order": 80.0,
    "single_parameter": 79.2,
    "first_order_term": 80.5,
    "gcn": 81.5,
    "gat": 83.0,
    "gatv2": None,
    "sage": None,
    "monet": 81.7,
    "ordered": None,
    "sgc": 81.0,
    "appnp": 83.3,
    "gcnii": 85.5,
    "grand": 85.4,
}


def main() -> None:
    table = gj.ablate("cora", {"model": list(PUBLISHED)}, seeds=10, baseline="model=gcn")
    rows = []
    for row in sorted(table.rows, key=lambda row: -row.validation.mean):
        mean, margin = row.estimate("test", table.rows[list(PUBLISHED).index("gcn")])
        rows.append(
            {
                "Model": row.varied["model"],
                "Validation": str(row.validation),
                "Test": str(row.test) + f", {row.failed} failed" * bool(row.failed),
                "Against GCN": f"{100 * mean:+.1f} ± {100 * margin:.1f}" * (row.label != table.baseline),
                "Published": str(PUBLISHED[row.varied["model"]] or ""),
            }
        )
    gj.plots.embeddings(gj.train("cora"), result_path("embeddings.png"))
    write_table(
        "leaderboard",
        rows,
        "`python -m experiments.leaderboard`. Accuracy in %, mean ± deviation of 10 seeds, in order of validation. The "
        "difference is paired by seed, ± its 95% margin. Models with no recipe of their own use GCN's, untuned.",
    )


if __name__ == "__main__":
    gj.cache_compilations()
    main()
