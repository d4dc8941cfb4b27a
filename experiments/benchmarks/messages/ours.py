"""Each layer as a user would write it on `message_passing`. Runs as `ours.py value_and_gradient JSON`."""

import time
from typing import Any

import jax
import jax.numpy as jnp

import gcn_jax as gj
from experiments.benchmarks.measuring import median_seconds, serve
from experiments.benchmarks.messages.layers import inputs


def gated(operator: gj.Operator, x: Any, edges: Any, a: Any, b: Any, c: Any) -> Any:
    return gj.message_passing(operator, lambda s, r, _: jax.nn.sigmoid(s @ a + r @ b) * (s @ c), x, x)


def gine(operator: gj.Operator, x: Any, edges: Any, a: Any) -> Any:
    return (x + gj.message_passing(operator, lambda s, _, e: jax.nn.relu(s + e), x, edges=edges)) @ a


def pna(operator: gj.Operator, x: Any, edges: Any, a: Any) -> Any:
    means, lows, highs = gj.message_passing(operator, lambda s, *_: (s, s * s), x @ a, reduce=("mean", "min", "max"))
    return means[0] + lows[0] + highs[0] + jnp.sqrt(jax.nn.relu(means[1] - means[0] ** 2) + 1e-5)


def mlp(operator: gj.Operator, x: Any, edges: Any, a: Any, b: Any, c: Any) -> Any:
    first = jnp.concatenate([a, b])
    return gj.message_passing(
        operator, lambda s, r, _: jnp.tanh(jax.nn.relu(jnp.concatenate([s, r]) @ first) @ c), x, x
    )


def distance(operator: gj.Operator, x: Any, edges: Any, a: Any) -> Any:
    return gj.message_passing(operator, lambda s, r, _: jnp.exp(-jnp.mean((s - r) ** 2)) * (s - r), x @ a, x @ a)


def sine(operator: gj.Operator, x: Any, edges: Any, a: Any, b: Any) -> Any:
    return gj.message_passing(operator, lambda s, _, e: (s @ a) * jnp.sin(e * b[0]), x, edges=edges)


FUNCTIONS = {
    "gated": gated,
    "GINE": gine,
    "PNA's aggregators": pna,
    "MLP on each edge": mlp,
    "distance gate": distance,
    "sine of an edge's length": sine,
}


def value_and_gradient(data: str, layer: str) -> dict[str, Any]:
    senders, receivers, arrays = inputs(data, layer)
    operator = gj.adjacency(gj.from_edges(senders, receivers, num_nodes=len(arrays[0])))
    arrays = [jax.device_put(array).block_until_ready() for array in arrays]
    step = jax.jit(jax.value_and_grad(lambda arrays, operator: jnp.mean(FUNCTIONS[layer](operator, *arrays) ** 2)))
    began = time.perf_counter()
    compiled = step.lower(arrays, operator).compile()
    compiling = time.perf_counter() - began
    seconds = median_seconds(lambda: jax.block_until_ready(compiled(arrays, operator)))
    return {"seconds": seconds, "compiling": compiling, "loss": float(compiled(arrays, operator)[0])}


if __name__ == "__main__":
    serve({"value_and_gradient": value_and_gradient})
