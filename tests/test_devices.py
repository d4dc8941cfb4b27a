"""What can be checked of GPUs and TPUs without one."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close

import gcn_jax as gj
from gcn_jax.experiment.assembly import loaders_for, trainer_for
from gcn_jax.experiment.planning import make_plan
from gcn_jax.nn.catalog import MODELS
from gcn_jax.training import loop

DATA = gj.datasets.block_model(120, classes=3, degree=4, features=8)
# Not a CPU kernel, and not a callback.
XLA_OWN = {"cu_threefry2x32_ffi", "cuda_threefry2x32_ffi", "Sharding", "mhlo.topk"}


def step_and_arguments(**settings):
    plan = make_plan(gj.datasets.Links(DATA.graph) if "gae" in settings["model"] else DATA, gj.Settings(), settings)
    arguments = trainer_for(plan), loaders_for(plan), plan.hyperparameters()

    def step(seed):
        return loop.advance(*arguments, loop.start_on_loaders(*arguments, seed), 1)[1]

    return jax.jit(step), np.uint32(0)


def custom_calls(text):
    assert not re.search(r"stablehlo\.(infeed|outfeed|send|recv)", text)
    return set(re.findall(r'custom_call @"?([^"(]+)', text)) - XLA_OWN


@pytest.mark.thorough
@pytest.mark.parametrize("model", MODELS)
def test_every_training_step_exports_for_gpu_and_tpu(model):
    step, seed = step_and_arguments(model=model, precision="bfloat16")
    text = jax.export.export(step, platforms=("cuda", "tpu"))(seed).mlir_module()
    assert not custom_calls(text)
    assert re.search(r"dot_general.*bf16", text)


def test_the_check_notices_a_callback():
    callback = jax.jit(lambda x: jax.pure_callback(np.sin, x, x))
    assert custom_calls(callback.trace(jnp.ones(1)).lower().as_text())


@pytest.mark.thorough
@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_a_trained_model_exports_and_gives_the_same_logits(model):
    result = gj.train(DATA, model=model, epochs=5)

    @jax.jit
    def logits(senders, receivers, x):
        return result.model.apply(result.best.variables, gj.from_edges(senders, receivers, nodes=x), x)

    arrays = DATA.graph.senders, DATA.graph.receivers, DATA.graph.nodes
    exported = jax.export.export(logits, platforms=("cpu", "cuda", "tpu"))(*arrays)
    assert not custom_calls(exported.mlir_module())
    close(jax.export.deserialize(exported.serialize()).call(*arrays), result.best.outputs)


def test_bfloat16_is_summed_in_float32(implementation):
    star = gj.bipartite(np.arange(4096), np.zeros(4096, int), (1, 4096), implementation=implementation)
    total = star @ jnp.ones((4096, 4), jnp.bfloat16)  # In bfloat16, a running sum of ones stops at 256.
    assert total.dtype == jnp.bfloat16
    close(total, [[4096] * 4])


@pytest.mark.thorough
@pytest.mark.parametrize("data", [DATA, "karate"])
def test_bfloat16_trains_like_float32_and_keeps_float32_weights(data):
    half, full = (gj.train(data, epochs=20, precision=precision).best for precision in ("bfloat16", None))
    close(half.curves["train_loss"], full.curves["train_loss"], 0.03)
    assert np.any(half.outputs != full.outputs)
    assert {leaf.dtype for leaf in jax.tree.leaves((half.variables, half.outputs))} == {np.dtype(np.float32)}
