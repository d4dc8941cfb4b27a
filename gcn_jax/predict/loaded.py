"""A graph that a model has read once, so that a few of its nodes at a time can be predicted quickly."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.experiment.networks import Forward
from gcn_jax.loaders.layerwise import LayerwiseLoader
from gcn_jax.predict.evaluator import Evaluator
from gcn_jax.predict.prediction import Prediction

CHUNK_ENTRIES = 4096

Rows = Callable[[np.ndarray], Forward]
"""A function from distinct nodes to their outputs and embeddings."""


class LoadedGraph:
    """What `TrainedModel.load_graph` returns.

    Attributes:
        notes: What was read and merged.
    """

    def __init__(
        self, ids: np.ndarray, rows: Rows, interpret: Callable[[np.ndarray, Forward], Prediction], notes: Sequence[str]
    ) -> None:
        self._ids = ids
        self._numbers = {id: number for number, id in enumerate(ids)}
        self._rows = rows
        self._interpret = interpret
        self.notes = notes

    def predict(self, ids: Any) -> Prediction:
        """Returns the predictions for these nodes, in this order. Nodes without ids go by their numbers."""
        texts = [str(id) for id in np.ravel(np.asarray(ids, object))]
        unknown = [text for text in texts if text not in self._numbers]
        if unknown or not texts:
            raise InputError(f"The graph has no node {unknown[0]!r}." if unknown else "Name at least one node.")
        numbers = np.array([self._numbers[text] for text in texts], np.int32)
        distinct, places = np.unique(numbers, return_inverse=True)
        outputs, embeddings, _ = self._rows(distinct)
        return self._interpret(self._ids[numbers], Forward(outputs[places], embeddings[places], {}))


def from_receptive_fields(evaluator: Evaluator, loader: LayerwiseLoader) -> Rows:
    """Computes only the rows that the nodes depend on, in chunks of one shape that is compiled here."""

    def rows(nodes: np.ndarray) -> Forward:
        return evaluator.by_layers(replace(loader, nodes=nodes, chunk_entries=CHUNK_ENTRIES))

    rows(np.array([np.diff(loader.graph.offsets).argmin()], np.int32))
    return rows
