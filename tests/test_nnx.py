"""A model that is written in Flax NNX."""

import jax
import numpy as np
import pytest
from graphs import close, decayed_layers

import gcn_jax as gj

# NNX uses JAX's private names, so it cannot be imported under a JAX that is newer than the newest Flax.
nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
DATA = gj.datasets.block_model(60, classes=3, features=5)
X = DATA.graph.nodes


class Layered(nnx.Module):
    def __init__(self, features, classes, rngs, width=4, rate=0.2):
        self.stem = nnx.Linear(features, width, rngs=rngs)
        self.norm = nnx.BatchNorm(width, rngs=rngs)
        self.drop = nnx.Dropout(rate, rngs=rngs)
        self.blocks = nnx.List([nnx.Linear(width, classes, rngs=rngs)])

    def __call__(self, operator, x):
        return operator @ self.blocks[0](self.drop(jax.nn.relu(self.norm(self.stem(x)))))


@pytest.mark.thorough
def test_an_nnx_class_trains_with_its_dropout_and_statistics_and_is_saved(tmp_path):
    result = gj.train(DATA, model=Layered, width=6, epochs=30, seeds=2, keep="all")
    module = result.model.restore(result.best.variables, features=5)
    assert module.stem.kernel.shape == (5, 6) and module.norm.mean[...].any()
    close(module(gj.normalized_adjacency(DATA.graph), X), result.best.outputs)
    assert np.any(result.runs[0].outputs != result.runs[1].outputs)
    gj.save(result, tmp_path)
    close(gj.load_model(tmp_path, model=Layered).predict(DATA).probabilities, jax.nn.softmax(result.best.outputs))
    frozen = {"model": Layered, "learning_rate": 0.0, "epochs": 3}
    losses = [gj.train(DATA, rate=rate, **frozen).best.curves["train_loss"] for rate in (0.0, 0.5)]
    assert [len(set(curve)) for curve in losses] == [1, 3]


@pytest.mark.thorough
def test_decay_layers_first_is_the_layer_that_was_defined_first():
    assert decayed_layers(DATA, Layered) == {"stem"}


def test_an_instance_is_refused():
    with pytest.raises(gj.InputError, match="NNX class and not an instance"):
        gj.train(DATA, model=Layered(5, 3, nnx.Rngs(0)))
