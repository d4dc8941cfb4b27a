"""Dropout's primitive. As plain operations, XLA's CPU compiler stores the hash's steps, at thrice the cost."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching

from gcn_jax.kernels.portable import mix
from gcn_jax.kernels.primitive import define

SMALLEST_KERNEL = 2**16  # Elements; XLA does well on fewer.


def drop(x: jax.Array, ids: jax.Array, words: jax.Array, scale: jax.Array, relu: bool) -> jax.Array:
    """x (rows, width) times `scale` (1,) where the hash of an element's id under `words[:2]` reaches `words[2]`."""
    return _drop.bind(x, ids, words, scale, relu=relu, implementation="auto")[0]


def _portable(x: jax.Array, ids: jax.Array, words: jax.Array, scale: jax.Array, relu: bool) -> list[jax.Array]:
    elements = ids[:, None] * np.uint32(x.shape[1]) + jnp.arange(x.shape[1], dtype=jnp.uint32)
    keep = mix(elements, (words[0], words[1])) >= words[2]
    return [jnp.where(keep, (jnp.maximum(x, 0) if relu else x) * scale[0], 0)]


def _on_cpu(x: jax.Array, ids: jax.Array, words: jax.Array, scale: jax.Array, relu: bool) -> Any:
    from gcn_jax.kernels.cpu import bridge, loops, walk

    if x.size < SMALLEST_KERNEL or x.shape[1] < 8 or x.dtype not in (jnp.float32, jnp.float64):
        return _portable(x, ids, words, scale, relu)
    threaded = x.size * x.dtype.itemsize > walk.THREADED_BYTES / 4
    return bridge.call(loops.dropout, [x, ids, words, scale], [x], threaded=threaded, aliases={0: 0}, relu=relu)


def _jvp(args: Any, tangents: Any, *, relu: bool, **params: Any) -> Any:
    """In x alone. After ReLU the result tells what was kept, so neither x nor the mask has to be."""
    x, ids, words, scale = args
    out, tangent = drop(x, ids, words, scale, relu), ad.instantiate_zeros(tangents[0])
    return [out], [tangent * jnp.where(out > 0, scale[0], 0) if relu else drop(tangent, ids, words, scale, False)]


def _transpose(cotangents: Any, x: Any, ids: jax.Array, words: jax.Array, scale: jax.Array, **params: Any) -> Any:
    return [drop(ad.instantiate_zeros(cotangents[0]), ids, words, scale, False), None, None, None]


def _batch(args: Any, axes: Any, *, relu: bool, **params: Any) -> Any:
    return jax.vmap(functools.partial(_portable, relu=relu), tuple(axes))(*args), [0]


_drop = define("dropout", lambda x, *rest, relu: [x], _portable, _on_cpu)
ad.primitive_jvps[_drop] = _jvp
ad.primitive_transposes[_drop] = _transpose
batching.primitive_batchers[_drop] = _batch
