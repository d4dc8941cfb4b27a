import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from graphs import (
    EDGELESS,
    PAIR_AND_ONE,
    PATH,
    SIX,
    X,
    both_ways,
    close,
    dense_adjacency,
    dense_normalized,
    hub,
    matches_in_float64,
    normal,
    random_graph,
    value_and_gradients,
    with_ones,
)

import gcn_jax as gj
from gcn_jax import functional

KEY = jax.random.key(0)
GRAPH = random_graph(2)
INTO, FROM = np.eye(9)[GRAPH.receivers], np.eye(9)[GRAPH.senders]


@pytest.mark.parametrize(
    ("layer", "graph", "expected"),
    [
        (gj.nn.GATConv(1), PATH, [1.5, 2.3333, 3]),
        (gj.nn.GATv2Conv(1), PATH, [1.5, 2.3333, 3]),
        (gj.nn.GATConv(1), EDGELESS, [1, 2, 4]),
        (gj.nn.GATConv(1, 3, concat=False), PAIR_AND_ONE, [1.5, 1.5, 4]),
        (gj.nn.GATConv(1, residual=True), PATH, [2.5, 4.3333, 7]),
        (gj.nn.SAGEConv(1), PATH, [3, 4.5, 6]),
        (gj.nn.SAGEConv(1, "gcn"), PATH, [1.5, 2.3333, 3]),
        (gj.nn.SAGEConv(1, "pool"), PATH, [1 + 2, 2 + 4, 4 + 2]),
        (gj.nn.SAGEConv(1), EDGELESS, [1, 2, 4]),
        (gj.nn.SAGEConv(1, "pool"), EDGELESS, [1, 2, 4]),
        (gj.nn.SAGEConv(1, "lstm"), EDGELESS, [1, 2, 4]),
        (gj.nn.MoNetConv(1, 1), gj.adjacency(PATH), [2, 5, 2]),
        (gj.nn.OrderedConv(1, 1), both_ways([(0, 1), (1, 2)], [1, 3]), [3, 6, 6]),
    ],
)
def test_known_values(layer, graph, expected):
    close(with_ones(layer, graph, X), expected)


def edge_by_edge(scores, values):
    powers = jnp.exp(scores)
    return jnp.einsum("er,eh,es,sho->rho", INTO, powers / (INTO @ INTO.T @ powers), FROM, values)


@pytest.mark.thorough
@pytest.mark.parametrize("with_edges", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_attention_is_its_formula(implementation, version, with_edges):
    operator = gj.adjacency(GRAPH, implementation=implementation)

    def ours(x, own, weight, receiver_weight, vectors, edges, edge_weight):
        options = {"receiver_weight": receiver_weight, "negative_slope": 0.1, "edge_features": edges}
        if version == 1:
            return functional.gat_conv(
                operator, (x, own), weight, *vectors, edge_vector=edge_weight.sum(-1) if with_edges else None, **options
            )
        return functional.gatv2_conv(
            operator, (x, own), weight, vectors[0], edge_weight=edge_weight if with_edges else None, **options
        )

    def formula(x, own, weight, receiver_weight, vectors, edges, edge_weight):
        sender, receiver = jnp.tensordot(FROM @ x, weight, 1), jnp.tensordot(INTO @ own, receiver_weight, 1)
        edge = jnp.tensordot(edges, edge_weight, 1) * with_edges
        if version == 1:
            scores = jax.nn.leaky_relu((sender * vectors[0] + receiver * vectors[1] + edge).sum(-1), 0.1)
        else:
            scores = (jax.nn.leaky_relu(sender + receiver + edge, 0.1) * vectors[0]).sum(-1)
        return edge_by_edge(scores, jnp.tensordot(x, weight, 1))

    arguments = (
        normal(9, 4),
        normal(9, 5),
        normal(4, 2, 3) / 2,
        normal(5, 2, 3) / 2,
        normal(2, 2, 3),
        normal(24, 6),
        normal(6, 2, 3) / 3,
    )
    matches_in_float64(ours, formula, *arguments, tolerance=5e-4)


@pytest.mark.parametrize("layer", [gj.nn.GATConv(2, 3), gj.nn.GATv2Conv(2, 3)])
def test_attention_weights_come_with_their_ends_and_sum_to_one(layer):
    x = normal(9, 4)
    variables = layer.init(KEY, GRAPH, x)
    out, attention = layer.apply(variables, GRAPH, x, return_attention=True)
    close(out, layer.apply(variables, GRAPH, x))
    close(np.eye(9)[attention.receivers].T @ attention.weights, np.ones((9, 3)))
    values = np.tensordot(x, variables["params"]["kernel"], 1)[attention.senders]
    close(out, np.eye(9)[attention.receivers].T @ (attention.weights[..., None] * values).reshape(-1, 6))
    real = attention.edge_ids >= 0
    close(attention.senders[real], GRAPH.senders[attention.edge_ids[real]])


@pytest.mark.parametrize("which", ["input", "attention", "value"])
@pytest.mark.parametrize("sparse", [False, True])
def test_each_dropout_has_a_mask_for_each_head(which, sparse):
    x = np.ones((4000, 1), np.float32)
    layer = gj.nn.GATConv(1, 2, **{f"{which}_dropout": 0.25})
    graph, x = gj.from_edges([], [], num_nodes=4000), gj.sparse_features(x) if sparse else x
    out = np.asarray(with_ones(layer, graph, x, train=True))
    close(np.unique(out), [0, 4 / 3])
    close(np.array([np.mean(out == 0), np.mean((out == 0).all(axis=1))]), [0.25, 0.25**2], 0.015)
    close(with_ones(layer, graph, x), np.ones((4000, 2)))


@pytest.mark.thorough
@pytest.mark.parametrize("aggregator", ["mean", "gcn", "pool", "lstm"])
def test_sage_is_its_formula(implementation, aggregator):
    operator, matrix = gj.adjacency(GRAPH, implementation=implementation), dense_adjacency(GRAPH)
    inner = {
        "pool": functional.Pool(normal(4, 4), normal(4)),
        "lstm": functional.LSTM(normal(4, 16), normal(4, 16, seed=1), normal(16)),
    }.get(aggregator)

    def aggregate(x, node, inner):
        neighbors = x[GRAPH.senders[GRAPH.receivers == node]]
        if aggregator == "gcn":
            return (matrix[node] @ x + x[node]) / (matrix[node].sum() + 1)
        if aggregator == "mean" or not len(neighbors):
            return matrix[node] @ x / (matrix[node].sum() or 1)
        if aggregator == "pool":
            return jax.nn.relu(neighbors @ inner.weight + inner.bias).max(0)
        output = cell = jnp.zeros(4)
        for neighbor in neighbors:
            gates = (neighbor @ inner.weight + output @ inner.recurrent + inner.bias).reshape(4, 4)
            cell = jax.nn.sigmoid(gates[1]) * cell + jax.nn.sigmoid(gates[0]) * jnp.tanh(gates[2])
            output = jax.nn.sigmoid(gates[3]) * jnp.tanh(cell)
        return output

    def formula(x, weights, inner):
        out = x @ weights[0] + jnp.stack([aggregate(x, node, inner) for node in range(9)]) @ weights[1]
        return out / jnp.linalg.norm(out, axis=1, keepdims=True)

    def ours(x, weights, inner):
        return functional.sage_conv(operator, x, *weights, aggregator=aggregator, inner=inner, normalize=True)

    matches_in_float64(ours, formula, normal(9, 4), normal(2, 4, 3), inner)


@pytest.mark.thorough
def test_the_lstm_reads_distinct_neighbours_in_a_random_order():
    # With every gate open and tiny inputs, the output is their sum; with the forget gate shut, the last.
    operator, x = gj.adjacency(hub(12)), np.eye(13, dtype=np.float32)

    def read(forget, key, most):
        lstm = functional.LSTM(
            np.kron(np.float32([0, 0, 1e-2, 0]), x),
            np.zeros((13, 52), np.float32),
            np.repeat(np.float32([20, forget, 0, 20]), 13),
        )
        return functional.sage_conv(
            operator, x, None, 100 * x, aggregator="lstm", inner=lstm, max_neighbors=most, key=key
        )[0].round()

    keys = jax.random.split(KEY, 100)
    sampled, last = (
        jax.jit(jax.vmap(lambda key, f=forget, m=most: read(f, key, m)))(keys) for forget, most in ((20, 5), (-20, 25))
    )
    assert (sampled.sum(1) == 5).all() and sampled.max() == 1
    assert sampled.any(0)[1:].all() and last.any(0)[1:].all()


def test_normalising_a_zero_row():
    close(value_and_gradients(functional.l2_normalize, np.zeros((1, 3), np.float32)), [np.zeros((1, 3))] * 2)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("features", "out"), [(2, 5), (5, 2)])
def test_monet_is_its_formula(implementation, normalize, features, out):
    operator = gj.adjacency(GRAPH, implementation=implementation)

    def formula(x, weight, means, inverse_widths, u):
        kernels = jnp.exp(-0.5 * (((u[:, None] - means) * inverse_widths) ** 2).sum(-1)) * GRAPH.edges[:, None]
        return jnp.einsum(
            "er,ek,ef,kfo->ro", INTO, kernels / (INTO @ INTO.T @ kernels) if normalize else kernels, FROM @ x, weight
        )

    def ours(*arguments):
        return functional.monet_conv(operator, *arguments[:-1], coordinates=arguments[-1], normalize=normalize)

    matches_in_float64(
        ours, formula, normal(9, features), normal(3, features, out), normal(3, 2), normal(3, 2, seed=1), normal(24, 2)
    )


def test_gcn_is_a_patch_convolution():
    graph, x, weight = random_graph(weighted=False), normal(9, 4), normal(1, 4, 3)
    operator = functional.degree_coordinates(gj.adjacency(graph, self_loops="fill"))
    out = functional.patch_conv(operator, x, weight, kernels=lambda u: u.prod(axis=1, keepdims=True))
    close(out, dense_normalized(dense_adjacency(graph, self_loops="fill")) @ x @ weight[0])


def test_diffusion_convolution_is_a_patch_convolution():
    walk, x, weight = dense_normalized(dense_adjacency(SIX), "random_walk"), normal(6, 4), normal(3, 4, 2)
    powers = np.stack([np.linalg.matrix_power(walk, hops) for hops in range(3)], axis=-1)
    receivers, senders = np.nonzero(powers.any(axis=-1))
    out = functional.patch_conv(
        gj.adjacency(gj.from_edges(senders, receivers)),
        x,
        weight,
        kernels=lambda u: u,
        coordinates=powers[receivers, senders],
    )
    close(out, x @ weight[0] + walk @ x @ weight[1] + walk @ walk @ x @ weight[2])


@pytest.mark.thorough
def test_an_ordinary_convolution_is_a_patch_convolution():
    grid, image, stencil = gj.grid_graph(4, 5, diagonals=True), normal(4, 5), normal(3, 3)
    out = functional.patch_conv(
        gj.adjacency(grid, self_loops="add"),
        image.ravel(),
        stencil.reshape(9, 1, 1),
        kernels=lambda u: jax.nn.one_hot((3 * u[:, 0] + u[:, 1] + 4).astype(int), 9),
        coordinates=functional.offset_coordinates(grid, grid.nodes),
    )
    close(out.reshape(4, 5), scipy.signal.correlate2d(image, stencil, "same"))


def test_polar_coordinates():
    graph = gj.from_edges([1, 0, 0], [0, 1, 0])
    polar = functools.partial(functional.offset_coordinates, graph, system="polar")
    value, (gradient,) = value_and_gradients(polar, np.float32([[0, 0], [0, 2]]))
    close(value, [[2, np.pi / 2], [2, -np.pi / 2], [0, 0]])
    assert np.isfinite(gradient).all()


@pytest.mark.thorough
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("features", "out"), [(3, 5), (5, 2)])
def test_ordered_convolution_is_its_formula(implementation, weighted, features, out):
    x = normal(9, features)
    graph, unit = random_graph(4, 9, 30, weighted)._replace(nodes=x), x / np.linalg.norm(x, axis=1, keepdims=True)
    similarity = graph.edges if weighted else (unit[graph.senders] * unit[graph.receivers]).sum(1)
    table = np.zeros((3, 9, 9))
    for node in range(9):
        ranked = [graph.senders[edge] for edge in np.argsort(-similarity) if graph.receivers[edge] == node]
        for rank, neighbor in enumerate(list(dict.fromkeys([node, *ranked]))[:3]):
            table[rank, node, neighbor] = 1
    build = functools.partial(functional.ordered_neighbors, k=2, implementation=implementation)
    for operator in (build(graph), jax.jit(build)(graph)):
        ours = functools.partial(functional.ordered_conv, operator)
        matches_in_float64(ours, lambda x, w: jnp.einsum("kij,jf,kfo->io", table, x, w), x, normal(3, features, out))


@pytest.mark.thorough
@pytest.mark.parametrize(("heads", "width"), [(1, 7), (8, 8), (5, 40)])
def test_fused_attention_drops_what_the_unfused_does(heads, width):
    operator, drop = gj.adjacency(GRAPH, self_loops="fill"), functional.AttentionDropout(KEY, 0.1, 0.4, 0.2)
    convolve = functools.partial(functional.gat_conv, operator, drop=drop)
    arguments = normal(9, 4), normal(4, heads, width), normal(heads, width) / 3, normal(heads, width, seed=1) / 3
    unfused = value_and_gradients(lambda *a: convolve(*a, return_attention=True)[0], *arguments)
    close(value_and_gradients(convolve, *arguments), unfused, 1e-3)
