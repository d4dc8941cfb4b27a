"""GAT, GATv2, MoNet and GraphSAGE on the citation graphs, with their published recipes."""

import gcn_jax as gj
from experiments.reporting import write_table

PUBLISHED = {
    ("gat", "cora"): "83.0",
    ("gat", "citeseer"): "72.5",
    ("gat", "pubmed"): "79.0",
    ("gatv2", "cora"): "82.1 (DGL's example)",
    ("monet", "cora"): "81.7",
    ("monet", "pubmed"): "78.8",
    ("sage", "cora"): "83.3 (DGL's example)",
}


def main() -> None:
    rows = [
        {
            "Model": model,
            "Data": name,
            "Test accuracy": str(gj.train(name, model=model, seeds=20).test),
            "Published": published,
        }
        for (model, name), published in PUBLISHED.items()
    ]
    write_table(
        "spatial_models",
        rows,
        "`python -m experiments.spatial_models`. Public split; mean ± deviation of 20 seeds, in %.",
    )


if __name__ == "__main__":
    gj.cache_compilations()
    main()
