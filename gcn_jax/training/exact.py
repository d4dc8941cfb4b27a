"""A model's exact outputs on a graph that is too large for one pass."""

import functools
from typing import Any

import jax
import numpy as np

from gcn_jax.sampling.layerwise import layer_by_layer
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.training.task import Static


def exact_outputs(
    network: Any, variables: Any, depth: int, graph: Neighbors, features: FeatureRows, nodes: np.ndarray | None = None
) -> tuple[np.ndarray, Any]:
    """`layer_by_layer` for a model that takes `only_layer`."""
    layer = functools.partial(_one_layer, Static(network), jax.device_put(variables))
    outputs, embeddings = layer_by_layer(layer, depth, graph, features, nodes)
    return outputs.astype(np.promote_types(outputs.dtype, np.float32), copy=False), embeddings


@jax.jit(static_argnums=(0, 2))
def _one_layer(network: Static, variables: Any, index: int, block: Any, x: Any) -> jax.Array:
    return network.module.apply(variables, block, x, only_layer=index)
