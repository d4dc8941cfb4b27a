"""Which of a model's parameters get which weight decay."""

from typing import Any

import jax
from flax import traverse_util

from gcn_jax.arrays import Array
from gcn_jax.errors import InputError

Path = tuple[str, ...]


def decay_rates(params: Any, layers: str, first_layer: tuple[Path, ...] | None, rate: Array, other_rate: Array) -> Any:
    """Returns a tree like `params` with `rate` for the chosen layers and `other_rate` for the rest.

    `first_layer` is None for our own models, whose first layer is the one whose names end in _0.
    """
    if layers == "all":
        chosen: list[Path] = [()]
    elif layers == "first" and first_layer is not None:
        chosen = list(first_layer)
    else:
        chosen = [
            (name,) for item in ("0" if layers == "first" else layers).split(",") for name in _named(params, item)
        ]

    def rate_of(keys: Any, _: Any) -> Array:
        path = tuple(getattr(key, "key", None) for key in keys)
        return rate if any(path[: len(prefix)] == prefix for prefix in chosen) else other_rate

    return jax.tree.map_with_path(rate_of, params)


def first_layer_of(variables: Any) -> tuple[Path, ...]:
    """Takes a new model's variables, in the order in which it made them.

    A `Stack` says what its first layer made. Of any other model, it is the module that owns the first parameter.
    """
    sown = variables.get("intermediates", {}).get("first_layer")
    if sown:
        return tuple((name,) for name in sown[0].value)
    first = next(iter(traverse_util.flatten_dict(variables.get("params", {}))), ())
    return (first[:-1] or first,)


def _named(params: Any, item: str) -> list[str]:
    names = [name for name in params if name == item or (item.isdecimal() and name.endswith(f"_{item}"))]
    if not names:
        raise InputError(
            f"decay_layers is {item!r}, but the model's layers are {', '.join(params)}. Give some of these names, the "
            "numbers that end them, first or all."
        )
    return names
