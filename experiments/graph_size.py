"""Time against graph size, as in Figure 2 of Kipf & Welling (2017). Run it on a quiet machine."""

import numpy as np

import gcn_jax as gj
from experiments.reporting import result_path, write_table

EDGES = (10**3, 10**4, 10**5, 10**6, 10**7)


def seconds_an_epoch(edges: int) -> float:
    rng, nodes = np.random.default_rng(0), edges // 2
    graph = gj.to_undirected(gj.from_edges(*rng.integers(0, nodes, (2, edges)), num_nodes=nodes))
    data = gj.Dataset(graph, np.arange(nodes) % 2, gj.Split(np.arange(nodes)))
    epochs = min(100, 5 * 10**7 // edges)
    return (
        gj.train(data, hidden=32, dropout=0.0, weight_decay=0.0, stopping="plateau", epochs=epochs).best.seconds
        / epochs
    )


def main() -> None:
    seconds = [seconds_an_epoch(edges) for edges in EDGES]
    figure, axis = gj.plots.new_figure()
    axis.loglog(EDGES, seconds, "o-", label="measured")
    axis.loglog(EDGES, np.array(EDGES) * seconds[-2] / EDGES[-2], ":", color="0.5", label="linear")
    axis.set(xlabel="edges", ylabel="seconds an epoch")
    axis.legend()
    figure.savefig(result_path("graph_size.png"))
    write_table(
        "graph_size",
        [
            {"Edges": f"{edges:,}", "Seconds an epoch": f"{time:.2g}"}
            for edges, time in zip(EDGES, seconds, strict=True)
        ],
        "`python -m experiments.graph_size`. N nodes, 2N random edges, X = I, 32 hidden units; mean of 100 epochs, and "
        "of 50 and 5 at the two largest sizes. The paper has only a plot, which is linear, from 0.001 to 10 seconds.",
    )


if __name__ == "__main__":
    gj.cache_compilations()
    main()
