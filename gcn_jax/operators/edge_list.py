"""The unsorted entries from which every operator is built."""

from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jraph import GraphsTuple

from gcn_jax.arrays import Array, float_dtype, is_concrete, namespace, sum_dtype
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.build import checked_weights
from gcn_jax.graph.checks import check_finite, checked_ends, count_nodes, is_batch
from gcn_jax.kernels.rows import Implementation
from gcn_jax.kernels.sorting import make_pattern
from gcn_jax.operators.operator import Operator

SelfLoops = Literal["fill", "add", "keep", "remove"]


class EdgeList(NamedTuple):
    """`weights` of None are all 1, and a `mask` of None is all true, which spares a large graph some passes."""

    senders: Array
    receivers: Array
    weights: Array | None
    ids: Array
    mask: Array | None
    shape: tuple[int, int]
    valid: Array = True
    n_node: Array | None = None
    bipartite: bool = False
    features: Array | None = None
    num_edges: int | None = None

    def with_loops(self, rule: SelfLoops) -> "EdgeList":
        check_choice("self_loops", rule, get_args(SelfLoops))
        if rule == "keep" or self.bipartite:
            return self
        if rule == "add":
            return self.with_diagonal(1.0)
        xp, count = namespace(self.senders, self.receivers, self.mask), self.shape[0]
        senders, mask = xp.asarray(self.senders), True if self.mask is None else self.mask
        is_loop = senders == xp.asarray(self.receivers)
        if xp is np and not is_loop.any():
            return self if rule == "remove" else self.with_diagonal(1.0)
        is_loop &= mask & (senders >= 0) & (senders < count)
        if rule == "remove":
            return self._replace(mask=mask & ~is_loop)
        if xp is np:
            return self.with_diagonal(1.0, np.bincount(senders[is_loop], minlength=count) == 0)
        return self.with_diagonal(
            1.0, jnp.ones(count, bool).at[jnp.where(is_loop, senders, count)].set(False, mode="drop")
        )

    def with_diagonal(self, weight: float, mask: Array | None = None) -> "EdgeList":
        """Appends a loop at each receiver under `mask`."""
        xp = namespace(self.senders, self.receivers, mask)
        nodes = xp.arange(self.shape[0], dtype=np.int32)
        if xp is np and mask is not None:
            nodes, mask = nodes[mask], None

        def joined(old: Array | None, new: Array | None, default: Array = None) -> Array:
            sides = (old, self.senders), (new, nodes)
            parts = [xp.broadcast_to(default, like.shape) if part is None else part for part, like in sides]
            return None if old is None and new is None else namespace(parts).concatenate(parts)

        one = np.ones((), jax.dtypes.canonicalize_dtype(float) if self.weights is None else self.weights.dtype)
        features = self.features
        if features is not None:
            features = namespace(features).pad(features, ((0, nodes.shape[0]), (0, 0)))
        return self._replace(
            features=features,
            senders=joined(self.senders, nodes),
            receivers=joined(self.receivers, nodes),
            weights=joined(self.weights, None if weight == 1 else xp.full(nodes.shape[0], weight, one.dtype), one),
            ids=joined(self.ids, -1 - nodes),
            mask=joined(self.mask, mask, True),
        )

    def sort(self, implementation: Implementation) -> Operator:
        """The operator, whose arrays are still on the host if they were concrete."""
        # With nothing else to put in order, the sort carries the ids themselves, and not their places.
        only_ids = self.weights is None and self.features is None
        pattern, carried = make_pattern(
            self.senders,
            self.receivers,
            self.shape,
            ids=self.ids if only_ids else None,
            mask=self.mask,
            valid=self.valid,
            implementation=implementation,
        )

        def in_order(array: Array) -> Array:
            return namespace(array, carried).asarray(array)[carried]

        if self.weights is None:
            values = namespace(carried).ones(carried.shape[0], float_dtype(carried))
        else:
            values = in_order(self.weights)
        if not is_concrete(carried):
            values = jnp.where(pattern.receivers < self.shape[0], values, 0)
        ids = carried if only_ids else in_order(self.ids)
        features = None if self.features is None else in_order(self.features)
        return Operator(pattern, values, ids, None, self.n_node, features, self.bipartite, self.num_edges)


def plain_edges(senders: Array, receivers: Array, weights: Any, shape: tuple[int, int], **rest: Any) -> EdgeList:
    """From checked ends."""
    if weights is not None:
        weights = checked_weights(weights, senders.shape[0])
        check_finite("edge weights", weights := weights.astype(sum_dtype(weights)))
    ids = namespace(senders, receivers).arange(senders.shape[0], dtype=np.int32)
    return EdgeList(senders, receivers, weights, ids, None, shape, num_edges=senders.shape[0], **rest)


def read_edges(graph: GraphsTuple | Operator, weights: Any, edge_mask: Any, num_nodes: int | None) -> EdgeList:
    """The entries of a graph, or of an operator that is to be rebuilt."""
    if isinstance(graph, Operator):
        if not (weights is None or weights is False) or edge_mask is not None or graph.node_ids is not None:
            raise InputError("Weights, an edge mask and slicing apply to the graph, before it becomes an operator.")
        xp = namespace(graph)
        values = xp.ones_like(graph.values) if weights is False else xp.asarray(graph.values)
        ends = xp.asarray(graph.senders), xp.asarray(graph.receivers)
        live = (ends[0] < graph.shape[1]) | (ends[1] < graph.shape[0])
        ids = xp.asarray(graph.edge_ids)
        carried: Any = graph.n_node, graph.bipartite, graph.edge_features, graph.num_edges
        return EdgeList(*ends, values, ids, live, graph.shape, True, *carried)
    count = count_nodes(graph, num_nodes)
    senders, receivers, valid = checked_ends(graph, count)
    features = None
    if weights is None and graph.edges is not None:
        weights, features = _weights_or_features(graph.edges, senders.shape[0])
    edges = plain_edges(
        senders,
        receivers,
        None if weights is False else weights,
        (count, count),
        valid=valid,
        n_node=namespace(graph.n_node).array(graph.n_node) if is_batch(graph.n_node) else None,
        features=features,
    )
    if edge_mask is None:
        return edges
    edge_mask = namespace(edge_mask).asarray(edge_mask)
    if edge_mask.shape != senders.shape or edge_mask.dtype != bool:
        raise InputError(
            f"edge_mask must be {senders.shape[0]} booleans; got {edge_mask.dtype} of shape {edge_mask.shape}."
        )
    return edges._replace(mask=edge_mask)


def _weights_or_features(edges: Any, num_edges: int) -> tuple[Array | None, Array | None]:
    """A vector in `graph.edges` holds weights, and a matrix of several columns holds features."""
    shape: Any = getattr(edges, "shape", ())
    if len(shape) == 1:
        return edges, None
    if len(shape) == 2 and shape[0] == num_edges and shape[1] > 1:
        check_finite("edge features", edges)
        return None, edges
    raise InputError(
        "graph.edges is not one number an edge, so it is unclear whether it holds weights. Build the "
        "operator with weights= set to an array of shape (edges,), or to False for an unweighted graph."
    )
