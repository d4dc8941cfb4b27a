"""Σ X W + b for tall X. XLA's CPU products suit squarer shapes, and copy X to transpose it for the gradient."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from gcn_jax.arrays import is_symbolic
from gcn_jax.kernels.meshes import alike
from gcn_jax.kernels.primitive import define

SMALLEST_KERNEL = 2**21  # Multiply-adds. On fewer, a kernel would not repay its compilation.
LEAST_ROWS, WIDEST = 512, 2048
Pair = tuple[Any, Any]


def affine(pairs: Sequence[Pair], bias: jax.Array | None = None) -> jax.Array:
    """Each pair is (rows, features) and (features, out), and `bias` is (out,). All have one type."""
    operands = [array for pair in pairs for array in pair] + ([] if bias is None else [bias])
    x, weight = pairs[0]
    features = sum(len(weight) for _, weight in pairs)
    if _has_kernels(x) and _is_tall(len(x), features, weight.shape[1]):
        return _bind(_affine, *operands)
    return _affine_definition(*operands)


def _is_tall(rows: int, features: int, width: int) -> bool:
    longest = max(features, width)
    return rows >= max(LEAST_ROWS, longest) and longest <= WIDEST and rows * features * width >= SMALLEST_KERNEL


def add_to_rows(x: jax.Array, bias: jax.Array) -> jax.Array:
    """x + bias. For the gradient, XLA takes four times as long as the kernel to add up the rows of a tall matrix."""
    fits = _has_kernels(x) and x.ndim == 2 and bias.shape == x.shape[1:]
    if fits and len(x) >= LEAST_ROWS and x.size >= SMALLEST_KERNEL // 4:
        return _add_to_rows(*alike([x, bias]))
    return x + bias


def _has_kernels(x: jax.Array) -> bool:
    return x.dtype == jnp.float32 and jax.default_backend() == "cpu" and not is_symbolic(*x.shape)


def _rows_of(row: jax.Array, count: int) -> jax.Array:
    return _bind(_affine, jnp.ones((count, 1), row.dtype), row[None])


_add_to_rows: Any = jax.custom_jvp(lambda x, bias: x + bias)
_add_to_rows.defjvps(lambda tangent, *_: tangent, lambda tangent, out, *_: _rows_of(tangent, len(out)))


def _affine_definition(*operands: jax.Array) -> jax.Array:
    """The pairs in turn, and perhaps a bias."""
    products = [x @ weight for x, weight in _pairs(operands)]
    return functools.reduce(jnp.add, [*products, *operands[2 * len(products) :]])


def _pairs(operands: Sequence[Any]) -> list[Pair]:
    return list(zip(operands[::2], operands[1::2], strict=False))


def _bind(primitive: Primitive, *operands: jax.Array) -> jax.Array:
    return primitive.bind(*operands, implementation="auto")[0]


def _define(name: str, definition: Callable[..., Any], *transposes: Callable[..., Any]) -> Primitive:
    """A sum of terms that are each bilinear in a pair. `transposes` take the cotangent and the pair's other half."""

    def on_cpu(*operands: jax.Array) -> list[jax.Array]:
        from gcn_jax.kernels.cpu import dense

        return [getattr(dense, name)(*operands)]

    def shapes(*operands: Any) -> Any:
        return [jax.eval_shape(definition, *(jax.ShapeDtypeStruct(one.shape, one.dtype) for one in operands))]

    def jvp(operands: Any, tangents: Any, **params: Any) -> Any:
        out, each = _bind(primitive, *operands), zip(_pairs(operands), _pairs(tangents), strict=True)
        pairs = [pair for (x, y), (dx, dy) in each for pair in ((dx, y), (x, dy)) if ad.Zero not in map(type, pair)]
        terms = [_bind(primitive, *pair) for pair in pairs]
        if len(tangents) % 2 and not isinstance(tangents[-1], ad.Zero):
            terms.append(_rows_of(tangents[-1], len(out)))
        return [out], [functools.reduce(jnp.add, terms)]

    def transpose(cotangents: Any, *operands: Any, **params: Any) -> Any:
        g = ad.instantiate_zeros(cotangents[0])
        return [
            (transposes[place % 2](g, operands[place ^ 1]) if place ^ 1 < len(operands) else g.sum(axis=0))
            if ad.is_undefined_primal(own)
            else None
            for place, own in enumerate(operands)
        ]

    def batch(operands: Any, axes: Any, **params: Any) -> Any:
        return [jax.vmap(definition, tuple(axes))(*operands)], [0]

    primitive = define(name, shapes, lambda *operands: [definition(*operands)], on_cpu)
    ad.primitive_jvps[primitive], ad.primitive_transposes[primitive] = jvp, transpose
    batching.primitive_batchers[primitive] = batch
    return primitive


_affine: Primitive = _define(
    "affine", _affine_definition, lambda g, weight: _bind(_affine, g, weight.T), lambda g, x: _bind(_gram, x, g)
)
_gram: Primitive = _define(
    "gram", lambda x, y: x.T @ y, lambda g, y: _bind(_affine, y, g.T), lambda g, x: _bind(_affine, x, g)
)
