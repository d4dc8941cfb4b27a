"""Graph convolutional networks in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gcn_jax.api import *  # noqa: F403

_SUBPACKAGES = ("datasets", "functional", "nn", "spectral")


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `gcn-jax --help` does not wait for JAX."""
    if name in _SUBPACKAGES:
        return importlib.import_module(f"gcn_jax.{name}")
    if name.startswith("_") and name != "__all__":
        raise AttributeError(f"module 'gcn_jax' has no attribute {name!r}")
    api = importlib.import_module("gcn_jax.api")
    if name not in ("__all__", *api.__all__):
        raise AttributeError(f"module 'gcn_jax' has no attribute {name!r}")
    globals()[name] = getattr(api, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __getattr__("__all__")
