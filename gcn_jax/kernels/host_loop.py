"""Compiles a loop over NumPy arrays with Numba, which is slow to import."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba


def host_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba raises where its cache cannot be written or is damaged, which must cost only a compilation."""
    forms = [numba.njit(function, nogil=True)]
    with contextlib.suppress(RuntimeError):
        forms.append(numba.njit(function, nogil=True, cache=True))

    def call(*arguments: Any) -> Any:
        if len(forms) > 1:
            with contextlib.suppress(Exception):  # A damaged pickle can raise anything, and does so before the loop.
                return forms[-1](*arguments)
            del forms[1:]
        return forms[0](*arguments)

    return call
