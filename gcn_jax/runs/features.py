"""A data set's features, in the form that trains quickest."""

import functools
import weakref
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.arrays import sum_dtype
from gcn_jax.datasets import Dataset
from gcn_jax.errors import InputError

SPARSE_BELOW = 0.15  # The share of non-zeros under which features are quicker as an operator.


@functools.lru_cache(maxsize=1)  # A sweep asks once for each of its rows.
def _is_sparse(reference: Any) -> bool:
    features = reference().graph.nodes
    if features is None or scipy.sparse.issparse(features) or not features.size:
        return True
    return np.count_nonzero(np.asarray(features) != 0) < SPARSE_BELOW * features.size


def is_sparse(data: Dataset) -> bool:
    if not (data.graph.nodes is None or hasattr(data.graph.nodes, "shape")):
        raise InputError(
            f"Training needs graph.nodes to be one array of features, not {type(data.graph.nodes).__name__}."
        )
    return _is_sparse(weakref.ref(data))


def fastest_form(data: Dataset, normalize_rows: bool) -> Any:
    """A dense matrix, a sparse one, or the identity if there are no features."""
    features = data.graph.nodes
    if features is None or features.shape[1:] == (0,):
        return scipy.sparse.eye_array(data.num_nodes, dtype=np.float32, format="csr")
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features, dtype=sum_dtype(features))
    else:
        features = np.asarray(features, sum_dtype(features)).reshape(len(features), -1)
        if is_sparse(data):
            places = np.flatnonzero(features != 0)
            features = scipy.sparse.csr_array(
                (features.ravel()[places], np.divmod(places, features.shape[1])), features.shape
            )
    if not normalize_rows:
        return features
    sums = abs(features).sum(axis=1)
    return scipy.sparse.diags_array(1 / np.where(sums, sums, 1)) @ features
