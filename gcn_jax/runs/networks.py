"""From settings to the module that is trained: a model of nodes, and any head that the task puts on it."""

from dataclasses import dataclass
from typing import Any

from flax import linen

from gcn_jax.nn.predictor import Predictor
from gcn_jax.runs.own_models import fields_of
from gcn_jax.runs.settings import Settings

GRAPH_WIDTH = 64  # Of a model's rows before the readout, if it has no `hidden`.


@dataclass(frozen=True)
class Head:
    """Called on a model, it gives the `Predictor` with these fields."""

    classes: int
    readout: Any
    rescaled: bool
    probed: bool

    def __call__(self, body: linen.Module) -> linen.Module:
        return Predictor(body, **vars(self))


def head_for(settings: Settings, classes: int) -> Head | None:
    head = Head(classes, settings.readout, settings.task == "regression", settings.task == "unsupervised")
    return head if head.readout or head.rescaled or head.probed else None


def build_model(model: Any, settings: Settings, classes: int, fields: dict[str, Any]) -> linen.Module:
    """From a class, the settings that it has fields for, and its other `fields`; a finished module stays as it is."""
    if not isinstance(model, type):
        return model
    width = (
        (settings.hidden or GRAPH_WIDTH) * (settings.heads or 1) if settings.readout else settings.embedding or classes
    )
    taken = settings.given().keys() & fields_of(model).keys()
    return model(
        classes=width,
        **fields,
        **{name: None if (value := getattr(settings, name)) == "none" else value for name in taken},
    )


def with_head(body: linen.Module, settings: Settings, classes: int) -> linen.Module:
    head = head_for(settings, classes)
    return head(body) if head else body
