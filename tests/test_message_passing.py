"""`message_passing` and `map_edges` against their definition: gather, vmap and a segment reduction."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, normal

import gcn_jax as gj

NODES, EDGES = 11, 60
# Node 9 only sends, and node 10 has no edge.
SENDERS, RECEIVERS = np.random.default_rng(0).integers([[10], [9]], size=(2, EDGES))
GRAPH = gj.from_edges(SENDERS, RECEIVERS, num_nodes=NODES)


def gathered(function, senders, receivers, edges, ends=(SENDERS, RECEIVERS)):
    sent, received = (
        jax.tree.map(lambda x, at=at: x[at], tree) for tree, at in zip((senders, receivers), ends, strict=True)
    )
    return jax.vmap(lambda _, *rows: function(*rows))(ends[0], sent, received, edges)


def defined(function, senders=None, receivers=None, edges=None, reduce="sum", ends=(SENDERS, RECEIVERS), count=NODES):
    if not isinstance(reduce, str):
        return tuple(defined(function, senders, receivers, edges, one, ends, count) for one in reduce)

    def reduced(messages):
        degrees = np.bincount(ends[1], minlength=count).reshape(-1, *[1] * (messages.ndim - 1))
        if reduce == "mean":
            return jax.ops.segment_sum(messages, ends[1], count) / np.maximum(degrees, 1)
        return jnp.where(degrees > 0, getattr(jax.ops, f"segment_{reduce}")(messages, ends[1], count), 0)

    return jax.tree.map(reduced, gathered(function, senders, receivers, edges, ends))


def value_and_gradients(function, *arguments):
    def both(*arguments):
        value, backward = jax.vjp(function, *arguments)
        return value, backward(jax.tree.map(lambda one: jnp.cos(jnp.arange(one.size)).reshape(one.shape), value))

    return jax.jit(both)(*arguments)


def inputs(width):
    matrices = normal(3 * width, 10, seed=4) / width**0.5, normal(10, width, seed=5) / 3
    rows = normal(NODES, width, seed=1), normal(NODES, width, seed=2), normal(EDGES, width, seed=3)
    return (*matrices, normal(width, seed=6)), *rows


def agree(function, width, reduce="sum", implementation="auto", tolerance=2e-4):
    operator = gj.adjacency(GRAPH, implementation=implementation)

    def through(passing):
        return value_and_gradients(
            lambda shared, *rows: passing(functools.partial(function, shared), *rows, reduce=reduce), *inputs(width)
        )

    close(through(functools.partial(gj.message_passing, operator)), through(defined), tolerance)


@jax.custom_vjp
def doubled_gradient(x):
    return x


doubled_gradient.defvjp(lambda x: (x, None), lambda _, cotangent: (2 * cotangent,))

FUNCTIONS = {
    "gated": lambda p, s, r, e: jax.nn.sigmoid(s + r + e) * s * p[2],
    "mlp": lambda p, s, r, e: jax.nn.gelu(jnp.concatenate([s, r, e]) @ p[0]) @ p[1] + p[2],
    "score": lambda p, s, r, e: {"weighted": jnp.tanh(s @ r) * e, "score": jnp.max(s * p[2] - r)},
    "heads": lambda p, s, r, e: jax.nn.softmax((s * r).reshape(2, -1).sum(-1))[:, None] * e.reshape(2, -1),
    "pieces": lambda p, s, r, e: jnp.stack([s[:3] * e[-3:], (r[::-1] * e)[1:4]]) * e[0],
    "own_rule": lambda p, s, r, e: doubled_gradient(s * r) + jax.lax.stop_gradient(e) * e,
    "reused_matrix": lambda p, s, r, e: p[1].T @ jnp.tanh(p[1] @ (s * r + e)),
}
IN_CHUNKS = {"sorted": lambda p, s, r, e: jnp.sort(s * r) * jnp.sin(e) + (e @ p[1].T) @ p[1]}


@pytest.mark.parametrize("name", FUNCTIONS | IN_CHUNKS)
def test_value_and_gradients(name):
    function = (FUNCTIONS | IN_CHUNKS)[name]
    shared, *rows = inputs(6)
    route = gj.message_route(gj.adjacency(GRAPH), functools.partial(function, shared), *rows)
    if jax.default_backend() == "cpu" and "not in use" not in (route.reason or ""):
        assert route == (("kernel", None) if name in FUNCTIONS else ("chunks", "No kernel covers the operation sort."))
    agree(function, 6)


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "width"), [("gated", 1), ("gated", 150), ("mlp", 70), ("score", 33), ("score", 600)])
def test_widths(name, width):
    agree(FUNCTIONS[name], width, tolerance=2e-3)


@pytest.mark.thorough
def test_all_reductions_in_one_pass(implementation, monkeypatch):
    monkeypatch.setattr("gcn_jax.kernels.fused.chunks._chunk_size", lambda program: 7)
    agree(FUNCTIONS["mlp"], 4, ("min", "mean", "max", "sum"), implementation)


UNARY = [
    *(jnp.tanh, jax.nn.sigmoid, jax.nn.relu, jax.nn.softplus, jax.nn.elu, jax.nn.silu, jax.nn.leaky_relu, jnp.abs),
    *(jax.nn.softmax, jax.nn.log_sigmoid, jnp.negative, jnp.flip, jnp.cos, jax.scipy.special.erf),
    lambda x: jax.nn.gelu(x, approximate=False),
    lambda x: jnp.log(1 + x**2),
    lambda x: x * jax.lax.rsqrt(jnp.mean(x * x) + 1),
    lambda x: jnp.clip(x, -0.5, 0.7),
    lambda x: x - x.min(),
]
BINARY = [
    *(jnp.add, jnp.subtract, jnp.multiply, jnp.maximum),
    lambda a, b: a / (1 + b * b),
    lambda a, b: jnp.where((a > 0.1) & ~(b <= -0.3), a, b),
    lambda a, b: a * jnp.tanh(a @ b),
    lambda a, b: jnp.concatenate([a[:2], b[2:]]),
]


ACTIVATIONS = [jax.nn.gelu, jax.nn.mish, jax.nn.celu, jax.nn.hard_silu, jax.nn.standardize, jax.scipy.special.erfc]


@pytest.mark.parametrize("unary", [*UNARY, *ACTIVATIONS])
def test_the_gradient_of_a_usual_function_is_a_kernel_too(unary, monkeypatch):
    """JAX writes derivatives with primitives of their own, and one that the kernels lacked would only be slow."""
    operator = gj.adjacency(GRAPH)
    x = normal(NODES, 4)
    if jax.default_backend() != "cpu" or gj.message_route(operator, lambda s, r, _: s * r, x, x).reason:
        pytest.skip("The CPU's kernels are not in use.")

    def total(x):
        return gj.message_passing(operator, lambda s, r, _: unary(s * r), x, x).sum()

    monkeypatch.setattr("gcn_jax.kernels.fused.chunks.run", lambda *_: pytest.fail("It ran in chunks."))
    jax.jit(jax.value_and_grad(total)).lower(x)


def random_tree(rng, depth):
    if depth == 0:
        leaf = rng.integers(4)
        return lambda p, *rows: (*rows, p[2])[leaf]
    left, right, kind = random_tree(rng, depth - 1), random_tree(rng, depth - 1), rng.random()
    unary, binary = UNARY[rng.integers(len(UNARY))], BINARY[rng.integers(len(BINARY))]
    if kind < 0.15:
        return lambda p, *rows: unary(p[1] @ left(p, *rows)) @ p[1]
    return lambda *given: unary(binary(left(*given), right(*given)))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(2, 14))])
def test_random_expression_trees(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, 3)
    # The last term keeps any two edges from tying.
    agree(
        lambda p, s, r, e: tree(p, s, r, e) + e / 4, int(rng.integers(3, 40)), ("sum", "max")[seed % 2], tolerance=1e-3
    )


def test_elementwise_functions_are_accurate_over_all_of_float32():
    sizes = np.geomspace(1e-30, 1e30, 301).tolist() + np.linspace(0, 9, 200).tolist() + [87, 88.5, 89, np.inf, np.nan]
    x = np.float32([*sizes, *-np.array(sizes)])
    special = jax.scipy.special
    functions = [jnp.exp, jnp.expm1, jnp.log, jnp.log1p, jnp.tanh, jax.nn.sigmoid, special.erf, special.erfc, jnp.sign]
    operator = gj.adjacency(gj.from_edges(np.zeros(len(x), int), np.zeros(len(x), int)))
    found = gj.map_edges(operator, lambda _, __, e: [function(e) for function in functions], edges=x)
    with jax.enable_x64():
        for function, values in zip(functions, found, strict=True):
            exact = np.asarray(function(np.float64(x)))
            exact = np.where(np.abs(exact) > np.finfo(np.float32).max, np.copysign(np.inf, exact), exact)
            np.testing.assert_allclose(values, exact, 1e-5 if function is special.erfc else 1e-6, 1e-37)


def test_derivatives_of_saturating_functions_are_accurate():
    x = np.linspace(-5, 5, 201, dtype=np.float32)
    operator = gj.adjacency(gj.from_edges(np.zeros(len(x), int), np.zeros(len(x), int)))

    def slopes(function):
        return jax.grad(lambda x: gj.map_edges(operator, lambda _, __, e: function(e), edges=x).sum())(x)

    wide = np.float64(x)
    np.testing.assert_allclose(slopes(jax.scipy.special.erf), 2 / np.sqrt(np.pi) * np.exp(-(wide**2)), 1e-5)
    np.testing.assert_allclose(slopes(jnp.tanh), np.cosh(wide) ** -2, 0, 1e-6)


@pytest.mark.thorough
def test_sines_and_cosines_are_accurate():
    x = np.float32([*np.linspace(-20, 20, 301), *np.geomspace(1e-30, 1e8, 200), np.inf, np.nan])
    operator = gj.adjacency(gj.from_edges(np.zeros(len(x), int), np.zeros(len(x), int)))
    found = gj.map_edges(operator, lambda _, __, e: (jnp.sin(e), jnp.cos(e)), edges=x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, [np.sin(np.float64(x)), np.cos(np.float64(x))], 0, 2e-7)


def test_loops_masks_and_the_order_of_edges(implementation):
    kept = np.arange(EDGES) % 4 > 0
    shared, s, r, e = inputs(5)
    function = functools.partial(FUNCTIONS["gated"], shared)
    ends = [np.append(end[kept], range(NODES)) for end in (SENDERS, RECEIVERS)]

    def ours(s, r, e):
        mask = jax.lax.optimization_barrier(kept)
        operator = gj.adjacency(GRAPH, self_loops="add", edge_mask=mask, implementation=implementation)
        return gj.message_passing(operator, function, s, r, e, "mean"), gj.map_edges(operator, function, s, r, e)

    def expected(s, r, e):
        total = defined(function, s, r, jnp.pad(e[kept], ((0, NODES), (0, 0))), "mean", ends)
        return total, gathered(function, s, r, e) * kept[:, None]

    close(value_and_gradients(ours, s, r, e), value_and_gradients(expected, s, r, e), 1e-4)


@pytest.mark.thorough
def test_blocks_bipartite_operators_and_entries():
    _, s, r, e = inputs(5)
    a_hat = gj.normalized_adjacency(GRAPH)

    def through(operator, s, r):
        edges = {"features": e, "weight": gj.PerEntry(operator.values)}
        return gj.message_passing(operator, lambda s, r, e: e["weight"] * s * r + e["features"], s, r, edges)

    whole = through(a_hat, s, r)
    close(whole, (a_hat @ s) * r + jax.ops.segment_sum(e, RECEIVERS, NODES), 1e-4)
    (block,) = gj.receptive_blocks(a_hat, [7, 2], 1)
    close(through(block, s[block.node_ids], r[block.node_ids]), whole[np.array([7, 2])], 1e-4)
    across = gj.bipartite(SENDERS, RECEIVERS, (9, NODES))
    close(through(across, s, r[:9]), defined(lambda s, r, e: s * r + e, s, r, e)[:9], 1e-4)
    close(gj.map_edges(a_hat, lambda s, r, _: s @ r, s, r, gj.PerEntry(None)), gj.edge_dot(a_hat, r, s), 1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("platform", ["cpu", pytest.param("tpu", marks=pytest.mark.thorough)])
def test_transforms(platform, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    shared, s, r, e = inputs(3)

    def transformed(passing):
        def layer(vector, s):
            return passing(lambda s, r, e: jnp.tanh(s * r * vector + e), s, r, e, reduce=("max", "sum"))[0]

        def loss(vector):
            return jnp.sum(jax.lax.scan(lambda s, _: (layer(vector, s), None), s, length=2)[0] ** 2)

        mapped = jax.vmap(layer)(jnp.stack([shared[2], -shared[2]]), jnp.stack([s, r]))
        return mapped, jax.jvp(layer, (shared[2], s), (shared[2], r)), jax.hessian(loss)(shared[2])

    ours = functools.partial(gj.message_passing, gj.adjacency(GRAPH))
    close(jax.jit(lambda: transformed(ours))(), jax.jit(lambda: transformed(defined))(), 1e-3)


@pytest.mark.thorough
def test_export_for_graphs_of_any_size():
    shared, s, _, e = inputs(4)
    function = functools.partial(FUNCTIONS["mlp"], shared)

    def layer(senders, receivers, x, edges):
        operator = gj.adjacency(gj.from_edges(senders, receivers, nodes=x))
        return gj.message_passing(operator, function, x, x, edges, ("max", "mean"))

    arrays = np.int32(SENDERS), np.int32(RECEIVERS), s, e
    shapes = jax.export.symbolic_args_specs(arrays, ("e", "e", "n, _", "e, _"))
    close(jax.export.export(jax.jit(layer))(*shapes).call(*arrays), defined(function, s, s, e, ("max", "mean")), 1e-4)


@pytest.mark.thorough
def test_other_types():
    operator = gj.adjacency(GRAPH)
    codes = np.arange(NODES, dtype=np.int32) % 3 - 1
    for function in (lambda s, r, _: s == r, lambda s, r, _: s - r, lambda s, r, _: jnp.eye(3)[s] * (r > 0)):
        found = gj.message_passing(operator, function, codes, codes, reduce=("sum", "min", "mean"))
        close(found, defined(lambda *rows, f=function: f(*rows) * 1, codes, codes, reduce=("sum", "min", "mean")))
    halves = jnp.ones(NODES, jnp.bfloat16)
    star = gj.adjacency(gj.from_edges(np.zeros(1024, int), np.ones(1024, int), num_nodes=NODES))
    total = gj.message_passing(star, lambda s, r, _: s * r, halves, halves)
    assert total.dtype == jnp.bfloat16 and total[1] == 1024


def test_no_edges(implementation):
    operator = gj.adjacency(gj.from_edges([], [], num_nodes=3), implementation=implementation)

    def layer(x, w):
        return gj.message_passing(operator, lambda s, r, e: s * w + e, x, x, np.zeros((0, 2)), ("sum", "max"))

    assert not any(map(np.any, jax.tree.leaves(value_and_gradients(layer, normal(3, 2), normal(2)))))


def test_a_term_of_one_end_is_computed_for_each_node_and_unused_nodes_leave_gradients_finite():
    x = np.abs(normal(NODES, 4)) * (np.arange(NODES) < 10)[:, None]

    def layer(passing, x, matrix):
        return passing(lambda s, r, _: jnp.sort(jnp.log(s) @ matrix) * r, x, x)

    ours = functools.partial(gj.message_passing, gj.adjacency(GRAPH))
    found = value_and_gradients(functools.partial(layer, ours), x, normal(4, 4))
    close(found, value_and_gradients(functools.partial(layer, defined), x, normal(4, 4)), 1e-3)
    assert "f32[11,4] = log" in str(jax.make_jaxpr(functools.partial(layer, ours))(x, normal(4, 4)))


def test_an_eager_call_sees_a_changed_value():
    operator, x = gj.adjacency(GRAPH), normal(NODES, 2)
    for factor in (2.0, 3.0, np.float32([1, 2]), np.float32([3, 4])):
        close(gj.message_passing(operator, lambda s, r, _, f=factor: s * f, x), (operator @ x) * factor, 1e-4)


@pytest.mark.parametrize("name", ["gated", "mlp", "sorted"])
def test_memory_does_not_grow_with_edges_times_width(name):
    edges, width = 400_000, 32
    operator = gj.adjacency(gj.from_edges(*np.random.default_rng(0).integers(NODES, size=(2, edges))))
    shared, s, r, _ = inputs(width)

    def loss(operator, shared, s, r):
        function = (FUNCTIONS | IN_CHUNKS)[name]
        return jnp.sum(gj.message_passing(operator, lambda s, r, _: function(shared, s, r, s - r), s, r) ** 2)

    compiled = jax.jit(jax.grad(loss, (1, 2, 3))).lower(operator, shared, s, r).compile()
    if jax.default_backend() == "cpu":
        assert compiled.memory_analysis().temp_size_in_bytes < 4 * edges * width / 2


def test_long_sums_keep_their_accuracy():
    edges = 2_000_000
    operator = gj.adjacency(gj.from_edges(np.zeros(edges, np.int32), np.zeros(edges, np.int32)))
    x = np.full((1, 2), 0.1, np.float32)
    total, gradient = jax.value_and_grad(lambda w: gj.message_passing(operator, lambda s, r, _: s * r * w, x, x).sum())(
        x[0]
    )
    np.testing.assert_allclose([total, *gradient], [edges * 2e-3, edges * 0.01, edges * 0.01], 1e-4)


X = np.ones((NODES, 4), np.float32)


@pytest.mark.parametrize(
    ("function", "arguments", "text"),
    [
        (lambda s, r, e: s @ np.ones((5, 2)), {"senders": X}, r"sender=float32\[4\], receiver=None and edge=None"),
        (lambda s, r, e: s + e, {"senders": X}, "edge=None"),
        (lambda s: s, {"senders": X}, "failed on one edge"),
        (lambda s, r, e: s if s[0] > 0 else -s, {"senders": X}, "jnp.where"),
        (lambda s, r, e: None, {"senders": X}, "must return an array"),
        (lambda s, r, e: s * 1j, {"senders": X}, "complex"),
        (lambda s, r, e: s, {"senders": {"a": X[1:]}}, r"senders\['a'\] has shape \(10, 4\).*11 senders"),
        (lambda s, r, e: e, {"edges": np.ones(EDGES + 1)}, "60 edges.*PerEntry"),
        (lambda s, r, e: s, {"senders": np.array(["a"] * NODES)}, "array of numbers"),
        (lambda s, r, e: s, {"senders": X, "reduce": "std"}, "reduce"),
    ],
)
def test_mistakes_are_explained(function, arguments, text):
    with pytest.raises(gj.InputError, match=text):
        gj.message_passing(gj.adjacency(GRAPH), function, **arguments)
