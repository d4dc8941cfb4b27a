"""Operators and feature rows of fixed shapes, made on the host."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse

from gcn_jax.arrays import sum_dtype
from gcn_jax.kernels.primitive import kernels_load
from gcn_jax.kernels.rows import Pattern, Rows
from gcn_jax.operators.operator import Operator
from gcn_jax.sampling.buffers import Buffers

SMALLEST_KERNEL = 2**20  # Numbers that are gathered.


def padded(array: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    out = np.empty((size, *array.shape[1:]), array.dtype)
    out[: len(array)], out[len(array) :] = array, fill
    return out


def padded_operator(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, ids: np.ndarray, shape: tuple[int, int], size: int
) -> Operator:
    """From rows in CSR form, filled up with empty rows and masked entries."""
    from gcn_jax.sampling import loops

    starts = padded(starts.astype(np.int32, copy=False), shape[0] + 1, len(columns))
    columns = padded(columns.astype(np.int32, copy=False), size, shape[1])
    rows, *transposed = loops.index_by_sender(starts, columns, shape[1])
    pattern = Pattern(Rows(starts, rows, columns), Rows(*transposed))
    return Operator(pattern, padded(values, size), padded(ids.astype(np.int32, copy=False), size))


def largest_total(sizes: np.ndarray, count: int) -> int:
    """The most that any `count` of the sizes add up to; at least 1."""
    return max(int(np.partition(sizes, -count)[-count:].sum() if count < len(sizes) else sizes.sum()), 1)


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """Reads rows of a matrix that is dense, memory-mapped or SciPy CSR. `normalized` divides each by its magnitudes."""

    matrix: Any
    normalized: bool = False
    dtype: Any = None
    _buffers: Buffers = field(default_factory=Buffers, init=False)

    def entries(self, rows: int) -> int:
        """The most non-zeros in so many rows, if it is sparse."""
        return largest_total(np.diff(self.matrix.indptr), rows) if scipy.sparse.issparse(self.matrix) else 0

    def nonzeros(self, ids: np.ndarray) -> int:
        """In these very rows, if it is sparse."""
        return max(int(np.diff(self.matrix.indptr)[ids].sum()), 1) if scipy.sparse.issparse(self.matrix) else 0

    def take(self, ids: np.ndarray, rows: int, entries: int) -> Any:
        """Filled up to so many rows with any finite ones; a sparse matrix as an operator with so many entries."""
        dtype, width = self.dtype or sum_dtype(self.matrix), self.matrix.shape[1]
        if scipy.sparse.issparse(self.matrix):
            some = self.matrix[ids]
            counts = np.diff(some.indptr)
            values = some.data / np.repeat(_nonzero(abs(some).sum(axis=1)), counts) if self.normalized else some.data
            places = np.repeat(ids.astype(np.int64) * width, counts) + some.indices  # As in `sparse_features`.
            operator = padded_operator(some.indptr, some.indices, values.astype(dtype), places, (rows, width), entries)
            return replace(operator, bipartite=True)
        out = self._buffers.take((rows, width), self.matrix.dtype)
        is_large = self.matrix.dtype == np.float32 and len(ids) * width >= SMALLEST_KERNEL
        if self.matrix.flags.c_contiguous and is_large and kernels_load("cpu"):
            from gcn_jax.kernels.cpu import gathering

            gathering.run(self.matrix, ids, out[: len(ids)])
        elif self.matrix.flags.c_contiguous:
            np.take(self.matrix, ids, axis=0, out=out[: len(ids)], mode="clip")
        else:  # `take` would copy all of it first.
            out[: len(ids)] = self.matrix[ids]
        if self.normalized:
            out = out / _nonzero(np.abs(out).sum(axis=1, keepdims=True, dtype=sum_dtype(out)))
        return out.astype(dtype, copy=False)


def _nonzero(sums: np.ndarray) -> np.ndarray:
    return np.where(sums, sums, 1)
