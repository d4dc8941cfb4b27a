"""The operator: a sparse matrix as a pytree."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array, float_dtype, sum_dtype
from gcn_jax.errors import InputError
from gcn_jax.kernels import ops
from gcn_jax.kernels.rows import Pattern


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
        bipartite: Whether senders and receivers are different nodes. If not, the receivers are the first senders.
    """

    pattern: Pattern
    values: Array
    edge_ids: Array
    node_ids: Array | None = None
    n_node: Array | None = None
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
    def implementation(self) -> str:
        return self.pattern.implementation

    @property
    def T(self) -> "Operator":
        if self.shape[0] == self.shape[1]:
            return replace(self, pattern=self.pattern.T)
        return Operator(self.pattern.T, self.values, self.edge_ids, bipartite=True)

    def with_values(self, values: Array) -> "Operator":
        """The same entries with other values."""
        if values.shape != self.values.shape:
            raise InputError(f"The operator has {self.pattern.size} entries, but the values have shape {values.shape}.")
        return replace(self, values=values)

    def __matmul__(self, x: Any) -> jax.Array:
        if not isinstance(x, jax.Array):
            x = as_array(x)
        return _apply(self.pattern, self.values, x)

    def to_dense(self) -> jax.Array:
        """The matrix, with the weight of an edge at [receiver, sender]."""
        dense = jnp.zeros(self.shape, self.values.dtype).at[self.receivers, self.senders].add(self.values, mode="drop")
        rows = self.pattern.by_receiver
        return jnp.where(jnp.any((rows.rows < self.shape[0]) & (rows.columns >= self.shape[1])), jnp.nan, dense)

    def __repr__(self) -> str:
        return f"Operator(shape={self.shape}, entries={self.pattern.size}, implementation={self.implementation!r})"


def as_array(x: Any) -> jax.Array:
    try:
        return jnp.asarray(x)
    except (TypeError, ValueError):
        raise InputError(f"Expected a dense array of numbers, not {type(x).__name__}.") from None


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
