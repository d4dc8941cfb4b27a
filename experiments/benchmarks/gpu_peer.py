"""PyTorch Geometric on a GPU. Runs as `gpu_peer.py FUNCTION JSON`, and prints one JSON object."""

import contextlib
from typing import Any

import torch
from torch.nn import functional

from experiments.benchmarks.measuring import median_seconds, serve, wait_for_turn
from experiments.benchmarks.peers import Model, load

EPOCHS = 20  # Between two waits for the device. Nothing is read back meanwhile.


class Training:
    """A model and its epoch: on CSR or an edge list, under `torch.compile` or not, as one CUDA graph or not."""

    def __init__(self, data: str, spec: dict[str, Any], edge_list: bool, compiled: bool, captured: bool) -> None:
        torch.set_float32_matmul_precision("high")  # As in JAX.
        matrix, arrays = load(data)
        x = torch.from_numpy(arrays["x"]).cuda()
        self.x = functional.normalize(x, p=1) if spec["normalize_features"] else x
        labels, train, validation = (
            torch.from_numpy(arrays[name]).long().cuda() for name in ("labels", "train", "validation")
        )
        self.train = train, labels[train]
        self.validation = validation, labels[validation]

        model = self.model = Model("PyG", matrix, x.shape[1], int(labels.max()) + 1, spec).cuda()
        if edge_list and model.graph[0].layout == torch.sparse_csr:
            entries = model.graph[0].to_sparse_coo()
            model.graph = entries.indices().flip(0), entries.values()
        model.graph = tuple(part.cuda() for part in model.graph)
        options = {"weight_decay": spec["weight_decay"], "fused": True, "capturable": captured}
        self.optimizer = torch.optim.Adam(model.parameters(), spec["learning_rate"], **options)
        self.forward = torch.compile(model) if compiled else model

        with torch.cuda.stream(torch.cuda.Stream()) if captured else contextlib.nullcontext():
            for _ in range(3):
                self.epoch()
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        self.graph = torch.cuda.CUDAGraph() if captured else None
        if captured:
            with torch.cuda.graph(self.graph):
                self.epoch()

    def epoch(self) -> None:
        self.model.train()
        self.optimizer.zero_grad()
        nodes, labels = self.train
        functional.cross_entropy(self.forward(self.x)[nodes], labels).backward()
        self.optimizer.step()
        self.model.eval()
        with torch.no_grad():
            nodes, labels = self.validation
            logits = self.forward(self.x)[nodes]
            functional.cross_entropy(logits, labels)
            self.accuracy = (logits.argmax(1) == labels).float().mean()

    def epochs(self, count: int) -> None:
        for _ in range(count):
            self.graph.replay() if self.graph else self.epoch()
        torch.cuda.synchronize()

    def restart(self, seed: int) -> None:
        """In place, so that one CUDA graph serves every seed."""
        torch.manual_seed(seed)
        for layer in self.model.layers:
            layer.reset_parameters()
        for state in self.optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()


def device_epoch(**arguments: Any) -> dict[str, Any]:
    training = Training(**arguments)
    wait_for_turn()
    seconds = median_seconds(lambda: training.epochs(EPOCHS)) / EPOCHS
    return {"seconds": seconds, "device_bytes": torch.cuda.max_memory_allocated()}


def device_runs(seeds: int, **arguments: Any) -> dict[str, Any]:
    """Whole runs, for timing from outside."""
    training = Training(**arguments)
    total = 0.0
    for seed in range(seeds):
        training.restart(seed)
        training.epochs(arguments["spec"]["epochs"])
        total += training.accuracy.item()
    return {"validation": total / seeds}


if __name__ == "__main__":
    serve(globals())
