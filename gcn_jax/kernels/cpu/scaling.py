"""Scales the rows and columns of a matrix on the host, in one pass where NumPy takes six."""

import numpy as np

from gcn_jax.kernels.cpu import host
from gcn_jax.kernels.native.vectors import Buffer, Code, Value, safe


def run(values: np.ndarray, *ends_and_factors: np.ndarray, threads: int) -> np.ndarray:
    """by_row[rows] * by_column[columns] * values, multiplied in the factors' type."""
    return host.call(scale, [values, *ends_and_factors], [values], threads=threads)[0]


def scale(code: Code, chunk: Value, chunks: Value, *buffers: Buffer) -> None:
    values, rows, columns, by_row, by_column, out = buffers
    for entry in map(safe, code.range(out.length * chunk / chunks, out.length * (chunk + 1) / chunks)):
        factor = by_row.load(rows.index(entry)) * by_column.load(columns.index(entry))
        value = values.load(entry)
        out.store(entry, 0, (factor * value.in_type_of(factor)).in_type_of(value))
