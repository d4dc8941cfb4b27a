"""Dropout's primitive. As plain operations, XLA's CPU compiler stores the hash's steps, at thrice the cost."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching

from gcn_jax.kernels.portable import mix
from gcn_jax.kernels.primitive import define

SMALLEST_KERNEL = 2**16  # Elements; XLA does well on fewer.


class Mask(NamedTuple):
    """An element is kept, times `scale` (1,), if its id's hash under `words[:2]` reaches `words[2]`.

    Its id is its row's, from `ids`, times the width, plus its column.
    """

    ids: jax.Array
    words: jax.Array
    scale: jax.Array


def make_mask(key: jax.Array, rate: Any, ids: Any, dtype: Any) -> Mask:
    rate = jax.lax.stop_gradient(jnp.asarray(rate, jnp.promote_types(dtype, jnp.float32)))
    threshold = jnp.minimum(rate * 2**24, 2**24 - 1).astype(jnp.uint32) << 8
    scale = jnp.where(rate < 1, 1 / (1 - rate), 0).astype(dtype)
    return Mask(ids.astype(jnp.uint32), jnp.append(jax.random.key_data(key)[:2], threshold), scale[None])


def drop(x: jax.Array, mask: Mask, relu: bool) -> jax.Array:
    """x is (rows, width)."""
    return _drop.bind(x, *mask, relu=relu, implementation="auto")[0]


def _portable(x: jax.Array, *mask: jax.Array, relu: bool) -> list[jax.Array]:
    ids, words, scale = mask
    elements = ids[:, None] * np.uint32(x.shape[1]) + jnp.arange(x.shape[1], dtype=jnp.uint32)
    keep = mix(elements, (words[0], words[1])) >= words[2]
    return [(jnp.maximum(x, 0) if relu else x) * jnp.where(keep, scale[0], 0)]


def _on_cpu(x: jax.Array, *mask: jax.Array, relu: bool) -> Any:
    from gcn_jax.kernels.cpu import bridge, loops, walk

    if x.size < SMALLEST_KERNEL or x.shape[1] < 4 or x.dtype not in (jnp.float32, jnp.float64):
        return _portable(x, *mask, relu=relu)
    aliases = {0: 0} if relu else None  # Without ReLU, a residual may still need x, which XLA would then copy.
    threads = 1 + 4 * x.size * x.dtype.itemsize // walk.BYTES_PER_THREAD
    return bridge.call(loops.dropout, [x, *mask], [x], threads=threads, aliases=aliases, relu=relu)


def _jvp(args: Any, tangents: Any, *, relu: bool, **params: Any) -> Any:
    """In x alone. After ReLU the result tells what was kept, so neither x nor the mask has to be."""
    mask = Mask(*args[1:])
    out, tangent = drop(args[0], mask, relu), ad.instantiate_zeros(tangents[0])
    return [out], [tangent * jnp.where(out > 0, mask.scale[0], 0) if relu else drop(tangent, mask, False)]


def _transpose(cotangents: Any, x: Any, *mask: jax.Array, **params: Any) -> Any:
    return [drop(ad.instantiate_zeros(cotangents[0]), Mask(*mask), False), None, None, None]


def _batch(args: Any, axes: Any, *, relu: bool, **params: Any) -> Any:
    return jax.vmap(lambda *one: _portable(*one, relu=relu), tuple(axes))(*args), [0]


_drop = define("dropout", lambda x, *mask, relu: [x], _portable, _on_cpu)
ad.primitive_jvps[_drop] = _jvp
ad.primitive_transposes[_drop] = _transpose
batching.primitive_batchers[_drop] = _batch
