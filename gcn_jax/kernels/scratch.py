"""Huge pages for a whole program's scratch memory on CPU.

XLA maps that memory afresh for every call. On small pages, faulting it in and then gathering from it costs a tenth of
a large epoch. A kernel asks for huge pages for its results, so one unused result as large as the scratch memory,
made before anything else, covers all that XLA later puts in the same place.
"""

from typing import Any

import jax
import numpy as np

from gcn_jax.kernels.primitive import define


def after_reserving(size: int, value: jax.Array) -> jax.Array:
    """`value`, once `size` bytes have been advised. All of the program's work should depend on it."""
    return _reserve.bind(value, size=size, implementation="auto")[0] if size else value


def _on_cpu(value: jax.Array, size: int) -> list[Any]:
    from gcn_jax.kernels.cpu import bridge, loops

    outputs = [value[None], jax.ShapeDtypeStruct((size // 4,), np.float32)]
    return [bridge.call(loops.nothing, [value[None]], outputs, threaded=True, aliases={0: 0})[0][0]]


_reserve = define("reserve_scratch", lambda value, size: [value], lambda value, size: [value], _on_cpu)
