"""What PyG, DGL and PyGSP offer for each of our calls. Runs in the peers' environment as `peers.py calls JSON`."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import dgl
import dgl.geometry
import numpy as np
import pygsp
import scipy.sparse
import torch
from torch_geometric import nn, transforms, utils
from torch_geometric.data import Batch, Data

from experiments.benchmarks.breadth.peer_script import read_tables
from experiments.benchmarks.breadth.shapes import CLASSES, EPOCHS, HEADS, Case, Shape, make, time_cases
from experiments.benchmarks.measuring import CORES, serve
from experiments.benchmarks.peers import as_dgl, as_torch, normalized, prepare, with_loops


def case(name: str, function: Callable[..., Any], *inputs: Callable[[], Any]) -> Case:
    return name, lambda: functools.partial(function, *(one() for one in inputs))


class Forms:
    """One graph in each form that the peers take. Each is made when it is first needed, outside the timing."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.count, self.x = shape, len(shape.x), torch.from_numpy(shape.x)
        self.ends = torch.from_numpy(np.stack([shape.senders, shape.receivers]))
        self.narrow = tuple(self.ends.int())
        self.matrix = functools.cache(lambda: utils.to_scipy_sparse_matrix(self.ends.flip(0), None, self.count).tocsr())
        self.a_hat = functools.cache(lambda: normalized(with_loops(scipy.sparse.csr_array(self.matrix()))))
        self.plain, self.looped = (functools.cache(lambda m=m: as_dgl(m())) for m in (self.matrix, self.a_hat))
        self.csr = functools.cache(lambda: as_torch(self.a_hat()))
        self.sorted = functools.cache(lambda: torch.stack(self.looped().edges()).long())

    def fresh(self) -> Any:
        return dgl.graph(self.narrow, num_nodes=self.count)

    def data(self) -> Data:
        return Data(x=self.x, edge_index=self.ends)


def graph_cases(forms: Forms) -> Iterator[Case]:
    shape, ends, count, x = forms.shape, forms.ends, forms.count, forms.x
    targets, side = torch.arange(count)[:: max(count // 256, 4)], int(count**0.5)

    def checked() -> None:
        Data(x=x, edge_index=torch.from_numpy(np.stack([shape.senders, shape.receivers]))).validate()

    def indexed(graph: Any) -> None:
        graph.create_formats_()
        graph.in_degrees() ** -0.5

    def blocks(graph: Any, seeds: torch.Tensor) -> None:
        for block in dgl.dataloading.NeighborSampler([-1] * 2).sample_blocks(graph, seeds)[2]:
            block.create_formats_()

    def pieces() -> list[Data]:
        each = zip(x.chunk(len(shape.n_node)), (ends % shape.n_node[0]).chunk(len(shape.n_node), 1), strict=True)
        return [Data(x=rows, edge_index=edges) for rows, edges in each]

    def networkx_graph() -> Any:
        return utils.to_networkx(Data(edge_index=utils.coalesce(ends), num_nodes=count))

    yield case("from_edges", checked)
    yield case("to_undirected", utils.to_undirected, lambda: ends)
    yield case("merge_edges", utils.coalesce, lambda: ends)
    yield case("merge_edges", lambda: dgl.to_simple(forms.fresh(), None))
    yield case("to_scipy", lambda: utils.to_scipy_sparse_matrix(ends, None, count).tocsr())
    for name in ("normalized_adjacency", "normalized_adjacency, jitted"):
        yield case(name, lambda: indexed(dgl.add_self_loop(forms.fresh())))
    yield case("laplacian", lambda: indexed(dgl.graph(tuple(utils.get_laplacian(ends, None, "sym")[0].int()))))
    yield case("from_scipy", utils.from_scipy_sparse_matrix, forms.matrix)
    yield case("to_networkx", utils.to_networkx, lambda: Data(edge_index=utils.coalesce(ends), num_nodes=count))
    yield case("from_networkx", utils.from_networkx, networkx_graph)
    yield case("from_networkx", dgl.from_networkx, networkx_graph)
    yield case("batch", Batch.from_data_list, pieces)
    yield case("knn_graph", lambda points: dgl.knn_graph(points, 9, "kd-tree"), x[:, :3].contiguous)
    yield case("knn_graph, all features", lambda: dgl.knn_graph(x, 9, "bruteforce-blas"))
    yield case("grid_graph", lambda: utils.grid(side, side))
    yield case("sparse_features", lambda dense: dense.to_sparse_csr().to_sparse_csc(), lambda: x * (x > 1.5))
    yield case("receptive_blocks", blocks, forms.plain, targets.int)
    yield case(
        "NeighborSampler.sample", dgl.dataloading.NeighborSampler([10] * 2).sample_blocks, forms.plain, targets.int
    )
    yield case("drop_edges", lambda: dgl.graph(tuple(utils.dropout_edge(ends, 0.3, True)[0].int())).create_formats_())
    yield case("split_edges", transforms.RandomLinkSplit(0.05, 0.1, True, add_negative_train_samples=False), forms.data)
    yield case("graclus", lambda: _coarsened(forms.fresh(), ends))
    yield case("lambda_max", transforms.LaplacianLambdaMax("sym", is_undirected=True), forms.data)
    yield case("fourier_basis", transforms.AddLaplacianEigenvectorPE(15, is_undirected=True), forms.data)


def _coarsened(graph: Any, ends: torch.Tensor) -> Any:
    clusters = dgl.geometry.neighbor_matching(graph, torch.ones(ends.shape[1]))
    return utils.coalesce(clusters.long()[ends], torch.ones(ends.shape[1]))


def primitive_cases(forms: Forms) -> Iterator[Case]:
    x, looped, sizes = forms.x, forms.looped, torch.from_numpy(forms.shape.n_node).long()
    owners, rows = torch.arange(len(sizes)).repeat_interleave(sizes), torch.randn(forms.count, HEADS)

    def scale() -> torch.Tensor:
        return looped().in_degrees()[:, None] ** -0.5

    def filtering() -> Callable[[], Any]:
        graph = pygsp.graphs.Graph(forms.matrix(), lap_type="normalized")
        graph.estimate_lmax("bounds")
        return functools.partial(pygsp.filters.Heat(graph, 2).filter, forms.shape.x, order=20)

    for name in ("Â @ X", "Â.T @ X"):
        yield case(name, lambda graph, by: dgl.ops.copy_u_sum(graph, x * by).mul_(by), looped, scale)
        yield case(name, lambda matrix: torch.sparse.mm(matrix, x), forms.csr)
        yield case(name, lambda matrix: torch.sparse.mm(matrix, x, "sum"), forms.csr)
    yield case("edge_dot", lambda graph: dgl.ops.u_dot_v(graph, x, x), looped)
    yield case("edge_add", lambda graph: dgl.ops.u_add_v(graph, rows, rows), looped)
    yield case("edge_softmax", dgl.ops.edge_softmax, looped, lambda: torch.randn(looped().num_edges(), HEADS))
    yield case("neighbor_max", lambda graph: dgl.ops.copy_u_max(graph, x), looped)
    yield case("neighbor_max", lambda matrix: torch.sparse.mm(matrix, x, "amax"), forms.csr)
    yield case("dropout", lambda: torch.nn.functional.dropout(x, 0.5))
    yield case("personalized_pagerank", nn.APPNP(10, 0.1, normalize=False), lambda: x, forms.csr)
    yield case("personalized_pagerank", dgl.nn.APPNPConv(10, 0.1), looped, lambda: x)
    for how in ("mean", "max"):
        yield case(f"readout, {how}", lambda how=how: utils.scatter(x, owners, 0, len(sizes), how))
        yield case(f"readout, {how}", lambda how=how: dgl.ops.segment_reduce(sizes, x, how))
    yield "filter_signal", filtering


def layer_cases(forms: Forms) -> Iterator[Case]:
    (_, width), out, unchecked = forms.x.shape, forms.shape.out, {"allow_zero_in_degree": True}
    head = out // HEADS

    def mlp() -> torch.nn.Module:
        return torch.nn.Sequential(torch.nn.Linear(width, out), torch.nn.ReLU(), torch.nn.Linear(out, out))

    def coordinates() -> torch.Tensor:
        return torch.rand(forms.looped().num_edges(), 2, requires_grad=True)

    plain_csr = functools.cache(lambda: as_torch(forms.matrix()))
    of_pyg = [
        ("GCNConv", nn.GCNConv(width, out, normalize=False), forms.csr),
        ("PolyConv", nn.TAGConv(width, out, 3, normalize=False), forms.csr),
        ("FirstOrderConv", nn.GraphConv(width, out), plain_csr),
        ("GATConv", nn.GATConv(width, head, HEADS, add_self_loops=False), forms.sorted),
        ("GATv2Conv", nn.GATv2Conv(width, head, HEADS, add_self_loops=False), forms.sorted),
        ("SAGEConv mean", nn.SAGEConv(width, out), plain_csr),
        ("SAGEConv pool", nn.SAGEConv(width, out, "max", project=True), plain_csr),
        ("GINConv", nn.GINConv(mlp()), plain_csr),
    ]
    of_dgl = [
        ("GCNConv", dgl.nn.GraphConv(width, out, **unchecked), forms.looped),
        ("ChebConv", dgl.nn.ChebConv(width, out, 4, None), forms.plain, lambda: [2.0]),
        ("PolyConv", dgl.nn.TAGConv(width, out, 3), forms.looped),
        ("GATConv", dgl.nn.GATConv(width, head, HEADS, **unchecked), forms.looped),
        ("GATv2Conv", dgl.nn.GATv2Conv(width, head, HEADS, **unchecked), forms.looped),
        *((f"SAGEConv {how}", dgl.nn.SAGEConv(width, out, how), forms.plain) for how in ("mean", "pool", "lstm")),
        ("GINConv", dgl.nn.GINConv(mlp()), forms.plain),
        ("MoNetConv", dgl.nn.GMMConv(width, out, 2, 3, **unchecked), forms.looped, coordinates),
    ]
    x = forms.x.clone().requires_grad_
    too_large = forms.ends.shape[1] > 10**7  # For PyG's attention, which holds several rows for each edge.
    both = [(name, layer, (x, graph)) for name, layer, graph in of_pyg if not (too_large and "GAT" in name)]
    for name, layer, inputs in both + [(name, layer, (graph, x, *rest)) for name, layer, graph, *rest in of_dgl]:

        def gradient(*inputs: Any, layer: Any = layer) -> None:
            wanted = [one for one in (*layer.parameters(), *inputs) if getattr(one, "requires_grad", False)]
            torch.autograd.grad(layer(*inputs).square().mean(), wanted)

        yield case(f"{name}, eager", torch.no_grad()(layer.__call__), *inputs)
        yield case(f"{name}, jitted gradient", gradient, *inputs)
        if name in ("GCNConv", "GATConv") and inputs[1] is x:
            looped = torch.no_grad()(lambda layer=layer: layer(dgl.add_self_loop(forms.fresh()), forms.x))
            yield case(f"{name}, eager on a new graph", looped)
    for layer in [] if too_large else [nn.GCNConv(width, out), nn.GATConv(width, head, HEADS)]:
        forward = torch.no_grad()(layer.__call__)
        yield case(f"{type(layer).__name__}, eager on a new graph", forward, x, lambda: forms.ends)


def training_cases(forms: Forms, folder: str, specs: dict[str, Any]) -> Iterator[Case]:
    def train(library: str, spec: dict[str, Any]) -> None:
        epoch = prepare(f"{folder}/arrays.npz", library, "dense", spec)()
        for _ in range(EPOCHS):
            epoch()

    for (name, spec), library in itertools.product(specs.items(), ("DGL", "PyG")):
        if library == "DGL" or name in ("gcn", "sage") or forms.count < 1000:  # Elsewhere PyG is the slower.
            yield case(f"train {name}, {EPOCHS} epochs", functools.partial(train, library, spec))
    yield case("read_tables", lambda: read_tables(folder))
    layers = nn.GCNConv(forms.x.shape[1], 64), nn.GCNConv(64, CLASSES)
    yield case(
        "predict", torch.no_grad()(lambda: layers[1](layers[0](forms.x, forms.ends).relu(), forms.ends).softmax(1))
    )


def calls(graph: str, folder: str, specs: dict[str, Any], only: str = "") -> dict[str, Any]:
    forms = Forms(make(graph))

    def cases() -> Iterator[Case]:
        for threads in {1, CORES} if graph == "small" else {CORES}:
            torch.set_num_threads(threads)
            for group in (primitive_cases, layer_cases, graph_cases):
                yield from group(forms)
            yield from training_cases(forms, folder, specs)

    times = time_cases(cases(), graph, only)
    return {"calls": times | {name.replace("eager", "jitted"): times[name] for name in times if name.endswith("eager")}}


if __name__ == "__main__":
    serve(globals())
