"""A learner's state as plain arrays, which a compiled loop can carry and a checkpoint can hold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array
from gcn_jax.errors import InputError
from gcn_jax.trees import Static, is_array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _RandomKey:
    data: Array
    implementation: Any = field(metadata={"static": True})


def pack(state: Any) -> Any:
    """Turns random keys into integers, and sets aside the leaves that are no arrays."""

    def packed(leaf: Any) -> Any:
        if not is_array(leaf):
            return Static(leaf)
        if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return _RandomKey(jax.random.key_data(leaf), jax.random.key_impl(leaf))
        return leaf

    return jax.tree.map(packed, state)


def unpack(state: Any) -> Any:
    """Undoes `pack`."""

    def unpacked(node: Any) -> Any:
        if isinstance(node, _RandomKey):
            return jax.random.wrap_key_data(node.data, impl=node.implementation)
        return node.value if isinstance(node, Static) else node

    return jax.tree.map(unpacked, state, is_leaf=_is_packed)


def arrays_by_place(state: Any) -> dict[str, Array]:
    """Returns the state's arrays, each under its place among all the leaves."""
    leaves = jax.tree.leaves(pack(state), is_leaf=_is_packed)
    return {str(place): jax.tree.leaves(leaf)[0] for place, leaf in enumerate(leaves) if not isinstance(leaf, Static)}


def with_arrays(state: Any, arrays: dict[str, Array]) -> Any:
    """Returns a state of this structure that holds what `arrays_by_place` returned for another."""
    leaves, layout = jax.tree.flatten(pack(state), is_leaf=_is_packed)
    needed = {str(place) for place, leaf in enumerate(leaves) if not isinstance(leaf, Static)}
    if not needed <= arrays.keys() <= set(map(str, range(len(leaves)))):
        raise InputError("The saved state does not have the structure of this learner's; pass the one that trained.")
    for place, array in arrays.items():
        old = leaves[int(place)]
        leaves[int(place)] = _RandomKey(array, old.implementation) if isinstance(old, _RandomKey) else array
    return unpack(jax.tree.unflatten(layout, leaves))


def settled(state: Any, step: Callable[[Any], Any]) -> Any:
    """Returns the state in the form that `step` leaves unchanged, as a compiled loop needs.

    A Python number that the step changes becomes an array, and an array gets the type that the step gives it.
    """
    while True:
        after = jax.eval_shape(lambda packed: pack(step(unpack(packed))), pack(state))
        leaves, layout = jax.tree.flatten_with_path(pack(state), is_leaf=_is_packed)
        new_leaves, new_layout = jax.tree.flatten(after, is_leaf=_is_packed)
        if layout != new_layout:  # type: ignore[operator]
            raise InputError(
                f"A step must return a state of the structure that it got, {layout}, and not {new_layout}."
            )
        mended = [_like(path, old, new) for (path, old), new in zip(leaves, new_leaves, strict=True)]
        if all(new is old for (_, old), new in zip(leaves, mended, strict=True)):
            return state
        state = unpack(jax.tree.unflatten(layout, mended))


def _like(path: Any, old: Any, new: Any) -> Any:
    if isinstance(old, _RandomKey) and isinstance(new, _RandomKey):
        return old
    if isinstance(old, Static) and old == new:
        return old
    if isinstance(old, Static) and isinstance(old.value, int | float):
        return jnp.asarray(old.value)
    if _is_packed(old) or _is_packed(new) or old.shape != new.shape:
        raise InputError(
            f"A step changes the kind or the shape of state{jax.tree_util.keystr(path)}. It may only replace an array "
            "by another array of the same shape."
        )
    wider = jnp.promote_types(old.dtype, new.dtype)
    if wider != new.dtype:
        raise InputError(f"A step turns state{jax.tree_util.keystr(path)} from {old.dtype} into {new.dtype}.")
    return old if old.dtype == new.dtype else jnp.asarray(old, new.dtype)


def _is_packed(node: Any) -> bool:
    return isinstance(node, Static | _RandomKey)
