import jax
import jax.numpy as jnp
import numpy as np
import pygsp
import pytest
import scipy.interpolate
import scipy.linalg
from graphs import (
    EDGELESS,
    PAIR,
    PAIR_AND_ONE,
    PATH,
    SIX,
    STAR,
    TRI,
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
    with_ones,
)
from hypothesis import given

import gcn_jax as gj
from gcn_jax import spectral
from gcn_jax.operators.features import to_scipy


def cycle(size):
    return both_ways([(node, (node + 1) % size) for node in range(size)])


AWKWARD = {
    "disconnected": gj.batch([TRI, PATH, EDGELESS])._replace(n_node=np.array([9]), n_edge=np.array([10])),
    "bipartite": cycle(8),
    "edgeless": EDGELESS,
}
BLOCKS = gj.datasets.block_model(400, degree=6, skew=0.4).graph


def exact_spectrum(laplacian):
    return np.linalg.eigvalsh(to_scipy(laplacian).toarray().astype(float))


@pytest.mark.thorough
@pytest.mark.parametrize("normalization", ["symmetric", "random_walk", None])
@given(graphs())
def test_lambda_max_is_exact_on_small_graphs(normalization, graph):
    laplacian = gj.laplacian(gj.to_undirected(graph), normalization=normalization)
    close(spectral.lambda_max(laplacian), np.linalg.eigvals(laplacian.to_dense()).real.max())


@pytest.mark.parametrize("normalization", ["symmetric", None])
@pytest.mark.parametrize(
    "graph", [BLOCKS, gj.grid_graph(1, 900), gj.grid_graph(30, 30, diagonals=True), hub(500), gj.grid_graph(1, 100)]
)
def test_lambda_max_is_never_under_and_at_most_a_percent_over(normalization, graph):
    laplacian = gj.laplacian(graph, normalization=normalization)
    exact, found = exact_spectrum(laplacian)[-1], float(jax.jit(spectral.lambda_max)(laplacian))
    assert exact * (1 - 1e-5) <= found <= exact * 1.01
    assert normalization is None or found <= 2


@pytest.mark.thorough
def test_lambda_max_of_each_graph_of_a_batch_and_of_extreme_weights():
    padded = gj.pad(gj.batch([TRI, PAIR, EDGELESS, SIX]), num_nodes=20, num_edges=40, num_graphs=6).graph
    per_graph = jax.jit(lambda graph: spectral.lambda_max(gj.laplacian(graph), per_graph=True))
    close(per_graph(padded), [1.5, 2, 0, 1.5596, 0, 0])
    for scale in (1e-25, 1e25):
        close(spectral.lambda_max(gj.laplacian(SIX, normalization=None, weights=np.full(20, scale))) / scale, 6)


@pytest.mark.thorough
@pytest.mark.parametrize("graph", [random_graph(), random_graph(0, 600, 3000)])
def test_lambda_max_of_a_directed_graph(graph):
    laplacian = gj.laplacian(graph)
    radius = np.abs(np.linalg.eigvals(laplacian.to_dense())).max()
    assert radius * (1 - 1e-4) <= spectral.lambda_max(laplacian) <= radius * 1.01
    assert jax.jit(spectral.lambda_max)(laplacian) == 2


def check_basis(laplacian, k):
    values, vectors = spectral.fourier_basis(laplacian, k)
    close(values, exact_spectrum(laplacian)[:k], 1e-5)
    close(vectors.T @ vectors, np.eye(len(values)))
    close(laplacian @ vectors, vectors * values)


@pytest.mark.parametrize("graph", [SIX, *AWKWARD.values()])
def test_full_basis(graph):
    check_basis(gj.laplacian(graph), None)
    close(jax.jit(spectral.fourier_basis)(gj.laplacian(graph)).eigenvalues, exact_spectrum(gj.laplacian(graph)))


@pytest.mark.thorough
@pytest.mark.parametrize(
    "graph",
    [
        gj.grid_graph(36, 36),
        gj.grid_graph(1, 1300),
        hub(1300),
        gj.batch([TRI] * 450),
        gj.datasets.block_model(1300, degree=3).graph,
        gj.from_edges([], [], num_nodes=1300),
    ],
    ids=["grid", "path", "star", "components", "sparse", "edgeless"],
)
def test_the_sparse_solver_finds_repeated_eigenvalues(graph):
    check_basis(gj.laplacian(graph), 12)


@pytest.mark.thorough
def test_cora_has_a_zero_eigenvalue_for_each_component(data_folder):
    values = spectral.fourier_basis(gj.laplacian(gj.datasets.load("cora").graph), 100).eigenvalues
    assert np.sum(values < 1e-5) == 78


@pytest.mark.thorough
def test_a_basis_that_cannot_be_had_is_refused_with_the_alternative():
    for laplacian in (gj.laplacian(STAR), gj.laplacian(PATH, normalization="random_walk")):
        for order in (None, 5):
            with pytest.raises(gj.InputError, match=r"not symmetric.*to_undirected"):
                spectral.filter_signal(laplacian, spectral.heat(1), X, order)
    with pytest.raises(gj.InputError, match=r"GB.*k=.*order=30"):
        spectral.fourier_basis(gj.laplacian(gj.grid_graph(1, 1_000_000)))
    with pytest.raises(gj.InputError, match="k is 4"):
        spectral.fourier_basis(gj.laplacian(PATH), 4)
    with pytest.raises(gj.InputError, match="such as laplacian"):
        spectral.lambda_max(PATH)


def test_transform_and_convolution_theorem():
    basis, f, g = spectral.fourier_basis(gj.laplacian(SIX)), normal(6), normal(6, 2)
    close(spectral.inverse_fourier_transform(basis, spectral.fourier_transform(basis, g)), g)
    vectors = np.asarray(basis.eigenvectors)
    close(spectral.convolve(basis, f, g), vectors @ np.diag(vectors.T @ f) @ vectors.T @ g)
    close(spectral.convolve(basis, g, f), spectral.convolve(basis, f, g))


@given(graphs())
def test_dirichlet_energy_is_the_sum_over_edges(graph):
    graph = gj.to_undirected(graph)
    x, laplacian = normal(graph.n_node[0], 2), gj.laplacian(graph, normalization=None)
    close(spectral.dirichlet_energy(laplacian, x), graph.edges @ (x[graph.senders] - x[graph.receivers]) ** 2 / 2)


def test_rayleigh_quotient_of_an_eigenvector_is_its_eigenvalue():
    values, vectors = spectral.fourier_basis(gj.laplacian(SIX))
    close(spectral.rayleigh_quotient(gj.laplacian(SIX), 3 * vectors), values)
    close(spectral.rayleigh_quotient(gj.laplacian(SIX), np.zeros(6)), 0)


@pytest.mark.parametrize(
    "response",
    [spectral.heat(3), spectral.low_pass(0.7), spectral.high_pass(0.7), spectral.band_pass(0.6, 1.2), np.cos],
)
def test_exact_and_chebyshev_filtering_agree_with_each_other_and_with_pygsp(response):
    laplacian, x = gj.laplacian(BLOCKS), normal(400, 3)
    peer = pygsp.graphs.Graph(dense_adjacency(BLOCKS), lap_type="normalized")
    peer.compute_fourier_basis()
    bank = pygsp.filters.Filter(peer, lambda values: np.asarray(response(values)))
    exact, series = (spectral.filter_signal(laplacian, response, x, order) for order in (None, 60))
    close([exact, series, series], [bank.filter(x, method="exact"), bank.filter(x, order=60), exact], 5e-4)


SIGNED = SIX._replace(edges=np.tile(np.float32([1, -2, 1, 1, 1, 1, -1, 1, 1, 1]), 2))


@pytest.mark.thorough
@pytest.mark.parametrize("graph", [*AWKWARD.values(), SIGNED])
@pytest.mark.parametrize("order", [None, 25])
def test_heat_is_the_matrix_exponential(graph, order):
    laplacian, x = gj.laplacian(graph, normalization=None), normal(graph.n_node[0])
    close(
        spectral.filter_signal(laplacian, spectral.heat(0.5), x, order),
        scipy.linalg.expm(-0.5 * np.float64(laplacian.to_dense())) @ x,
    )


@pytest.mark.thorough
def test_a_filter_is_differentiable_under_jit():
    matrix = np.float64(gj.laplacian(SIX).to_dense())

    def filtered(time, x):
        return jax.jit(lambda graph: spectral.filter_signal(gj.laplacian(graph), spectral.heat(time), x, 20))(SIX)

    matches_in_float64(
        filtered, lambda time, x: jax.scipy.linalg.expm(-time * matrix) @ x, np.float32(1.5), normal(6, 2)
    )


def test_ready_made_responses():
    values = np.array([1e-3, 0.5, 1.0, 2.0])
    close(spectral.low_pass(0.5)(values), [1, 0.5, 0, 0], 5e-3)
    close(spectral.high_pass(0.5)(values), [0, 0.5, 1, 1], 5e-3)
    close(spectral.band_pass(0.5, 2)(values), [0, 0.5, 1, 0.5], 5e-3)
    with pytest.raises(gj.InputError, match="gains hold inf"):
        spectral.filter_signal(gj.laplacian(EDGELESS), jnp.reciprocal, X)


@pytest.mark.parametrize("order", [0, 1, 2, 5])
def test_an_order_k_filter_is_exactly_zero_beyond_k_hops(order):
    path, impulse = gj.grid_graph(1, 9), np.eye(9, dtype=np.float32)[0]
    outputs = [spectral.filter_signal(gj.laplacian(path), spectral.heat(2), impulse, order)]
    outputs += [with_ones(layer(1, order), path, impulse) for layer in (gj.nn.ChebConv, gj.nn.PolyConv)]
    assert all(out[order] != 0 and not out[order + 1 :].any() for out in outputs)


@pytest.mark.parametrize(
    ("graph", "lambda_max", "expected"),
    [(TRI, None, [-3.6667, -2.6667, -0.6667]), (TRI, 2, [-3, -2.5, -1.5]), (PAIR_AND_ONE, 2, [-2, -1, 0])],
)
def test_first_chebyshev_term(graph, lambda_max, expected):
    close(with_ones(gj.nn.ChebConv(1, 1, lambda_max), graph, X) - X, expected)


@pytest.mark.thorough
@pytest.mark.parametrize(("features", "out"), [(2, 5), (5, 2), (16, 17)])
@pytest.mark.parametrize("family", ["cheb", "poly"])
def test_polynomial_convolutions_are_their_formulas(implementation, family, features, out):
    laplacian = gj.laplacian(random_graph(), implementation=implementation)
    matrix = np.float64(laplacian.to_dense())
    powers = [np.linalg.matrix_power(matrix if family == "poly" else 2 * matrix / 1.7 - np.eye(9), k) for k in range(4)]
    if family == "cheb":
        powers = [powers[0], powers[1], 2 * powers[2] - powers[0], 4 * powers[3] - 3 * powers[1]]
    operator = laplacian if family == "poly" else spectral.scaled_laplacian(laplacian, 1.7)
    convolve = getattr(gj.functional, f"{family}_conv")
    arguments = normal(9, 3, features), normal(4, features, out)
    matches_in_float64(
        lambda *a: convolve(operator, *a),
        lambda x, w: jnp.einsum("kij,jbf,kfo->ibo", np.stack(powers), x, w),
        *arguments,
        tolerance=1e-3,
    )


@pytest.mark.parametrize("form", ["two_parameters", "one_parameter", "term_only"])
def test_first_order_convolutions_are_their_formulas(form):
    graph = random_graph()
    operator, matrix = gj.normalized_adjacency(graph, self_loops="keep"), dense_normalized(dense_adjacency(graph))

    def formula(x, w):
        return (
            x @ w[0] + matrix @ x @ w[1]
            if form == "two_parameters"
            else (matrix + np.eye(9) * (form == "one_parameter")) @ x @ w
        )

    weight = normal(2, 4, 3) if form == "two_parameters" else normal(4, 3)
    matches_in_float64(
        lambda x, w: gj.functional.first_order_conv(operator, x, w, form=form), formula, normal(9, 4), weight
    )


@pytest.mark.parametrize("spline", [False, True])
def test_spectral_convolution_is_its_formula(spline):
    basis = spectral.fourier_basis(gj.laplacian(SIX), 5)
    values, vectors = map(np.float64, basis)
    knots = np.r_[[values[0]] * 3, np.linspace(values[0], values[-1], 4), [values[-1]] * 3]
    design = scipy.interpolate.BSpline.design_matrix(values, knots, 3).toarray() if spline else np.eye(5)

    def formula(x, w):
        return jnp.einsum("nf,fj,jio,mf,mi->no", vectors, design, w, vectors, x)

    arguments = normal(6, 2), normal(design.shape[1], 2, 3)
    matches_in_float64(lambda x, w: gj.functional.spectral_conv(basis, x, w, spline=spline), formula, *arguments)


def test_a_spectral_layer_refuses_a_batch():
    with pytest.raises(gj.InputError, match="Use ChebConv"):
        with_ones(gj.nn.SpectralConv(1), gj.batch([PATH, PATH]), np.ones(6))


def test_graclus_follows_the_normalised_cut():
    # From node 0, node 2's edge is lighter than node 1's, but node 1's other edge is far heavier.
    coarse = spectral.graclus(both_ways([(0, 1), (0, 2), (1, 3), (2, 3)], [1.1, 1, 50, 1.5]), seed=None)
    assert list(coarse.clusters) == [0, 1, 0, 1]
    close(dense_adjacency(coarse.graph), [[2, 2.6], [2.6, 100]])


@pytest.mark.parametrize("graph", [BLOCKS, gj.batch([TRI, EDGELESS, SIX])])
def test_graclus_is_a_maximal_matching_that_sums_weights(graph):
    matrix, once, twice = dense_adjacency(graph), spectral.graclus(graph), spectral.graclus(graph, 2)
    members = np.asarray(once.pooling.to_dense())
    assert all(len(nodes := np.flatnonzero(row)) == 1 or (len(nodes) == 2 and matrix[tuple(nodes)]) for row in members)
    single = members[members.sum(1) == 1].any(0)
    assert not matrix[single][:, single].any()
    members = np.asarray(twice.pooling.to_dense())
    close(dense_adjacency(twice.graph), members @ matrix @ members.T)
    gj.check_graph(twice.graph)
    x = normal(len(matrix), 2, 3)
    close(spectral.max_pool(twice, x), np.stack([x[row > 0].max(0) for row in members]))
    with pytest.raises(gj.InputError, match="undirected"):
        spectral.graclus(STAR)


@pytest.mark.parametrize(("name", "paper"), [("cora", 0.812), ("citeseer", 0.696)])
@pytest.mark.slow
def test_chebyshev_row_of_table_3(data_folder, name, paper):
    assert gj.train(name, model="cheb", seeds=10).test.mean > paper - 0.01
