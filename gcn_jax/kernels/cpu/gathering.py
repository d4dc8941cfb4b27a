"""Copies scattered rows of a matrix on the host. NumPy waits for each row in turn, where this fetches them ahead."""

import numpy as np

from gcn_jax.kernels.cpu import host
from gcn_jax.kernels.native.vectors import Buffer, Code, Value, safe

ROWS_AHEAD = 8
PIECE = 64  # Lanes.


def run(matrix: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    """Writes `matrix[ids]` into `out`. Both matrices are float32 in C order."""
    host.call_into(gather, [matrix, ids.astype(np.int32, copy=False)], [out], threads=1)


def gather(code: Code, chunk: Value, chunks: Value, matrix: Buffer, ids: Buffer, out: Buffer) -> None:
    for row in map(safe, code.range(out.length * chunk / chunks, out.length * (chunk + 1) / chunks)):
        coming = ids.index(safe((row + ROWS_AHEAD).minimum(ids.length - 1)))
        for start, lanes in code.pieces(matrix.row_shape[0], PIECE):
            matrix.prefetch(coming, start, lanes)
            out.store(row, start, matrix.load(ids.index(row), start, lanes))
