"""Loads a package's public names on first use, so that `gcn-jax --help` does not wait for JAX."""

import importlib
import importlib.util
import sys
from typing import Any


def load_name(package: str, name: str) -> Any:
    """Returns a submodule of the package, or one of the names that the package's `api` module exports."""
    missing = AttributeError(f"module {package!r} has no attribute {name!r}")
    if not name.isidentifier() or (name.startswith("_") and name != "__all__"):
        raise missing
    if importlib.util.find_spec(f"{package}.{name}"):
        return importlib.import_module(f"{package}.{name}")
    api = importlib.import_module(f"{package}.api")
    if name not in ("__all__", *api.__all__):
        raise missing
    value = getattr(api, name)
    setattr(sys.modules[package], name, value)
    return value
