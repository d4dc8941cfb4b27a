"""Remembers what a layer has built from a graph, so that being given the same graph again costs only a comparison."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.arrays import is_concrete
from gcn_jax.graph.checks import count_nodes

MOST_ENTRIES = 8


class _Entry(NamedTuple):
    """`arrays` are the graph's, with a copy of each that can change in place. The entry goes when the senders do."""

    arrays: list[Any]
    built: Any
    senders: weakref.ref


_entries: dict[Hashable, _Entry] = {}
_lock = threading.Lock()


def remembered(graph: GraphsTuple, build: Callable[[GraphsTuple], Any], key: Hashable) -> Any:
    """Returns `build(graph)`. The key must stand for all that it does, which may not depend on the nodes' features."""
    arrays, layout = jax.tree.flatten((graph.senders, graph.receivers, graph.edges, graph.n_node, graph.n_edge))
    if (
        graph.senders is None
        or not is_concrete(arrays)
        or not all(isinstance(one, np.ndarray | jax.Array) for one in arrays)
    ):
        return build(graph)
    modes = jax.config.jax_enable_x64, jax.config.jax_default_device, jax.sharding.get_abstract_mesh()  # type: ignore[attr-defined]
    place = id(graph.senders), key, layout, count_nodes(graph), modes
    entry = _entries.get(place)
    if entry is not None and all(map(_is_unchanged, entry.arrays, arrays)):
        return entry.built
    copies = [one.copy() if isinstance(one, np.ndarray) else weakref.ref(one) for one in arrays]
    built = build(graph)
    if is_concrete(built):
        with _lock:
            _entries[place] = _Entry(copies, built, weakref.ref(graph.senders, lambda _: _entries.pop(place, None)))
            for oldest in list(_entries)[:-MOST_ENTRIES]:
                _entries.pop(oldest, None)
    return built


def _is_unchanged(kept: Any, array: Any) -> bool:
    if isinstance(kept, weakref.ref):
        return kept() is array
    return isinstance(array, np.ndarray) and kept.dtype == array.dtype and np.array_equal(kept, array)
