"""Short digests of data. Saved models, sweeps and checkpoints hold them, so their definition must not change."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.sparse


def digest(value: Any) -> str:
    """Takes an array, a sparse matrix, a number, or a list of those."""
    hashed = hashlib.sha256()
    for part in _parts(value):
        hashed.update(b"%d:" % len(part))
        hashed.update(part)
    return hashed.hexdigest()[:16]


def _parts(value: Any) -> Iterator[Any]:
    if scipy.sparse.issparse(value):
        matrix = scipy.sparse.csr_array(value)
        value = [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if isinstance(value, np.ndarray | jax.Array):
        array = np.ascontiguousarray(value)
        yield f"{array.dtype}{array.shape}".encode()
        yield array.reshape(-1).view(np.uint8).data
    elif isinstance(value, tuple | list):
        yield f"{len(value)} parts".encode()
        for item in value:
            yield from _parts(item)
    else:
        yield re.sub(r" at 0x[0-9a-f]+", "", repr(value)).encode()
