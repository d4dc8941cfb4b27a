"""Turns what a user passes as `model` or `learner` into a description of how to build it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field
from typing import Any

import jax
from flax import linen

from gcn_jax.errors import InputError, check_choice, name_of
from gcn_jax.nn.catalog import MODELS, family_of, is_named
from gcn_jax.nn.gcn import RuleGCN
from gcn_jax.nn.model import Model, Traits, declaration_of, traits_of
from gcn_jax.nn.nnx import NNXModel, is_nnx_class
from gcn_jax.nn.stack import Stack
from gcn_jax.training.learner import Learner
from gcn_jax.trees import is_array

ACCEPTED = (
    "Give the name of a model, a Linen module or its class, an NNX class that is built as Mine(features, classes, "
    "rngs), or a function from a graph to an operator. Train anything else, such as an Equinox module, through "
    "learner=gj.training.Learner(init, step, apply)."
)
OWN_CODE = Model.traits


@dataclass(frozen=True)
class Blueprint:
    """How to build a model or a learner.

    Attributes:
        name: What results call it.
        make: Builds it from its output width and the values of its settings and fields.
        settings: The settings that it takes, with its defaults.
        fields: Its other arguments, with their defaults. These never pass through `Settings`.
        own_defaults: The settings whose default the user's own class declares, which a recipe does not override.
        kind: Its Linen class, for a model that is built from a class.
        traits: What it declares to the trainer.
        family: The named model that it is, or that it derives from.
        is_model: False for a learner.
        is_paper_model: Whether its layers are those of a named model.
        is_built_in: Whether its name alone says what it computes.
    """

    name: str
    make: Callable[[int, dict[str, Any]], Any]
    settings: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    own_defaults: dict[str, Any] = field(default_factory=dict)
    kind: type | None = None
    traits: Traits = OWN_CODE
    family: str | None = None
    is_model: bool = True
    is_paper_model: bool = False
    is_built_in: bool = False

    def build(self, width: int, settings: dict[str, Any], fields: dict[str, Any]) -> Any:
        for name, default in self.fields.items():
            if default is MISSING and name not in fields:
                raise InputError(f"{self.name} needs a value for its field {name}; pass {name}=... beside it.")
        if self.kind is not None:
            for name, value in fields.items():
                declaration_of(self.kind, name).check(name, value)
        # Settings spell "no normalisation" as text, because there None means the recipe's choice.
        taken = {
            name: None if settings[name] == "none" else settings[name] for name in self.settings if name in settings
        }
        return self.make(width, taken | fields)


def model_blueprint(model: Any) -> Blueprint:
    if isinstance(model, str):
        check_choice("model", model, MODELS)
        return _of_name(model)
    if isinstance(model, type) and issubclass(model, linen.Module):
        return _of_linen_class(model)
    if isinstance(model, linen.Module):
        return _of_linen_module(model)
    if is_nnx_class(model):
        return _of_nnx_class(model)
    if is_nnx_class(type(model)):
        raise InputError("Pass the NNX class and not an instance, so that each seed can draw weights of its own.")
    if isinstance(model, functools.partial) and isinstance(model.func, type):
        raise InputError(
            "Pass the model's class, with its fields as further arguments, or a finished module; not a partial."
        )
    if callable(model) and not isinstance(model, type) and _is_callable_with(model, "graph") and not _has_arrays(model):
        return _of_rule(model)
    raise InputError(f"The model {name_of(model)} is of a kind that cannot be trained. {ACCEPTED}")


def learner_blueprint(learner: Any) -> Blueprint:
    """Takes a `Learner`, or a function that returns one, whose arguments can then be set and varied."""
    if isinstance(learner, Learner):
        return Blueprint("Learner", lambda width, values: learner, is_model=False)
    if not callable(learner):
        raise InputError(f"learner is {name_of(learner)}; give a gj.training.Learner, or a function that returns one.")

    def make(width: int, values: dict[str, Any]) -> Learner:
        made = learner(**values)
        if not isinstance(made, Learner):
            raise InputError(f"{name_of(learner)} must return a gj.training.Learner, not {type(made).__name__}.")
        return made

    return Blueprint(name_of(learner), make, fields=_keywords(learner), is_model=False)


@functools.cache
def model_settings() -> frozenset[str]:
    """Returns the settings that some named model takes."""
    return frozenset(name for model in MODELS for name in _of_name(model).settings)


@functools.cache
def _of_name(name: str) -> Blueprint:
    return dataclasses.replace(_of_linen_class(MODELS[name]), name=name)


def _of_linen_class(kind: Any) -> Blueprint:
    _check_call(kind)
    defaults = {one.name: _default(one) for one in dataclasses.fields(kind) if one.init}
    if "classes" not in defaults:
        raise InputError(f"{kind.__name__} needs a field `classes` for its output width; or pass a finished module.")
    declared = {name for name in defaults if declaration_of(kind, name).is_setting}
    unused = set(traits_of(kind).unused)
    if issubclass(kind, Stack) and not kind.one_hop:  # Filters of many hops would never mix the two directions.
        unused.add("both_directions")
    settings = {name: default for name, default in defaults.items() if name in declared - unused}
    ours = {base for named in (*MODELS.values(), RuleGCN) for base in named.__mro__}
    redeclared = {name for base in kind.__mro__ if base not in ours for name in inspect.get_annotations(base)}
    return Blueprint(
        name=kind.__name__,
        make=lambda width, values: kind(classes=width, **values),
        settings=settings,
        fields={name: one for name, one in defaults.items() if name not in (*declared, "classes", "parent", "name")},
        own_defaults={name: one for name, one in settings.items() if name in redeclared and one is not MISSING},
        kind=kind,
        traits=traits_of(kind),
        family=family_of(kind),
        is_paper_model=is_named(kind),
        is_built_in=is_named(kind),
    )


def _of_linen_module(module: linen.Module) -> Blueprint:
    kind = type(module)
    _check_call(kind)
    return Blueprint(
        name_of(module),
        lambda width, values: module,
        traits=traits_of(kind),
        family=family_of(kind),
        is_paper_model=is_named(kind),
    )


def _of_nnx_class(kind: type) -> Blueprint:
    names = list(inspect.signature(kind.__init__).parameters)[1:]  # type: ignore[misc]
    if len(names) < 3 or not _is_callable_with(kind.__call__, "self", "operator", "x", partly=True):
        raise InputError(
            f"{kind.__name__} must be built as {kind.__name__}(features, classes, rngs, ...), and called as "
            "model(operator, x)."
        )
    given = {*names[:2], "rngs" if "rngs" in names else names[2], "self"}
    fields = {name: default for name, default in _keywords(kind.__init__).items() if name not in given}  # type: ignore[misc]
    return Blueprint(kind.__name__, lambda width, values: NNXModel(kind, width, tuple(values.items())), fields=fields)


def _of_rule(rule: Callable[..., Any]) -> Blueprint:
    return dataclasses.replace(
        _of_linen_class(RuleGCN),
        name=name_of(rule),
        make=lambda width, values: RuleGCN(classes=width, rule=rule, **values),
        fields={},
        is_paper_model=True,
    )


def _check_call(kind: Any) -> None:
    if not _is_callable_with(kind.__call__, "self", "operator", "x", train=True):
        raise InputError(
            f"{kind.__name__} must be callable as model(operator, x, train=...). To make a model of a layer, call it "
            "in the convolve method of a subclass of nn.Stack."
        )


def _is_callable_with(function: Any, *arguments: Any, partly: bool = False, **keywords: Any) -> bool:
    try:
        signature = inspect.signature(function)
        (signature.bind_partial if partly else signature.bind)(*arguments, **keywords)
    except (TypeError, ValueError):
        return False
    return True


def _has_arrays(value: Any) -> bool:
    """A callable pytree of arrays is another library's model, and no propagation rule."""
    return any(map(is_array, jax.tree.leaves(value)))


def _keywords(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    return {one.name: MISSING if one.default is one.empty else one.default for one in named}


def _default(one: dataclasses.Field) -> Any:
    return one.default if one.default_factory is MISSING else one.default_factory()
