"""Turns what a user passes as `model` into a Linen module or its class, and checks that training can use it."""

import dataclasses
import functools
import inspect
from typing import Any

from flax import linen

from gcn_jax.errors import InputError, check_choice
from gcn_jax.nn.gcn import with_rule
from gcn_jax.runs.recipes import MODELS
from gcn_jax.runs.settings import MODEL_SETTINGS, NAMES

PLAIN = bool | int | float | str | None
"""What a checkpoint can record of a field."""


def as_model(model: Any) -> Any:
    """From a name, a module, its class, or a propagation rule."""
    if isinstance(model, functools.partial) and isinstance(model.func, type):
        raise InputError(
            "Pass the model's class, with its fields as further arguments, or a finished module; not a partial."
        )
    if not isinstance(model, linen.Module) and not (isinstance(model, type) and issubclass(model, linen.Module)):
        if callable(model) and not isinstance(model, type):
            return with_rule(model)
        check_choice("model", model, MODELS)
        return MODELS[model]
    kind: Any = model if isinstance(model, type) else type(model)
    try:
        inspect.signature(kind.__call__).bind("self", "operator", "x", train=True)
    except TypeError:
        raise InputError(
            f"{kind.__name__} must be callable as model(operator, x, train=...). To make a model of a layer, call it "
            "in the convolve method of a subclass of nn.Stack."
        ) from None
    if kind is model and "classes" not in (field.name for field in dataclasses.fields(kind)):
        raise InputError(f"{kind.__name__} needs a field `classes` for its output width; or pass a finished module.")
    return model


def fields_of(model: Any) -> dict[str, Any]:
    """The settings that a model's class takes, with its defaults. A module that is already built takes none."""
    if not isinstance(model, type):
        return {}
    taken = set(MODEL_SETTINGS) - set(getattr(model, "idle", ()))
    if not getattr(model, "one_hop", True):  # Filters of many hops would never mix the two directions.
        taken.remove("both_directions")
    return {field.name: field.default for field in dataclasses.fields(model) if field.name in taken}


def other_fields(model: Any) -> dict[str, Any]:
    """The fields of a model's class that are no settings, with their defaults. They too can be set and varied."""
    fields = dataclasses.fields(model) if isinstance(model, type) and issubclass(model, linen.Module) else ()
    return {one.name: one.default for one in fields if one.name not in (*NAMES, "classes", "parent", "name")}


def checked_fields(model: Any, changes: dict[str, Any]) -> dict[str, Any]:
    """Those of the changes that are `other_fields`."""
    given = {name: value for name, value in changes.items() if name in other_fields(model)}
    for name, value in given.items():
        if not isinstance(value, PLAIN):
            raise InputError(f"{name} is {value!r}; give a number, a bool or text, or set it in a subclass.")
    for name in (name for name, default in other_fields(model).items() if default is dataclasses.MISSING):
        if name not in given and model.__dataclass_fields__[name].default_factory is dataclasses.MISSING:
            raise InputError(f"{model.__name__} needs a value for its field {name}; pass {name}=... beside model=.")
    return {name: float(value) if isinstance(value, float) else value for name, value in given.items()}


def own_defaults(model: Any) -> dict[str, Any]:
    """The defaults that the user's own classes declare, which a recipe does not override."""
    bases = model.__mro__ if isinstance(model, type) else ()
    declared = {
        name for base in bases if not base.__module__.startswith("gcn_jax.") for name in inspect.get_annotations(base)
    }
    return {
        name: default
        for name, default in fields_of(model).items()
        if name in declared and default is not dataclasses.MISSING
    }
