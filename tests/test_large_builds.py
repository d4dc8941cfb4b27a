"""What takes another path on a large graph: the threaded sort, and loops in Numba."""

import jax
import numpy as np
import pytest
import scipy.sparse
from graphs import close

import gcn_jax as gj
from gcn_jax.kernels.cpu import sorting
from gcn_jax.kernels.sorting import sort_by
from gcn_jax.spectral import coarsening

RNG = np.random.default_rng(0)
GRAPH = gj.from_edges(*RNG.integers(900, size=(2, 150_000)), num_nodes=1000, weights=RNG.random(150_000, np.float32))


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("count", [0, 7, 90_000])
def test_the_counting_sort_is_numpys_stable_one(count, cores, monkeypatch):
    monkeypatch.setattr(sorting, "cores", lambda: cores)
    keys, first, second = np.random.default_rng(0).integers(count + 1, size=(3, 200_003), dtype=np.int32)
    order = np.argsort(keys, stable=True)
    expected = np.searchsorted(keys[order], np.arange(count + 1)), keys[order], first[order], second[order]
    for sort in (sort_by, jax.jit(lambda *given: sort_by(*given), static_argnums=3)):
        for found, wanted in zip(sort(keys, first, second, count), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("weighted", [False, True])
def test_operators_and_merged_edges_agree_with_scipy(weighted):
    graph = GRAPH if weighted else GRAPH._replace(edges=None)
    weights = np.float64(GRAPH.edges) if weighted else np.ones(len(graph.senders))
    matrix = scipy.sparse.coo_array((weights, (graph.receivers, graph.senders)), (1000, 1000)).toarray()
    looped = matrix + np.diag(matrix.diagonal() == 0)
    a_hat = gj.normalized_adjacency(graph)
    expected = looped / np.sqrt(np.outer(looped.sum(axis=1), looped.sum(axis=0)))
    close((a_hat @ np.eye(1000), a_hat.T @ np.eye(1000)), (expected, expected.T), 1e-6)
    loopless = matrix - np.diag(matrix.diagonal())
    degrees = loopless.sum(axis=1)
    close(gj.laplacian(graph, normalization=None).to_dense(), np.diag(degrees) - loopless)
    walk = np.diag(degrees > 0) - loopless / np.maximum(degrees, 1e-9)[:, None]
    close(gj.laplacian(graph, normalization="random_walk").to_dense(), walk, 1e-6)
    listed = np.asarray(a_hat.edge_ids) >= 0
    np.testing.assert_array_equal(graph.senders[np.asarray(a_hat.edge_ids)[listed]], np.asarray(a_hat.senders)[listed])
    both = gj.to_undirected(graph._replace(edges=weights), combine="sum")
    close(gj.to_scipy(both).toarray(), matrix + matrix.T - np.diag(matrix.diagonal()))
    assert len(both.senders) == np.count_nonzero(matrix + matrix.T)


def test_the_compiled_matching_is_the_interpreted_one(monkeypatch):
    graph = gj.to_undirected(GRAPH)
    compiled = gj.spectral.graclus(graph, 2).clusters
    monkeypatch.setattr(coarsening, "SMALLEST_COMPILED", 10**9)
    np.testing.assert_array_equal(gj.spectral.graclus(graph, 2).clusters, compiled)


def test_neighbours_are_ranked_by_signed_similarity():
    similarity = np.float32([-2, 0.5, -0.0, 3e-9, 0, -1e-9, 7])
    operator = gj.functional.ordered_neighbors(gj.from_edges(range(1, 8), [0] * 7), 7, similarity=similarity)
    first_row = np.asarray(operator.receivers) == 0
    ranked = np.asarray(operator.senders)[first_row][np.argsort(np.asarray(operator.edge_features)[first_row, 0])]
    assert ranked.tolist() == [0, 7, 2, 4, 3, 5, 6, 1]


def test_a_point_among_its_duplicates_is_not_its_own_neighbour():
    graph = gj.knn_graph(np.repeat([[0.0], [5.0]], 6, axis=0), 2, directed=True)
    assert (graph.senders != graph.receivers).all() and (graph.senders // 6 == graph.receivers // 6).all()
