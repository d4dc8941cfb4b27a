"""The nodes of one graph, with one step an epoch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.arrays import to_device
from gcn_jax.loaders.features import device_features, in_precision
from gcn_jax.operators.blocks import receptive_blocks
from gcn_jax.training.batch import Batch


class NodeBatches:
    """Makes the batches of one graph. `whole` takes no shortcut, so the reported scores are those of the plain model.

    Args:
        operators: What the model prepared from the graph.
        features: A NumPy or SciPy matrix.
        precision: The floating type of the features.
        layers: The model's depth, which both shortcuts need.
        pruned: Whether a batch computes only the rows that its nodes depend on.
        propagate: The part of the first layer that has no weights, to compute once for dense features.
    """

    def __init__(
        self,
        operators: Any,
        features: Any,
        precision: str | None,
        layers: int = 0,
        pruned: bool = False,
        propagate: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        is_sparse = scipy.sparse.issparse(features)
        propagate = None if is_sparse else propagate
        self._operators = operators
        self._precision = precision
        self._pruned = pruned
        self._done = [None] if propagate else []  # A layer whose propagation is done has no operator.
        self._layers_left = layers - len(self._done)
        self._features = propagate(operators, features) if propagate else features

        if (pruned or propagate) and not is_sparse:  # Only the final scoring reads these, so they wait on the host.
            self.whole = Batch(operators, in_precision(features, precision))
        else:
            self.whole = Batch(operators, device_features(features, precision, like=operators))
        self._unpruned = self.whole
        if propagate and not pruned:
            remaining = self._done + [operators] * self._layers_left
            self._unpruned = Batch(remaining, device_features(self._features, precision))

    def of(self, nodes: np.ndarray, labels: np.ndarray) -> Batch:
        """Returns the batch whose targets are the labels of these nodes."""
        targets = to_device(labels[nodes])
        if not self._pruned:
            return replace(self._unpruned, targets=targets, rows=to_device(nodes))
        blocks = receptive_blocks(self._operators, nodes, self._layers_left)
        needed = np.asarray(blocks[0].node_ids) if blocks else nodes
        x = device_features(self._features, self._precision, needed, like=self._operators)
        return Batch(self._done + blocks, x, targets)
