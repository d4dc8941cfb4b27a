"""A model's exact outputs on a graph that is too large for one pass."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from gcn_jax.arrays import float_dtype
from gcn_jax.sampling.layerwise import layer_by_layer
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.training.batch import Apply, Batch


@dataclass(frozen=True, eq=False)
class LayerwiseLoader:
    """Evaluates a model that takes `only_layer` at some `nodes`, by default all, from the host."""

    graph: Neighbors
    features: FeatureRows
    layers: int
    nodes: np.ndarray | None = None
    targets: np.ndarray | None = None
    chunk_entries: int | None = None

    def outputs(self, apply: Apply) -> np.ndarray:
        return self.outputs_and_embeddings(apply)[0]

    def outputs_and_embeddings(self, apply: Apply) -> tuple[np.ndarray, Any]:
        """The embeddings are the last layer's input, or None if there is only one layer."""
        matrix = self.features.matrix
        input_row = jax.ShapeDtypeStruct(matrix.shape[1:], np.dtype(self.features.dtype or float_dtype(matrix)))

        def layer(index: int, block: Any, x: Any) -> Any:
            return apply(Batch(block, x, only_layer=index, input_row=input_row))

        outputs, embeddings = layer_by_layer(
            layer, self.layers, self.graph, self.features, self.nodes, self.chunk_entries
        )
        return outputs.astype(np.promote_types(outputs.dtype, np.float32), copy=False), embeddings
