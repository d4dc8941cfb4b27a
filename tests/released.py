"""Small runs of every task, whose curves and files are kept in `stored/format_1`.

Run this file with the release that wrote format 1 to write them again.
"""

import json
import shutil
import tempfile
from pathlib import Path

import jax
import numpy as np
from flax import linen

import gcn_jax as gj

FOLDER = Path(__file__).parent / "stored/format_1"
NODES = gj.datasets.block_model(90, classes=3, degree=5, features=6)
X = NODES.graph.nodes
SPARSE = gj.Dataset(NODES.graph._replace(nodes=X * (X > 1.3)), NODES.labels, name="cora")
TAGS = gj.Dataset(NODES.graph, np.stack([NODES.labels < 2, NODES.labels % 2 == 0], axis=1))
NUMBERS = gj.Dataset(NODES.graph, 50 + 10 * X[:, 0], task="regression")
SIGNALS = gj.datasets.Signals(gj.normalized_adjacency(gj.grid_graph(2, 3)), X, NODES.labels)


def molecule(seed):
    rng = np.random.default_rng(seed)
    size = 4 + seed % 5
    x = np.float32(rng.normal(size=(size, 3)) + seed % 2)
    graph = gj.to_undirected(gj.from_edges(*rng.integers(size, size=(2, 6)), nodes=x))
    return graph._replace(edges=np.float32(rng.normal(size=(len(graph.senders), 2))))


GRAPHS = gj.datasets.Graphs([molecule(seed) for seed in range(34)], np.arange(34) % 2)


class OnSignals(linen.Module):
    classes: int

    @linen.compact
    def __call__(self, operator, x, *, train):
        return linen.Dense(self.classes)((operator @ x.T).T)


class Blend(gj.nn.Stack):
    """One of its fields has the name of a built-in model's setting."""

    alpha: float = 0.5
    gain: float = 1.0

    def convolve(self, operator, x, layer):
        x = linen.Dense(layer.features, name=layer.name)(x)
        return self.gain * self.alpha * (operator @ x) + (1 - self.alpha) * x


class Plain(linen.Module):
    classes: int
    hidden: int = 4
    norm: str = "layer"

    @linen.compact
    def __call__(self, operator, x, *, train, node_mask=None):
        x = jax.nn.relu(gj.nn.GCNConv(self.hidden)(operator, x))
        return gj.nn.GATConv(self.classes)(operator, x)


# A bias before a batch norm gets only rounding noise for its gradient, which Adam magnifies. Those runs have none.
SMALL = {"epochs": 6, "hidden": 4}
RUNS = {
    "gcn": (NODES, SMALL),
    "kipf": (SPARSE, SMALL | {"stopping": "window", "patience": 2}),
    "gat": (SPARSE, SMALL | {"model": "gat", "heads": 2}),
    "grand": (SPARSE, SMALL | {"model": "grand", "warmup": 3}),
    "deep": (NODES, SMALL | {"layers": 3, "norm": "batch", "bias": False, "residual": True, "edge_dropout": 0.2}),
    "multilabel": (TAGS, SMALL | {"model": "cheb"}),
    "regression": (NUMBERS, SMALL | {"model": "sage"}),
    "inductive": (NODES, SMALL | {"inductive": True}),
    "sampled": (NODES, SMALL | {"model": "sage", "fanout": "3,2", "batch_size": 20}),
    "unsupervised": (NODES, SMALL | {"task": "unsupervised", "embedding": 4, "batch_size": 40}),
    "link": (NODES, SMALL | {"task": "link", "model": "vgae"}),
    "graphs": (GRAPHS, SMALL | {"model": "gin", "layers": 2, "bias": False, "folds": 2, "batch_size": 8}),
    "signals": (SIGNALS, {"model": OnSignals, "epochs": 6, "batch_size": 16}),
    "own_stack": (NODES, SMALL | {"model": Blend, "alpha": 0.9, "gain": 2.0}),
    "own_module": (GRAPHS, {"model": Plain, "hidden": 5, "epochs": 6, "folds": 1}),
}
SAVED = [name for name in RUNS if name not in ("signals", "gat", "grand", "inductive")]
SWEEP_ROWS = [{"dropout": 0.2}, {"optimizer": "adamw"}, {"model": Blend, "alpha": 0.9}]
LONG = {"epochs": 30, "hidden": 4, "early_stopping": False}
UNFINISHED = {
    "full_batch": (NODES, LONG | {"norm": "batch", "bias": False}),
    "sampled": (NODES, LONG | {"model": "sage", "fanout": "3,2", "batch_size": 20}),
    "own": (SPARSE, LONG | {"model": Blend}),
}


def figures(result):
    return [
        {"test": run.test, **{name: list(map(float, run.curves[name])) for name in run.curves}} for run in result.runs
    ]


def predicted(model, data):
    prediction = model.predict(data.graph)
    choices = prediction.probabilities, prediction.values, prediction.embeddings
    return next(array for array in choices if array is not None)[:5].tolist()


def write_runs():
    expected = {}
    for name, (data, options) in RUNS.items():
        result = gj.train(data, **options)
        expected[name] = {"runs": figures(result)}
        if name in SAVED:
            with tempfile.TemporaryDirectory() as folder:
                gj.save(result, folder)
                shutil.copy(Path(folder, "model.safetensors"), FOLDER / f"{name}.safetensors")
            expected[name]["predicted"] = predicted(gj.TrainedModel.of(result), data)
    return expected


def write_sweep():
    with tempfile.TemporaryDirectory() as folder:
        gj.ablate(SPARSE, rows=SWEEP_ROWS, out=folder, **SMALL)
        shutil.copytree(folder, FOLDER / "sweep", ignore=shutil.ignore_patterns("*.png", "table.*", ".lock"))
    table = gj.ablate(SPARSE, rows=SWEEP_ROWS, seeds=2, **SMALL)
    return [row.validation.values for row in table.rows]


def write_unfinished(name, data, options):
    """Interrupts the run as soon as its first checkpoint is on disk."""
    rename = Path.replace

    def rename_and_stop(*paths):
        rename(*paths)
        raise KeyboardInterrupt

    Path.replace = rename_and_stop
    try:
        gj.train(data, checkpoint=FOLDER / f"unfinished_{name}", save_every=0, **options)
    except KeyboardInterrupt:
        Path.replace = rename
    return figures(gj.train(data, **options))


if __name__ == "__main__":
    shutil.rmtree(FOLDER)
    FOLDER.mkdir()
    unfinished = {name: write_unfinished(name, *case) for name, case in UNFINISHED.items()}
    record = {"runs": write_runs(), "sweep": write_sweep(), "unfinished": unfinished}
    (FOLDER / "expected.json").write_text(json.dumps(record) + "\n")
