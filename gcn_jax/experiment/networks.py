"""A trained model or learner as one function from a batch to outputs and embeddings."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import linen

from gcn_jax.functional.probe import through_probe
from gcn_jax.loaders.layerwise import LayerwiseLoader
from gcn_jax.training.batch import Batch
from gcn_jax.training.learner import Learner, checked_outputs, completed
from gcn_jax.training.loop import thawed
from gcn_jax.training.programs import Program
from gcn_jax.training.state import arrays_by_place, with_arrays
from gcn_jax.training.supervised import forward


class Forward(NamedTuple):
    """The outputs, the last layer's input, and each layer's `Attention` if that was asked for."""

    outputs: Any
    embeddings: Any
    attention: dict[str, Any]


@dataclass(frozen=True)
class ModuleNetwork:
    """A Linen module with its head. What it sows as "embedding" into "intermediates" is its embedding."""

    module: linen.Module

    def __call__(self, variables: Any, batch: Batch, attention: bool = False) -> Forward:
        mutable = ["intermediates", "attention"] if attention else ["intermediates"]
        outputs, sown = forward(self.module, variables, thawed(batch), mutable=mutable)
        embeddings = sown.get("intermediates", {}).get("embedding", [outputs])[-1]
        layers = sown.get("attention", {}).get("layers", ())
        return Forward(outputs, embeddings, {name: weights for layer in layers for name, weights in layer.items()})


@dataclass(frozen=True)
class LearnerNetwork:
    """A user's learner. Its variables are those of `learner_variables`, which a file can hold.

    Attributes:
        target: One row of targets. Calling `init` with it gives the structure that the saved arrays go into.
    """

    learner: Learner
    target: np.ndarray | None

    def __call__(self, variables: Any, batch: Batch, attention: bool = False) -> Forward:
        batch = completed(thawed(batch))
        assert batch.rows is not None
        targets = None if self.target is None else np.repeat(self.target[None], len(batch.rows), axis=0)
        fresh = self.learner.init(jax.random.key(0), replace(batch, targets=jax.tree.map(jax.numpy.asarray, targets)))
        state = with_arrays(self.learner.keep(fresh), variables.get("state", {}))
        embeddings = checked_outputs(self.learner.apply(state, batch), batch)
        outputs = through_probe(variables["probe"], embeddings) if "probe" in variables else embeddings
        return Forward(outputs, embeddings, {})


def learner_variables(state: Any, probe: Any) -> dict[str, Any]:
    return {"state": arrays_by_place(state)} | ({} if probe is None else {"probe": probe})


def layer_program(module: linen.Module) -> Program:
    """Returns the function from the weights and a batch with `only_layer` to that layer's output."""
    return Program(lambda weights, batch: forward(module, weights, batch)[0], "layer")


def in_layers(layer: Program, variables: Any, loader: LayerwiseLoader) -> Forward:
    """Returns the outputs and embeddings on a large graph, exactly and in bounded memory."""
    probe = variables.get("probe")
    weights = jax.device_put({name: collection for name, collection in variables.items() if name != "probe"})
    outputs, last_input = loader.outputs_and_embeddings(functools.partial(layer, weights))
    if probe:
        return Forward(through_probe(jax.device_get(probe), outputs), outputs, {})
    return Forward(outputs, last_input if loader.layers > 1 else outputs, {})
