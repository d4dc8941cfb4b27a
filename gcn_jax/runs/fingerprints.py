"""Short digests that tell whether an ablation's data, and a user's own code, are still the same."""

import dataclasses
import functools
import hashlib
import inspect
import re
from typing import Any

import jax
import numpy as np
import scipy.sparse
from flax import linen

from gcn_jax.datasets import Dataset, Signals


def of_data(data: Dataset | Signals) -> str:
    content = data.graph if isinstance(data, Dataset) else (data.operators, data.x)
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves((content, data.labels, data.splits)):
        _add(digest, leaf)
    return digest.hexdigest()[:16]


def of_code(thing: Any) -> str:
    """Of a module, class or function: its instructions, and the values that it holds.

    Other functions that it calls by name are not followed.
    """
    seen: list[Any] = []
    digest, pending = hashlib.sha256(), [thing]
    while pending:
        item = pending.pop()
        if any(item is other for other in seen):
            continue
        seen.append(item)
        if isinstance(item, functools.partial):
            pending += [item.func, item.args, item.keywords]
        elif isinstance(item, tuple | list | dict):
            pending += list(item.items() if isinstance(item, dict) else item)
        elif inspect.isclass(item) or inspect.isfunction(item):
            pending += _parts(item)
        elif isinstance(item, linen.Module):
            pending += [type(item), *(getattr(item, field.name) for field in dataclasses.fields(item))]
        else:
            _add(digest, item)
    return digest.hexdigest()[:16]


def _parts(code: Any) -> list[Any]:
    package = (code.__module__ or "").partition(".")[0]
    held = (
        [] if inspect.isclass(code) else [code.__defaults__, *(cell.cell_contents for cell in code.__closure__ or ())]
    )
    if package in ("gcn_jax", "builtins", "flax", "jax", "optax"):  # An upgrade of these is no change of the user's.
        return [code.__qualname__, *held]
    if inspect.isclass(code):
        methods = [
            inspect.unwrap(value)
            for name, value in vars(code).items()
            if inspect.isfunction(value) and (name == "__call__" or not name.startswith("__"))
        ]
        values = {
            name: value
            for name, value in vars(code).items()
            if isinstance(value, int | float | str) and not name.startswith("_")
        }
        return [code.__qualname__, code.__bases__, methods, values]
    return [_instructions(code.__code__), *held]


def _instructions(code: Any) -> Any:
    """What a function does, without its comments or its place in the file."""
    return [code.co_code, code.co_names, [_instructions(c) if inspect.iscode(c) else c for c in code.co_consts]]


def _add(digest: Any, value: Any) -> None:
    if scipy.sparse.issparse(value):
        matrix = scipy.sparse.csr_array(value)
        for part in (matrix.shape, matrix.data, matrix.indices, matrix.indptr):
            _add(digest, part)
    elif isinstance(value, np.ndarray | jax.Array):
        array = np.ascontiguousarray(value)
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    else:
        text = repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)
        digest.update(re.sub(r" at 0x[0-9a-f]+", "", text).encode())
