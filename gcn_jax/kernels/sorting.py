"""Sorts a list of entries into a pattern, on the host or inside `jit`."""

from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from gcn_jax.arrays import MAX_COUNT, Array, is_concrete, namespace
from gcn_jax.errors import InputError, check_choice
from gcn_jax.kernels import portable
from gcn_jax.kernels.primitive import define
from gcn_jax.kernels.rows import Implementation, Pattern, Rows


def make_pattern(
    senders: Array,
    receivers: Array,
    shape: tuple[int, int],
    *,
    mask: Array | None = None,
    valid: Array = True,
    implementation: Implementation = "auto",
) -> tuple[Pattern, Array]:
    """The pattern of the entries under `mask`, and the place in the given list of each stored entry.

    Concrete entries must be in range. Traced ones that are not, or a traced `valid` that is false, send every
    column out of range, where the primitives read NaN.
    """
    check_choice("implementation", implementation, get_args(Implementation))
    if max(len(senders), *shape) > MAX_COUNT:
        raise InputError(f"An operator holds at most {MAX_COUNT:,} entries, rows and columns; split the graph.")
    num_receivers, num_senders = shape
    xp = namespace(senders, receivers, mask, valid)
    senders, receivers = (xp.asarray(ends).astype(np.int32) for ends in (senders, receivers))
    if xp is jnp:
        mask = True if mask is None else mask
        in_range = (senders >= 0) & (senders < num_senders) & (receivers >= 0) & (receivers < num_receivers)
        valid = valid & jnp.all(in_range, where=jnp.broadcast_to(mask, in_range.shape))
        senders = jnp.where(mask, jnp.clip(senders, 0, num_senders - 1), num_senders)
        receivers = jnp.where(mask, jnp.clip(receivers, 0, num_receivers - 1), num_receivers)
    elif mask is not None:
        receivers = np.where(mask, receivers, num_receivers)

    order, offsets = _sort(receivers, num_receivers, implementation)
    if xp is np:  # Shapes are free on the host, so masked entries go.
        order = order[: offsets[-1]]
    senders, receivers = senders[order], receivers[order]
    stored_at, sender_offsets = _sort(senders, num_senders, implementation)
    by_receiver = Rows(offsets, receivers, xp.where(valid, senders, num_senders))
    by_sender = Rows(
        sender_offsets, senders[stored_at], xp.where(valid, receivers[stored_at], num_receivers), stored_at
    )
    return Pattern(by_receiver, by_sender, implementation), order


def _sort(keys: Array, count: int, implementation: Implementation) -> tuple[Array, Array]:
    if not is_concrete(keys):
        order, offsets = _traced_sort.bind(keys, count=count, implementation=implementation)
        return order, offsets
    # Turning one-entry columns into rows is SciPy's counting sort.
    starts = np.arange(len(keys) + 1, dtype=np.int32)
    rows = scipy.sparse.csc_array((np.ones(len(keys), bool), keys, starts), shape=(count + 1, len(keys))).tocsr()
    return rows.indices.astype(np.int32, copy=False), rows.indptr[:-1].astype(np.int32, copy=False)


def _sort_shapes(keys: Any, count: int) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(keys.shape, np.int32), jax.ShapeDtypeStruct((count + 1,), np.int32)]


def _sort_on_cpu(keys: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    from gcn_jax.kernels.cpu import bridge, loops

    order, starts = bridge.call(loops.counting_sort, [keys], _sort_shapes(keys, count + 1), threaded=False)
    return order, starts[:-1]


_traced_sort = define("counting_sort", _sort_shapes, portable.sort, _sort_on_cpu)
