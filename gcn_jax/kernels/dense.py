"""X W for a tall X. XLA's CPU products are tuned for squarer shapes, and copy X to transpose it for the gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from gcn_jax.kernels.primitive import define

SMALLEST_KERNEL = 2**21  # Multiply-adds. XLA does fewer in less time than a kernel takes to compile.
LEAST_ROWS, WIDEST = 512, 2048


def matmul(x: jax.Array, weight: jax.Array) -> jax.Array:
    """(rows, features) times (features, out), of one type."""
    tall = len(x) >= max(LEAST_ROWS, *weight.shape) and max(weight.shape) <= WIDEST
    if (
        tall
        and x.size * weight.shape[1] >= SMALLEST_KERNEL
        and x.dtype == jnp.float32
        and jax.default_backend() == "cpu"
    ):
        return _bind(_product, x, weight)
    return x @ weight


def _bind(primitive: Primitive, first: jax.Array, second: jax.Array) -> jax.Array:
    return primitive.bind(first, second, implementation="auto")[0]


def _bilinear(name: str, definition: Callable[..., Any], *transposes: Callable[..., Any]) -> Primitive:
    """Each of `transposes` takes the cotangent and the other operand."""

    def on_cpu(*operands: jax.Array) -> list[jax.Array]:
        from gcn_jax.kernels.cpu import dense

        return [getattr(dense, name)(*operands)]

    def shapes(*operands: Any) -> Any:
        return [jax.eval_shape(definition, *(jax.ShapeDtypeStruct(one.shape, one.dtype) for one in operands))]

    def jvp(operands: Any, tangents: Any, **params: Any) -> Any:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        first, *other = (_bind(primitive, *pair) for pair in pairs if ad.Zero not in map(type, pair))
        return [_bind(primitive, *operands)], [sum(other, first)]

    def transpose(cotangents: Any, *operands: Any, **params: Any) -> Any:
        return [
            rule(ad.instantiate_zeros(cotangents[0]), other) if ad.is_undefined_primal(own) else None
            for rule, own, other in zip(transposes, operands, operands[::-1], strict=True)
        ]

    primitive = define(name, shapes, lambda *operands: [definition(*operands)], on_cpu)
    ad.primitive_jvps[primitive], ad.primitive_transposes[primitive] = jvp, transpose
    batching.primitive_batchers[primitive] = lambda operands, axes, **params: (
        [jax.vmap(definition, tuple(axes))(*operands)],
        [0],
    )
    return primitive


_product: Primitive = _bilinear(
    "product", jnp.matmul, lambda g, weight: _bind(_product, g, weight.T), lambda g, x: _bind(_gram, x, g)
)
_gram: Primitive = _bilinear(
    "gram", lambda x, y: x.T @ y, lambda g, y: _bind(_product, y, g.T), lambda g, x: _bind(_product, x, g)
)
