"""Refuses the sizes that a file declares, before anything of that size is made. All estimates err low."""

import math

import numpy as np

from gcn_jax import memory
from gcn_jax.errors import InputError

MOST_UNLISTED = 2_000_000  # Of the nodes or rows that a file counts without holding anything about them.
ROW_BYTES = 32  # For a node or an edge, while a graph is sorted.
COLUMN_BYTES = 256  # For a feature: 16 weights, their gradients and the optimiser's state.
ON_DISK = "A folder of .npy files or in OGB's layout is read from disk, and may exceed memory."


def check_array(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """For a dense array that is to be loaded."""
    size = math.prod(shape) * max(dtype.itemsize, 4)
    memory.require(size + ROW_BYTES * max(shape, default=0), f"{name}, of shape {shape},", ON_DISK)


def check_filled(name: str, shape: tuple[int, ...]) -> None:
    """For any array but the features, of which a node may have none."""
    if 0 in shape and max(shape) > MOST_UNLISTED:
        raise InputError(f"{name} declares the shape {shape}, and so holds nothing.")


def check_matrix(name: str, shape: tuple[int, ...]) -> None:
    """For a sparse matrix, whose shape costs its file nothing."""
    if len(shape) != 2 or min(shape) < 0:
        raise InputError(f"{name} has shape {shape}, but a sparse matrix has rows and columns.")
    memory.require(ROW_BYTES * max(shape), f"{name}, of shape {shape},")


def check_columns(name: str, columns: int) -> None:
    memory.require(COLUMN_BYTES * columns, f"a model for the {columns:,} columns of {name}", "Keep fewer features.")


def check_unlisted(nodes: int, edges: int) -> None:
    """For a graph whose nodes have neither features nor labels to vouch for their number."""
    if nodes - 2 * edges > MOST_UNLISTED:
        raise InputError(
            f"it counts {nodes:,} nodes but holds only {edges:,} edges, and at most {MOST_UNLISTED:,} nodes may have "
            "neither edges nor features. Number the nodes without gaps, or pass a table of edges with --edges, where "
            "ids may be anything."
        )


def check_ends(senders: np.ndarray, receivers: np.ndarray) -> None:
    """For a graph whose size only its highest index tells. Ends that are no integers are refused elsewhere."""
    highest = [int(ends.max(initial=0)) for ends in (senders, receivers) if ends.dtype.kind in "iu"]
    check_unlisted(1 + max(highest, default=0), senders.size)
