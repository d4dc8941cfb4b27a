import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from graphs import (
    PAIR,
    PAIR_AND_ONE,
    PATH,
    X,
    close,
    dense_adjacency,
    dense_normalized,
    matches_in_float64,
    normal,
    random_graph,
    with_ones,
)

import gcn_jax as gj
from gcn_jax.functional import gcn_conv

KEY = jax.random.key(0)


@pytest.mark.parametrize(("features", "out"), [(2, 20), (20, 2)])
def test_convolution_is_the_formula_on_the_narrower_side(implementation, features, out):
    graph = random_graph()
    operator = gj.normalized_adjacency(graph, implementation=implementation)
    matrix = dense_normalized(dense_adjacency(graph, self_loops="fill"))
    arguments = normal(9, features), normal(features, out), normal(out)
    matches_in_float64(
        lambda *a: gcn_conv(operator, *a), lambda x, weight, bias: matrix @ x @ weight + bias, *arguments
    )
    assert "f32[9,1,20]" not in str(jax.make_jaxpr(gcn_conv)(operator, *arguments))


def test_layer_on_a_graph_a_vector_and_a_batch():
    close(with_ones(gj.nn.GCNConv(1), PATH, X), [1.3165, 2.7079, 2.8165])
    close(with_ones(gj.nn.GCNConv(1), gj.batch([PATH, PAIR]), np.r_[X, X[:2]]), [1.3165, 2.7079, 2.8165, 1.5, 1.5])


def test_weight_and_bias_are_optional():
    layer = gj.nn.GCNConv(use_weight=False, use_bias=False)
    assert layer.init(KEY, PATH, X) == {}
    close(layer.apply({}, PATH, X), [1.3165, 2.7079, 2.8165])


def test_bipartite_input():
    close(with_ones(gj.nn.GCNConv(1), gj.bipartite([0, 1, 2], [0, 0, 1], (2, 3)), X), [3, 4])


@pytest.mark.thorough
def test_sparse_and_absent_features_equal_their_dense_forms():
    graph, model = random_graph(), gj.nn.GCN(3, layers=3)
    x = normal(9, 9) * (normal(9, 9, seed=1) > 0.5)
    variables = model.init(KEY, graph, x)

    def logits(x):
        return model.apply(variables, graph, x, train=True, rngs={"dropout": KEY})

    close([logits(scipy.sparse.csr_array(x)), logits(gj.sparse_features(x))], [logits(x)] * 2)
    close([logits(None), logits(graph.nodes)], [logits(np.eye(9))] * 2)


def test_absent_features_are_never_materialised():
    graph, model = gj.grid_graph(100, 100), gj.nn.GCN(2)
    variables = jax.eval_shape(lambda: model.init(KEY, graph, None))
    gradient = jax.jit(jax.grad(lambda variables: model.apply(variables, graph, None).sum()))
    assert gradient.lower(variables).compile().memory_analysis().temp_size_in_bytes < 10_000**2 / 10


@pytest.mark.parametrize("layers", [1, 2, 4])
def test_model_is_the_papers_formula(layers):
    graph, x, model = random_graph(), normal(9, 4), gj.nn.GCN(3, layers=layers, bias=False)
    variables = model.init(KEY, graph, x)
    expected = x
    for index in range(layers):
        expected = np.maximum(expected, 0) if index else expected
        expected = (
            dense_normalized(dense_adjacency(graph, self_loops="fill"))
            @ expected
            @ variables["params"][f"layer_{index}"]["kernel"]
        )
    close(jax.jit(model.apply)(variables, graph._replace(nodes=None), x), expected)


def test_a_graph_inside_jit_is_sorted_once_for_the_whole_model():
    model = gj.nn.GCN(3, layers=4)
    variables = model.init(KEY, PATH, X)
    assert (
        str(jax.make_jaxpr(model.apply)(variables, PATH, X)).count("counting_sort") == 2
    )  # By receiver and by sender.


@pytest.mark.thorough
def test_an_isolated_node_has_finite_gradients():
    def total(weights, x):
        return jnp.sum(gj.normalized_adjacency(PAIR_AND_ONE, weights=weights, self_loops="keep") @ x)

    for weights in (np.ones(2), np.zeros(2)):
        assert all(np.isfinite(gradient).all() for gradient in jax.grad(total, (0, 1))(weights, X))


@pytest.mark.parametrize(("x", "message"), [(np.ones((4, 2)), "node counts differ"), (X * np.nan, "features hold nan")])
def test_bad_features_are_refused(x, message):
    with pytest.raises(gj.InputError, match=message):
        gj.nn.GCNConv(2).init(KEY, PATH, x)
