"""What the loop learns from."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from gcn_jax.arrays import Array, float_dtype, to_device
from gcn_jax.operators.blocks import receptive_blocks
from gcn_jax.operators.features import sparse_features

SPARSE_BELOW = 0.15  # The share of non-zeros under which features are quicker as an operator.


class Batch(NamedTuple):
    """A model's inputs, and the targets of the `rows` of its output; None means all rows."""

    operators: Any
    x: Any
    targets: Array
    rows: Array | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Task:
    """Batches to train and validate on, and the one whose output, at the rows in `scored`, is reported."""

    train: Batch
    validation: Batch | None
    whole: Batch
    scored: dict[str, Array]
    metric: str = field(metadata={"static": True})


def node_task(
    operator: Any,
    features: Any,
    labels: np.ndarray,
    parts: dict[str, np.ndarray],
    metric: str,
    hops: int | None,
    propagate_once: bool,
) -> Task:
    """Full-batch node classification.

    With `hops`, each batch holds only the receptive field of its nodes. With `propagate_once` too, the first hop is
    taken here, and the first layer gets None for its operator.
    """
    if not scipy.sparse.issparse(features):
        features = operator @ features if propagate_once else to_device(features)
    taken: list[Any] = [None] * propagate_once

    def rows_of(node_ids: np.ndarray | None) -> Any:
        if scipy.sparse.issparse(features):
            return sparse_features(
                features, node_ids=node_ids, implementation=getattr(operator, "implementation", "auto")
            )
        return features if node_ids is None else to_device(np.asarray(features)[node_ids])

    whole = Batch(taken + [operator] * (hops - len(taken)) if hops else operator, rows_of(None), to_device(labels))

    def batch(nodes: np.ndarray) -> Batch:
        if not hops:
            return whole._replace(targets=to_device(labels[nodes]), rows=to_device(nodes))
        blocks = receptive_blocks(operator, nodes, hops - len(taken))
        return Batch(
            taken + blocks, rows_of(np.asarray(blocks[0].node_ids) if blocks else nodes), to_device(labels[nodes])
        )

    validation = batch(parts["validation"]) if len(parts["validation"]) else None
    scored = {name: to_device(parts[name]) for name in ("validation", "test") if len(parts[name])}
    return Task(batch(parts["train"]), validation, whole, scored, metric)


def fastest_form(features: Any, normalize_rows: bool) -> Any:
    """Features as a matrix, sparse if that is quicker, and the identity if there are none."""
    if features is None or features.shape[1:] == (0,):
        return scipy.sparse.eye_array(features.shape[0], dtype=np.float32, format="csr")
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features)
    else:
        features = np.asarray(features).reshape(len(features), -1)
        if np.count_nonzero(present := features != 0) < SPARSE_BELOW * features.size:
            places = np.flatnonzero(present)
            features = scipy.sparse.csr_array(
                (features.ravel()[places], np.divmod(places, features.shape[1])), features.shape
            )
    features = features.astype(float_dtype(features), copy=False)
    if not normalize_rows:
        return features
    sums = abs(features).sum(axis=1)
    return scipy.sparse.diags_array(1 / np.where(sums, sums, 1)) @ features
