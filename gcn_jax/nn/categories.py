"""Columns of integer codes, such as an atom's element or a bond's type.

A linear map of one-hot columns is the sum of an embedding for each column, and as a product it trains far quicker.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.nn.prepared import is_operator
from gcn_jax.operators.features import dense

MOST_CATEGORIES = 4096  # Of all columns together.


def category_counts(codes: Any) -> str | None:
    """Returns how many values each column has, as in "119,5", or None if these are not such codes."""
    if not isinstance(codes, np.ndarray | jax.Array) or codes.dtype.kind not in "iu" or not codes.size:
        return None
    codes = np.asarray(codes).reshape(len(codes), -1)
    counts = codes.max(axis=0).astype(float) + 1
    if codes.min() < 0 or counts.sum() > MOST_CATEGORIES:
        return None
    return ",".join(str(int(count)) for count in counts)


def one_hot_columns(codes: Any, counts: str) -> jax.Array:
    """Returns (rows, all categories). A code that training did not reach counts as none."""
    sizes = [int(count) for count in counts.split(",")]
    codes = jnp.asarray(dense(codes))
    codes = codes[:, None] if codes.ndim == 1 else codes
    if codes.shape[1] != len(sizes):
        raise InputError(f"There are {len(sizes)} counts of categories, {counts}, for {codes.shape[1]} columns.")
    columns = np.repeat(np.arange(len(sizes)), sizes)
    values = np.concatenate([np.arange(size) for size in sizes])
    return (codes[:, columns] == values).astype(float)


def with_one_hot_edges(prepared: Any, counts: str) -> Any:
    """Encodes the edge features of every operator. An added self-loop is of no category."""

    def encoded(operator: Any) -> Any:
        if not is_operator(operator) or operator.edge_features is None:
            return operator
        return operator.with_features(
            one_hot_columns(operator.edge_features, counts) * (operator.edge_ids >= 0)[:, None]
        )

    return jax.tree.map(encoded, prepared, is_leaf=is_operator)
