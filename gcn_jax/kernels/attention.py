"""GAT's scores, softmax, dropout and sum as one primitive, so that the kernels store nothing for each edge.

`_composed` defines it. Kernels serve its value and its gradient; every other transform goes through the definition.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from gcn_jax.kernels import ops
from gcn_jax.kernels.dropout import Mask, drop
from gcn_jax.kernels.primitive import define
from gcn_jax.kernels.rows import Pattern

WIDEST_HEAD = 256  # The kernels hold a whole head at once.


def attend(
    pattern: Pattern, mask: Mask | None, at_receivers: jax.Array, at_senders: jax.Array, x: jax.Array, slope: float
) -> jax.Array:
    """Σ_j dropout(softmax_j LeakyReLU(at_receivers[i] + at_senders[j])) x[j], for each head."""
    if pattern.implementation == "portable" or not (pattern.size and x.size) or x.shape[2] > WIDEST_HEAD:
        return _composed(pattern, mask, slope, at_receivers, at_senders, x)
    return _bind(_forward, (pattern, mask), (at_receivers, at_senders, x), slope=slope)[0]


def _composed(
    pattern: Pattern, mask: Mask | None, slope: float, at_receivers: Any, at_senders: Any, x: Any
) -> jax.Array:
    scores = ops.edge_add(pattern, at_receivers, at_senders)
    weights = ops.edge_softmax(pattern, jnp.where(scores > 0, scores, slope * scores))
    return ops.neighbor_sum(pattern, weights if mask is None else drop(weights, mask, False), x)


def _bind(primitive: Primitive, fixed: Any, *operands: Any, slope: float) -> list[jax.Array]:
    leaves, layout = jax.tree.flatten((fixed, *operands))
    return primitive.bind(*leaves, layout=layout, slope=slope, implementation="auto")


def _define(name: str, definition: Callable[..., Any], kernel: str | None = None, **options: Any) -> Primitive:
    """The definition takes (pattern, mask, slope, inputs, ...), as does the `kernel` of `native.attention`."""

    def on_cpu(*arguments: Any) -> Any:
        from gcn_jax.kernels.cpu import walk
        from gcn_jax.kernels.native import attention

        return getattr(attention, kernel)(walk.run, 1, *arguments, **options) if kernel else definition(*arguments)

    def on_gpu(pattern: Pattern, mask: Mask | None, slope: float, inputs: Any, *rest: Any) -> Any:
        from gcn_jax.kernels.gpu import bridge
        from gcn_jax.kernels.native import attention

        width = inputs[2].shape[2]
        if not kernel or width > bridge.WIDEST_HEAD or not bridge.takes(pattern.by_receiver, inputs):
            return definition(pattern, mask, slope, inputs, *rest)
        pieces = bridge.pieces_of_head(width)
        return getattr(attention, kernel)(bridge.run, pieces, pattern, mask, slope, inputs, *rest, **options)

    def flat(function: Callable[..., Any], *leaves: Any, layout: Any, slope: float, implementation: Any = None) -> Any:
        fixed, *operands = jax.tree.unflatten(layout, leaves)
        return list(function(*fixed, slope, *operands))

    defined = functools.partial(flat, definition)

    def shapes(*leaves: Any, **params: Any) -> Any:
        return jax.eval_shape(
            functools.partial(defined, **params), *(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in leaves)
        )

    def jvp(leaves: Any, tangents: Any, **params: Any) -> Any:
        return jax.jvp(functools.partial(defined, **params), list(leaves), [ad.instantiate_zeros(t) for t in tangents])

    def batch(leaves: Any, axes: Any, **params: Any) -> Any:
        outs = jax.vmap(functools.partial(defined, **params), tuple(axes))(*leaves)
        return outs, [0] * len(outs)

    primitive = define(name, shapes, defined, functools.partial(flat, on_cpu), functools.partial(flat, on_gpu))
    ad.primitive_jvps[primitive], batching.primitive_batchers[primitive] = jvp, batch
    return primitive


def _forward_definition(pattern: Pattern, mask: Mask | None, slope: float, inputs: Any) -> Any:
    return [_composed(pattern, mask, slope, *inputs)]


def _saving_definition(pattern: Pattern, mask: Mask | None, slope: float, inputs: Any) -> Any:
    """The result, and room for what only the backward kernel reads."""
    out = _composed(pattern, mask, slope, *inputs)
    return out, jnp.zeros((out.shape[0], 2, out.shape[1]), out.dtype), jnp.zeros_like(out)


def _tangent_definition(
    pattern: Pattern, mask: Mask | None, slope: float, inputs: Any, saved: Any, tangents: Any
) -> Any:
    return [jax.jvp(functools.partial(_composed, pattern, mask, slope), tuple(inputs), tuple(tangents))[1]]


def _backward_definition(
    pattern: Pattern, mask: Mask | None, slope: float, inputs: Any, saved: Any, cotangent: Any
) -> Any:
    return jax.vjp(functools.partial(_composed, pattern, mask, slope), *inputs)[1](cotangent)


def _forward_jvp(results: int, leaves: Any, tangents: Any, *, layout: Any, slope: float, implementation: Any) -> Any:
    fixed, inputs = jax.tree.unflatten(layout, leaves)
    saved = _bind(_saving, fixed, inputs, slope=slope)
    (tangent,) = _bind(_tangent, fixed, inputs, saved, [ad.instantiate_zeros(t) for t in tangents[-3:]], slope=slope)
    return saved[:results], [tangent, *map(jnp.zeros_like, saved[1:results])]


def _tangent_transpose(cotangents: Any, *leaves: Any, layout: Any, slope: float, implementation: Any) -> Any:
    fixed, inputs, saved, tangents = jax.tree.unflatten(layout, leaves)
    gradients = _bind(_backward, fixed, inputs, saved, ad.instantiate_zeros(cotangents[0]), slope=slope)
    return [None] * (len(leaves) - 3) + [
        g if ad.is_undefined_primal(t) else None for g, t in zip(gradients, tangents, strict=True)
    ]


_forward = _define("attend", _forward_definition, "forward")
_saving = _define("attend_saving", _saving_definition, "forward", saving=True)
_tangent = _define("attend_tangent", _tangent_definition)
_backward = _define("attend_backward", _backward_definition, "backward")
ad.primitive_jvps[_forward] = functools.partial(_forward_jvp, 1)
ad.primitive_jvps[_saving] = functools.partial(_forward_jvp, 3)
ad.primitive_transposes[_tangent] = _tangent_transpose
