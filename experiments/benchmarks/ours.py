"""Our side of the benchmark. Runs as `ours.py FUNCTION JSON`, and prints one JSON object."""

import hashlib
import itertools
import statistics
import time
from typing import Any

import jax
import numpy as np
import optax

import gcn_jax as gj
from experiments import chebnet_mnist, text_classification
from experiments.benchmarks.measuring import CORES, median_seconds, serve, wait_for_turn
from gcn_jax.experiment.assembly import loaders_for, trainer_for
from gcn_jax.experiment.planning import make_plan
from gcn_jax.sampling.sampler import prefetched
from gcn_jax.training.compiled_engine import CompiledEngine
from gcn_jax.training.devices import Spread, device_mesh


class UnprunedGCN(gj.nn.GCN):
    """Computes every row in every layer, as the peers do."""

    one_hop = False
    propagate = gj.nn.GCN.propagate


def load(path: str) -> gj.Dataset:
    arrays = np.load(path)
    graph = gj.from_edges(arrays["senders"], arrays["receivers"], nodes=arrays["x"])
    return gj.Dataset(graph, arrays["labels"], gj.Split(arrays["train"], arrays["validation"]))


def product(data: str, widths: list[int]) -> dict[str, Any]:
    """Seconds for `a_hat @ x`, called eagerly, at each width."""
    arrays = np.load(data)
    size = int(arrays["num_nodes"])
    a_hat = gj.normalized_adjacency(gj.from_edges(arrays["senders"], arrays["receivers"], num_nodes=size))
    inputs = (jax.random.uniform(jax.random.key(0), (size, width)) for width in widths)
    return {str(x.shape[1]): median_seconds(lambda x=x: (a_hat @ x).block_until_ready(), budget=0.15) for x in inputs}


def narrow_product(data: str, widths: list[int]) -> dict[str, Any]:
    """Seconds for `a_hat @ x` in each precision, which take turns."""
    a_hat = gj.normalized_adjacency(load(data).graph)
    found: dict[int, dict[str, float]] = {width: {} for width in widths}
    for width, _, dtype in itertools.product(widths, range(3), ("float32", "bfloat16")):
        x = jax.random.uniform(jax.random.key(0), (a_hat.shape[1], width), dtype)
        seconds = median_seconds(lambda x=x: (a_hat @ x).block_until_ready(), budget=0.2)
        found[width][dtype] = min(seconds, found[width].get(dtype, seconds))
    return {"widths": found}


def epoch(data: str, spec: dict[str, Any], repeats: int, pruned: bool = True) -> dict[str, Any]:
    """Seconds an epoch within whole calls of `gj.train`, and what the first call spends on building and compiling."""
    dataset, settings = load(data), spec | {"early_stopping": False} | ({} if pruned else {"model": UnprunedGCN})
    began = time.perf_counter()
    runs = [gj.train(dataset, **settings).best]
    setup = time.perf_counter() - began - runs[0].seconds
    runs += [gj.train(dataset, **settings).best for _ in range(repeats - 1)]
    return {"seconds": statistics.median(run.seconds / run.epochs for run in runs), "setup": setup}


def device_epoch(data: str, spec: dict[str, Any], pruned: bool = True) -> dict[str, Any]:
    """Seconds for one epoch of one seed, and for the whole call, in a second call of `gj.train`."""
    dataset, settings = load(data), spec | {"early_stopping": False} | ({} if pruned else {"model": UnprunedGCN})
    began = time.perf_counter()
    gj.train(dataset, **settings)
    first = time.perf_counter() - began
    wait_for_turn()
    began = time.perf_counter()
    result = gj.train(dataset, **settings)
    return {
        "seconds": statistics.mean(run.seconds / run.epochs for run in result.runs),
        "call": time.perf_counter() - began,
        "first_call": first,
        "device_bytes": (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0),
        "bits": hashlib.sha256(result.best.outputs.tobytes()).hexdigest(),
    }


def own_step(data: str, spec: dict[str, Any]) -> dict[str, Any]:
    """Seconds for a user's own jitted training step, given a prebuilt operator or the GraphsTuple itself."""
    dataset = load(data)
    graph, labels = jax.device_put((dataset.graph, dataset.labels))
    model = gj.nn.GCN(dataset.num_classes, spec["hidden"], spec["layers"], spec["dropout"], spec["input_dropout"])
    key, optimizer, a_hat = jax.random.key(0), optax.adam(0.01), gj.normalized_adjacency(dataset.graph)
    params = jax.jit(model.init)(key, a_hat, graph.nodes)

    @jax.jit
    def step(params: Any, state: Any, graph: Any, x: jax.Array) -> Any:
        def loss(params: Any) -> jax.Array:
            logits = model.apply(params, graph, x, train=True, rngs={"dropout": key})
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        updates, state = optimizer.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    return {
        name: median_seconds(lambda given=given: jax.block_until_ready(step(params, state, given, graph.nodes)))
        for name, given in (("operator", a_hat), ("graph", graph))
    }


def filtering(data: str, order: int, signals: int) -> dict[str, Any]:
    """Seconds for a first λmax, compilation included, and then for filtering."""
    arrays = np.load(data)
    laplacian = gj.laplacian(gj.from_edges(arrays["senders"], arrays["receivers"]))
    x, began = (
        jax.random.uniform(jax.random.key(0), (laplacian.shape[0], signals)).block_until_ready(),
        time.perf_counter(),
    )
    gj.spectral.lambda_max(laplacian).block_until_ready()
    return {
        "lambda_max": time.perf_counter() - began,
        "seconds": median_seconds(
            lambda: gj.spectral.filter_signal(laplacian, gj.spectral.heat(1), x, order).block_until_ready()
        ),
    }


def mnist_epoch(data: str) -> dict[str, Any]:
    x, labels = (np.load(data)[name] for name in ("x", "labels"))
    split = gj.Split(range(len(x) - 100), range(len(x) - 100, len(x)))
    return {"seconds": chebnet_mnist.train("chebyshev", x, labels, split, epochs=4).runs[0].seconds / 4}


def _seconds_an_epoch(data: Any, **settings: Any) -> dict[str, Any]:
    """The best of two calls after one that compiles."""
    runs = [gj.train(data, early_stopping=False, **settings).best for _ in range(3)]
    return {"seconds": min(run.seconds / run.epochs for run in runs[1:])}


def graph_epoch(data: str, batch_size: int) -> dict[str, Any]:
    return _seconds_an_epoch(gj.datasets.load("nci1"), model="gcn", folds=1, batch_size=batch_size, epochs=10)


def molecule_epoch(data: str, batch_size: int) -> dict[str, Any]:
    settings = {"model": "gin", "layers": 4, "hidden": 64, "norm": "batch", "dropout": 0.2, "readout": "sum"}
    return _seconds_an_epoch(gj.datasets.load("molbace"), batch_size=batch_size, epochs=10, **settings)


def vgae_epoch(data: str) -> dict[str, Any]:
    return _seconds_an_epoch(gj.datasets.load("cora"), task="link", model="vgae", epochs=100)


def text_epoch(data: str) -> dict[str, Any]:
    corpus = text_classification.dataset(text_classification.published("R8"), "R8")
    return _seconds_an_epoch(corpus, **text_classification.RECIPE | {"epochs": 11})


def sampled_epoch(data: str, fanouts: list[int], batch_size: int, hidden: int) -> dict[str, Any]:
    """Seconds to sample an epoch on every core, and to train GraphSAGE for one without validating."""
    dataset = load(data)
    dataset = dataset.with_splits(gj.Split(train := dataset.split.train))
    sampler = gj.NeighborSampler(dataset.graph, fanouts, batch_size, normalization=None, self_loops="keep")
    batches = np.split(np.random.default_rng(0).permutation(train), range(batch_size, len(train), batch_size))
    sampling = median_seconds(lambda: sum(1 for _ in prefetched(sampler.sample, batches, CORES)))
    settings = {"model": "sage", "hidden": hidden, "fanout": fanouts, "batch_size": batch_size, "weight_decay": 0.0}
    return {"sampling": sampling, **_seconds_an_epoch(dataset, epochs=2, **settings)}


def partition_memory(data: str) -> dict[str, Any]:
    """Bytes on each of 1 to 8 virtual devices: its share of the data, and the compiled loop's scratch memory."""
    jax.config.update("jax_num_cpu_devices", 8)
    plan, sizes = make_plan(load(data), gj.Settings(hidden=256, layers=3), {}), {}
    for count in (1, 2, 4, 8):
        spread = Spread(device_mesh(count), "nodes")
        loaders = loaders_for(plan, spread)
        held = sum({id(leaf): leaf.nbytes for leaf in jax.tree.leaves(loaders)}.values()) / count
        sizes[str(count)] = held + CompiledEngine(trainer_for(plan, spread), loaders, plan.jobs(), spread).scratch
    return sizes


if __name__ == "__main__":
    serve(globals())
