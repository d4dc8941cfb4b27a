"""Lets pytrees that hold text, functions or Python numbers pass through `jax.jit`."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Static:
    """A value that JAX passes along untraced. Anything but a number or text is compared by identity."""

    value: Any

    @property
    def _identity(self) -> Any:
        return (type(self.value), self.value) if isinstance(self.value, int | float | str) else id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def freeze(tree: Any) -> Any:
    """Wraps every leaf that is no array in `Static`."""
    return jax.tree.map(lambda leaf: leaf if is_array(leaf) else Static(leaf), tree)


def thaw(tree: Any) -> Any:
    """Undoes `freeze`."""

    def is_static(node: Any) -> bool:
        return isinstance(node, Static)

    return jax.tree.map(lambda node: node.value if is_static(node) else node, tree, is_leaf=is_static)
