"""Digests of what a traced program computes, with its constants. Names and source code have no part in them."""

import functools
import hashlib
import re
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np
import optax
from jax.extend import core

from gcn_jax.trees import is_array

_LABELS = ("name", "debug_info")  # Parameters of a primitive that only name it.


def of_program(program: Any) -> str | None:
    """Returns a jaxpr's digest, or None if it calls Python code on the host, which cannot be seen into."""
    digest = _Digest()
    digest.add(program)
    return None if digest.is_opaque else digest.text()


def of_arrays(tree: Any) -> str:
    digest = _Digest()
    digest.add(jax.tree.leaves(tree))
    return digest.text()


@functools.cache
def of_libraries() -> str:
    """Returns a digest that changes when this package is edited or upgraded, or one of those that it traces through."""
    digest = _Digest()
    digest.add([jax.__version__, flax.__version__, optax.__version__])
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.add(np.fromfile(path, np.uint8))
    return digest.text()


class _Digest:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[str, Any]] = {}
        self.is_opaque = False

    def text(self) -> str:
        return self._hash.hexdigest()[:32]

    def add(self, value: Any) -> None:
        if isinstance(value, core.ClosedJaxpr):
            self._add_once(value.jaxpr, self._add_jaxpr)
            self.add(list(value.consts))
        elif isinstance(value, core.Jaxpr):
            self._add_once(value, self._add_jaxpr)
        elif isinstance(value, tuple | list):
            self._write(f"[{len(value)}")
            for item in value:
                self.add(item)
        elif isinstance(value, dict):
            self.add(sorted(value.items()))
        elif is_array(value) or (hasattr(value, "__array__") and not isinstance(value, type)):
            self._add_once(value, self._add_array)
        elif callable(value) and not isinstance(value, type):
            self._write("function")  # A rule for derivatives, whose result is in the program if it is used.
        else:
            self._write(re.sub(r"0x[0-9a-f]{6,}", "", repr(value)))

    def _add_once(self, value: Any, add: Any) -> None:
        """Each distinct object is read once, and afterwards stands for its own digest."""
        if id(value) not in self._seen:
            outer = self._hash
            self._hash = hashlib.sha256()
            add(value)
            self._seen[id(value)] = self._hash.hexdigest(), value
            self._hash = outer
        self._write(self._seen[id(value)][0])

    def _add_array(self, value: Any) -> None:
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        array = np.asarray(value)
        self._write(f"{array.dtype}{array.shape}")
        self._hash.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _add_jaxpr(self, jaxpr: core.Jaxpr) -> None:
        numbers: dict[Any, int] = {}

        def add_variables(variables: Any) -> None:
            self._write(f"({len(variables)}")
            for variable in variables:
                self._write(str(variable.aval))
                if isinstance(variable, core.Literal):
                    self.add(variable.val)
                else:
                    self._write(str(numbers.setdefault(variable, len(numbers))))

        add_variables([*jaxpr.constvars, *jaxpr.invars])
        for equation in jaxpr.eqns:
            self.is_opaque |= "callback" in equation.params
            self._write(equation.primitive.name)
            self.add({name: value for name, value in equation.params.items() if name not in _LABELS})
            add_variables(equation.invars)
            add_variables(equation.outvars)
        add_variables(jaxpr.outvars)

    def _write(self, text: str) -> None:
        self._hash.update(text.encode() + b"\0")
