"""What a trained model says about a graph."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy

from gcn_jax.datasets.formats.tables.writing import write_table
from gcn_jax.errors import InputError, check_choice
from gcn_jax.storage.atomic import KEPT_LETTERS, atomically, remove_partial_files
from gcn_jax.tasks.targets import Targets


@dataclass(frozen=True, repr=False)
class Prediction:
    """Rows are nodes, or whole graphs, in the order in which they were given. What a task lacks is None.

    Attributes:
        ids: (rows,) text; without ids, their numbers.
        classes: The names of the columns of `probabilities` or `values`.
        embeddings: (rows, width) the input of the last layer; for links, its output.
        labels: (rows,) the name of the predicted class, or those of the predicted labels with ; between.
        probabilities: (rows, classes or labels)
        values: (rows, targets) the numbers of a regression.
        pairs: For links, the columns "source", "target" and "probability".
        attention: If asked for, the columns "source", "target", and one of weights for each layer and head.
        notes: What was read and merged.
    """

    ids: np.ndarray
    classes: Sequence[str]
    embeddings: np.ndarray
    labels: Any = None
    probabilities: Any = None
    values: Any = None
    pairs: dict[str, np.ndarray] | None = None
    attention: dict[str, np.ndarray] | None = None
    notes: Sequence[str] = ()

    def table(self, what: Literal["predictions", "embeddings", "attention"] = "predictions") -> dict[str, np.ndarray]:
        """Columns by name, as a data frame takes them."""
        check_choice("what", what, ("predictions", "embeddings", "attention"))
        if what == "predictions" and self.values is not None:
            names = ["prediction"] if len(self.classes) == 1 else [f"prediction_{name}" for name in self.classes]
            return {"id": self.ids, **dict(zip(names, self.values.T, strict=True))}
        if what == "predictions" and self.labels is None:
            if self.pairs is None:
                raise InputError("Links are predicted for given pairs of nodes; pass --pairs, a table of them.")
            return self.pairs
        if what == "predictions":
            names = [f"p_{name}" for name in self.classes]
            return {"id": self.ids, "prediction": self.labels, **dict(zip(names, self.probabilities.T, strict=True))}
        if what == "embeddings":
            return {"id": self.ids, **{f"e_{place}": column for place, column in enumerate(self.embeddings.T)}}
        if self.attention is None:
            raise InputError("This prediction holds no attention; pass attention=True to predict.")
        return self.attention

    def save(
        self,
        path: str | Path,
        what: Literal["predictions", "embeddings", "attention"] = "predictions",
        *,
        overwrite: bool = False,
    ) -> None:
        """Writes that table as CSV, or as TSV or Parquet if the name ends so."""
        path = Path(path).expanduser()
        check_file(path, overwrite)
        with atomically(path) as partial:
            write_table(partial, self.table(what))

    def __repr__(self) -> str:
        return f"Prediction(rows={len(self.ids)}, classes={len(self.classes)})"


def interpreted(
    ids: np.ndarray,
    outputs: np.ndarray,
    embeddings: np.ndarray,
    targets: Targets,
    classes: Sequence[str],
    threshold: float | None,
) -> Prediction:
    """Returns what a model's outputs mean for its kind of target."""
    outputs = outputs.astype(np.float32, copy=False)
    if not np.isfinite(outputs).all():
        raise InputError("The model's outputs are not finite; look for negative weights and for huge features.")
    fields = {"embeddings": embeddings.astype(np.float32, copy=False)} | targets.decode(outputs, classes, threshold)
    return Prediction(ids, classes, **fields)  # type: ignore[arg-type]


def attention_table(layers: dict[str, Any], ids: np.ndarray, nodes: np.ndarray) -> dict[str, Any]:
    """Returns a row for each added loop and each edge. `nodes` gives the graph's number for each of the model's."""
    table: dict[str, Any] = {}
    for name, attention in layers.items():
        real = np.flatnonzero(attention.receivers < len(ids))
        real = real[np.argsort(attention.edge_ids[real])]
        if not table:  # The layers that go against the edges come last by name.
            table = {"source": ids[nodes[attention.senders[real]]], "target": ids[nodes[attention.receivers[real]]]}
        for head, column in enumerate(attention.weights[real].T.astype(np.float32)):
            table[f"{name}_head_{head}"] = column
    return table


def scored_pairs(nodes: Prediction, sources: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    scores = np.empty(len(sources))
    for start in range(0, len(scores), 2**16):
        part = slice(start, start + 2**16)
        scores[part] = np.einsum("ij,ij->i", nodes.embeddings[sources[part]], nodes.embeddings[targets[part]])
    return {"source": nodes.ids[sources], "target": nodes.ids[targets], "probability": scipy.special.expit(scores)}


def check_file(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file; name one, such as predictions.csv.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name or pass --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write to {path.parent}; choose another folder.")
    remove_partial_files(path.parent, [glob.escape(path.name[-KEPT_LETTERS:])])
