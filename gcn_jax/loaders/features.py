"""Node features in the form in which a model gets them."""

from typing import Any, Literal

import numpy as np
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import sum_dtype, to_device
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.operators.features import as_csr, sparse_features
from gcn_jax.sampling.padding import FeatureRows

FeatureForm = Literal["integer", "float", "sparse"]
"""A dense array of integers, a dense array of floats, or an operator on the non-zeros."""

SPARSE_BELOW = 0.15  # The share of non-zeros under which features are quicker as an operator.
LARGE_ELEMENTS = 2**26  # Of a larger matrix, only some rows are looked at, and sampling reads it where it lies.
DEGREES = 64


def feature_forms(features: Any, normalized: bool) -> tuple[FeatureForm, ...]:
    """Returns the forms that suit the features, from the one closest to what the user gave to the quickest."""
    if not (features is None or hasattr(features, "shape")):
        raise InputError(f"A model needs graph.nodes to be one array of features, not {type(features).__name__}.")
    forms: list[FeatureForm] = ["float"]
    if not normalized and _are_codes(features):
        forms.insert(0, "integer")
    if _is_mostly_zero(features):
        forms.append("sparse")
    return tuple(forms)


def feature_matrix(graph: GraphsTuple, form: FeatureForm, normalized: bool) -> Any:
    """Returns a NumPy or SciPy matrix, which is the identity if there are no features."""
    features: Any = graph.nodes
    if not count_features(graph):
        features = scipy.sparse.eye_array(count_nodes(graph), dtype=np.float32, format="csr")
    dtype = np.int32 if form == "integer" else sum_dtype(features)
    if scipy.sparse.issparse(features):
        matrix = scipy.sparse.csr_array(features, dtype=dtype)
        matrix = matrix if form == "sparse" else matrix.toarray()
    else:
        matrix = np.asarray(features, dtype).reshape(len(features), -1)
        matrix = as_csr(matrix) if form == "sparse" else matrix
    if not normalized:
        return matrix
    sums = abs(matrix).sum(axis=1)
    return scipy.sparse.diags_array(1 / np.where(sums, sums, 1)) @ matrix


def feature_rows(graph: GraphsTuple, form: FeatureForm, normalized: bool, precision: str | None) -> FeatureRows:
    """Returns a reader of some rows at a time, which leaves a large matrix where it is."""
    features = graph.nodes
    dtype = np.int32 if form == "integer" else precision
    if isinstance(features, np.ndarray) and features.size > LARGE_ELEMENTS:
        return FeatureRows(features.reshape(len(features), -1), normalized, dtype)
    return FeatureRows(feature_matrix(graph, form, normalized), dtype=dtype)


def graph_features(graph: GraphsTuple, form: FeatureForm, normalized: bool) -> np.ndarray:
    """Returns dense features for whole graphs. Nodes without any get their degree, one-hot, up to `DEGREES`."""
    if count_features(graph):
        return feature_matrix(graph, form, normalized)
    degrees = np.bincount(graph.receivers, minlength=count_nodes(graph))
    return np.eye(DEGREES, dtype=np.float32)[np.minimum(degrees, DEGREES - 1)]


def in_precision(x: Any, precision: str | None) -> Any:
    """Integers stay as they are."""
    return x.astype(precision) if precision and x.dtype != precision and x.dtype.kind not in "iu" else x


def device_features(matrix: Any, precision: str | None, rows: np.ndarray | None = None, like: Any = None) -> Any:
    """Returns all rows or some on the device. A sparse matrix becomes an operator that runs as `like` does."""
    if not scipy.sparse.issparse(matrix):
        return to_device(in_precision(matrix if rows is None else np.asarray(matrix)[rows], precision))
    x = sparse_features(matrix, node_ids=rows, implementation=getattr(like, "implementation", "auto"))
    return x.with_values(x.values.astype(precision)) if precision else x


def _are_codes(features: Any) -> bool:
    """Whether they are integers that JAX's 32 bits can hold."""
    if features is None or features.dtype.kind not in "iu" or not np.prod(features.shape):
        return False
    limits = np.iinfo(np.int32)
    return np.can_cast(features.dtype, np.int32) or limits.min <= features.min() <= features.max() <= limits.max


def _is_mostly_zero(features: Any) -> bool:
    if features is None or scipy.sparse.issparse(features) or not features.size:
        return True
    some = np.asarray(features)[:: 1 + features.size // LARGE_ELEMENTS]
    return bool(np.count_nonzero(some != 0) < SPARSE_BELOW * some.size)
