"""The peers' side of the benchmark: stock PyTorch Geometric and DGL layers at their best settings.

Runs in the peers' environment as `peers.py FUNCTION JSON`, and prints one JSON object.
"""

import functools
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.nn import functional

from experiments.benchmarks.measuring import CORES, median_seconds, serve

warnings.simplefilter("ignore")


def load(path: str) -> tuple[scipy.sparse.csr_array, Any]:
    arrays = np.load(path)
    size = int(arrays["num_nodes"])
    edges = arrays["receivers"], arrays["senders"]
    return scipy.sparse.csr_array((np.ones(len(edges[0]), np.float32), edges), shape=(size, size)), arrays


def with_loops(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    return matrix.maximum(scipy.sparse.eye_array(matrix.shape[0], dtype=np.float32)).tocsr()


def normalized(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    into, out_of = (scipy.sparse.diags_array(matrix.sum(axis) ** -0.5) for axis in (1, 0))
    return (into @ matrix @ out_of).tocsr().sorted_indices()


def as_torch(matrix: scipy.sparse.csr_array, index_type: type = np.int32) -> torch.Tensor:
    return torch.sparse_csr_tensor(
        matrix.indptr.astype(index_type), matrix.indices.astype(index_type), matrix.data, matrix.shape
    )


def as_dgl(matrix: scipy.sparse.csr_array) -> Any:
    import dgl

    entries = matrix.tocoo()
    graph = dgl.graph((entries.col, entries.row), num_nodes=matrix.shape[0], idtype=torch.int32)
    graph.create_formats_()
    return graph


def product(data: str, widths: list[int]) -> dict[str, Any]:
    """Seconds for Â·X at each width, by every route that the peers have."""
    import dgl

    matrix = normalized(with_loops(load(data)[0]))
    graph, weights, csr = as_dgl(matrix), torch.from_numpy(matrix.data)[:, None], as_torch(matrix)
    scale = graph.in_degrees()[:, None] ** -0.5
    routes = [
        lambda x: dgl.ops.copy_u_sum(graph, x * scale).mul_(scale),
        lambda x: dgl.ops.u_mul_e_sum(graph, x, weights),
        lambda x: torch.sparse.mm(csr, x),
        lambda x: torch.sparse.mm(csr, x, "sum"),
    ]
    fastest = {}
    for width in widths:
        x, times = torch.rand(matrix.shape[0], width), []
        for route, threads in itertools.product(routes, {1, CORES} if matrix.nnz < 10**6 else {CORES}):
            torch.set_num_threads(threads)
            times.append(median_seconds(functools.partial(route, x), budget=0.05))
        fastest[str(width)] = min(times)
    return fastest


def pyg_layers(
    model: str, matrix: scipy.sparse.csr_array, shapes: list[tuple[int, int, int]], spec: dict[str, Any]
) -> tuple[list[Any], tuple[Any, ...]]:
    """The layers, and what each takes after the features."""
    from torch_geometric import nn

    def edge_index(matrix: scipy.sparse.csr_array) -> torch.Tensor:
        return torch.from_numpy(np.stack(matrix.tocoo().coords[::-1])).long()

    if model == "gcn":
        layers = [nn.GCNConv(a, b, normalize=False, bias=spec["bias"]) for a, b, _ in shapes]
        return layers, (as_torch(normalized(with_loops(matrix))),)
    if model == "cheb":
        return [nn.ChebConv(a, b, spec["order"] + 1, bias=spec["bias"]) for a, b, _ in shapes], (edge_index(matrix),)
    if model == "sage":
        return [nn.SAGEConv(a, b) for a, b, _ in shapes], (as_torch(matrix),)
    looped = edge_index(with_loops(matrix))
    if model == "monet":
        layers = [nn.GMMConv(a, b, 2, spec["kernels"], aggr="add", root_weight=False) for a, b, _ in shapes]
        for layer in layers:
            layer.root = None  # Without a root weight, PyG never sets it.
        return layers, (looped,)
    layer = nn.GATConv if model == "gat" else nn.GATv2Conv
    return [layer(a, b, heads, dropout=spec["attention_dropout"], add_self_loops=False) for a, b, heads in shapes], (
        looped,
    )


def dgl_layers(
    model: str, matrix: scipy.sparse.csr_array, shapes: list[tuple[int, int, int]], spec: dict[str, Any]
) -> tuple[list[Any], tuple[Any, ...]]:
    """The layers, and the graph that each takes before the features."""
    from dgl import nn

    unchecked = {"allow_zero_in_degree": True}
    if model == "cheb":
        return [nn.ChebConv(a, b, spec["order"] + 1, None, spec["bias"]) for a, b, _ in shapes], (as_dgl(matrix), [2.0])
    if model == "sage":
        return [nn.SAGEConv(a, b, "mean") for a, b, _ in shapes], (as_dgl(matrix),)
    matrix = with_loops(matrix)
    if model == "gcn":  # Scaling rows is quicker than edge weights, as it takes DGL's libxsmm kernel.
        return [nn.GraphConv(a, b, bias=spec["bias"], **unchecked) for a, b, _ in shapes], (as_dgl(matrix),)
    if model == "monet":
        return [nn.GMMConv(a, b, 2, spec["kernels"], **unchecked) for a, b, _ in shapes], (as_dgl(matrix),)
    layer = nn.GATConv if model == "gat" else nn.GATv2Conv
    return [layer(a, b, heads, attn_drop=spec["attention_dropout"], **unchecked) for a, b, heads in shapes], (
        as_dgl(matrix),
    )


class CachedFeatures:
    """Sparse features as a DGL graph from features to nodes, which keeps its transpose for the backward pass."""

    def __init__(self, x: torch.Tensor) -> None:
        import dgl

        nodes, features = x.nonzero().int().T
        sizes = {"node": x.shape[0], "feature": x.shape[1]}
        self.graph = dgl.heterograph({("feature", "of", "node"): (features.contiguous(), nodes.contiguous())}, sizes)
        self.graph.create_formats_()
        self.values, self.shape, self.ops = x[nodes, features][:, None], x.shape, dgl.ops


class Between(torch.nn.Module):
    """All that comes between two convolutions. Returns the new features, before and after their dropout."""

    def __init__(self, width: int, spec: dict[str, Any], is_hidden: bool) -> None:
        super().__init__()
        norms = {"batch": torch.nn.BatchNorm1d, "layer": torch.nn.LayerNorm, None: torch.nn.Identity}
        self.norm = norms[spec.get("norm")](width)
        self.activation = functional.elu if "heads" in spec else functional.relu
        self.residual = is_hidden and spec.get("residual", False)
        self.rate = spec["dropout"]

    def forward(self, out: torch.Tensor, before: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        x = self.activation(self.norm(out))
        if self.residual:
            x = x + before
        return x, functional.dropout(x, self.rate, self.training)


class Model(torch.nn.Module):
    def __init__(
        self, library: str, matrix: scipy.sparse.csr_array, features: int, classes: int, spec: dict[str, Any]
    ) -> None:
        super().__init__()
        heads, hidden = spec.get("heads", 1), spec["hidden"]
        inputs = [features] + [hidden * heads] * (spec["layers"] - 1)
        shapes = [(width, hidden, heads) for width in inputs[:-1]] + [(inputs[-1], classes, 1)]
        layers, self.graph = (pyg_layers if library == "PyG" else dgl_layers)(spec["model"], matrix, shapes, spec)
        self.layers, self.library, self.spec = torch.nn.ModuleList(layers), library, spec
        self.between = torch.nn.ModuleList(Between(width, spec, index > 0) for index, width in enumerate(inputs[1:]))
        if spec["model"] == "monet":
            looped = with_loops(matrix)
            self.degrees = torch.from_numpy(looped.sum(1)[np.stack(looped.tocoo().coords, axis=1)] ** -0.5)
            self.coordinates = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        before = None
        for index, layer in enumerate(self.layers):
            if isinstance(x, CachedFeatures):
                x = self.first_gcn_layer(x, self.spec["input_dropout"])
                continue
            if index:
                before, x = self.between[index - 1](x, before)
                before = before if self.spec.get("residual") else None
            else:
                x = self.dropout(x, self.spec["input_dropout"])
            extra = (self.coordinates[index](self.degrees).tanh(),) if self.spec["model"] == "monet" else ()
            first, *rest = self.graph
            x = (layer(x, first, *rest, *extra) if self.library == "PyG" else layer(first, x, *rest, *extra)).flatten(1)
        return x

    def compile_parts(self) -> None:
        """`torch.compile` cannot trace DGL's graphs or sparse tensors, so it gets all the rest."""
        for between in self.between:
            between.compile()
        if self.library == "PyG" and self.graph[0].layout == torch.strided:
            for layer in self.layers:
                layer.compile()

    def first_gcn_layer(self, x: CachedFeatures, rate: float) -> torch.Tensor:
        if self.spec["model"] != "gcn" or self.spec["bias"]:
            raise NotImplementedError
        layer, (graph,), values = self.layers[0], self.graph, self.dropout(x.values, rate)
        if self.library == "PyG":
            return layer.propagate(graph, x=x.ops.u_mul_e_sum(x.graph, layer.lin.weight.T, values), edge_weight=None)
        scale = graph.in_degrees()[:, None] ** -0.5
        return x.ops.copy_u_sum(graph, x.ops.u_mul_e_sum(x.graph, layer.weight, values) * scale) * scale

    def dropout(self, x: torch.Tensor, rate: float) -> torch.Tensor:
        if not (self.training and rate):
            return x
        if x.layout == torch.sparse_csr:
            return torch.sparse_csr_tensor(
                x.crow_indices(), x.col_indices(), functional.dropout(x.values(), rate), x.shape
            )
        if x.layout == torch.sparse_coo:
            return torch.sparse_coo_tensor(
                x.indices(), functional.dropout(x.values(), rate), x.shape, is_coalesced=True
            )
        return functional.dropout(x, rate)


def prepare(
    data: str, library: str, layout: str, spec: dict[str, Any], compiled: bool = False
) -> Callable[[], Callable[[], float]]:
    """Returns a function that starts a run, which returns a function that trains and validates for an epoch."""
    matrix, arrays = load(data)
    x, labels = torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["labels"]).long()
    train, validation = (torch.from_numpy(arrays[part]).long() for part in ("train", "validation"))
    if spec["normalize_features"]:
        x = functional.normalize(x, p=1)
    x = {"dense": lambda: x, "csr": x.to_sparse_csr, "coo": x.to_sparse, "cached": lambda: CachedFeatures(x)}[layout]()
    model = Model(library, matrix, x.shape[1], int(labels.max()) + 1, spec)
    if compiled:
        model.compile_parts()

    def start() -> Callable[[], float]:
        for layer in model.layers:
            getattr(layer, "reset_parameters", lambda: None)()
        first = list(model.layers[0].parameters())
        rest = [weights for weights in model.parameters() if all(weights is not other for other in first)]
        decay = spec["weight_decay"]
        groups = [
            {"params": first, "weight_decay": decay},
            {"params": rest, "weight_decay": decay * (spec["decay_layers"] == "all")},
        ]
        optimizer = torch.optim.Adam(groups, spec["learning_rate"], fused=True)

        def epoch() -> float:
            model.train()
            optimizer.zero_grad()
            functional.cross_entropy(model(x)[train], labels[train]).backward()
            optimizer.step()
            model.eval()
            with torch.no_grad():
                logits = model(x)[validation]
                functional.cross_entropy(logits, labels[validation]).item()
                return (logits.argmax(1) == labels[validation]).float().mean().item()

        return epoch

    return start


def epoch(
    data: str, library: str, layouts: list[str], threads: list[int], spec: dict[str, Any], compiled: bool = False
) -> dict[str, Any]:
    """Seconds an epoch with the quickest feature layout and thread count that the layer supports."""
    times = []
    for layout, count in itertools.product(layouts, threads):
        torch.set_num_threads(count)
        try:
            times.append((median_seconds(prepare(data, library, layout, spec, compiled)(), budget=0.3), layout, count))
        except (RuntimeError, NotImplementedError):
            if layout == "dense":
                raise
    return dict(zip(("seconds", "layout", "threads"), min(times), strict=True))


def runs(data: str, library: str, layout: str, threads: int, work: list[tuple[dict[str, Any], int]]) -> dict[str, Any]:
    """Whole runs, for timing from outside. `work` has each one's settings and seed, with equal settings together."""
    torch.set_num_threads(threads)
    scores = []
    for spec, group in itertools.groupby(work, lambda run: run[0]):
        start = prepare(data, library, layout, spec)
        for _, seed in group:
            torch.manual_seed(seed)
            step = start()
            scores.append([step() for _ in range(spec["epochs"])][-1])
    return {"validation": float(np.mean(scores))}


def filtering(data: str, order: int, signals: int) -> dict[str, Any]:
    """Seconds for PyGSP to filter signals by a Chebyshev series."""
    import pygsp

    matrix = load(data)[0]
    matrix.setdiag(0)
    graph = pygsp.graphs.Graph(scipy.sparse.csr_matrix(matrix), lap_type="normalized")
    graph.estimate_lmax("bounds")  # Its quickest estimate, and outside the timing.
    x, heat = np.random.default_rng(0).random((graph.N, signals), np.float32), pygsp.filters.Heat(graph, 2)
    return {"seconds": median_seconds(lambda: heat.filter(x, order=order))}


def mnist_epoch(data: str, library: str) -> dict[str, Any]:
    """Seconds for ChebNet's epoch on the exported images. DGL's layer takes no edge weights, and is let off them."""
    import dgl
    from torch_geometric import nn

    arrays = np.load(data)
    matrices = [scipy.sparse.csr_array(arrays[f"adjacency_{stage}"]) for stage in (0, 1)]
    clusters = [torch.from_numpy(arrays[f"clusters_{stage}"]).long() for stage in (0, 1)]
    sizes, batch = [int(ids.max()) + 1 for ids in clusters], 100
    if library == "PyG":
        layers = [nn.ChebConv(a, b, 25) for a, b in ((1, 32), (32, 64))]
        graphs = [
            (torch.from_numpy(np.stack(m.tocoo().coords)).long(), torch.from_numpy(m.tocoo().data)) for m in matrices
        ]
    else:
        layers = [dgl.nn.ChebConv(a, b, 25, None) for a, b in ((1, 32), (32, 64))]
        graphs = [dgl.batch([as_dgl(matrix)] * batch) for matrix in matrices]
    head = torch.nn.Sequential(
        torch.nn.Linear(sizes[1] * 64, 512), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(512, 10)
    )
    optimizer = torch.optim.SGD(torch.nn.ModuleList([*layers, head]).parameters(), 0.02, 0.9, fused=True)
    x, labels = torch.from_numpy(arrays["x"]).split(batch), torch.from_numpy(arrays["labels"]).split(batch)

    def logits(x: torch.Tensor) -> torch.Tensor:
        x = x[..., None]
        for layer, graph, ids, size in zip(layers, graphs, clusters, sizes, strict=True):
            x = (
                layer(x, *graph)
                if library == "PyG"
                else layer(graph, x.flatten(0, 1), [2.0] * batch).view(batch, len(ids), -1)
            )
            x = (
                x.new_zeros(batch, size, x.shape[2])
                .scatter_reduce(1, ids[:, None].expand_as(x), x, "amax", include_self=False)
                .relu()
            )
        return head(x.flatten(1))

    def epoch() -> None:
        for images, classes in zip(x[:-1], labels[:-1], strict=True):
            optimizer.zero_grad()
            functional.cross_entropy(logits(images), classes).backward()
            optimizer.step()
        with torch.no_grad():
            logits(x[-1])

    return {"seconds": median_seconds(epoch)}


if __name__ == "__main__":
    serve(globals())
