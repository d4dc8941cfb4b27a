"""What a model declares to the trainer: its hyperparameters, its traits, and how it prepares a graph."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from flax import linen
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.operators.adjacency import operator_with_features


@dataclass(frozen=True)
class Declaration:
    """How one field of a model may be used.

    Attributes:
        is_setting: Whether the field is one of `Settings`, and so has a flag and a value in the recipes.
        traced: Whether it may arrive as a traced number, so that runs which differ in it share a compilation.
        static_at_zero: Whether a value of 0 stays a Python number, because the model then skips a costly step.
    """

    is_setting: bool = False
    traced: bool = False
    static_at_zero: bool = False
    low: float = -math.inf
    high: float = math.inf

    def check(self, name: str, value: Any) -> None:
        is_numeric = self.traced or math.isfinite(self.low) or math.isfinite(self.high)
        if not is_numeric or value is None:
            return
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            raise InputError(f"{name} is {value!r}; it must be a number from {self.low} to {self.high}.")


def hyperparameter(
    default: Any = dataclasses.MISSING, *, low: float = -math.inf, high: float = math.inf, traced: bool = False
) -> Any:
    """Declares a field of your own model, with its range.

    Any field can be set and varied without this declaration, at the cost of one compilation for each value.

    Args:
        default: The value that the field has unless another is given.
        low: The least value that `train` and `ablate` accept.
        high: The greatest such value.
        traced: Lets the rows of an ablation share one compiled program. The model must then use the field only in
            arithmetic, as it would use an argument of a function under `jax.jit`.

    >>> class Mixed(linen.Module):
    ...     mix: float = hyperparameter(0.5, low=0, high=1, traced=True)
    >>> Mixed().mix
    0.5
    """
    return dataclasses.field(default=default, metadata={Declaration: Declaration(traced=traced, low=low, high=high)})


def setting(default: Any, *, traced: bool = False, static_at_zero: bool = False, kw_only: bool = False) -> Any:
    """Declares a field that takes its value from the field of `Settings` with the same name."""
    declared = Declaration(is_setting=True, traced=traced, static_at_zero=static_at_zero)
    return dataclasses.field(default=default, kw_only=kw_only, metadata={Declaration: declared})


def declaration_of(kind: type, name: str) -> Declaration:
    """A subclass that only gives a field another default keeps its base's declaration."""
    for base in kind.__mro__:
        field = vars(base).get("__dataclass_fields__", {}).get(name)
        if field and Declaration in field.metadata:
            return field.metadata[Declaration]
    return Declaration()


def setting_of(module: Any, name: str, default: Any = None) -> Any:
    """Returns the module's value of a setting. A field that merely has the same name does not count."""
    return getattr(module, name) if declaration_of(type(module), name).is_setting else default


@dataclass(frozen=True)
class Traits:
    """What the trainer has to know about one of the library's models.

    Attributes:
        name: What `--model` calls it. A subclass does not inherit the name.
        reads_edge_features: Whether it is given a matrix in `graph.edges`. A subclass is always given one.
        unused: The settings among its fields that have no effect on it.
        tasks: The only values of the setting `task` that it can serve; by default all.
        has_own_loss: Whether it sows a term into "losses".
        one_graph: Whether its weights make sense only on the graph that they were trained on.
    """

    name: str | None = None
    reads_edge_features: bool = False
    unused: tuple[str, ...] = ()
    tasks: tuple[str, ...] | None = None
    has_own_loss: bool = False
    one_graph: bool = False


class Model(linen.Module):
    """The base of the models that take settings. A model is called as `model(prepare(graph), x, train=...)`."""

    traits: ClassVar[Traits] = Traits(reads_edge_features=True)

    @property
    def depends_on_node_order(self) -> bool:
        """Whether the nodes' numbers affect the outputs, as when they break ties between neighbours."""
        return False

    @linen.nowrap
    def prepare(self, graph: GraphsTuple) -> Any:
        """Returns what the model is called with in place of the graph, which may be any pytree."""
        return operator_with_features(visible_graph(self, graph))

    @linen.nowrap
    def ineffective_settings(self) -> dict[str, str]:
        """Returns the settings that the other fields leave without effect, each with the reason."""
        return {}


def traits_of(kind: type) -> Traits:
    """Returns the traits that hold for this very class."""
    if not issubclass(kind, Model):
        return Model.traits
    inherited = next(traits for base in kind.__mro__ if isinstance(traits := vars(base).get("traits"), Traits))
    if vars(kind).get("traits") is inherited:
        return inherited
    return dataclasses.replace(inherited, name=None, reads_edge_features=True)


def reads_edge_features(module: Any) -> bool:
    return traits_of(type(module)).reads_edge_features or bool(setting_of(module, "use_edge_features"))


def memo_key(model: Model) -> Any:
    """Returns what stands for `model.prepare`, or False for a user's code, which may read anything."""
    traits = traits_of(type(model))
    if traits.name is None or model.depends_on_node_order:
        return False
    values = [getattr(model, field.name) for field in dataclasses.fields(model) if field.name not in ("parent", "name")]
    return all(isinstance(value, int | float | str | None) for value in values) and (type(model), *values)


def visible_graph(module: Any, graph: GraphsTuple) -> GraphsTuple:
    """A model that reads no edge features takes a single column of them as weights, and is not shown a wider matrix."""
    if np.ndim(graph.edges) != 2 or reads_edge_features(module):
        return graph
    edges: Any = graph.edges
    return graph._replace(edges=edges[:, 0] if edges.shape[1] == 1 else None)
