"""The peers' side for graphs, links, text and sampling. Runs as `task_peers.py FUNCTION JSON`."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import dgl
import numpy as np
import torch
import torch_geometric
from torch.nn import functional

from experiments.benchmarks.measuring import CORES, median_seconds, serve
from experiments.benchmarks.peers import CachedFeatures, Model, as_dgl, as_torch, load, normalized, with_loops

WIDTHS = 128, 64, 64


def fastest(epochs: dict[str, Callable[[], Any]], threads: Iterable[int] = (1, CORES)) -> dict[str, Any]:
    times = []
    for (name, epoch), count in itertools.product(epochs.items(), threads):
        torch.set_num_threads(count)
        times.append((median_seconds(epoch, budget=0.3), name))
    return dict(zip(("seconds", "library"), min(times), strict=True))


def step(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def graph_epoch(data: str, batch_size: int) -> dict[str, Any]:
    """Each library's own loader batches the graphs, whose loops and normalisation are ready."""
    matrix, arrays = load(data)
    matrix, x, labels = normalized(with_loops(matrix)), torch.from_numpy(arrays["x"]), arrays["labels"].tolist()
    rows = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *arrays["n_node"]]))]
    shapes = list(itertools.pairwise((x.shape[1], *WIDTHS)))

    def for_pyg(graph: int) -> Any:
        block = matrix[rows[graph], rows[graph]].tocoo()
        edges = torch.from_numpy(np.stack(block.coords)).long()
        return torch_geometric.data.Data(x[rows[graph]], edges, torch.from_numpy(block.data), labels[graph])

    def for_dgl(graph: int) -> Any:
        one = as_dgl(matrix[rows[graph], rows[graph]])
        one.ndata["x"] = x[rows[graph]]
        return one, labels[graph]

    def by_pyg(layers: Any, batch: Any) -> Any:
        hidden = batch.x
        for layer in layers:
            hidden = layer(hidden, batch.edge_index, batch.edge_attr).relu()
        return torch_geometric.nn.global_mean_pool(hidden, batch.batch), batch.y

    def by_dgl(layers: Any, batch: Any) -> Any:
        hidden = batch[0].ndata["x"]
        for layer in layers:
            hidden = layer(batch[0], hidden).relu()
        return dgl.ops.segment_reduce(batch[0].batch_num_nodes(), hidden, "mean"), batch[1]

    def trainer(convert: Any, loader: Any, layers: list[Any], pooled: Any) -> Callable[[], None]:
        head = torch.nn.Linear(WIDTHS[-1], 2)
        optimizer = torch.optim.Adam(torch.nn.ModuleList([*layers, head]).parameters(), fused=True)
        train, validation = (
            loader(list(map(convert, arrays[part])), batch_size=batch_size, shuffle=part == "train")
            for part in ("train", "validation")
        )

        def loss(batch: Any) -> torch.Tensor:
            hidden, classes = pooled(layers, batch)
            return functional.cross_entropy(head(hidden), classes)

        def epoch() -> None:
            for batch in train:
                step(optimizer, loss(batch))
            with torch.no_grad():
                sum(map(loss, validation))

        return epoch

    pyg_layers = [torch_geometric.nn.GCNConv(*shape, normalize=False) for shape in shapes]
    dgl_layers = [dgl.nn.GraphConv(*shape, allow_zero_in_degree=True) for shape in shapes]
    return fastest(
        {
            "PyG": trainer(for_pyg, torch_geometric.loader.DataLoader, pyg_layers, by_pyg),
            "DGL": trainer(for_dgl, dgl.dataloading.GraphDataLoader, dgl_layers, by_dgl),
        }
    )


def molecule_epoch(data: str, batch_size: int) -> dict[str, Any]:
    """Four GINE layers of 64 with batch norm, and an embedding for each column of an atom and, by layer, of a bond."""
    arrays = dict(np.load(data))
    nn = torch_geometric.nn
    sizes = [codes.max(axis=0) + 1 for codes in (arrays["x"], arrays["edge_features"])]
    atoms, bonds = (
        torch.from_numpy(arrays[name] + np.cumsum(size) - size).long().split(arrays[counts].tolist())
        for name, size, counts in zip(("x", "edge_features"), sizes, ("n_node", "n_edge"), strict=True)
    )
    firsts = np.repeat(np.cumsum(arrays["n_node"]) - arrays["n_node"], arrays["n_edge"])
    ends = torch.from_numpy(np.stack([arrays["senders"], arrays["receivers"]]) - firsts).split(
        arrays["n_edge"].tolist(), 1
    )
    graphs = list(map(torch_geometric.data.Data, atoms, ends, bonds, arrays["labels"].tolist()))
    train, validation = (
        torch_geometric.loader.DataLoader([graphs[one] for one in arrays[part]], batch_size, shuffle=part == "train")
        for part in ("train", "validation")
    )
    embeddings = [torch.nn.EmbeddingBag(int(sizes[bool(layer)].sum()), 64, mode="sum") for layer in range(5)]
    layers = [nn.GINEConv(nn.MLP([64, 64, 64], norm=None)) for _ in range(4)]
    norms = [torch.nn.BatchNorm1d(64) for _ in layers]
    head = torch.nn.Linear(64, 2)
    model = torch.nn.ModuleList([*embeddings, *layers, *norms, head])
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def loss(batch: Any) -> torch.Tensor:
        hidden = embeddings[0](batch.x)
        for layer, embedding, norm in zip(layers, embeddings[1:], norms, strict=True):
            hidden = norm(layer(hidden, batch.edge_index, embedding(batch.edge_attr))).relu()
            hidden = nn.global_add_pool(hidden, batch.batch) if layer is layers[-1] else hidden
            hidden = functional.dropout(hidden, 0.2, model.training)
        return functional.cross_entropy(head(hidden), batch.y)

    def epoch() -> None:
        model.train()
        for batch in train:
            step(optimizer, loss(batch))
        model.eval()
        with torch.no_grad():
            sum(map(loss, validation))

    return fastest({"PyG": epoch})


def vgae_epoch(data: str) -> dict[str, Any]:
    """The paper's loss over all pairs, with cached sparse features and one product for the mean and the deviation."""
    matrix, arrays = load(data)
    x, count, pairs = (
        CachedFeatures(torch.from_numpy(arrays["x"])),
        matrix.shape[0],
        torch.from_numpy(arrays["pairs"]).long(),
    )
    targets, weight = torch.from_numpy(with_loops(matrix).toarray()), torch.tensor((count**2 - matrix.nnz) / matrix.nnz)
    spec = {"model": "gcn", "hidden": 32, "layers": 2, "bias": False, "dropout": 0, "input_dropout": 0}

    def trainer(library: str) -> Callable[[], None]:
        model = Model(library, matrix, x.shape[1], 32, spec)
        optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)

        def epoch() -> None:
            mean, log_deviation = model(x).chunk(2, dim=1)
            z = mean + log_deviation.exp() * torch.randn_like(mean)
            loss = functional.binary_cross_entropy_with_logits(z @ z.T, targets, pos_weight=weight) / 2
            step(optimizer, loss + ((mean**2 + (2 * log_deviation).exp()) / 2 - log_deviation).sum() / count**2)
            with torch.no_grad():
                model(x)[:, :16][pairs].prod(dim=1).sum(dim=1)

        return epoch

    return fastest({library: trainer(library) for library in ("PyG", "DGL")})


def text_epoch(data: str) -> dict[str, Any]:
    """With X = I, the first layer is Â W, by each library's weighted product."""
    arrays = np.load(data)
    matrix = load(data)[0].sorted_indices()
    matrix.data = arrays["weights"][np.lexsort((arrays["senders"], arrays["receivers"]))]
    matrix = normalized(with_loops(matrix))
    graph, weights, csr = as_dgl(matrix), torch.from_numpy(matrix.data)[:, None], as_torch(matrix)
    labels, train, validation = (torch.from_numpy(arrays[name]).long() for name in ("labels", "train", "validation"))

    def trainer(product: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[], None]:
        first, second = torch.nn.Embedding(matrix.shape[0], 200).weight, torch.nn.Linear(200, 8, bias=False)
        optimizer = torch.optim.Adam([first, second.weight], 0.02, fused=True)

        def loss(rows: torch.Tensor) -> torch.Tensor:
            hidden = functional.dropout(product(first).relu(), training=rows is train)
            return functional.cross_entropy(product(second(hidden))[rows], labels[rows])

        def epoch() -> None:
            step(optimizer, loss(train))
            with torch.no_grad():
                loss(validation)

        return epoch

    products = {
        "PyG": lambda x: torch_geometric.utils.spmm(csr, x),
        "PyTorch": lambda x: torch.sparse.mm(csr, x, "sum"),
        "DGL": lambda x: dgl.ops.u_mul_e_sum(graph, x, weights),
    }
    return fastest({name: trainer(product) for name, product in products.items()}, [CORES])


def sampled_epoch(data: str, fanouts: list[int], batch_size: int, hidden: int) -> dict[str, Any]:
    """Seconds for DGL to sample an epoch, and to train GraphSAGE for one, with its best number of workers."""
    matrix, arrays = load(data)
    graph, x = as_dgl(matrix).long().formats("csc"), torch.from_numpy(arrays["x"])
    labels, train = (torch.from_numpy(arrays[name]).long() for name in ("labels", "train"))
    layers = torch.nn.ModuleList(
        dgl.nn.SAGEConv(*shape, "mean") for shape in itertools.pairwise((x.shape[1], hidden, int(labels.max()) + 1))
    )
    optimizer, times = torch.optim.Adam(layers.parameters(), fused=True), {"sampling": [], "seconds": []}
    for workers in range(CORES + 1):
        sampler, options = (
            dgl.dataloading.NeighborSampler(fanouts[::-1]),
            {"num_workers": workers, "persistent_workers": workers > 0},
        )
        loader = dgl.dataloading.DataLoader(graph, train, sampler, batch_size=batch_size, shuffle=True, **options)

        def epoch(loader: Any = loader) -> None:
            for inputs, outputs, (first, second) in loader:
                logits = layers[1](second, functional.dropout(layers[0](first, x.index_select(0, inputs)).relu()))
                step(optimizer, functional.cross_entropy(logits, labels[outputs]))

        torch.set_num_threads(CORES)
        times["sampling"].append(median_seconds(lambda loader=loader: sum(1 for _ in loader)))
        times["seconds"].append(fastest({"DGL": epoch}, [max(CORES - workers, 1)])["seconds"])
    return {name: min(seconds) for name, seconds in times.items()}


if __name__ == "__main__":
    serve(globals())
