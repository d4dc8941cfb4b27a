"""A model's exact outputs on a graph that is too large for one pass."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from gcn_jax.arrays import float_dtype
from gcn_jax.sampling.layerwise import Devices, layer_by_layer
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.training.batch import Apply, Batch
from gcn_jax.training.devices import Spread, fetch


@dataclass(frozen=True, eq=False)
class LayerwiseLoader:
    """Evaluates a model that takes `only_layer` at some `nodes`, by default all, from the host.

    With a `spread`, each device gets chunks of its own, and `apply` takes and returns arrays with an axis of devices.
    """

    graph: Neighbors
    features: FeatureRows
    layers: int
    nodes: np.ndarray | None = None
    targets: np.ndarray | None = None
    chunk_entries: int | None = None
    spread: Spread | None = None

    def outputs(self, apply: Apply) -> np.ndarray:
        return self.outputs_and_embeddings(apply)[0]

    def outputs_and_embeddings(self, apply: Apply) -> tuple[np.ndarray, Any]:
        """The embeddings are the last layer's input, or None if there is only one layer."""
        matrix = self.features.matrix
        input_row = jax.ShapeDtypeStruct(matrix.shape[1:], np.dtype(self.features.dtype or float_dtype(matrix)))
        spread = self.spread

        def layer(index: int, inputs: list[tuple[Any, Any]]) -> Any:
            batches = [Batch(block, x, only_layer=index, input_row=input_row) for block, x in inputs]
            if spread is None:
                return [np.asarray(apply(batch)) for batch in batches]
            return fetch(apply(spread.joined(batches)))

        devices = Devices(spread.size, spread.local()) if spread else None
        outputs, embeddings = layer_by_layer(
            layer, self.layers, self.graph, self.features, self.nodes, self.chunk_entries, devices
        )
        return outputs.astype(np.promote_types(outputs.dtype, np.float32), copy=False), embeddings
