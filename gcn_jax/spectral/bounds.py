"""The ends of a Laplacian's spectrum, by Lanczos iteration on every graph of a batch at once."""

import weakref
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import inverse_power, is_concrete
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import graph_ids, is_batch
from gcn_jax.kernels.meshes import alike
from gcn_jax.kernels.portable import uniform
from gcn_jax.operators.features import to_scipy
from gcn_jax.operators.operator import Operator

# From a random start, STEPS steps fall short by more than MARGIN with a chance under 1e-4 even at ten million
# nodes (Kuczyński & Woźniakowski 1992). A graph of up to EXACT_NODES is solved outright.
STEPS, MARGIN, EXACT_NODES = 128, 0.005, 100


class Bounds(NamedTuple):
    """For each graph of a batch. Where the operator is not symmetric, they are 0 and twice the largest diagonal."""

    low: jax.Array
    high: jax.Array
    symmetric: jax.Array


_known: "weakref.WeakKeyDictionary[Operator, Bounds]" = weakref.WeakKeyDictionary()  # Operators never change.


def lambda_max(laplacian: Operator, *, per_graph: bool = False) -> jax.Array:
    """The largest eigenvalue: exact up to 100 nodes, else at most 0.5% above, and never above 2 when normalised.

    For a directed or random-walk Laplacian it is the largest magnitude; inside `jit`, an upper bound on that.
    It carries no gradient. `per_graph` gives one value for each graph of a batch.

    >>> import gcn_jax as gj
    >>> triangle = gj.to_undirected(gj.from_edges([0, 1, 2], [1, 2, 0]))
    >>> print(f"{lambda_max(gj.laplacian(triangle)):.4f}")
    1.5000
    """
    found = bounds(laplacian)
    high = found.high
    if is_concrete(found) and not np.all(found.symmetric):
        matrix, stops = (
            to_scipy(laplacian),
            np.cumsum(laplacian.shape[:1] if laplacian.n_node is None else laplacian.n_node),
        )
        radii = np.array(high)
        for graph in np.flatnonzero(~np.asarray(found.symmetric)):
            nodes = slice(stops[graph - 1] if graph else 0, stops[graph])
            radii[graph] = min(radii[graph], _spectral_radius(matrix[nodes, nodes].astype(float)))
        high = jnp.asarray(radii)
    return high if per_graph else high.max()


def check_square(laplacian: Operator) -> int:
    """The number of nodes."""
    if not isinstance(laplacian, Operator) or laplacian.bipartite or laplacian.shape[0] != laplacian.shape[1]:
        given = laplacian if isinstance(laplacian, Operator) else type(laplacian).__name__
        raise InputError(f"Expected a square operator over a whole graph, such as laplacian(graph), not {given}.")
    return laplacian.shape[0]


def bounds(laplacian: Operator) -> Bounds:
    check_square(laplacian)
    if laplacian in _known:
        return _known[laplacian]
    found = _bounds(laplacian)
    if is_concrete(found):
        _known[laplacian] = found
    return found


@jax.jit
def _bounds(laplacian: Operator) -> Bounds:
    laplacian = jax.lax.stop_gradient(laplacian)
    count, dtype = laplacian.shape[0], laplacian.values.dtype
    sizes = jnp.array([count]) if laplacian.n_node is None else laplacian.n_node
    owner = graph_ids(sizes, count) if is_batch(sizes) else jnp.zeros(count, jnp.int32)

    def per_graph(values: jax.Array, reduce: Any = jax.ops.segment_sum) -> jax.Array:
        if sizes.shape[0] == 1:
            return (values.sum() if reduce is jax.ops.segment_sum else values.max(initial=0))[None]
        return reduce(values, owner, sizes.shape[0], indices_are_sorted=True)

    def spread(values: jax.Array) -> jax.Array:
        return values if sizes.shape[0] == 1 else values[owner]

    # A node's start value depends on its place in its own graph, so that batching changes nothing.
    start = (
        uniform((np.uint32(1), np.uint32(2)), jnp.arange(count) - spread(jnp.cumsum(sizes) - sizes)).astype(dtype) - 0.5
    )
    diagonal = laplacian.with_values(laplacian.values * (laplacian.senders == laplacian.receivers)) @ jnp.ones(
        count, dtype
    )
    # In units of the largest entry, so that squares neither overflow nor vanish.
    magnitudes = laplacian.with_values(jnp.abs(laplacian.values)) @ jnp.ones(count, dtype)
    unit = jnp.maximum(per_graph(magnitudes, jax.ops.segment_max), jnp.finfo(dtype).tiny)

    def step(number: jax.Array, carry: Any) -> Any:
        previous, vector, beta, alphas, betas = carry
        image = laplacian @ vector / spread(unit) - spread(beta) * previous
        alpha = per_graph(image * vector)
        image -= spread(alpha) * vector
        square = per_graph(image * image)
        following = image * spread(inverse_power(square, 0.5))
        return vector, following, jnp.sqrt(square), alphas.at[number].set(alpha), betas.at[number].set(beta)

    first = start * spread(inverse_power(per_graph(start * start), 0.5))
    blank = jnp.zeros((STEPS, sizes.shape[0]), dtype)
    steps = jnp.minimum(sizes.max() + (STEPS - EXACT_NODES), STEPS)  # Tiny graphs run out of directions sooner.
    first, blank, _ = alike([first, blank, unit])
    *_, alphas, betas = jax.lax.fori_loop(0, steps, step, (first, first, blank[0], blank, blank))
    high, low = _top_eigenvalue(jnp.stack([alphas, -alphas], 1), betas[:, None], steps) * jnp.array([[1], [-1]]) * unit
    slack = jnp.where(sizes > EXACT_NODES, MARGIN * (high - jnp.minimum(low, 0)), 0)
    # With weights that are not negative, no Laplacian has an eigenvalue above twice its largest diagonal.
    cap = jnp.maximum(2 * per_graph(diagonal, jax.ops.segment_max), 0)
    high = jnp.where(high <= cap * 1.0001, jnp.minimum(high + slack, cap), high + slack)
    low = jnp.where(low < -1e-4 * unit, low - slack, 0)
    forward, backward = laplacian @ start, laplacian.T @ start
    scale = magnitudes + laplacian.with_values(jnp.abs(laplacian.values)).T @ jnp.ones(count, dtype)
    symmetric = per_graph((jnp.abs(forward - backward) > 1e-5 * scale).astype(dtype)) == 0
    return Bounds(jnp.where(symmetric, low, 0), jnp.where(symmetric, jnp.where(sizes > 0, high, 0), cap), symmetric)


def _top_eigenvalue(alphas: jax.Array, betas: jax.Array, size: jax.Array) -> jax.Array:
    """Of tridiagonal T with eigenvalues in [-1, 1], by bisection: x is above all if x - T has positive pivots."""

    def halve(interval: Any, _: None) -> tuple[Any, None]:
        middle = sum(interval) / 2

        def pivot(row: jax.Array, previous: jax.Array) -> jax.Array:
            return jnp.where(previous > 0, middle - alphas[row] - betas[row] ** 2 / previous, -1)

        above = jax.lax.fori_loop(0, size, pivot, jnp.ones_like(middle)) > 0
        return (jnp.where(above, interval[0], middle), jnp.where(above, middle, interval[1])), None

    edge = jnp.full_like(alphas[0], 1.001)
    return jax.lax.scan(halve, (-edge, edge), length=jnp.finfo(alphas.dtype).nmant + 16)[0][1]


def _spectral_radius(matrix: Any) -> float:
    from scipy.sparse import linalg

    if matrix.shape[0] <= 4 * EXACT_NODES:
        return np.abs(np.linalg.eigvals(matrix.toarray())).max()
    start = np.random.default_rng(0).normal(size=matrix.shape[0])
    try:
        return np.abs(linalg.eigs(matrix, 1, v0=start, tol=1e-3, ncv=60, maxiter=40)[0][0]) * (1 + MARGIN)
    except linalg.ArpackNoConvergence:  # As on a long directed cycle, where the bound is tight anyway.
        return np.inf
