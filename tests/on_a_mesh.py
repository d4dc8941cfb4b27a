"""Checks that need several devices. `test_meshes.py` runs this file in a process that has two."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, normal, random_graph, value_and_gradients
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from test_kernels import PRIMITIVES, case, every_primitive
from test_layers import LAYERS

import gcn_jax as gj


def mesh(kind=AxisType.Auto):
    return jax.make_mesh((2,), ("devices",), axis_types=(kind,))


def operator(implementation):
    return gj.adjacency(random_graph(0, 8, 24), implementation=implementation)


def data_parallel(function):
    """The first argument is the same on all devices, and each has a part of the second."""

    def on_device(shared, own):
        return jax.lax.pmean(function(shared, jax.tree.map(lambda leaf: leaf[0], own)), "devices")

    return jax.shard_map(on_device, mesh=mesh(), in_specs=(P(), P("devices")), out_specs=P())


def one_after_the_other(function):
    def mean(shared, both):
        return sum(function(shared, jax.tree.map(lambda leaf, i=i: leaf[i], both)) for i in range(2)) / 2

    return mean


@every_primitive
def test_gradients_under_shard_map(name, implementation):
    function, formula, (*shared, own) = case(name, operator(implementation))
    arguments = tuple(shared), np.stack([own, -2 * own])
    actual = value_and_gradients(data_parallel(lambda shared, own: function(*shared, own)), *arguments)
    close(actual, value_and_gradients(one_after_the_other(lambda shared, own: formula(*shared, own)), *arguments))


@every_primitive
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize("axis", [0, -1])
def test_sharded_inputs(name, implementation, kind, axis):
    plain = operator(implementation)
    _, formula, operands = case(name, plain, width=4)
    function = PRIMITIVES[name][0]

    def sharded(array):
        spec = [None] * array.ndim
        spec[axis] = None if array.shape[axis] % 2 else "devices"
        return jax.device_put(array, NamedSharding(mesh(kind), P(*spec)))

    def squares(function):
        return jax.jit(jax.value_and_grad(lambda operands, *first: jnp.sum(function(*first, *operands) ** 2)))

    expected = squares(formula)(operands)
    on_mesh = jax.tree.map(sharded, (operands, plain))
    close(function(on_mesh[1], *on_mesh[0]), formula(*operands))
    with jax.set_mesh(mesh(kind)):
        close(squares(function)(*on_mesh), expected, 1e-3)


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_layer_with_another_graph_on_each_device(layer):
    graphs = [random_graph(seed)._replace(nodes=normal(9, 4, seed=seed)) for seed in range(2)]
    variables = layer.init(jax.random.key(0), graphs[0], graphs[0].nodes)
    both = jax.tree.map(lambda *leaves: np.stack(leaves), *graphs)

    def loss(variables, graph):
        return jnp.sum(layer.apply(variables, graph, graph.nodes) ** 2)

    results = [jax.jit(jax.value_and_grad(way(loss)))(variables, both) for way in (data_parallel, one_after_the_other)]
    close(*results, 1e-3)


def test_the_dense_and_dropout_kernels():
    model = gj.nn.GCN(64, hidden=128, layers=3)
    graph = gj.normalized_adjacency(random_graph(0, 5000, 9000))
    both = normal(2, 5000, 200)
    variables = model.init(jax.random.key(0), graph, both[0])

    def loss(variables, x):
        return jnp.mean(model.apply(variables, graph, x, train=True, rngs=jax.random.key(1)) ** 2)

    expected = jax.jit(jax.value_and_grad(one_after_the_other(loss)))(variables, both)
    close(jax.jit(jax.value_and_grad(data_parallel(loss)))(variables, both), expected)
    alone = jax.jit(jax.value_and_grad(loss))(variables, both[0])
    for kind in AxisType.Auto, AxisType.Explicit:
        with jax.set_mesh(mesh(kind)):
            close(jax.jit(jax.value_and_grad(loss))(variables, jax.device_put(both[0], P("devices"))), alone)


def test_a_message_functions_parameters_under_shard_map(implementation):
    plain = operator(implementation)

    def layer(shared, own):
        def message(sender, receiver, _):
            return jax.nn.relu(jnp.concatenate([sender, receiver * sender]) @ shared[0]) * own[0] + shared[1][0]

        return sum(gj.message_passing(plain, message, own, shared[1], reduce=("sum", "max")))

    arguments = (normal(6, 3), normal(8, 3, seed=1)), normal(2, 8, 3, seed=2)
    close(
        value_and_gradients(data_parallel(layer), *arguments),
        value_and_gradients(one_after_the_other(layer), *arguments),
    )
