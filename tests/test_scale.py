"""Graphs beyond one operator, and work that each process does only its share of."""

import tracemalloc

import jax
import numpy as np
import pytest
from graphs import close, normal, random_graph

import gcn_jax as gj
from gcn_jax.experiment.assembly import inputs_for
from gcn_jax.experiment.planning import make_plan
from gcn_jax.operators.adjacency import operator_with_features
from gcn_jax.sampling import entries
from gcn_jax.sampling.layerwise import Devices, layer_by_layer
from gcn_jax.sampling.neighbors import Neighbors, index_neighbors
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.tasks import nodes

DATA = gj.datasets.block_model(200, classes=3, degree=6, features=8, skew=0.5)


@pytest.mark.thorough
def test_edges_past_32_bits_are_sampled(tmp_path):
    first = 2**31 + 5
    senders = np.memmap(tmp_path / "senders", np.int32, "w+", shape=first + 3)  # The disk holds only the last page.
    senders[first:] = 4, 2, 3
    offsets = np.array([0, first, *[first + 3] * 4])
    graph = Neighbors(offsets, np.asarray(senders), None, np.ones(5, bool), None)
    (block,), reached = gj.NeighborSampler(graph, [3], 1).sample([1])
    assert reached.tolist() == [1, 4, 2, 3] and block.edge_ids.tolist() == [5, 6, 7, -2]
    with pytest.raises(gj.InputError, match="Lower the fan-outs"):
        gj.NeighborSampler(graph, [-1], 1)


@pytest.mark.thorough
def test_a_graph_counts_edges_past_32_bits():
    ends = np.broadcast_to(np.int32(1), 2**31 + 5)
    assert gj.Dataset(gj.from_edges(ends, ends, num_nodes=4), [0, 1, 0, 1]).graph.n_edge.tolist() == [2**31 + 5]


def test_a_graph_beyond_one_operator_is_sampled_and_not_trained_whole(monkeypatch):
    monkeypatch.setattr(nodes, "MAX_COUNT", 1000)
    with pytest.raises(gj.InputError, match=r"more than one operator can hold.* --fanout"):
        gj.train(DATA)
    plan = make_plan(DATA, gj.Settings(), {"fanout": "2,2"})
    assert list(plan.task.baselines(DATA, 0, "test", True)) == ["majority"]


@pytest.mark.parametrize("self_loops", ["fill", "add", "keep", "remove"])
@pytest.mark.parametrize("normalization", ["symmetric", "sender", None])
@pytest.mark.parametrize("edges", [None, np.abs(normal(60)), normal(60, 3)], ids=["plain", "weights", "features"])
def test_a_part_that_is_built_alone_is_those_rows_of_the_operator(edges, normalization, self_loops):
    graph = random_graph(0, 12, 60)._replace(edges=edges)
    options = {"normalization": normalization, "self_loops": self_loops}
    whole = jax.tree.map(np.asarray, operator_with_features(graph, **options))
    chosen = np.isin(whole.receivers, [1, 4, 5, 11])
    part = entries.of_graph(graph, **options).part(np.array([1, 4, 5, 11]))
    expected = whole.senders, whole.values, whole.edge_ids, whole.edge_features
    close(list(part), [None if array is None else array[chosen] for array in expected])


def shard_of(data, devices, **settings):
    plan = make_plan(data, gj.Settings(), settings)
    (loaders,) = plan.task.sharded_loaders(plan.data, 0, inputs_for(plan), devices, [1])
    return loaders.whole.batch.operators.block


@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "mlp"])
def test_a_process_does_not_build_the_whole_operator(model, monkeypatch):
    built = []
    of_operator = entries.of_operator
    monkeypatch.setattr(entries, "of_operator", lambda whole: built.append(whole.shape[0]) or of_operator(whole))
    assert shard_of(DATA, 4, model=model).shape[0] < 60
    assert built == [nodes.TRIAL_NODES]


def test_a_process_needs_few_bytes_for_the_edges_of_others():
    data = gj.datasets.block_model(2000, degree=400, features=1)
    shard_of(DATA, 32)
    tracemalloc.start()
    shard_of(data, 32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 14 * len(data.graph.senders)  # The whole operator would take 28.


class Doubled(gj.nn.GCN):
    @property
    def neighborhood(self):
        return {}

    def operator(self, graph):
        operator = gj.normalized_adjacency(graph)
        return operator.with_values(2 * operator.values)


def test_an_operator_that_its_neighborhood_does_not_describe_is_cut_as_it_is():
    close(shard_of(DATA, 2, model=Doubled).values, 2 * shard_of(DATA, 2).values)


@pytest.mark.parametrize("total", [2, 7])
def test_scoring_is_shared_out_among_the_devices(total):
    work = np.zeros(total, int)

    def layer(index, inputs):
        work[:] += [block.pattern.by_receiver.offsets[-1] for block, _ in inputs]
        return [np.asarray(block @ x) for block, x in inputs]

    x = DATA.graph.nodes
    devices = Devices(total, range(total))
    outputs, _ = layer_by_layer(layer, 2, index_neighbors(DATA.graph), FeatureRows(x), devices=devices)
    operator = gj.normalized_adjacency(DATA.graph)
    close(outputs, operator @ (operator @ x))
    assert work.sum() == 2 * operator.pattern.size and work.max() <= 2 * work.mean()
