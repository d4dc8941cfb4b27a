"""The models that go by name."""

from gcn_jax import nn
from gcn_jax.nn.model import Model, traits_of

_EXPORTED = [getattr(nn, name) for name in nn.__all__]
_NAMED = {traits_of(kind).name: kind for kind in _EXPORTED if isinstance(kind, type)}
MODELS: dict[str, type[Model]] = {name: _NAMED[name] for name in sorted(filter(None, _NAMED))}


def is_named(kind: type) -> bool:
    """Whether this very class is one of the library's, whose promises its tests hold it to."""
    return kind in MODELS.values()


def family_of(kind: type) -> str | None:
    """Returns the name of the model that the class is, or derives from."""
    return next((traits_of(base).name for base in kind.__mro__ if is_named(base)), None)
