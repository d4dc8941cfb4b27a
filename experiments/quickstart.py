"""GCN beside a graph-blind baseline, on handwritten digits with five labelled images a class."""

import gcn_jax as gj
from experiments.reporting import result_path, write_table


def main() -> None:
    data = gj.datasets.load("digits")
    results = {name: gj.train(data, model=name, seeds=10) for name in ("gcn", "mlp")}
    rows = [{"Model": name, "Test accuracy": str(result.test)} for name, result in results.items()]
    write_table("quickstart", rows, "Digits joined to their 10 nearest neighbours; mean ± deviation of 10 seeds, in %.")
    gj.plots.learning_curves(results["gcn"], path := result_path("quickstart.png"))
    print(f"Learning curves: {path}")


if __name__ == "__main__":
    gj.cache_compilations()
    main()
