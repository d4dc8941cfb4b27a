"""Sorts a list of entries into a pattern, on the host or inside `jit`."""

from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import MAX_COUNT, Array, is_symbolic, namespace
from gcn_jax.errors import InputError, check_choice
from gcn_jax.kernels import portable
from gcn_jax.kernels.primitive import define, kernels_load
from gcn_jax.kernels.rows import Implementation, Pattern, Rows

SMALLEST_KERNEL = 2**15  # NumPy sorts fewer keys in less time than it takes to compile the kernel.


def make_pattern(
    senders: Array,
    receivers: Array,
    shape: tuple[int, int],
    *,
    ids: Array | None = None,
    mask: Array | None = None,
    valid: Array = True,
    implementation: Implementation = "auto",
) -> tuple[Pattern, Array]:
    """The pattern of the entries under `mask`, and each stored entry's id, by default its place in the given list.

    Concrete entries must be in range. Traced ones that are not, or a traced `valid` that is false, send every
    column out of range, where the primitives read NaN.
    """
    check_choice("implementation", implementation, get_args(Implementation))
    sizes = senders.shape[0], *shape
    if not is_symbolic(*sizes) and max(sizes) > MAX_COUNT:
        raise InputError(f"An operator holds at most {MAX_COUNT:,} entries, rows and columns; split the graph.")
    num_receivers, num_senders = shape
    xp = namespace(senders, receivers, ids, mask, valid)
    senders, receivers = xp.asarray(senders, np.int32), xp.asarray(receivers, np.int32)
    if xp is jnp:
        mask = True if mask is None else mask
        in_range = (senders >= 0) & (senders < num_senders) & (receivers >= 0) & (receivers < num_receivers)
        valid = valid & jnp.all(in_range, where=jnp.broadcast_to(mask, in_range.shape))
        senders = jnp.where(mask, jnp.clip(senders, 0, num_senders - 1), num_senders)
        receivers = jnp.where(mask, jnp.clip(receivers, 0, num_receivers - 1), num_receivers)
    elif mask is not None:
        receivers = np.where(mask, receivers, num_receivers)

    places = xp.arange(senders.shape[0], dtype=np.int32)
    ids = places if ids is None else xp.asarray(ids, np.int32)
    offsets, *entries = sort_by(receivers, senders, ids, num_receivers, implementation)
    # Shapes are free on the host, so masked entries go.
    receivers, senders, ids, places = (array[: offsets[-1]] if xp is np else array for array in (*entries, places))
    sender_offsets, rows, columns, stored_at = sort_by(senders, receivers, places, num_senders, implementation)
    if xp is jnp:
        senders, columns = jnp.where(valid, senders, num_senders), jnp.where(valid, columns, num_receivers)
    by_sender = Rows(sender_offsets, rows, columns, stored_at)
    return Pattern(Rows(offsets, receivers, senders), by_sender, implementation), ids


def sort_by(keys: Array, first: Array, second: Array, count: int, implementation: Implementation = "auto") -> list[Any]:
    """Where each key in [0, count] starts, and then the three int32 arrays in the keys' stable order."""
    if not isinstance(keys, np.ndarray):
        return _traced_sort.bind(keys, first, second, count=count, implementation=implementation)
    if len(keys) >= SMALLEST_KERNEL and kernels_load("cpu"):
        return _on_cpu(keys, first, second, count)
    order = np.argsort(keys.astype(np.min_scalar_type(count)), stable=True)  # A radix sort, up to 16 bits.
    offsets = np.zeros(count + 1, np.int32)
    np.bincount(keys, minlength=count)[:count].cumsum(out=offsets[1:])
    return [offsets, *(array.take(order) for array in (keys, first, second))]


def _on_cpu(keys: Any, first: Any, second: Any, count: int) -> list[Any]:
    from gcn_jax.kernels.cpu import sorting

    return sorting.run(keys, first, second, count)


_traced_sort = define(
    "counting_sort",
    lambda *arrays, count: [jax.ShapeDtypeStruct((count + 1,), np.int32), *arrays],
    portable.sort,
    _on_cpu,
)
