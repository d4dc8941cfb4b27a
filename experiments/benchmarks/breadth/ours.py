"""Our public functions and layers on one graph of `shapes`. Runs as `ours.py calls JSON`."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jraph
import numpy as np

import gcn_jax as gj
from experiments.benchmarks.breadth.shapes import EPOCHS, HEADS, TINY, Case, Shape, as_arrays, make, time_cases
from experiments.benchmarks.measuring import serve
from gcn_jax import functional, nn, spectral
from gcn_jax.nn.catalog import MODELS


def case(name: str, function: Callable[..., Any], *inputs: Callable[[], Any]) -> Case:
    def prepare() -> Callable[[], Any]:
        arguments = jax.block_until_ready([one() for one in inputs])
        return lambda: _wait(function(*arguments))

    return name, prepare


def _wait(result: Any) -> None:
    result.block_until_ready() if hasattr(result, "block_until_ready") else jax.block_until_ready(result)


def graph_cases(shape: Shape, whole: jraph.GraphsTuple) -> Iterator[Case]:
    def graph() -> jraph.GraphsTuple:
        return whole

    targets, count = np.arange(len(shape.x))[:: max(len(shape.x) // 256, 4)], len(shape.x)
    yield case("from_edges", lambda: gj.from_edges(shape.senders, shape.receivers, num_nodes=count))
    for function in (gj.to_undirected, gj.merge_edges, gj.to_scipy, gj.normalized_adjacency, gj.laplacian):
        yield case(function.__name__, function, graph)
    yield case("normalized_adjacency, jitted", jax.jit(gj.normalized_adjacency), lambda: jax.device_put(whole))
    yield case("from_scipy", gj.from_scipy, lambda: gj.to_scipy(whole))
    yield case("to_networkx", gj.to_networkx, lambda: gj.merge_edges(whole)._replace(nodes=None))
    yield case("from_networkx", gj.from_networkx, lambda: gj.to_networkx(gj.merge_edges(whole)._replace(nodes=None)))
    yield case("batch", gj.batch, lambda: jraph.unbatch_np(jax.tree.map(np.copy, whole)))  # It renumbers in place.
    yield case("pad", lambda: gj.pad(whole, num_nodes=count + 9, num_edges=len(shape.senders) + 9))
    yield case("knn_graph", lambda: gj.knn_graph(shape.x[:, :3], 8, directed=True))
    yield case("knn_graph, all features", lambda: gj.knn_graph(shape.x, 8, directed=True))
    yield case("grid_graph", lambda: gj.grid_graph(int(count**0.5), int(count**0.5), diagonals=True))
    yield case("sparse_features", gj.sparse_features, lambda: shape.x * (shape.x > 1.5))
    yield case("receptive_blocks", lambda a: gj.receptive_blocks(a, targets, 2), lambda: gj.adjacency(whole))
    yield case(
        "NeighborSampler.sample",
        lambda sampler: sampler.sample(targets).nodes,
        lambda: gj.NeighborSampler(whole, [10, 10], len(targets), normalization=None, self_loops="keep"),
    )
    yield case("drop_edges", functional.drop_edges, lambda: jax.random.key(0), graph, lambda: 0.3)
    yield case("split_edges", gj.datasets.split_edges, lambda: gj.from_edges(shape.senders, shape.receivers))
    yield case("inspect", gj.inspect, lambda: gj.Dataset(whole, shape.labels))
    yield case("ordered_neighbors", functional.ordered_neighbors, graph, lambda: 5)
    yield case("graclus", spectral.graclus, graph)
    yield case("lambda_max", lambda: spectral.lambda_max(gj.laplacian(whole)))
    yield case("fourier_basis", lambda: spectral.fourier_basis(gj.laplacian(whole), 16))


def primitive_cases(shape: Shape, whole: jraph.GraphsTuple) -> Iterator[Case]:
    a_hat, x = functools.cache(lambda: gj.normalized_adjacency(whole)), lambda: jax.device_put(shape.x)

    def rows(count: int) -> jax.Array:
        return jax.random.normal(jax.random.key(0), (count, HEADS))

    yield case("Â @ X", lambda a, x: a @ x, a_hat, x)
    yield case("Â.T @ X", lambda a, x: a @ x, lambda: a_hat().T, x)
    yield case("edge_dot", gj.edge_dot, a_hat, x, x)
    yield case("edge_add", gj.edge_add, a_hat, *[lambda: rows(len(shape.x))] * 2)
    yield case("edge_softmax", gj.edge_softmax, a_hat, lambda: rows(a_hat().pattern.size))
    yield case("neighbor_max", gj.neighbor_max, a_hat, x)
    yield case("dropout", functional.dropout, lambda: jax.random.key(0), x, lambda: 0.5)
    yield case("personalized_pagerank", lambda a, x: functional.personalized_pagerank(a, x, 10, 0.1), a_hat, x)
    for how in ("mean", "max"):
        yield case(f"readout, {how}", lambda x, how=how: functional.readout(x, shape.n_node, how), x)
    heat = spectral.heat(1)
    yield case("filter_signal", lambda a, x: spectral.filter_signal(a, heat, x, 20), lambda: gj.laplacian(whole), x)
    yield case("fourier_transform", spectral.fourier_transform, lambda: _basis(whole), x)
    yield case("dirichlet_energy", spectral.dirichlet_energy, lambda: gj.laplacian(whole), x)


def _basis(graph: jraph.GraphsTuple) -> Any:
    return spectral.fourier_basis(gj.laplacian(graph), 16)


def layer_cases(shape: Shape, whole: jraph.GraphsTuple) -> Iterator[Case]:
    out, looped = shape.out, functools.partial(gj.adjacency, self_loops="fill")
    layers = {
        "GCNConv": (nn.GCNConv(out), gj.normalized_adjacency),
        "ChebConv": (nn.ChebConv(out, 3), lambda graph: spectral.scaled_laplacian(gj.laplacian(graph), 2.0)),
        "PolyConv": (nn.PolyConv(out, 3), gj.normalized_adjacency),
        "FirstOrderConv": (nn.FirstOrderConv(out), gj.adjacency),
        "GATConv": (nn.GATConv(out // HEADS, HEADS), looped),
        "GATv2Conv": (nn.GATv2Conv(out // HEADS, HEADS), looped),
        **{f"SAGEConv {how}": (nn.SAGEConv(out, how), gj.adjacency) for how in ("mean", "pool", "lstm")},
        "GINConv": (nn.GINConv(out), gj.adjacency),
        "MoNetConv": (nn.MoNetConv(out), lambda graph: functional.degree_coordinates(looped(graph))),
        "OrderedConv": (nn.OrderedConv(out), lambda graph: functional.ordered_neighbors(graph, 5)),
        "SpectralConv": (nn.SpectralConv(out, 16), _basis),
    }
    for name, (layer, build) in layers.items():

        @functools.cache
        def inputs(layer: Any = layer, build: Any = build) -> tuple[Any, ...]:
            operator, x = build(whole), jax.device_put(shape.x)
            return jax.jit(layer.init)(jax.random.key(0), operator, x), operator, x

        def loss(params: Any, operator: Any, x: jax.Array, layer: Any = layer) -> jax.Array:
            return (layer.apply(params, operator, x) ** 2).mean()

        params, operator, x = (lambda place=place, inputs=inputs: inputs()[place] for place in range(3))
        yield case(f"{name}, eager", layer.apply, params, operator, x)
        yield case(f"{name}, jitted gradient", jax.jit(jax.grad(loss, (0, 2))), params, operator, x)
        if name in ("GCNConv", "GATConv"):
            yield case(f"{name}, jitted", jax.jit(layer.apply), params, operator, x)
            yield case(f"{name}, eager on a new graph", functools.partial(_on_new_graph, layer, whole), params, x)
        if name in ("GCNConv", "ChebConv"):
            yield case(f"{name}, eager on the same graph", layer.apply, params, lambda: whole, x)


def _on_new_graph(layer: Any, graph: jraph.GraphsTuple, params: Any, x: jax.Array) -> jax.Array:
    """A layer knows a graph by its array of senders, and a view is another array."""
    return layer.apply(params, graph._replace(senders=graph.senders[:]), x)


def training_cases(shape: Shape, whole: jraph.GraphsTuple, specs: dict[str, Any]) -> Iterator[Case]:
    arrays, fixed = as_arrays(shape), {"epochs": EPOCHS, "early_stopping": False}
    one = whole._replace(n_node=whole.n_node.sum(keepdims=True), n_edge=whole.n_edge.sum(keepdims=True))

    def data(labels: np.ndarray = shape.labels, task: str | None = None) -> gj.Dataset:
        return gj.Dataset(one, labels, gj.Split(arrays["train"], arrays["validation"]), task=task)

    def trained(name: str, given: Callable[[], Any] = data, **settings: Any) -> Case:
        return case(f"train {name}, {EPOCHS} epochs", lambda given: gj.train(given, **settings | fixed).test, given)

    for name in sorted(MODELS):
        yield trained(name, **specs.get(name, {"model": name, "task": "link" if "gae" in name else None}))
    yield trained("regression", lambda: data(shape.x[:, 0], "regression"))
    yield trained("multilabel", lambda: data(shape.x[:, :9] > 0))
    yield trained("sampled sage", model="sage", fanout=5)
    yield trained(
        "whole graphs", lambda: gj.datasets.Graphs(whole, shape.labels[::TINY]), model="gcn", folds=1, layers=2
    )
    model = functools.cache(lambda: gj.TrainedModel.of(gj.train(data(), epochs=1)))
    yield case("predict", lambda model: model.predict(one), model)


def calls(graph: str, folder: str, specs: dict[str, Any], only: str = "") -> dict[str, Any]:
    shape = make(graph)
    whole = gj.from_edges(shape.senders, shape.receivers, nodes=shape.x)
    whole = whole._replace(n_node=shape.n_node, n_edge=shape.n_edge)
    files = Path(folder) / "edges.csv", Path(folder) / "nodes.csv"
    tables = case("read_tables", lambda: gj.read_tables(*files, label="kind"))
    cases = (one for group in (primitive_cases, layer_cases, graph_cases) for one in group(shape, whole))
    cases = itertools.chain(cases, training_cases(shape, whole, specs), [tables])
    return {"calls": time_cases(cases, graph, only)}


if __name__ == "__main__":
    serve(globals())
