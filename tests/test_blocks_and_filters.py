"""The block round a convolution, the learnt polynomial filters, and what layers remember of a graph."""

import gc
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen
from graphs import SIX, close, dense_adjacency, dense_normalized, normal, random_graph, value_and_gradients
from released import NODES
from scipy import interpolate, special
from test_agreement import check_agreement

import gcn_jax as gj
from gcn_jax.functional.norm import Normalizer, batch_moments, epilogue
from gcn_jax.kernels import threefry
from gcn_jax.nn import memo
from gcn_jax.predict.model_file import write_model
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.storage.checkpoint import read_checkpoint, write_checkpoint


@pytest.mark.parametrize("kind", ["layer", "batch"])
def test_the_fused_norm_is_flaxs(kind):
    x, residual, mask = normal(2100, 70) + 0.5, normal(2100, 70, seed=1), np.arange(2100) % 5 > 0

    def ours(x, residual, scale, bias):
        return epilogue(
            x, Normalizer(scale, bias, batch_moments(x, mask) if kind == "batch" else None), "elu", residual
        )

    def flaxs(x, residual, scale, bias):
        params = {"params": {"scale": scale, "bias": bias}}
        if kind == "layer":
            return jax.nn.elu(linen.LayerNorm().apply(params, x)) + residual
        return jax.nn.elu(linen.BatchNorm(False).apply(params, x, mask=mask[:, None], mutable=True)[0]) + residual

    arguments = x, residual, normal(70, seed=2), normal(70, seed=3)
    close(value_and_gradients(ours, *arguments), value_and_gradients(flaxs, *arguments), 1e-3)


@pytest.mark.parametrize("jumping", ["sum", "max", "concat"])
def test_the_block_follows_its_formula(jumping):
    options = {"input_layer": True, "linear_residual": True, "residual": True, "norm": "layer", "jumping": jumping}
    model, x = gj.nn.GCN(2, 5, 3, **options), normal(6, 4)
    shapes = jax.eval_shape(model.init, jax.random.key(0), SIX, x)["params"]
    p = jax.tree.map_with_path(lambda path, one: normal(*one.shape, seed=sum(str(path).encode())), shapes)

    def linear(name, x):
        return x @ p[name]["kernel"] + p[name]["bias"]

    hidden = [linear("input_layer", x)]
    for i in range(3):
        out = linear(f"layer_{i}", dense_normalized(dense_adjacency(SIX, self_loops="fill")) @ hidden[-1])
        out += linear(f"residual_{i}", hidden[-1])
        out = (out - out.mean(1, keepdims=True)) / out.std(1, keepdims=True)
        hidden.append(np.maximum(out * p[f"norm_{i}"]["scale"] + p[f"norm_{i}"]["bias"], 0) + hidden[-1])
    joined = np.hstack(hidden[1:]) if jumping == "concat" else getattr(np, jumping)(np.stack(hidden[1:]), axis=0)
    close(jax.jit(model.apply)({"params": p}, SIX, x), linear("output_layer", joined), 1e-3)


class Mine(gj.nn.Stack):
    """Its layers have no names."""

    one_hop = True

    @property
    def neighborhood(self):
        return {}

    def convolve(self, operator, x, layer):
        return gj.message_passing(operator, lambda s, r, _: jnp.tanh(s - r), *[linen.Dense(layer.features)(x)] * 2)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {"model": Mine, "jumping": "concat", "input_layer": True, "fanout": "4", "batch_size": 30},
        *(
            pytest.param(options, marks=pytest.mark.thorough)
            for options in (
                {"model": Mine, "jumping": "sum", "linear_residual": True},
                {"model": "sage", "jumping": "max", "linear_residual": True, "fanout": "4", "batch_size": 30},
                {"model": "gat", "output_layer": True, "input_layer": True, "residual": True, "norm": "layer"},
            )
        ),
    ],
    ids=str,
)
def test_pruned_and_sampled_blocks_agree_with_the_plain_model(options):
    result = gj.train(NODES, epochs=3, layers=3, hidden=4, **options)
    check_agreement(result, Mine if options["model"] is Mine else None)
    if "fanout" not in options:
        assert result.plan.shortcuts.pruned
        logits, labels = (array[NODES.split.validation] for array in (result.best.outputs, NODES.labels))
        loss = gj.training.cross_entropy(logits, labels).mean()
        close(result.best.curves["validation_loss"][result.best.best_epoch - 1], loss, 1e-3)


POINTS = 1 - np.cos(np.pi * (np.arange(5) + 0.5) / 5)
RESPONSES = {
    "monomial": lambda c, at: sum(c[k] * (1 - at) ** k for k in range(5)),
    "bernstein": lambda c, at: sum(c[k] * math.comb(4, k) * at**k * (2 - at) ** (4 - k) / 16 for k in range(5)),
    "jacobi": lambda c, at: sum(c[k] * special.eval_gegenbauer(k, 1.5, 1 - at) / math.comb(k + 2, 2) for k in range(5)),
    "chebyshev": lambda c, at: interpolate.BarycentricInterpolator(POINTS, c)(at),
}


@pytest.mark.parametrize("basis", RESPONSES)
def test_a_polynomial_filter_has_its_basis_response(basis):
    laplacian = gj.laplacian(gj.to_undirected(random_graph(0, 9, 20)), unit_diagonal=True)
    coefficients, x = normal(5), normal(9, 2)
    values, vectors = np.linalg.eigh(np.float64(laplacian.to_dense()))
    expected = vectors * RESPONSES[basis](coefficients, values) @ vectors.T @ x
    close(gj.spectral.polynomial_filter(laplacian, x, coefficients, basis), expected, 1e-3)
    close(gj.spectral.filter_signal(laplacian, gj.spectral.polynomial_response(coefficients, basis), x), expected, 1e-3)


@pytest.mark.thorough
def test_a_trained_filter_is_filter_signal_with_its_response():
    result = gj.train(NODES, model="filter", layers=1, order=4, epochs=10)
    model, variables = result.model, result.best.variables
    weights = variables["params"]["layer_0"]
    signal = NODES.graph.nodes @ weights["kernel"] + weights["bias"]
    close(
        result.best.outputs,
        gj.spectral.filter_signal(model.operator(NODES.graph), model.response(variables), signal),
        1e-3,
    )


def test_a_poly_model_of_the_first_release_keeps_its_powers_of_the_laplacian(tmp_path):
    result = gj.train(NODES, model="poly", basis="laplacian", epochs=2, hidden=4)
    path = tmp_path / "model.safetensors"
    write_model(gj.TrainedModel.of(result), path)
    record, arrays = read_checkpoint(path)
    del record["settings"]["basis"]
    write_checkpoint(tmp_path / "old", record, arrays)
    close(gj.load_model(tmp_path / "old").predict(NODES).probabilities, jax.nn.softmax(result.best.outputs), 1e-3)


@pytest.mark.thorough
def test_a_graph_is_built_once_and_again_after_any_change_in_place(monkeypatch):
    from gcn_jax.nn import polynomial

    builds = []
    scaled = polynomial.scaled_laplacian
    monkeypatch.setattr(polynomial, "scaled_laplacian", lambda *given: builds.append(1) or scaled(*given))
    graph, x, layer = gj.to_undirected(random_graph(0, 9, 20)), normal(9, 3), gj.nn.ChebConv(2)
    variables = layer.init(jax.random.key(0), graph, x)
    first = layer.apply(variables, graph, x)
    assert len(builds) == 1
    for array in (graph.edges, graph.receivers, graph.senders):
        array[:4] = array[-4:]
        changed = layer.apply(variables, graph, x)
        close(changed, layer.apply(variables, scaled(gj.laplacian(graph, unit_diagonal=True)), x))
    assert len(builds) == 4 and not np.allclose(changed, first)
    place = id(graph.senders)
    del graph, array
    gc.collect()
    assert place not in [key[0] for key in memo._entries]


@pytest.mark.thorough
def test_random_numbers_from_the_kernel_have_jaxs_bits():
    def draws(key):
        keys = jax.random.split(jax.random.fold_in(key, 7), 3)
        return jax.random.bits(keys[0], (37, 5)), jax.random.bits(keys[1], (600_001,)), jax.vmap(jax.random.bits)(keys)

    key = jax.random.key(1)
    lowered = threefry.lower(jax.jit(draws).trace(key)) if jax.default_backend() == "cpu" else jax.jit(draws).lower(key)
    for ours, theirs in zip(lowered.compile()(key), draws(key), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("width", [5, 70])
def test_bfloat16_is_summed_in_float32_and_rounded_once(width, implementation):
    operator = gj.adjacency(random_graph(0, 9, 300), implementation=implementation)
    x = jnp.asarray(normal(9, width), jnp.bfloat16)

    def product(dtype, values, x):
        return (operator.with_values(values) @ x.astype(dtype)).astype(jnp.bfloat16).astype(jnp.float32)

    narrow, wide = (
        value_and_gradients(lambda *given, dtype=dtype: product(dtype, *given), operator.values, np.float32(x))
        for dtype in (jnp.bfloat16, jnp.float32)
    )
    assert np.mean(narrow[0] == wide[0]) > 0.99
    close(narrow, wide, 1e-2)


def test_many_rows_of_features_are_gathered_as_numpy_does():
    matrix, ids = normal(500, 150), np.random.default_rng(0).integers(500, size=8000)
    np.testing.assert_array_equal(FeatureRows(matrix).take(ids, 8003, 0)[:8000], matrix[ids])
