"""The operator: a sparse matrix as a pytree."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array, check_real, float_dtype, is_concrete_array, sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import graph_ids
from gcn_jax.kernels import ops
from gcn_jax.kernels.meshes import unsharded
from gcn_jax.kernels.rows import Pattern

SPARSE_INPUT = " Sparse or absent features come as an Operator: multiply them by a weight first, or call x.to_dense()."


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Operator:
    """A sparse (receivers, senders) matrix; `operator @ x` sums each receiver's weighted senders.

    Entries are not merged: there is one for each edge and each added self-loop, in an order of the operator's own.
    An operator built inside `jit` also has masked entries, whose ends are out of range and which take part in nothing.

    Attributes:
        pattern: Where the entries are.
        values: (entries,)
        edge_ids: (entries,) each entry's place in the graph's edge list, or -1 - i for a loop added at node i.
        node_ids: (senders,) the graph's nodes that a block's senders stand for; None if they are all, in order.
        n_node: (graphs,) the sizes of the graphs of a batch; None for one graph.
        edge_features: (entries, width), for the layers that take them, such as MoNet's pseudo-coordinates.
        bipartite: Whether senders and receivers are different nodes. If not, the receivers are the first senders.
        num_edges: The length of the edge list that `edge_ids` point into, if it is known.
    """

    pattern: Pattern
    values: Array
    edge_ids: Array
    node_ids: Array | None = None
    n_node: Array | None = None
    edge_features: Array | None = None
    bipartite: bool = field(default=False, metadata={"static": True})
    num_edges: int | None = field(default=None, metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def senders(self) -> Array:
        return self.pattern.senders

    @property
    def receivers(self) -> Array:
        return self.pattern.receivers

    @property
    def graph_ids(self) -> Array:
        """(receivers,) the graph of the batch that each node belongs to. Padding is a last graph of its own."""
        if self.n_node is None:
            return np.zeros(self.shape[0], np.int32)
        return graph_ids(self.n_node, self.shape[0])

    @property
    def implementation(self) -> str:
        return self.pattern.implementation

    @functools.cached_property
    def T(self) -> "Operator":
        if self.shape[0] == self.shape[1]:
            return replace(self, pattern=self.pattern.T)
        return replace(self, pattern=self.pattern.T, node_ids=None, n_node=None, bipartite=True)

    def with_values(self, values: Array) -> "Operator":
        """The same entries with other values."""
        if values.shape != self.values.shape:
            raise InputError(f"The operator has {self.pattern.size} entries, but the values have shape {values.shape}.")
        check_real("values", values)
        return replace(self, values=_unchanging(values))

    def with_features(self, features: Array) -> "Operator":
        """The same entries, each carrying a row of `features`, which are in the operator's own order."""
        check_rows("features", features, self.pattern.size, "entries")
        return replace(self, edge_features=_unchanging(features))

    def __matmul__(self, x: Any) -> jax.Array:
        return _apply(self.pattern, self.values, as_array(x))

    @functools.cached_property
    def has_negative(self) -> bool:
        """Of a concrete operator."""
        return bool(np.asarray(self.values).min(initial=0) < 0)

    def to_dense(self) -> jax.Array:
        """The matrix, with the weight of an edge at [receiver, sender]."""
        dense = jnp.zeros(self.shape, self.values.dtype).at[self.receivers, self.senders].add(self.values, mode="drop")
        rows = self.pattern.by_receiver
        return jnp.where(jnp.any((rows.rows < self.shape[0]) & (rows.columns >= self.shape[1])), jnp.nan, dense)

    def __repr__(self) -> str:
        return f"Operator(shape={self.shape}, entries={self.pattern.size}, implementation={self.implementation!r})"


def as_array(x: Any) -> jax.Array:
    if is_concrete_array(x):
        return x
    try:
        return jnp.asarray(x)
    except (TypeError, ValueError):
        mend = SPARSE_INPUT if isinstance(x, Operator) else ""
        raise InputError(f"Expected a dense array of numbers, not {type(x).__name__}.{mend}") from None


def check_rows(name: str, x: Any, count: int, what: str) -> None:
    if x.shape[:1] != (count,):
        raise InputError(f"{name} has shape {x.shape}, but the operator has {count} {what}; give one row for each.")
    check_real(name, getattr(x, "values", x))


def as_columns(x: jax.Array, dtype: Any = None) -> jax.Array:
    """Returns x as a matrix with the same rows, by default in the type to sum in."""
    return unsharded(x).reshape(x.shape[0], math.prod(x.shape[1:])).astype(dtype or sum_dtype(x))


def _unchanging(array: Array) -> Array:
    """The caller may go on to change a NumPy array in place, which must not reach the operator."""
    return array.copy() if isinstance(array, np.ndarray) else array


@jax.jit
def _apply(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    check_rows("x", x, pattern.shape[1], "senders")
    check_real("The operator", values)
    # The CPU's kernel widens bfloat16 in its registers, which halves what it reads from memory.
    stays_narrow = x.dtype == jnp.bfloat16 and jax.default_backend() == "cpu"
    columns = as_columns(x, x.dtype if stays_narrow else None)
    total = ops.neighbor_sum(pattern, values[:, None].astype(sum_dtype(x)), columns[:, None])
    return total.reshape(pattern.shape[0], *x.shape[1:]).astype(float_dtype(x))
