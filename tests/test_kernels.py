"""One suite for every primitive, in both implementations."""

import dataclasses
import functools
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, matches_in_float64, normal, random_graph, value_and_gradients

import gcn_jax as gj
from gcn_jax.kernels import portable
from gcn_jax.kernels.attention import attend
from gcn_jax.kernels.cpu import abi, bridge


def dense_max(r, s, x):
    joined = (r.T @ s > 0)[:, :, None, None]
    return jnp.where(joined.any(1), jnp.where(joined, x, -jnp.inf).max(1), 0)


def dense_score(r, s, a, b, vector):
    return (jax.nn.leaky_relu(jnp.tensordot(r, a, 1) + jnp.tensordot(s, b, 1), 0.2) * vector).sum(-1)


def dense_attention(r, s, a, b, x):
    powers = jnp.exp(jax.nn.leaky_relu(r @ a + s @ b, 0.2))
    return jnp.einsum("er,eh,es,shw->rhw", r, powers / (r @ r.T @ powers + 1 - r.sum(1)[:, None]), s, x)


# Name: the function, its operands' axes, and its formula over one-hot (entries, nodes) matrices r and s.
PRIMITIVES = {
    "neighbor_sum": (
        lambda operator, weights, x: gj.neighbor_sum(operator, x, weights),
        ("eh", "shw"),
        lambda r, s, weights, x: jnp.einsum("er,eh,es,shw->rhw", r, weights, s, x),
    ),
    "edge_dot": (gj.edge_dot, ("rhw", "shw"), lambda r, s, a, b: jnp.einsum("er,es,rhw,shw->eh", r, s, a, b)),
    "edge_add": (gj.edge_add, ("rh", "sh"), lambda r, s, a, b: r @ a + s @ b),
    "edge_softmax": (
        gj.edge_softmax,
        ("eh",),
        lambda r, s, z: jnp.exp(z) * r.sum(1)[:, None] / (r @ r.T @ jnp.exp(z) + 1 - r.sum(1)[:, None]),
    ),
    "neighbor_max": (gj.neighbor_max, ("shw",), dense_max),
    "edge_score": (gj.edge_score, ("rhw", "shw", "hw"), dense_score),
    "attend": (
        lambda operator, *operands: attend(operator.pattern, None, *map(jnp.asarray, operands), 0.2),
        ("rh", "sh", "shw"),
        dense_attention,
    ),
}
PORTABLE = os.environ.get("GCN_JAX_PORTABLE") == "1"
native_only = pytest.mark.skipif(PORTABLE or jax.default_backend() == "tpu", reason="about the kernels")
cpu_only = pytest.mark.skipif(PORTABLE or jax.default_backend() != "cpu", reason="about the CPU's kernels")
every_primitive = pytest.mark.parametrize("name", PRIMITIVES)


def make_operator(kind, implementation):
    if kind in ("rectangular", "transposed"):
        rng = np.random.default_rng(0)
        operator = gj.bipartite(rng.integers(0, 6, 20), rng.integers(1, 5, 20), (5, 7), implementation=implementation)
        return operator.T if kind == "transposed" else operator
    graph = random_graph(1, 9, 0 if kind == "empty" else 24)
    build = functools.partial(gj.adjacency, self_loops="remove", implementation=implementation)
    return build(graph) if kind == "empty" else jax.jit(build)(graph, edge_mask=np.arange(24) % 5 > 0)


def case(name, operator, heads=2, width=3, seed=0):
    """The primitive and its formula as functions of the operands, and some operands."""
    function, axes, formula = PRIMITIVES[name]
    sizes = {"e": len(operator.values), "r": operator.shape[0], "s": operator.shape[1], "h": heads, "w": width}
    operands = [normal(*(sizes[axis] for axis in spec), seed=seed + place) for place, spec in enumerate(axes)]
    ends = (
        np.float32(np.asarray(ids)[:, None] == np.arange(size))
        for ids, size in zip((operator.receivers, operator.senders), operator.shape, strict=True)
    )
    return functools.partial(function, operator), functools.partial(formula, *ends), operands


@every_primitive
@pytest.mark.parametrize("kind", ["rectangular", "transposed", "masked", "empty"])
def test_value_and_gradients(name, kind, implementation):
    function, formula, operands = case(name, make_operator(kind, implementation))
    matches_in_float64(function, formula, *operands)


@pytest.mark.thorough
@every_primitive
@pytest.mark.parametrize(("heads", "width"), [(1, 1), (1, 7), (8, 8), (3, 100), (1, 256), (2, 600), (70, 5), (300, 1)])
def test_every_way_of_tiling_a_row(name, heads, width):
    function, formula, operands = case(name, make_operator("masked", "auto"), heads, width)
    matches_in_float64(function, formula, *operands, tolerance=1e-3)


@every_primitive
def test_float64(name, implementation):
    function, formula, operands = case(name, make_operator("rectangular", implementation))
    with jax.enable_x64():
        operands = [np.float64(operand) for operand in operands]
        close(value_and_gradients(function, *operands), value_and_gradients(formula, *operands), 1e-11)


@pytest.mark.thorough
@every_primitive
def test_jvp_and_hessian_vector_product(name, implementation):
    function, formula, operands = case(name, make_operator("masked", implementation))
    tangents = [normal(*operand.shape, seed=7) for operand in operands]

    def derivatives(function):
        gradient = jax.grad(lambda operands: jnp.sum(jnp.sin(function(*operands))))
        twice_reversed = jax.grad(lambda operands: sum(map(jnp.vdot, gradient(operands), tangents)))
        return (
            jax.jvp(function, operands, tangents),
            jax.jvp(gradient, [operands], [tangents]),
            twice_reversed(operands),
        )

    close(*(jax.jit(functools.partial(derivatives, f))() for f in (function, formula)), 1e-3)


@pytest.mark.thorough
@every_primitive
def test_vmap_over_any_operands(name, implementation):
    function, formula, operands = case(name, make_operator("rectangular", implementation))
    count = len(operands)
    for axes in {(0,) * count, (1,) + (None,) * (count - 1), (None,) * (count - 1) + (-1,)}:
        batched = [
            x if axis is None else np.stack([x, -x, 2 * x], axis) for x, axis in zip(operands, axes, strict=True)
        ]
        matches_in_float64(jax.vmap(function, axes), jax.vmap(formula, axes), *batched, tolerance=1e-3)


@pytest.mark.thorough
@every_primitive
def test_vmap_over_graphs(name, implementation):
    graphs = [random_graph(seed) for seed in range(3)]
    build = functools.partial(gj.adjacency, implementation=implementation)
    operands = case(name, build(graphs[0]))[2]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *graphs)
    out = jax.vmap(lambda graph: PRIMITIVES[name][0](build(graph), *operands))(stacked)
    close(out, np.stack([case(name, build(graph))[1](*operands) for graph in graphs]))


@pytest.mark.thorough
@every_primitive
def test_scan(name, implementation):
    function, formula, operands = case(name, make_operator("masked", implementation))

    def scanned(function):
        def step(scale, _):
            out = function(*operands[:-1], operands[-1] * scale)
            return jnp.cos(out.mean()), out

        return lambda scale: jax.lax.scan(step, scale, length=3)[1]

    close(*(value_and_gradients(scanned(f), np.float32(1)) for f in (function, formula)), 1e-3)


@pytest.mark.thorough
@every_primitive
@native_only
def test_threaded_kernels_called_from_many_threads_give_the_same_bits(name):
    graph = gj.datasets.block_model(20_000, skew=0.7).graph
    function, axes, _ = PRIMITIVES[name]
    sizes = {"e": len(graph.senders), "r": 20_000, "s": 20_000, "h": 4, "w": 32}
    operands = [normal(*(sizes[axis] for axis in spec), seed=place) for place, spec in enumerate(axes)]
    tuned, plain = (
        functools.partial(function, gj.adjacency(graph, implementation=implementation))
        for implementation in ("auto", "portable")
    )
    close(value_and_gradients(tuned, *operands), value_and_gradients(plain, *operands), 2e-2)
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(lambda _: hash(np.asarray(tuned(*operands)).tobytes()), range(12)))) == 1


@pytest.mark.thorough
@every_primitive
@pytest.mark.parametrize("garbage", [-1, 2**31 - 1, 11])
def test_a_corrupt_operator_cannot_read_out_of_bounds(name, garbage):
    operator = make_operator("rectangular", "auto")
    operands = case(name, operator)[2]
    leaves, layout = jax.tree.flatten(operator)
    for place, leaf in enumerate(leaves):
        corrupt = jax.tree.unflatten(layout, [*leaves[:place], leaf.at[1::2].set(garbage), *leaves[place + 1 :]])
        jax.block_until_ready(value_and_gradients(functools.partial(PRIMITIVES[name][0], corrupt), *operands))
    rows = dataclasses.replace(operator.pattern.by_receiver, columns=jnp.full(20, garbage, jnp.int32))
    corrupt = dataclasses.replace(operator, pattern=dataclasses.replace(operator.pattern, by_receiver=rows))
    assert "s" not in "".join(PRIMITIVES[name][1]) or np.isnan(PRIMITIVES[name][0](corrupt, *operands)).any()


@every_primitive
def test_wrong_lengths_are_refused(name):
    function, _, operands = case(name, make_operator("rectangular", "auto"))
    for place in range(len(operands)):
        with pytest.raises(gj.InputError):
            function(*operands[:place], operands[place][:-1], *operands[place + 1 :])


@every_primitive
@native_only
def test_no_buffer_of_edges_times_width(name, kind="auto"):
    operator = gj.adjacency(random_graph(0, 500, 50_000), implementation=kind)
    sizes = {"e": 50_000, "r": 500, "s": 500, "h": 2, "w": 64}
    shapes = [jax.ShapeDtypeStruct([sizes[axis] for axis in spec], np.float32) for spec in PRIMITIVES[name][1]]
    gradient = jax.grad(lambda operands, operator: jnp.sum(PRIMITIVES[name][0](operator, *operands) ** 2))
    assert (
        jax.jit(gradient).lower(shapes, operator).compile().memory_analysis().temp_size_in_bytes < 50_000 * 64 * 4 / 2
    )


@pytest.mark.thorough
@every_primitive
def test_the_portable_form_takes_entries_in_chunks(name, monkeypatch):
    monkeypatch.setattr(portable, "CHUNK_ELEMENTS", 30)
    function, formula, operands = case(name, make_operator("masked", "portable").T, 2, 4)
    matches_in_float64(function, formula, *operands)

    monkeypatch.setattr(portable, "CHUNK_ELEMENTS", 2**16)
    test_no_buffer_of_edges_times_width(name, "portable")


@every_primitive
@native_only
def test_each_platform_gets_its_own_kernels(name):
    function, formula, operands = case(name, make_operator("rectangular", "auto"))
    traced = jax.jit(function).trace(*operands)
    cpu, gpu, tpu = (traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cpu", "cuda", "tpu"))
    assert '@"gcn_jax.' in cpu and '@"gcn_jax.' not in gpu and "custom_call" not in tpu
    assert ("xla.gpu.ptx" in gpu) == (not name.startswith("edge_") or name in ("edge_softmax", "edge_score"))
    assert (
        "custom_call" not in jax.jit(case(name, make_operator("rectangular", "portable"))[0]).lower(*operands).as_text()
    )
    exported = jax.export.deserialize(jax.export.export(jax.jit(function))(*operands).serialize())
    close(exported.call(*operands), formula(*operands))


def test_without_jit():
    function, formula, operands = case("neighbor_sum", make_operator("rectangular", "auto"))
    with jax.disable_jit():
        close(function(*operands), formula(*operands))


@cpu_only
def test_where_the_kernels_cannot_load_the_portable_form_runs_with_one_warning(monkeypatch):
    monkeypatch.setattr(abi, "MAJOR_VERSION", 99)
    monkeypatch.setattr(bridge, "available", functools.cache(bridge.available.__wrapped__))
    function, formula, operands = case("neighbor_sum", make_operator("rectangular", "auto"), 5, 11)
    with pytest.warns(UserWarning, match="CPU kernels cannot load") as warned:
        matches_in_float64(function, formula, *operands)
    assert len(warned) == 1


@pytest.mark.parametrize("width", [pytest.param(32, marks=pytest.mark.slow), 40])
@cpu_only
def test_a_wide_sum_taken_in_slices(width, monkeypatch):
    monkeypatch.setattr("gcn_jax.kernels.cpu.loops._slices_fit", lambda senders, size: True)
    graph = gj.datasets.block_model(9000, degree=14, skew=0.5).graph
    weights, x = normal(len(graph.senders)), normal(9000, width)
    tuned, plain = (gj.adjacency(graph, weights=weights, implementation=kind) for kind in ("auto", "portable"))
    assert "_sum_in_slices" in jax.jit(tuned.__matmul__).lower(x).as_text()
    close(*(value_and_gradients(functools.partial(gj.neighbor_sum, operator), x) for operator in (tuned, plain)), 1e-3)


def test_softmax_of_huge_and_masked_logits(implementation):
    operator = gj.bipartite([0] * 7, [0, 0, 1, 2, 2, 3, 3], (5, 1), implementation=implementation)
    logits = np.float32([1000, 1000, -1000, -np.inf, -np.inf, -np.inf, 3e38])
    weights, (gradient,) = value_and_gradients(functools.partial(gj.edge_softmax, operator), logits)
    close(weights, [0.5, 0.5, 1, 0, 0, 0, 1])
    assert np.isfinite(gradient).all()


def test_softmax_is_accurate_over_its_whole_range():
    gaps = -np.linspace(0, 80, 1000, dtype=np.float32)
    operator = gj.bipartite(np.zeros(2000, int), np.arange(2000) // 2, (1000, 1))
    weights = gj.edge_softmax(operator, np.stack([gaps, 0 * gaps], axis=1).ravel())[::2]
    np.testing.assert_allclose(weights, 1 / (1 + np.exp(-np.float64(gaps))), 1e-6)


def test_max_gives_a_tie_to_the_first_and_passes_nan_on(implementation):
    operator = gj.bipartite([2, 1, 0], [0, 0, 0], (2, 3), implementation=implementation)
    close(jax.grad(lambda x: gj.neighbor_max(operator, x).sum())(np.float32([-5, -3, -3])), [0, 0, 1])
    assert np.isnan(gj.neighbor_max(operator, np.float32([9, np.nan, 1]))[0])
