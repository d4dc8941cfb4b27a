"""Graph convolutional networks in JAX."""

from typing import TYPE_CHECKING, Any

from gcn_jax.lazy import load_name

if TYPE_CHECKING:
    from gcn_jax.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    return load_name(__name__, name)


def __dir__() -> list[str]:
    return load_name(__name__, "__all__")
