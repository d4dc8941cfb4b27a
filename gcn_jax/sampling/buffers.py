"""The host arrays into which batches are gathered."""

import collections
import math
import weakref
from typing import Any

import numpy as np

from gcn_jax import memory
from gcn_jax.arrays import ALIGNMENT


class Buffers:
    """Hands out aligned arrays, each with whatever was last in it or zeros. Fresh pages cost more than a gather.

    One is handed out again only when nothing refers to it, not even a JAX array that took it without copying.
    """

    def __init__(self) -> None:
        self._free: collections.defaultdict[int, list[np.ndarray]] = collections.defaultdict(list)

    def take(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        free = self._free[size]
        try:
            raw = free.pop()
        except IndexError:
            memory.require(size, "A batch's features", "Lower the batch size or the fan-outs.")
            raw = np.zeros(size + ALIGNMENT, np.uint8)
        # Through a memoryview, so that every view of the array keeps this very object alive.
        lent = np.frombuffer(raw.data, dtype, math.prod(shape), -raw.ctypes.data % ALIGNMENT)
        weakref.finalize(lent, free.append, raw)
        return lent.reshape(shape)
