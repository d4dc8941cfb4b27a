"""A data set's features, in the form that trains quickest."""

import contextlib
import functools
import math
import weakref
from typing import Any

import jax
import numpy as np
import psutil
import scipy.sparse
from jraph import GraphsTuple

from gcn_jax.arrays import sum_dtype
from gcn_jax.datasets import Dataset
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.graph.geometric import grid_graph
from gcn_jax.operators.features import as_csr, sparse_features
from gcn_jax.operators.operator import SPARSE_INPUT
from gcn_jax.runs.settings import Settings
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.training.task import prepared

SPARSE_BELOW = 0.15  # The share of non-zeros under which features are quicker as an operator.
LARGE_ELEMENTS = 2**26  # Of a larger matrix, only some rows are looked at, and sampling reads it where it lies.
DEGREES = 64


def is_sparse(data: Dataset) -> bool:
    return _is_sparse(weakref.ref(data))


def features_for(model: Any, graph: GraphsTuple, normalize_rows: bool, sparse: bool | None = None) -> Any:
    """The quickest form that the model takes."""
    x = _as_matrix(graph.nodes, count_nodes(graph), normalize_rows, sparse)
    return x.toarray() if _needs_dense(model, x) else x


def _as_matrix(features: Any, num_nodes: int, normalize_rows: bool, sparse: bool | None = None) -> Any:
    """A dense matrix, a sparse one, or the identity if there are no features."""
    sparse = _mostly_zero(features) if sparse is None else sparse
    if features is None or features.shape[1:] == (0,):
        return scipy.sparse.eye_array(num_nodes, dtype=np.float32, format="csr")
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features, dtype=sum_dtype(features))
    else:
        features = np.asarray(features, sum_dtype(features)).reshape(len(features), -1)
        features = as_csr(features) if sparse else features
    if not normalize_rows:
        return features
    sums = abs(features).sum(axis=1)
    return scipy.sparse.diags_array(1 / np.where(sums, sums, 1)) @ features


def _needs_dense(model: Any, x: Any) -> bool:
    """As a user's module does that is built of ordinary Flax layers."""
    if not scipy.sparse.issparse(x) or type(model).__module__.startswith("gcn_jax."):
        return False
    graph = grid_graph(2, 2)._replace(nodes=np.eye(4, x.shape[1], dtype=np.float32))

    def takes(x: Any) -> bool:
        with contextlib.suppress(Exception):  # Training reports whatever else is wrong with the model.
            operator = prepared(model, graph)
            return bool(jax.eval_shape(lambda x: model.init(jax.random.key(0), operator, x, train=False), x))
        return False

    if takes(sparse_features(graph.nodes)) or not takes(graph.nodes):
        return False
    if (size := 4 * math.prod(x.shape)) > psutil.virtual_memory().available / 4:
        raise InputError(f"{type(model).__name__} takes only dense features, {size / 1e9:,.1f} GB here.{SPARSE_INPUT}")
    return True


def feature_rows(model: Any, graph: GraphsTuple, settings: Settings) -> FeatureRows:
    features, normalized = graph.nodes, bool(settings.normalize_features)
    if isinstance(features, np.ndarray) and features.size > LARGE_ELEMENTS:
        return FeatureRows(features.reshape(len(features), -1), normalized, settings.precision)
    return FeatureRows(features_for(model, graph, normalized), dtype=settings.precision)


def graph_features(graph: GraphsTuple, normalize_rows: bool) -> np.ndarray:
    """Dense. Nodes without features get their degree, one-hot, with the highest ones alike."""
    if count_features(graph):
        return _as_matrix(graph.nodes, count_nodes(graph), normalize_rows, sparse=False)
    degrees = np.bincount(graph.receivers, minlength=count_nodes(graph))
    return np.eye(DEGREES, dtype=np.float32)[np.minimum(degrees, DEGREES - 1)]


@functools.lru_cache(maxsize=1)  # A sweep asks once for each of its rows.
def _is_sparse(reference: Any) -> bool:
    return _mostly_zero(reference().graph.nodes)


def _mostly_zero(features: Any) -> bool:
    if not (features is None or hasattr(features, "shape")):
        raise InputError(f"A model needs graph.nodes to be one array of features, not {type(features).__name__}.")
    if features is None or scipy.sparse.issparse(features) or not features.size:
        return True
    some = np.asarray(features)[:: 1 + features.size // LARGE_ELEMENTS]
    return bool(np.count_nonzero(some != 0) < SPARSE_BELOW * some.size)
