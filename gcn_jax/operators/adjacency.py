"""Adjacency and Laplacian operators, from concrete arrays or inside `jit`, differentiable in the weights."""

from dataclasses import replace
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jraph import GraphsTuple

from gcn_jax.arrays import Array, inverse_power, is_concrete, namespace, to_device
from gcn_jax.errors import InputError, check_choice
from gcn_jax.graph.checks import checked_indices
from gcn_jax.kernels.primitive import kernels_load
from gcn_jax.kernels.rows import Implementation
from gcn_jax.kernels.sorting import SMALLEST_KERNEL
from gcn_jax.operators.edge_list import SelfLoops, plain_edges, read_edges
from gcn_jax.operators.messages import edge_dot
from gcn_jax.operators.operator import Operator
from gcn_jax.threads import cores, side_by_side

Normalization = Literal["symmetric", "random_walk", "sender"] | None
# The powers of the receiver's in-degree and of the sender's out-degree that divide a weight.
POWERS = {"symmetric": (0.5, 0.5), "random_walk": (1.0, 0.0), "sender": (0.0, 1.0), None: (0.0, 0.0)}


def normalized_adjacency(
    graph: GraphsTuple | Operator,
    *,
    normalization: Normalization = "symmetric",
    self_loops: SelfLoops = "fill",
    weights: Any = None,
    edge_mask: Any = None,
    num_nodes: int | None = None,
    implementation: Implementation | None = None,
) -> Operator:
    """Â = D^-½ (A + I) D^-½ (Kipf & Welling 2017), and its relatives.

    Args:
        graph: A graph, a batch, or an operator such as a `bipartite` one, which gets no self-loops.
        normalization: Divides a weight by √(sender's out-degree · receiver's in-degree) if "symmetric", by the
            in-degree if "random_walk", by the out-degree if "sender". Degrees are weighted and count self-loops.
        self_loops: "fill" adds a loop of weight 1 where there is none, and "add" everywhere; "keep"; "remove".
        weights: (edges,); by default `graph.edges`. False makes every weight 1. If this is left out and
            `graph.edges` has several columns, they become the `edge_features` of an unweighted operator.
        edge_mask: (edges,) booleans; only the true edges count.
        num_nodes: Needed only inside `jit`, for a graph whose `nodes` is None.
        implementation: "portable" forces segment sums, where "auto" lets the platform decide.

    >>> from gcn_jax import from_edges
    >>> print(normalized_adjacency(from_edges([0, 1], [1, 0])) @ np.array([1.0, 2.0]))
    [1.5 1.5]
    """
    edges = read_edges(graph, weights, edge_mask, num_nodes).with_loops(self_loops)
    return to_device(_normalize(edges.sort(_implementation(graph, implementation)), normalization))


def adjacency(graph: GraphsTuple | Operator, *, self_loops: SelfLoops = "keep", **options: Any) -> Operator:
    """A, with an edge's weight at [receiver, sender]. The options are those of `normalized_adjacency`."""
    return normalized_adjacency(graph, normalization=None, self_loops=self_loops, **options)


def operator_with_features(graph: GraphsTuple | Operator, **options: Any) -> Operator:
    """Returns `normalized_adjacency`, and has it carry any matrix in `graph.edges` whatever the options are."""
    if isinstance(graph, Operator) or np.ndim(graph.edges) != 2:
        return normalized_adjacency(graph, **options)
    options["weights"] = False
    operator = normalized_adjacency(graph, **options)
    return operator.with_features(to_device(rows_of_edges(graph.edges, operator.edge_ids)))


def rows_of_edges(edges: Array, edge_ids: Array) -> Array:
    """Returns each entry's row of `edges`, and zeros for a loop that was added."""
    xp = namespace(edges, edge_ids)
    edges = xp.asarray(edges)
    edge_ids = xp.asarray(edge_ids)
    if edges.shape[0] == 0:
        return xp.zeros((edge_ids.shape[0], edges.shape[1]), edges.dtype)
    rows = edges[xp.maximum(edge_ids, 0)]
    return xp.where(edge_ids[:, None] < 0, xp.zeros((), edges.dtype), rows)


def bipartite(
    senders: Any,
    receivers: Any,
    shape: tuple[int, int],
    *,
    weights: Any = None,
    normalization: Normalization = None,
    implementation: Implementation = "auto",
) -> Operator:
    """An operator from one set of nodes to another. `shape` is the matrix's: (receivers, senders)."""
    if len(shape) != 2 or not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        raise InputError(f"shape is {shape}; it must be two counts, (receivers, senders).")
    shape = int(shape[0]), int(shape[1])
    edges = plain_edges(*checked_indices(senders, receivers, shape), weights, shape, bipartite=True)
    return to_device(_normalize(edges.sort(implementation), normalization))


def laplacian(
    graph: GraphsTuple | Operator,
    *,
    normalization: Literal["symmetric", "random_walk"] | None = "symmetric",
    self_loops: SelfLoops = "remove",
    unit_diagonal: bool = False,
    weights: Any = None,
    edge_mask: Any = None,
    num_nodes: int | None = None,
    implementation: Implementation | None = None,
) -> Operator:
    """I - D^-½ A D^-½ if "symmetric", I - D⁻¹ A if "random_walk", or D - A if None, with D the in-degrees.

    As in SciPy, self-loops are ignored by default and an isolated node has a zero row. With `unit_diagonal`, a
    normalised Laplacian has a 1 there, as in ChebNet. The other options are those of `normalized_adjacency`.
    """
    check_choice("normalization", normalization, ("symmetric", "random_walk", None))
    edges = read_edges(graph, weights, edge_mask, num_nodes).with_loops(self_loops)
    if edges.bipartite:
        raise InputError("A Laplacian needs a graph over one set of nodes, not a bipartite operator.")
    filler = float(edges.weights is None)  # Holds the diagonal's place; 1 leaves an unweighted graph unweighted.
    operator = edges.with_diagonal(filler).sort(_implementation(graph, implementation))
    degrees, values = in_degrees(operator) - filler, _normalize(operator, normalization, filler).values
    diagonal = (degrees if normalization is None else (degrees != 0) | unit_diagonal).astype(values.dtype)
    last = operator.pattern.by_receiver.offsets[1:] - 1  # The sort is stable.
    if is_concrete(operator):
        np.negative(values, out=values)[last] = diagonal
    else:
        values = (-jnp.asarray(values)).at[last].set(diagonal, unique_indices=True)
    return to_device(replace(operator, values=values))


def in_degrees(operator: Operator) -> Array:
    """The sum of each row; `in_degrees(operator.T)` gives the out-degrees."""
    if not is_concrete(operator):
        return operator @ jnp.ones(operator.shape[1], operator.values.dtype)
    values, count = np.asarray(operator.values), operator.shape[0]
    if (values == 1).all():  # Most graphs have no weights, and the rows' lengths are known.
        return np.diff(operator.pattern.by_receiver.offsets).astype(float)
    return np.bincount(operator.receivers, values, count)[:count]


def non_negative(operator: Operator) -> Operator:
    """Refuses a negative weight, which degrees cannot normalise; a traced one becomes NaN."""
    if not is_concrete(operator):
        return operator.with_values(jnp.where(operator.values < 0, jnp.nan, operator.values))
    if operator.has_negative:
        values = np.asarray(operator.values)
        raise InputError(
            f"Edge {np.asarray(operator.edge_ids)[values.argmin()]} has the negative weight {values.min()}, so degrees "
            "cannot normalise it. Make the weights non-negative, or pass normalization=None."
        )
    return operator


def _implementation(graph: GraphsTuple | Operator, given: Implementation | None) -> Implementation:
    return given or (graph.pattern.implementation if isinstance(graph, Operator) else "auto")


def _normalize(operator: Operator, normalization: Normalization, uncounted: float = 0.0) -> Operator:
    """`uncounted` is taken from every degree."""
    check_choice("normalization", normalization, POWERS)
    if normalization is None or not operator.pattern.size:
        return operator
    operator = non_negative(operator)
    xp, values, size = namespace(operator), operator.values, operator.pattern.size
    wide = float if xp is np else values.dtype
    threads = min(cores(), 1 + size // 2**18, 8) if xp is np else 1

    def factors(side: tuple[Operator, float]) -> Array:
        return inverse_power(in_degrees(side[0]) - uncounted, side[1]) if side[1] else xp.ones(side[0].shape[0], wide)

    sides = list(zip((operator, operator.T), POWERS[normalization], strict=True))
    into, out_of = side_by_side(factors, sides, threads)
    if xp is jnp:  # By a kernel that is quicker than gathers, and whose derivative is too.
        return operator.with_values(operator.values * edge_dot(operator, into[:, None], out_of[:, None]))
    receivers, senders = operator.receivers, operator.senders
    if size < SMALLEST_KERNEL or values.itemsize < 4 or not kernels_load("cpu"):
        return replace(operator, values=(into.take(receivers) * out_of.take(senders) * values).astype(values.dtype))
    from gcn_jax.kernels.cpu import scaling

    return replace(operator, values=scaling.run(values, receivers, senders, into, out_of, threads=threads))
