"""Two identities that steer XLA's CPU back end. Elsewhere they vanish."""

from typing import Any

import jax
import numpy as np
from jax.interpreters import ad, batching

from gcn_jax.kernels.primitive import define
from gcn_jax.kernels.rows import Implementation


def materialize(x: jax.Array, implementation: Implementation) -> jax.Array:
    """Has x, and its cotangent, computed once.

    XLA fuses elementwise work into every consumer, even through `optimization_barrier`, so that each term of a
    recurrence would compute all the earlier ones again.
    """
    return _materialize.bind(x, implementation=implementation)[0] if x.size else x


def after_reserving(size: int, value: jax.Array) -> jax.Array:
    """`value`, once `size` bytes of scratch memory are on huge pages. All of the program's work should depend on it.

    XLA maps that memory afresh for every call. On small pages, faulting it in and gathering from it costs a tenth of a
    large epoch. A kernel asks for huge pages for its results, so one unused result of that size, made before anything
    else, covers all that XLA later puts in the same place.
    """
    return _reserve.bind(value[None], size=size, implementation="auto")[0][0] if size else value


def _untouched(x: jax.Array, size: int = 0) -> list[Any]:
    from gcn_jax.kernels.cpu import bridge

    outputs = [x, jax.ShapeDtypeStruct((size // 4,), np.float32)] if size else [x]
    return [bridge.call(bridge.nothing, [x], outputs, threads=1, aliases={0: 0})[0]]


_reserve = define("reserve_scratch", lambda x, size: [x], lambda x, size: [x], _untouched)
_materialize = define("materialize", lambda x: [x], lambda x: [x], _untouched)
ad.deflinear2(
    _materialize, lambda cotangents, x, **params: _materialize.bind(ad.instantiate_zeros(cotangents[0]), **params)
)
batching.primitive_batchers[_materialize] = lambda args, axes, **params: (_materialize.bind(*args, **params), axes)
