"""The same layers in PyG and on DGL's built-in functions, with every product that can be taken by node taken so."""

from collections.abc import Callable
from typing import Any

import torch

from experiments.benchmarks.measuring import CORES, median_seconds, serve
from experiments.benchmarks.messages.layers import inputs

Layers = dict[str, Callable[..., torch.Tensor]]


def deviation(mean: torch.Tensor, mean_square: torch.Tensor) -> torch.Tensor:
    return ((mean_square - mean**2).relu() + 1e-5).sqrt()


def with_pyg(senders: torch.Tensor, receivers: torch.Tensor, count: int) -> Layers:
    """These are the operations of `MessagePassing.propagate`."""
    from torch_geometric.utils import scatter

    def sent(x: torch.Tensor) -> torch.Tensor:
        return x.index_select(0, senders)

    def received(x: torch.Tensor) -> torch.Tensor:
        return x.index_select(0, receivers)

    def reduced(messages: torch.Tensor, how: str = "sum") -> torch.Tensor:
        return scatter(messages, receivers, 0, count, how)

    def pna(x: Any, edges: Any, a: Any) -> torch.Tensor:
        messages = sent(x @ a)
        mean = reduced(messages, "mean")
        return (
            mean + reduced(messages, "min") + reduced(messages, "max") + deviation(mean, reduced(messages**2, "mean"))
        )

    def distance(x: Any, edges: Any, a: Any) -> torch.Tensor:
        hidden = x @ a
        offsets = sent(hidden) - received(hidden)
        return reduced((-offsets.square().mean(1, keepdim=True)).exp() * offsets)

    return {
        "gated": lambda x, edges, a, b, c: reduced((sent(x @ a) + received(x @ b)).sigmoid_() * sent(x @ c)),
        "GINE": lambda x, edges, a: (x + reduced((sent(x) + edges).relu_())) @ a,
        "PNA's aggregators": pna,
        "MLP on each edge": lambda x, edges, a, b, c: reduced(((sent(x @ a) + received(x @ b)).relu_() @ c).tanh_()),
        "distance gate": distance,
        "sine of an edge's length": lambda x, edges, a, b: reduced(sent(x @ a) * (edges * b[0]).sin()),
    }


def with_dgl(senders: torch.Tensor, receivers: torch.Tensor, count: int) -> Layers:
    import dgl
    from dgl import ops

    graph = dgl.graph((senders.int(), receivers.int()), num_nodes=count)
    graph.create_formats_()
    has_edges = graph.in_degrees()[:, None] > 0

    def pna(x: Any, edges: Any, a: Any) -> torch.Tensor:
        hidden = x @ a
        mean = ops.copy_u_mean(graph, hidden)
        extremes = torch.where(has_edges, ops.copy_u_min(graph, hidden) + ops.copy_u_max(graph, hidden), 0)
        return mean + extremes + deviation(mean, ops.copy_u_mean(graph, hidden**2))

    def mlp(x: Any, edges: Any, a: Any, b: Any, c: Any) -> torch.Tensor:
        return ops.copy_e_sum(graph, (ops.u_add_v(graph, x @ a, x @ b).relu() @ c).tanh_())

    def distance(x: Any, edges: Any, a: Any) -> torch.Tensor:
        hidden = x @ a
        offsets = ops.u_sub_v(graph, hidden, hidden)
        return ops.copy_e_sum(graph, (-offsets.square().mean(1, keepdim=True)).exp() * offsets)

    return {
        "gated": lambda x, edges, a, b, c: ops.u_mul_e_sum(graph, x @ c, ops.u_add_v(graph, x @ a, x @ b).sigmoid()),
        "GINE": lambda x, edges, a: (x + ops.copy_e_sum(graph, ops.u_add_e(graph, x, edges).relu())) @ a,
        "PNA's aggregators": pna,
        "MLP on each edge": mlp,
        "distance gate": distance,
        "sine of an edge's length": lambda x, edges, a, b: ops.u_mul_e_sum(graph, x @ a, (edges * b[0]).sin()),
    }


def value_and_gradient(data: str, layer: str, way: str) -> dict[str, Any]:
    torch.set_num_threads(CORES)
    senders, receivers, arrays = inputs(data, layer)
    tensors = [torch.from_numpy(array).requires_grad_() for array in arrays]
    ends = torch.from_numpy(senders).long(), torch.from_numpy(receivers).long()
    function = (with_dgl if way == "DGL" else with_pyg)(*ends, len(arrays[0]))[layer]
    function = torch.compile(function) if way == "PyG, compiled" else function
    losses = []

    def step() -> None:
        loss = function(*tensors).square().mean()
        torch.autograd.grad(loss, tensors, allow_unused=True)
        losses.append(loss.item())

    return {"seconds": median_seconds(step), "loss": losses[-1]}


if __name__ == "__main__":
    serve({"value_and_gradient": value_and_gradient})
