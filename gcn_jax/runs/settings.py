"""The settings of a run: the Python argument, the flags and the saved record in one. This module loads no JAX."""

import difflib
import math
import numbers
import re
import typing
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from gcn_jax.errors import InputError, check_choice

# Half-open ranges, for the settings that have one.
_RANGES = {
    "seeds": (1, 2**31),
    "first_seed": (0, 2**31),
    "split": (0, math.inf),
    "hidden": (1, math.inf),
    "layers": (1, math.inf),
    "dropout": (0, 1),
    "input_dropout": (0, 1),
    "epochs": (1, 2**31),
    "learning_rate": (0, math.inf),
    "weight_decay": (0, math.inf),
    "patience": (1, 2**24),
}


@dataclass(frozen=True)
class Settings:
    """What is left as None comes from the recipe: the paper's on the paper's data, else a general one.

    Attributes:
        model: The model's name.
        seeds: How many runs, each from its own seed.
        first_seed: The seed of the first run; the others count on from it.
        split: Which of the data set's splits to use.
        metric: What is reported, and what stopping looks at. By default the data set's own.
        normalize_features: Divide each node's features by the sum of their magnitudes.
        hidden: The width of the hidden layers.
        layers: The number of layers.
        dropout: The dropout rate between layers.
        input_dropout: The dropout rate on the features. In the papers' recipes it follows `dropout`.
        bias: Whether the layers have biases.
        normalization: How degrees scale the edges (gcn).
        self_loops: Add a loop where there is none (fill) or everywhere (add), or keep or remove the graph's own.
        epochs: The most epochs to run.
        optimizer: The name of an optimiser in optax.
        learning_rate: The optimiser's step size.
        weight_decay: λ in the loss term λ/2 ‖W‖².
        decay_layers: The layers under that term: all, first, or numbers such as 0,2.
        stopping: plateau stops after `patience` epochs without a new low of the validation loss, and window when
            that loss, with its L2 term, passes its mean over as many epochs; both keep the last weights. The rest
            wait like plateau and restore the best weights. loss and metric watch that one figure. both and either
            wait while either figure improves; both keeps the weights when both do, either those of least loss.
        patience: See `stopping`.
        early_stopping: Without it every epoch runs; rules that restore the best weights still do.
    """

    model: str = "gcn"
    seeds: int = 1
    first_seed: int = 0
    split: int = 0
    metric: Literal["accuracy", "f1", "roc_auc"] | None = None
    normalize_features: bool | None = None

    hidden: int | None = None
    layers: int | None = None
    dropout: float | None = None
    input_dropout: float | None = None
    bias: bool | None = None
    normalization: Literal["symmetric", "random_walk", "sender", "none"] | None = None
    self_loops: Literal["fill", "add", "keep", "remove"] | None = None

    epochs: int | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    decay_layers: str | None = None
    stopping: Literal["plateau", "window", "loss", "metric", "both", "either"] | None = None
    patience: int | None = None
    early_stopping: bool = True

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            object.__setattr__(self, name, _checked(name, value))
        if self.decay_layers is not None and not re.fullmatch(r"all|first|\d+(,\d+)*", self.decay_layers):
            raise InputError(f"decay_layers is {self.decay_layers!r}; give all, first, or layer numbers such as 0,2.")

    def given(self) -> dict[str, Any]:
        """The settings that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def updated(self, **changes: Any) -> "Settings":
        for name in changes:
            check_name(name)
        return replace(self, **changes)


NAMES = tuple(field.name for field in fields(Settings))
MODEL_SETTINGS = NAMES[NAMES.index("hidden") : NAMES.index("epochs")]
"""The settings that go to the model's field of the same name."""


def check_name(name: str) -> None:
    if name not in NAMES:
        guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, NAMES, 1))
        raise InputError(f"There is no setting {name!r}.{guess} The settings are {', '.join(NAMES)}.")


def kind_of(name: str) -> Any:
    """A setting's type, without the None."""
    annotation = Settings.__annotations__[name]
    return (typing.get_args(annotation) or (annotation,))[0]


def _checked(name: str, value: Any) -> Any:
    kind = kind_of(name)
    if choices := typing.get_args(kind):
        check_choice(name, value, choices)
        return value
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise InputError(f"{name} is {value!r}; it must be of type {kind.__name__}.")
    value = kind(value)
    low, high = _RANGES.get(name, (None, None))
    if name in _RANGES and not low <= value < high:
        limit = "finite" if high == math.inf else f"below {high}"
        raise InputError(f"{name} is {value!r}; it must be at least {low} and {limit}.")
    return value
