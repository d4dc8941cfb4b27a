import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from graphs import (
    EDGELESS,
    PAIR,
    PAIR_AND_ONE,
    PATH,
    SIX,
    STAR,
    X,
    both_ways,
    close,
    dense_adjacency,
    dense_normalized,
    graphs,
    hub,
    matches_in_float64,
    normal,
    random_graph,
)
from hypothesis import given, strategies

import gcn_jax as gj

NORMALIZATIONS = ["symmetric", "random_walk", "sender", None]
LOOP_RULES = ["fill", "add", "keep", "remove"]


@pytest.mark.thorough
@pytest.mark.parametrize("normalization", NORMALIZATIONS)
@pytest.mark.parametrize("self_loops", LOOP_RULES)
@given(graphs())
def test_host_built_adjacency_is_the_dense_formula(normalization, self_loops, graph):
    operator = gj.normalized_adjacency(graph, normalization=normalization, self_loops=self_loops)
    expected = dense_normalized(dense_adjacency(graph, self_loops=self_loops), normalization)
    close(operator.to_dense(), expected)
    close(operator.T.to_dense(), expected.T)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("normalization", "self_loops"), [*zip(NORMALIZATIONS, LOOP_RULES, strict=True), ("symmetric", "remove")]
)
@pytest.mark.parametrize("size", [(9, 24), (4, 0)])
def test_value_and_gradients_with_traced_weights_or_a_traced_graph(implementation, normalization, self_loops, size):
    graph = random_graph(3, *size)
    options = {"normalization": normalization, "self_loops": self_loops, "implementation": implementation}

    def formula(weights, x):
        return dense_normalized(dense_adjacency(graph, weights, self_loops), normalization) @ x

    def apply(graph, weights, x):
        return gj.normalized_adjacency(graph._replace(edges=weights), **options) @ x

    for function in (apply, jax.jit(apply)):
        matches_in_float64(
            lambda *arguments, f=function: f(graph, *arguments), formula, graph.edges, normal(size[0], 3)
        )


@pytest.mark.thorough
@pytest.mark.parametrize("normalization", ["symmetric", "random_walk", None])
@pytest.mark.parametrize("self_loops", ["remove", "fill"])
def test_laplacian_is_the_dense_formula(implementation, normalization, self_loops):
    graph = random_graph(5)
    options = {"normalization": normalization, "self_loops": self_loops, "implementation": implementation}

    def formula(weights, x):
        matrix = dense_adjacency(graph, weights, self_loops)
        diagonal = matrix.sum(1) > 0 if normalization else matrix.sum(1)
        return diagonal[:, None] * x - dense_normalized(matrix, normalization) @ x

    traced = jax.jit(lambda graph, weights, x: gj.laplacian(graph, weights=weights, **options) @ x)
    matches_in_float64(lambda weights, x: traced(graph, weights, x), formula, graph.edges, normal(9, 2))
    close(gj.laplacian(graph, **options).to_dense(), formula(graph.edges, np.eye(9)))


@pytest.mark.thorough
@pytest.mark.parametrize("normed", [True, False])
@given(graphs())
def test_laplacian_agrees_with_scipy(normed, graph):
    graph = gj.to_undirected(graph)
    ours = gj.laplacian(graph, normalization="symmetric" if normed else None).to_dense()
    close(ours, scipy.sparse.csgraph.laplacian(dense_adjacency(graph), normed=normed))


def test_worked_examples():
    combinatorial = gj.laplacian(SIX, normalization=None)
    close(combinatorial @ np.arange(1, 7), [-15, -6, 0, 5, 3, 13])
    close(np.linalg.eigvalsh(combinatorial.to_dense()), [0, 1.6972, 2.382, 4.618, 5.3028, 6])
    close(np.linalg.eigvalsh(gj.laplacian(SIX).to_dense()), [0, 0.75, 0.9404, 1.25, 1.5, 1.5596])
    graph = gj.from_edges([1, 2, 3, 1, 0, 2], [0, 1, 1, 2, 3, 3])
    close(gj.adjacency(graph) @ np.arange(4), [1, 5, 1, 2])
    close(gj.adjacency(graph, self_loops="add") @ np.arange(4), [1, 6, 3, 5])
    shift, signal = gj.adjacency(gj.from_edges([0, 1, 2, 3], [1, 2, 3, 4])), np.array([20, 22, 24, 21, 19])
    close(0.5 * signal + 0.3 * (shift @ signal) + 0.2 * (shift @ (shift @ signal)), [10, 17, 22.6, 22.1, 20.6])


LOOPED_PAIR = gj.from_edges([0, 0, 1], [0, 1, 0])
REPEATED = both_ways([(0, 1), (0, 1), (0, 2)])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("graph", "options", "expected"),
    [
        (PATH, {}, [1.3165, 2.7079, 2.8165]),
        (PATH, {"normalization": "random_walk"}, [1.5, 2.3333, 3]),
        (PATH, {"normalization": None}, [3, 7, 6]),
        (both_ways([(0, 1), (1, 2)], [3, 0.5]), {}, [1.6642, 1.9214, 3.0516]),
        (STAR, {}, [0.5774, 1.8225, 3.2367]),
        (STAR, {"self_loops": "keep"}, [0, 0.7071, 0.7071]),
        (LOOPED_PAIR, {}, [1.5, 1.5]),
        (LOOPED_PAIR, {"self_loops": "add"}, [1.4832, 1.4082]),
        (REPEATED, {}, [2.8189, 1.244, 2.3536]),
        (gj.merge_edges(REPEATED), {}, [2.7828, 1.4082, 2.4082]),
        (EDGELESS, {}, [1, 2, 4]),
        (EDGELESS, {"normalization": "random_walk", "self_loops": "keep"}, [0, 0, 0]),
        (PAIR_AND_ONE, {}, [1.5, 1.5, 4]),
    ],
)
def test_known_values(implementation, graph, options, expected):
    def apply(graph):
        return gj.normalized_adjacency(graph, implementation=implementation, **options) @ X[: len(expected)]

    close(apply(graph), expected)
    close(jax.jit(apply)(graph), expected)


def test_low_precision_is_summed_wide(implementation):
    out = gj.normalized_adjacency(hub(1000), implementation=implementation) @ jnp.ones(1001, jnp.bfloat16)
    assert out.dtype == jnp.bfloat16
    assert float(out[0]) == pytest.approx(22.35, abs=0.07)
    mean = gj.normalized_adjacency(PATH, normalization="random_walk", self_loops="keep", implementation=implementation)
    close(mean @ np.full(3, 200, np.uint8), [200, 200, 200])
    many = PAIR._replace(senders=np.zeros(300, np.uint8), receivers=np.ones(300, np.uint8), n_edge=np.array([300]))
    for build in (gj.adjacency, jax.jit(gj.adjacency)):
        close(build(many) @ np.ones(2), [0, 300])


def test_float64(implementation):
    graph = random_graph()
    with jax.enable_x64():
        x, weights = np.float64(normal(9, 5)), np.float64(graph.edges)
        out = gj.normalized_adjacency(graph, weights=weights, implementation=implementation) @ x
        close(out, dense_normalized(dense_adjacency(graph, weights, "fill")) @ x, 1e-12)


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
def test_rectangular(implementation, normalization):
    senders, receivers, weights = [0, 4, 4, 2, 1], [0, 0, 0, 1, 1], np.float32([1, 2, 3, 4, 5])
    matrix = np.zeros((3, 5))
    np.add.at(matrix, (receivers, senders), weights)
    operator = gj.bipartite(senders, receivers, (3, 5), weights=weights, implementation=implementation)
    for build in (gj.normalized_adjacency, jax.jit(gj.normalized_adjacency, static_argnames="normalization")):
        normalized = build(operator, normalization=normalization)
        close(normalized @ normal(5, 2), dense_normalized(matrix, normalization) @ normal(5, 2))
        close(normalized.T @ normal(3, 2), dense_normalized(matrix, normalization).T @ normal(3, 2))


def test_a_square_bipartite_operator_gets_no_loops():
    close(gj.normalized_adjacency(gj.bipartite([0], [1], (2, 2))).to_dense(), [[0, 0], [1, 0]])


def test_masked_edges_count_for_nothing(implementation):
    graph, mask = random_graph(), np.arange(24) % 3 > 0
    kept = gj.from_edges(graph.senders[mask], graph.receivers[mask], num_nodes=9, weights=graph.edges[mask])

    def build(mask):
        return gj.normalized_adjacency(graph, edge_mask=mask, implementation=implementation).to_dense()

    close([build(mask), jax.jit(build)(mask)], [dense_normalized(dense_adjacency(kept, self_loops="fill"))] * 2)


def test_edge_ids_lead_back_to_the_graph():
    graph = random_graph()
    operator = gj.adjacency(graph, self_loops="add")
    ids = np.asarray(operator.edge_ids)
    close(operator.values[ids >= 0], graph.edges[ids[ids >= 0]])
    close(operator.senders[ids < 0], -1 - ids[ids < 0])


@pytest.mark.parametrize("bad", [-1, 3, 2**31 - 1])
@pytest.mark.parametrize("end", ["senders", "receivers"])
def test_a_bad_index_under_jit_gives_nan(implementation, bad, end):
    graph = PATH._replace(**{end: np.array([0, 1, bad, 1], np.int32)})

    @jax.jit
    def outputs(graph):
        operator = gj.adjacency(graph, self_loops="fill", implementation=implementation)
        return operator @ X, operator.T @ X, operator.to_dense(), gj.laplacian(graph, implementation=implementation) @ X

    assert all(np.isnan(out).all() for out in outputs(graph))


def test_negative_weights():
    signed = PATH._replace(edges=np.float32([1, -0.1, 1, 1]))
    with pytest.raises(gj.InputError, match="Edge 1 has the negative weight"):
        gj.normalized_adjacency(signed)
    assert np.isnan(jax.jit(gj.normalized_adjacency)(signed) @ X).any()
    close(gj.adjacency(signed).to_dense(), dense_adjacency(signed))


def test_refusals():
    with pytest.raises(gj.InputError, match="3 senders"):
        gj.adjacency(PATH) @ np.ones((4, 2))
    with pytest.raises(gj.InputError, match="complex"):
        gj.adjacency(PATH) @ (X * 1j)
    with pytest.raises(gj.InputError, match="unclear whether it holds weights"):
        gj.adjacency(PATH._replace(edges=np.ones((4, 1))))
    close(gj.adjacency(PATH._replace(edges=np.zeros((4, 2))), weights=False) @ X, [2, 5, 2])
    with pytest.raises(gj.InputError, match="pass num_nodes="):
        jax.jit(gj.adjacency)(PATH._replace(nodes=None))
    for option in ("normalization", "self_loops", "implementation"):
        with pytest.raises(gj.InputError, match=f"{option} is 'typo'; choose"):
            gj.normalized_adjacency(PATH, **{option: "typo"})


@given(graphs(), strategies.integers(1, 5))
def test_blocks_give_exactly_the_rows_asked_for(graph, hops):
    operator, x = gj.normalized_adjacency(graph), normal(graph.n_node[0], 2)
    targets = np.arange(len(x))[::-4]
    blocks = gj.receptive_blocks(operator, targets, hops)
    out = x[np.asarray(blocks[0].node_ids)]
    for block in blocks:
        out = block @ out
    close(out, (np.linalg.matrix_power(np.asarray(operator.to_dense()), hops) @ x)[targets])


def test_an_operator_keeps_its_values_when_the_array_that_gave_them_changes():
    values = np.ones(4, np.float32)
    features = np.ones((4, 2), np.float32)
    operator = gj.adjacency(PATH).with_values(values).with_features(features)
    close(np.stack([operator @ X, operator.T @ X]), [[2, 5, 2]] * 2)
    values *= 2
    features *= 2
    close(np.stack([operator @ X, operator.T @ X]), [[2, 5, 2]] * 2)
    assert operator.edge_features.max() == 1


def test_an_operator_over_numpy_arrays_agrees_with_its_transpose_after_a_change_in_place():
    operator = jax.tree.map(np.array, gj.adjacency(STAR))
    close(operator.T @ X, [6, 0, 0])
    operator.values[:] = 2
    close(operator.T @ X, [12, 0, 0])


IMAGINARY = np.full((3, 3), 1j, np.complex64)
REAL = np.ones((3, 3), np.float32)


@pytest.mark.parametrize(
    "call",
    [
        lambda operator: operator.with_values(np.full(4, 1j)),
        lambda operator: operator.with_features(np.full((4, 2), 1j)),
        lambda operator: gj.neighbor_sum(operator, REAL[:, None], np.full((4, 1), 1j)),
        lambda operator: gj.edge_score(operator, REAL, REAL, IMAGINARY[0]),
        lambda operator: gj.functional.gcn_conv(operator, REAL, IMAGINARY),
        lambda operator: gj.functional.gcn_conv(operator, REAL, REAL, bias=IMAGINARY[0]),
        lambda operator: gj.functional.gin_conv(operator, REAL, REAL, epsilon=1j),
        lambda operator: gj.functional.readout(IMAGINARY, np.array([3])),
        lambda operator: gj.functional.dropout(jax.random.key(0), IMAGINARY, 0.5),
        lambda operator: gj.functional.personalized_pagerank(operator, IMAGINARY, 2, 0.1),
        lambda operator: gj.spectral.filter_signal(gj.laplacian(PATH), gj.spectral.heat(1.0), IMAGINARY),
        lambda operator: gj.from_edges([0], [1], nodes=IMAGINARY),
        lambda operator: gj.adjacency(PATH._replace(edges=np.full((4, 2), 1j))),
    ],
)
def test_complex_numbers_are_refused(call):
    with pytest.raises(gj.InputError, match="complex"):
        call(gj.adjacency(PATH))
