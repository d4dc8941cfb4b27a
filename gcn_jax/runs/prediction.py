"""What a trained model says about a graph."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy

from gcn_jax.datasets.formats.tables.writing import write_table
from gcn_jax.errors import InputError, check_choice
from gcn_jax.storage.atomic import atomically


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
    task: str | None,
    classes: Sequence[str],
    threshold: float | None,
) -> Prediction:
    """What a model's outputs mean in its task."""
    outputs, embeddings = (array.astype(np.float32, copy=False) for array in (outputs, embeddings))
    if not np.isfinite(outputs).all():
        raise InputError("The model's outputs are not finite; look for negative weights and for huge features.")
    if task == "link":
        return Prediction(ids, classes, outputs)
    if task == "regression":
        return Prediction(ids, classes, embeddings, values=outputs)
    names = np.array(classes, object)
    if task == "multilabel":
        labels = np.array([";".join(names[row]) for row in outputs > 0], object)
        return Prediction(ids, classes, embeddings, labels, scipy.special.expit(outputs))
    probabilities = softmax(outputs)
    return Prediction(ids, classes, embeddings, names[decide(probabilities, threshold)], probabilities)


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


def softmax(logits: np.ndarray) -> np.ndarray:
    """SciPy's takes longer to import than a small graph takes to predict."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def decide(probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
    """The likeliest class; or, of two, the second where its probability passes the threshold."""
    return probabilities.argmax(axis=-1) if threshold is None else (probabilities[:, 1] > threshold).astype(int)


def best_threshold(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """The cut between two of the scores that gives two classes their highest mean F1."""
    values, ranks = np.unique(scores.astype(float), return_inverse=True)
    if len(values) < 2:
        return None
    rejected, missed = (np.cumsum(np.bincount(ranks, labels == label))[:-1] for label in (0, 1))
    found = np.sum(labels == 1) - missed
    errors = len(labels) - found - rejected
    cut = np.argmax(found / (2 * found + errors) + rejected / (2 * rejected + errors))
    return float(values[cut : cut + 2].mean())
