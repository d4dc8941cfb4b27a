"""Many small graphs, shuffled and packed into padded batches inside the compiled loop.

The operator of all the graphs is built once. It is block-diagonal and sorted, so a batch's operator is a few of its
ranges, renumbered: nothing is sorted or normalised again, and the host has no part in an epoch.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array, to_device
from gcn_jax.kernels.rows import Rows
from gcn_jax.operators.operator import Operator
from gcn_jax.sampling.padding import padded
from gcn_jax.training.batch import Apply, Batch, Step, targets_at
from gcn_jax.training.loader import Loaders

SLACK = 1.04  # A batch's room, over its graphs' mean size. One that would overflow leaves its last graphs to the next.


class Budget(NamedTuple):
    graphs: int
    nodes: int
    entries: int


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PackedGraphs:
    """The graphs `ids` of a collection; -1 pads them at the end.

    Attributes:
        operators: Any pytree. Its operators, and its arrays with a row for each node or graph, are cut to the batch.
        sizes: (graphs, 2) the nodes and entries of each.
        budgets: The shape of an ordinary batch; then, if some graph is too big for that, one for it alone.
    """

    operators: Any
    x: Array
    labels: Array
    sizes: Array
    ids: Array
    budgets: tuple[Budget, ...] = field(metadata={"static": True})

    @property
    def targets(self) -> jax.Array:
        return targets_at(self.labels, self.ids)

    def first_batch(self) -> Batch:
        ids = jnp.pad(self.ids, (0, self.budgets[0].graphs), constant_values=-1)
        return self._batch(self._fitting(ids, self.budgets[0], 0), self.budgets[0])

    def train_epoch(self, step: Step, state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        order_key, key = jax.random.split(key)
        ranks = jnp.where(self.ids < 0, 2, jax.random.uniform(order_key, self.ids.shape))
        ids = self.ids[jnp.argsort(ranks)]
        graphs = jnp.sum(ids >= 0, dtype=jnp.int32)

        def visit(carry: Any, batch: Batch, done: jax.Array, count: jax.Array) -> Any:
            state, total = carry
            state, loss = step(state, replace(batch, epoch=done / graphs), jax.random.fold_in(key, done))
            return state, total + (loss * count).astype(jnp.float32)

        state, total = self._visit(ids, visit, (state, jnp.float32(0)))
        return state, total / graphs

    def outputs(self, apply: Apply) -> jax.Array:
        one = jax.eval_shape(lambda: apply(self.first_batch()))

        def visit(outputs: jax.Array, batch: Batch, done: jax.Array, count: jax.Array) -> jax.Array:
            return jax.lax.dynamic_update_slice_in_dim(outputs, apply(batch), done, 0)

        room = jnp.zeros((len(self.ids) + len(one), *one.shape[1:]), one.dtype)
        return self._visit(self.ids, visit, room)[: len(self.ids)]

    def _visit(self, ids: jax.Array, visit: Callable[..., Any], carry: Any) -> Any:
        """Calls `visit(carry, batch, graphs before it, graphs in it)` on each batch."""
        ids = jnp.pad(ids, (0, self.budgets[0].graphs), constant_values=-1)

        def take(budget: Budget, done: jax.Array, carry: Any) -> tuple[jax.Array, Any]:
            chosen = self._fitting(ids, budget, done)
            count = jnp.sum(chosen >= 0, dtype=jnp.int32)
            return done + count, visit(carry, self._batch(chosen, budget), done, count)

        def body(state: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
            oversized = jnp.int32(self._fitting(ids, self.budgets[0], state[0])[0] < 0)
            return jax.lax.switch(oversized, [functools.partial(take, budget) for budget in self.budgets], *state)

        return jax.lax.while_loop(lambda state: ids[state[0]] >= 0, body, (jnp.int32(0), carry))[1]

    def _fitting(self, ids: jax.Array, budget: Budget, done: Array) -> jax.Array:
        """Returns the next graphs, and -1 from the first one on that would overflow the budget."""
        next_ones = jax.lax.dynamic_slice_in_dim(ids, done, budget.graphs)
        fits = (jnp.cumsum(self.sizes[next_ones], axis=0) <= np.array(budget[1:])).all(axis=1)
        return jnp.where(fits, next_ones, -1)

    def _batch(self, ids: jax.Array, budget: Budget) -> Batch:
        n_node = jnp.where(ids >= 0, self.sizes[ids, 0], 0)
        firsts = (jnp.cumsum(self.sizes[:, 0]) - self.sizes[:, 0])[ids]
        nodes = _Ranges.of(firsts, n_node, budget.nodes)

        def cut(leaf: Any) -> Any:
            if isinstance(leaf, Operator):
                return _cut_operator(leaf, nodes, firsts, n_node, budget.entries)
            if jnp.shape(leaf)[:1] == self.x.shape[:1]:
                return nodes.take(leaf)
            if jnp.shape(leaf)[:1] == self.sizes.shape[:1]:
                return leaf[jnp.append(ids, -1)]  # The last row is for the graph that the padding makes up.
            return leaf

        operators = jax.tree.map(cut, self.operators, is_leaf=_is_operator)
        return Batch(operators, nodes.take(self.x), targets_at(self.labels, ids), node_mask=nodes.real, n_node=n_node)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Folds:
    """The loaders of several splits of one collection, which share a compiled program.

    Attributes:
        ids: For each part, (splits, most graphs), padded with -1.
    """

    whole: PackedGraphs
    ids: dict[str, Array]

    def at(self, split: Array) -> Loaders:
        parts = {name: replace(self.whole, ids=ids[split if len(ids) > 1 else 0]) for name, ids in self.ids.items()}
        scored = {name: (part.ids, part.targets) for name, part in parts.items() if name != "train"}
        return Loaders(parts["train"], parts.get("validation"), self.whole, scored)


def folds(whole: PackedGraphs, splits: Sequence[dict[str, np.ndarray]]) -> Folds:
    """A single split serves whichever number is asked for, and has no padding."""
    ids = {}
    for name in splits[0]:
        longest = max(len(split[name]) for split in splits)
        if longest:
            ids[name] = np.stack([padded(split[name], longest, -1) for split in splits])
    return Folds(whole, to_device(ids))


def packed_graphs(operators: Any, x: Array, labels: Array, n_node: np.ndarray, batch_size: int) -> PackedGraphs:
    """Returns all the graphs, given the operators of their disjoint union."""
    ends = np.cumsum([0, *n_node])
    entries = np.zeros(len(n_node), int)
    for leaf in jax.tree.leaves(operators, is_leaf=_is_operator):
        if _is_operator(leaf):
            entries = np.maximum(entries, np.diff(np.asarray(leaf.pattern.by_receiver.offsets)[ends]))
    sizes = np.stack([n_node, entries], axis=1).astype(np.int32)
    count = min(batch_size, len(n_node))
    budgets = [Budget(count, *(math.ceil(SLACK * count * size) + 1 for size in sizes.mean(axis=0)))]
    if (sizes > budgets[0][1:]).any():
        budgets.append(Budget(1, *(int(size) + 1 for size in sizes.max(axis=0))))
    ids = np.arange(len(n_node), dtype=np.int32)
    return to_device(PackedGraphs(operators, x, labels, sizes, ids, tuple(budgets)))


class _Ranges(NamedTuple):
    """One range of an array for each graph, laid end to end and padded."""

    owners: jax.Array
    shifts: jax.Array
    """For each graph, how far its range has moved down."""
    real: jax.Array
    total: jax.Array

    @staticmethod
    def of(firsts: jax.Array, counts: jax.Array, size: int) -> "_Ranges":
        ends = jnp.cumsum(counts)
        owners = jnp.repeat(jnp.arange(len(counts), dtype=jnp.int32), counts, total_repeat_length=size)
        return _Ranges(owners, firsts - (ends - counts), jnp.arange(size) < ends[-1], ends[-1])

    def take(self, array: jax.Array, fill: Any = 0, shifts: jax.Array | None = None) -> jax.Array:
        if not len(array):
            return jnp.full((len(self.real), *array.shape[1:]), fill, array.dtype)
        taken = array.at[jnp.arange(len(self.real)) + self.shifts[self.owners]].get(mode="clip")
        taken = taken if shifts is None else taken - shifts[self.owners]
        return jnp.where(self.real.reshape(-1, *[1] * (array.ndim - 1)), taken, fill).astype(array.dtype)


def _cut_operator(operator: Operator, nodes: _Ranges, firsts: jax.Array, n_node: jax.Array, size: int) -> Operator:
    offsets = operator.pattern.by_receiver.offsets
    count = len(nodes.real)
    entries = _Ranges.of(offsets[firsts], offsets[firsts + n_node] - offsets[firsts], size)

    def cut(rows: Rows) -> Rows:
        return Rows(
            jnp.append(nodes.take(rows.offsets, entries.total, entries.shifts), entries.total).astype(jnp.int32),
            entries.take(rows.rows, count, nodes.shifts),
            entries.take(rows.columns, count, nodes.shifts),
            None if rows.stored_at is None else entries.take(rows.stored_at, jnp.arange(size), entries.shifts),
        )

    pattern = operator.pattern
    pattern = replace(pattern, by_receiver=cut(pattern.by_receiver), by_sender=cut(pattern.by_sender))
    values, ids, features = jax.tree.map(entries.take, (operator.values, operator.edge_ids, operator.edge_features))
    with_padding = jnp.append(n_node, count - nodes.total)
    return Operator(pattern, values, ids, n_node=with_padding, edge_features=features)


def _is_operator(leaf: Any) -> bool:
    return isinstance(leaf, Operator)
