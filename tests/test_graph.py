import jax
import jraph
import numpy as np
import pytest
from graphs import PAIR, PATH, X, close, dense_adjacency, graphs, normal, random_graph
from hypothesis import given

import gcn_jax as gj


@pytest.mark.parametrize(
    ("senders", "receivers", "options", "message"),
    [
        ([0, -1], [1, 0], {"num_nodes": 3}, "Edge 1 has sender -1"),
        ([0, 1], [1, 3], {"num_nodes": 3}, "Edge 1 has receiver 3"),
        ([2**32], [0], {"num_nodes": 3}, "sender 4294967296"),
        ([0, 1], [1], {}, "2 senders but 1 receivers"),
        ([0.0], [1.0], {}, "must be integers"),
        ([[0, 1]], [[1, 0]], {}, "one-dimensional"),
        ([0], [1], {"nodes": [[1.0], [np.nan]]}, "features hold nan in row 1"),
        ([0], [1], {"nodes": ["a", "b"]}, "must be numbers"),
        ([0], [1], {"weights": [np.inf]}, "weights.* hold inf"),
        ([0], [1], {"weights": [1, 2]}, "1 real numbers"),
        ([0], [1], {"nodes": X, "num_nodes": 2}, "node counts differ"),
        ([0], [1], {"num_nodes": 2**40}, "num_nodes is"),
    ],
)
def test_from_edges_names_the_fault(senders, receivers, options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.from_edges(senders, receivers, **options)


@pytest.mark.parametrize("change", [{"n_node": np.array([4])}, {"n_edge": np.array([3])}, {"n_edge": np.array([2, 2])}])
def test_counts_at_odds_with_the_arrays_are_refused(change):
    with pytest.raises(gj.InputError, match=r"n_node|n_edge"):
        gj.normalized_adjacency(PATH._replace(**change))


@pytest.mark.thorough
def test_an_index_that_would_land_in_the_next_graph_is_caught():
    stray = PAIR._replace(receivers=np.array([2, 0]))
    with pytest.raises(gj.InputError, match="Graph 0 of the batch: Edge 0 has receiver 2"):
        gj.batch([stray, PATH])
    batched = jraph.batch([stray, PATH])
    with pytest.raises(gj.InputError, match="leaves graph 0"):
        gj.normalized_adjacency(batched)
    assert np.isnan(jax.jit(lambda graph: gj.normalized_adjacency(graph) @ np.ones(5))(batched)).all()


@given(graphs())
def test_to_undirected_lists_each_pair_once_each_way(graph):
    expected = np.zeros((graph.n_node[0],) * 2)
    for sender, receiver, weight in zip(graph.senders, graph.receivers, graph.edges, strict=True):
        expected[sender, receiver] = expected[receiver, sender] = max(expected[sender, receiver], weight)
    undirected = gj.to_undirected(graph)
    close(dense_adjacency(undirected), expected)
    assert undirected.n_edge[0] == np.count_nonzero(expected)
    close(dense_adjacency(gj.to_undirected(undirected)), expected)


def test_merging_can_sum_and_keeps_a_batch_apart():
    parts = [random_graph(0), random_graph(1, 5, 12)]
    merged = gj.merge_edges(gj.batch(parts), combine="sum")
    close(dense_adjacency(merged), dense_adjacency(gj.batch(parts)))
    assert list(merged.n_edge) == [np.count_nonzero(dense_adjacency(part)) for part in parts]


def test_batching_small_integers_does_not_wrap():
    part = gj.from_edges([199], [0])
    part = part._replace(senders=part.senders.astype(np.uint8), receivers=part.receivers.astype(np.uint8))
    assert list(gj.batch([part, part]).senders) == [199, 399]


def test_unweighted_graphs_join_a_weighted_batch_with_weight_one():
    close(gj.batch([PAIR, PAIR._replace(edges=np.array([3.0, 3.0]))]).edges, [1, 1, 3, 3])


def test_padding_gives_masks_and_one_compilation():
    apply = jax.jit(lambda graph: gj.normalized_adjacency(graph) @ graph.nodes)
    for edges in (1, 2, 3):
        graph = random_graph(edges, 4, edges)._replace(nodes=normal(4, 2))
        padded = gj.pad(graph, num_nodes=8, num_edges=6, num_graphs=3)
        assert [mask.sum() for mask in padded[1:]] == [4, edges, 1]
        close(apply(padded.graph)[padded.node_mask], gj.normalized_adjacency(graph) @ graph.nodes)
    assert apply._cache_size() == 1
    with pytest.raises(gj.InputError, match=r"num_nodes is 3.* at least 4"):
        gj.pad(PATH, num_nodes=3, num_edges=10)


def test_graphs_made_by_jraph_work():
    made = jraph.GraphsTuple(X[:, None], None, PATH.receivers, PATH.senders, None, np.array([3]), np.array([4]))
    padded = jraph.pad_with_graphs(jraph.batch([made, made]), 8, 12, 3)
    for build in (gj.normalized_adjacency, jax.jit(gj.normalized_adjacency)):
        close((build(padded) @ padded.nodes)[:6, 0], [1.3165, 2.7079, 2.8165] * 2)


def test_nearest_neighbours_match_brute_force():
    points = normal(30, 3)
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    kth = np.sort(distances, axis=1)[:, 4]
    near = (distances <= kth[:, None]) & (distances > 0)
    close(dense_adjacency(gj.knn_graph(points, 4, directed=True)), near)
    close(
        dense_adjacency(gj.knn_graph(points, 4, weighted=True)),
        (near | near.T) * np.exp(-((distances / kth.mean()) ** 2)),
    )
    with pytest.raises(gj.InputError, match="k is 30"):
        gj.knn_graph(points, 30)


@pytest.mark.parametrize(("diagonals", "reach"), [(False, 1), (True, 1.5)])
def test_a_grid_joins_adjacent_cells(diagonals, reach):
    grid = gj.grid_graph(3, 4, diagonals=diagonals)
    distances = np.linalg.norm(grid.nodes[:, None] - grid.nodes, axis=-1)
    close(dense_adjacency(grid), (distances > 0) & (distances <= reach))


def test_a_batch_takes_any_integers_and_no_booleans_as_indices():
    path = gj.from_edges([0, 1], [1, 2])
    assert gj.batch([path, path._replace(senders=np.uint64([0, 1]))]).senders.tolist() == [0, 1, 3, 4]
    with pytest.raises(gj.InputError, match=r"Graph 1 .* not bool"):
        gj.batch([path, path._replace(senders=np.array([False, True]))])
