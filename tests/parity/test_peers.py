"""Our layers against PyG's and DGL's with the same weights, in value and gradient. `make parity` runs these."""

import dgl
import dgl.nn
import jax
import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from graphs import close, normal, random_graph, value_and_gradients

import gcn_jax as gj
from gcn_jax import nn

IN, OUT, HEADS = 4, 3, 2
every_seed = pytest.mark.parametrize("seed", range(3))
ANY_DEGREE = {"allow_zero_in_degree": True}


class Case:
    """One random graph, as each library wants it. Ours is an operator, so no side adds loops."""

    def __init__(self, seed, kind):
        graph = random_graph(seed, 9, 30, weighted=kind in ("weighted", "undirected"))
        if kind in ("undirected", "plain"):
            graph = gj.to_undirected(graph)
            kept = graph.senders != graph.receivers
            graph = gj.from_edges(
                graph.senders[kept],
                graph.receivers[kept],
                num_nodes=9,
                weights=None if graph.edges is None else graph.edges[kept],
            )
        senders, receivers = graph.senders, graph.receivers % 5 if kind == "bipartite" else graph.receivers
        self.graph, self.index = graph, torch.tensor(np.stack([senders, receivers])).long()
        self.weights = None if graph.edges is None else torch.tensor(graph.edges)
        if kind == "bipartite":
            self.operator, self.x = gj.bipartite(senders, receivers, (6, 9)), (normal(9, IN), normal(6, IN))
            self.dgl = dgl.heterograph({("s", "to", "r"): tuple(self.index)}, {"s": 9, "r": 6})
        else:
            self.operator, self.x, self.dgl = (
                gj.adjacency(graph),
                normal(9, IN),
                dgl.graph(tuple(self.index), num_nodes=9),
            )


def agree(layer, operator, x, peer, call, weights, **options):
    """`weights(peer)` maps our parameter names to tensors made of the peer's parameters."""
    torch.manual_seed(0)
    for parameter in peer.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    params = jax.tree.map(lambda tensor: tensor.detach().numpy(), weights(peer))
    value, gradients = value_and_gradients(
        lambda params, x: layer.apply({"params": params}, operator, x, **options), params, x
    )
    inputs = jax.tree.map(lambda array: torch.tensor(array, requires_grad=True), x)
    theirs = call(peer, inputs).flatten(1)
    close(value, theirs.detach().numpy())
    theirs.backward(torch.tensor(normal(*value.shape, seed=9)))
    for parameter in peer.parameters():  # Every mapping only rearranges, so it maps the gradients too.
        parameter.data = parameter.data if parameter.grad is None else parameter.grad
    expected = (
        jax.tree.map(lambda tensor: tensor.detach().numpy(), weights(peer)),
        jax.tree.map(lambda tensor: tensor.grad.numpy(), inputs),
    )
    close(gradients, expected, 5e-4)


def by_head(linear):
    return linear.weight.T.reshape(-1, HEADS, OUT)


@every_seed
def test_gcn(seed):
    case = Case(seed, "undirected")  # On a directed graph PyG uses the in-degree at both ends.
    agree(
        nn.GCNConv(OUT),
        case.graph,
        case.x,
        pyg.GCNConv(IN, OUT),
        lambda p, x: p(x, case.index, case.weights),
        lambda p: {"kernel": p.lin.weight.T, "bias": p.bias},
    )
    for case in (Case(seed, "directed"), Case(seed, "bipartite")):
        operator, x = (
            gj.normalized_adjacency(case.operator, self_loops="keep"),
            case.x[0] if isinstance(case.x, tuple) else case.x,
        )
        agree(
            nn.GCNConv(OUT),
            operator,
            x,
            dgl.nn.GraphConv(IN, OUT, **ANY_DEGREE),
            lambda p, x, c=case: p(c.dgl, x),
            lambda p: {"kernel": p.weight, "bias": p.bias},
        )


@every_seed
@pytest.mark.parametrize("lambda_max", [2.0, 1.6])
def test_cheb(seed, lambda_max):
    case, layer = Case(seed, "undirected"), nn.ChebConv(OUT, 3, lambda_max)  # The peers count terms, and we hops.
    agree(
        layer,
        case.graph,
        case.x,
        pyg.ChebConv(IN, OUT, 4),
        lambda p, x: p(x, case.index, case.weights, lambda_max=lambda_max),
        lambda p: {"kernel": torch.stack([linear.weight.T for linear in p.lins]), "bias": p.bias},
    )
    case = Case(seed, "plain")
    agree(
        layer,
        case.graph,
        case.x,
        dgl.nn.ChebConv(IN, OUT, 4, activation=None),
        lambda p, x: p(case.dgl, x, [lambda_max]),
        lambda p: {"kernel": p.linear.weight.T.reshape(4, IN, OUT), "bias": p.linear.bias},
    )


@every_seed
@pytest.mark.parametrize("kind", ["directed", "weighted", "bipartite"])
@pytest.mark.parametrize("concat", [True, False])
def test_gat_and_gatv2_against_pyg(seed, kind, concat):
    case, edges = Case(seed, kind), normal(30, 2)
    sizes, options = (
        (IN, IN) if kind == "bipartite" else IN,
        {"concat": concat, "add_self_loops": False, "edge_dim": 2, "residual": True},
    )

    def call(peer, x):
        return peer(x, case.index, torch.tensor(edges))

    def first(p):
        kernels = (
            {"kernel": by_head(p.lin_src), "receiver_kernel": by_head(p.lin_dst)}
            if kind == "bipartite"
            else {"kernel": by_head(p.lin)}
        )
        vectors = {"sender_vector": p.att_src[0], "receiver_vector": p.att_dst[0], "edge_vector": p.att_edge[0]}
        return (
            kernels | vectors | {"edge_kernel": by_head(p.lin_edge), "residual_kernel": p.res.weight.T, "bias": p.bias}
        )

    def second(p):
        kernels = {"kernel": by_head(p.lin_l), "receiver_kernel": by_head(p.lin_r), "edge_kernel": by_head(p.lin_edge)}
        return kernels | {"vector": p.att[0], "residual_kernel": p.res.weight.T}

    agree(
        nn.GATConv(OUT, HEADS, concat, residual=True),
        case.operator,
        case.x,
        pyg.GATConv(sizes, OUT, HEADS, **options),
        call,
        first,
        edge_features=edges,
    )
    layer, peer = (
        nn.GATv2Conv(OUT, HEADS, concat, residual=True, use_bias=False),
        pyg.GATv2Conv(sizes, OUT, HEADS, bias=False, **options),
    )
    agree(layer, case.operator, case.x, peer, call, second, edge_features=edges)


@every_seed
@pytest.mark.parametrize("kind", ["directed", "weighted", "bipartite"])
def test_gat_and_gatv2_against_dgl(seed, kind):
    case = Case(seed, kind)
    sizes = (IN, IN) if kind == "bipartite" else IN

    def kernels(p):
        return (
            {"kernel": by_head(p.fc_src), "receiver_kernel": by_head(p.fc_dst)}
            if hasattr(p, "fc_src")
            else {"kernel": by_head(p.fc)}
        )

    agree(
        nn.GATConv(OUT, HEADS),
        case.operator,
        case.x,
        dgl.nn.GATConv(sizes, OUT, HEADS, **ANY_DEGREE),
        lambda p, x: p(case.dgl, x),
        lambda p: kernels(p) | {"sender_vector": p.attn_l[0], "receiver_vector": p.attn_r[0], "bias": p.bias},
    )
    agree(
        nn.GATv2Conv(OUT, HEADS, use_bias=False),
        case.operator,
        case.x,
        dgl.nn.GATv2Conv(sizes, OUT, HEADS, bias=False, **ANY_DEGREE),
        lambda p, x: p(case.dgl, x),
        lambda p: kernels(p) | {"vector": p.attn[0]},
    )


@every_seed
@pytest.mark.parametrize("kind", ["directed", "bipartite"])
@pytest.mark.parametrize("aggregator", ["mean", "pool"])
def test_sage_against_pyg(seed, kind, aggregator):
    case = Case(seed, kind)
    peer = pyg.SAGEConv(
        IN, OUT, "max" if aggregator == "pool" else "mean", normalize=True, project=aggregator == "pool"
    )

    def weights(p):
        pool = {"pool_kernel": p.lin.weight.T, "pool_bias": p.lin.bias} if aggregator == "pool" else {}
        return pool | {"self_kernel": p.lin_r.weight.T, "neighbor_kernel": p.lin_l.weight.T, "bias": p.lin_l.bias}

    agree(
        nn.SAGEConv(OUT, aggregator, normalize=True),
        case.operator,
        case.x,
        peer,
        lambda p, x: p(x, case.index),
        weights,
    )


@every_seed
@pytest.mark.parametrize("kind", ["directed", "bipartite"])
@pytest.mark.parametrize("aggregator", ["mean", "gcn", "pool", "lstm"])
def test_sage_against_dgl(seed, kind, aggregator):
    case = Case(seed, kind)

    def weights(p):
        mapped = {"neighbor_kernel": p.fc_neigh.weight.T} | (
            {} if aggregator == "gcn" else {"self_kernel": p.fc_self.weight.T}
        )
        if aggregator == "pool":
            mapped |= {"pool_kernel": p.fc_pool.weight.T, "pool_bias": p.fc_pool.bias}
        if aggregator == "lstm":
            p.lstm.bias_hh_l0.data.zero_()  # PyTorch has two biases where one does.
            mapped |= {
                "lstm_kernel": p.lstm.weight_ih_l0.T,
                "recurrent_kernel": p.lstm.weight_hh_l0.T,
                "lstm_bias": p.lstm.bias_ih_l0,
            }
        return mapped

    peer = dgl.nn.SAGEConv(IN, OUT, aggregator, bias=False)
    agree(
        nn.SAGEConv(OUT, aggregator, use_bias=False), case.operator, case.x, peer, lambda p, x: p(case.dgl, x), weights
    )


@every_seed
@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_monet(seed, kind):
    case, u = Case(seed, kind), normal(30, 2) / 2
    x, layer = case.x[0] if kind == "bipartite" else case.x, nn.MoNetConv(OUT, HEADS)
    agree(
        layer,
        case.operator,
        x,
        dgl.nn.GMMConv(IN, OUT, 2, HEADS, **ANY_DEGREE),
        lambda p, x: p(case.dgl, x, torch.tensor(u)),
        lambda p: {
            "kernel": by_head(p.fc).swapaxes(0, 1),
            "bias": p.bias,
            "own_gaussians": {"means": p.mu, "inverse_widths": p.inv_sigma},
        },
        coordinates=u,
    )
    peer = pyg.GMMConv(IN, OUT, 2, HEADS, aggr="add", root_weight=False)
    peer.root = None  # Without a root weight, PyG never sets it.
    del peer.sigma  # PyG learns σ where we learn 1 / σ.
    peer.inverse_widths = torch.nn.Parameter(torch.ones(HEADS, 2))

    def call(p, x):
        p.sigma = 1 / p.inverse_widths
        return p((x, None), case.index, torch.tensor(u), size=case.operator.shape[::-1])

    agree(
        layer,
        case.operator,
        x,
        peer,
        call,
        lambda p: {
            "kernel": p.g.reshape(IN, HEADS, OUT).swapaxes(0, 1),
            "bias": p.bias,
            "own_gaussians": {"means": p.mu, "inverse_widths": p.inverse_widths},
        },
        coordinates=u,
    )


def with_edge_features(seed):
    edges = normal(30, 2, seed=7)
    return Case(seed, "directed"), edges, torch.tensor(edges)


def as_dense(linear):
    return {"kernel": linear.weight.T, "bias": linear.bias}


@every_seed
def test_gine(seed):
    case, edges, tensor = with_edge_features(seed)
    peer = pyg.GINEConv(pyg.MLP([IN, OUT, OUT], norm=None), edge_dim=2)
    peer.lin.bias = None
    agree(
        nn.GINEConv(OUT),
        case.operator,
        case.x,
        peer,
        lambda p, x: p(x, case.index, tensor),
        lambda p: {**as_dense(p.nn.lins[0]), "output": as_dense(p.nn.lins[1]), "edge_kernel": p.lin.weight.T},
        edge_features=edges,
    )


@every_seed
def test_gated_gcn(seed):
    case = Case(seed, "directed")
    peer = pyg.ResGatedGraphConv(IN, OUT)
    peer.lin_key.bias = peer.lin_value.bias = None
    agree(
        nn.GatedGCNConv(OUT, normalize=False),
        case.operator,
        case.x,
        peer,
        lambda p, x: p(x, case.index),
        lambda p: {
            "self_kernel": p.lin_skip.weight.T,
            "value_kernel": p.lin_value.weight.T,
            "sender_kernel": p.lin_query.weight.T,
            "receiver_kernel": p.lin_key.weight.T,
            "gate_bias": p.lin_query.bias,
            "bias": p.bias,
        },
    )


@every_seed
def test_pna(seed):
    case = Case(seed, "plain")
    scalers = ["identity", "amplification", "attenuation"]
    peer = pyg.PNAConv(IN, OUT, ["mean", "min", "max", "std"], scalers, torch.tensor([0, 1, 3, 2]))
    peer.lin = torch.nn.Identity()

    def weights(p):
        before, after = p.pre_nns[0][0], p.post_nns[0][0]
        return {
            "receiver_kernel": before.weight.T[:IN],
            "sender_kernel": before.weight.T[IN:],
            "message_bias": before.bias,
            "self_kernel": after.weight.T[:IN],
            "kernel": after.weight.T[IN:].reshape(3, 4, IN, OUT),
            "bias": after.bias,
        }

    layer = nn.PNAConv(OUT, IN, float(peer.aggr_module.avg_deg_log))
    agree(layer, case.operator, case.x, peer, lambda p, x: p(x, case.index), weights)


@every_seed
def test_edge_conv(seed):
    case = Case(seed, "plain")
    agree(
        nn.EdgeConv(OUT),
        case.operator,
        case.x,
        pyg.EdgeConv(pyg.MLP([2 * IN, OUT, OUT], norm=None)),
        lambda p, x: p(x, case.index),
        lambda p: {
            "self_kernel": p.nn.lins[0].weight.T[:IN],
            "offset_kernel": p.nn.lins[0].weight.T[IN:],
            "hidden_bias": p.nn.lins[0].bias,
            **as_dense(p.nn.lins[1]),
        },
    )
