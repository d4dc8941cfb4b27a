"""One export of a saved model serves graphs of every size."""

import jax
import numpy as np
import pytest
import released
from graphs import NODE_MODELS, close, normal, random_graph

import gcn_jax as gj

DATA = gj.datasets.block_model(60, classes=3, degree=4, features=5)
thorough = pytest.mark.thorough
VARIANTS = [{"model": name} for name in NODE_MODELS if name not in ("spectral", "spline", "gcn")] + [
    {"model": "sage", "aggregator": "lstm"},
    {"model": "sage", "aggregator": "pool", "fanout": "3,3"},
    {"layers": 3, "norm": "batch", "residual": True, "edge_dropout": 0.2},
    {"normalize_features": True},
]


def reloaded(exported):
    assert "gcn_jax." not in "".join(line for line in exported.mlir_module().splitlines() if "custom_call" in line)
    return jax.export.deserialize(exported.serialize())


@pytest.mark.thorough
@pytest.mark.parametrize("options", [{}, *(pytest.param(one, marks=thorough) for one in VARIANTS)], ids=str)
def test_a_model_of_nodes(options, tmp_path):
    gj.save(gj.train(DATA, epochs=3, **options), tmp_path)
    model = gj.load_model(tmp_path)
    exported = reloaded(model.export(weighted=True))
    for nodes, edges in (7, 12), (150, 900):
        graph = gj.to_undirected(random_graph(nodes, nodes, edges))._replace(nodes=normal(nodes, 5))
        outputs = exported.call(graph.senders, graph.receivers, graph.nodes, graph.edges)
        close(jax.nn.softmax(outputs), model.predict(graph).probabilities, 1e-3)


@pytest.mark.thorough
@thorough
@pytest.mark.parametrize("options", [{"model": "gin"}, {"model": "cheb", "readout": "max"}], ids=str)
def test_a_model_of_whole_graphs(options):
    molecules = [released.molecule(seed)._replace(globals=np.array([seed % 2])) for seed in range(30)]
    model = gj.TrainedModel.of(gj.train(molecules, epochs=3, **options))
    exported = reloaded(model.export())
    for count in 1, 6:
        graph = gj.batch(molecules[:count])
        edges = [graph.edges] if model.edge_width else []
        outputs = exported.call(graph.senders, graph.receivers, graph.nodes, *edges, graph.n_node, graph.n_edge)
        close(jax.nn.softmax(outputs), model.predict(molecules[:count]).probabilities, 1e-3)


@pytest.mark.thorough
def test_the_module_exports_with_symbolic_shapes_of_the_users_own():
    module = gj.nn.GAT(3)
    variables = module.init(jax.random.key(0), DATA.graph, DATA.graph.nodes)

    def logits(senders, receivers, x):
        return module.apply(variables, gj.from_edges(senders, receivers, nodes=x), x)

    arrays = DATA.graph.senders, DATA.graph.receivers, DATA.graph.nodes
    shapes = jax.export.symbolic_args_specs(arrays, ("e", "e", "n, _"))
    close(reloaded(jax.export.export(jax.jit(logits))(*shapes)).call(*arrays), logits(*arrays))


def test_a_model_without_features_is_refused():
    data = gj.Dataset(DATA.graph._replace(nodes=np.zeros((60, 0), np.float32)), DATA.labels)
    with pytest.raises(gj.InputError, match="belongs to the graph"):
        gj.TrainedModel.of(gj.train(data, epochs=1)).export()
