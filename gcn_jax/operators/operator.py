"""The operator: a sparse matrix as a pytree."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array, float_dtype, is_concrete, is_concrete_array, sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import graph_ids
from gcn_jax.kernels import ops
from gcn_jax.kernels.rows import Pattern, Rows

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
    """

    pattern: Pattern
    values: Array
    edge_ids: Array
    node_ids: Array | None = None
    n_node: Array | None = None
    edge_features: Array | None = None
    bipartite: bool = field(default=False, metadata={"static": True})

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
        return Operator(self.pattern.T, self.values, self.edge_ids, edge_features=self.edge_features, bipartite=True)

    def with_values(self, values: Array) -> "Operator":
        """The same entries with other values."""
        if values.shape != self.values.shape:
            raise InputError(f"The operator has {self.pattern.size} entries, but the values have shape {values.shape}.")
        return replace(self, values=values)

    def with_features(self, features: Array) -> "Operator":
        """The same entries, each carrying a row of `features`, which are in the operator's own order."""
        check_rows("features", features, self.pattern.size, "entries")
        return replace(self, edge_features=features)

    def __matmul__(self, x: Any) -> jax.Array:
        if is_concrete_array(x) and self._eager:
            return _apply_forward(*self._eager, x)
        return _apply(self.pattern, self.values, as_array(x))

    @functools.cached_property
    def _eager(self) -> tuple[Any, ...] | None:
        """On a small graph, handing over the whole pytree costs a fifth of the product. This is the least it needs."""
        if self.implementation != "auto" or not is_concrete(self):
            return None
        rows = self.pattern.by_receiver
        with jax.ensure_compile_time_eval():  # A transpose's values are put in its own order once.
            values = self.values if rows.stored_at is None else jnp.take(self.values, rows.stored_at)
        return self.shape[1], rows.offsets, rows.rows, rows.columns, values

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
    if jnp.iscomplexobj(getattr(x, "values", x)):
        raise InputError(f"{name} is complex; pass its real and imaginary parts as separate columns.")


@jax.jit
def _apply(pattern: Pattern, values: jax.Array, x: jax.Array) -> jax.Array:
    check_rows("x", x, pattern.shape[1], "senders")
    dtype = sum_dtype(x)
    columns = x.reshape(len(x), 1, math.prod(x.shape[1:])).astype(dtype)
    total = ops.neighbor_sum(pattern, values[:, None].astype(dtype), columns)
    return total.reshape(pattern.shape[0], *x.shape[1:]).astype(float_dtype(x))


@jax.jit(static_argnums=0)
def _apply_forward(senders: int, *arrays: Any) -> jax.Array:
    rows, (values, x) = Rows(*arrays[:3]), arrays[3:]
    unused = Rows(jnp.zeros(senders + 1, jnp.int32), rows.rows, rows.columns, rows.columns)
    return _apply(Pattern(rows, unused), values, x)
