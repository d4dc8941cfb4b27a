"""Polynomials of an operator by a three-term recurrence: Chebyshev's, or plain powers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import Array, inverse_power, is_concrete
from gcn_jax.errors import InputError
from gcn_jax.graph.checks import graph_ids
from gcn_jax.kernels.hints import materialize
from gcn_jax.operators.operator import Operator
from gcn_jax.spectral.bounds import bounds, check_square


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ScaledLaplacian:
    """scale · L - shift · I, whose spectrum lies in [-1, 1]. `scale` is one number, or one for each node."""

    laplacian: Operator
    scale: Array
    shift: Array = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.laplacian.shape

    def __matmul__(self, x: Array) -> jax.Array:
        product = self.laplacian @ x
        scale = jnp.reshape(self.scale, (-1,) + (1,) * (product.ndim - 1))
        return (scale * product - self.shift * x).astype(product.dtype)


def scaled_laplacian(laplacian: Operator, lambda_max: Array | None = None) -> ScaledLaplacian:
    """L̃ = 2 L / λmax - I, for `ChebConv`. Made once, it saves finding λmax in every call.

    `lambda_max` is one number, or one for each graph of a batch. By default it is computed for each graph; for a
    directed graph it is then twice the largest diagonal entry, which is 2 when normalised.
    """
    count, graphs = check_square(laplacian), 1 if laplacian.n_node is None else laplacian.n_node.shape[0]
    if lambda_max is None:
        lambda_max = bounds(laplacian).high
    elif np.size(lambda_max) not in (1, graphs) or (is_concrete(lambda_max) and not np.all(np.asarray(lambda_max) > 0)):
        raise InputError(f"lambda_max is {lambda_max}; give one positive number, or one for each of {graphs} graphs.")
    scale = 2 * inverse_power(jnp.asarray(lambda_max, laplacian.values.dtype).reshape(-1), 1)
    return ScaledLaplacian(
        laplacian, jnp.asarray(scale if scale.shape[0] == 1 else scale[graph_ids(laplacian.n_node, count)])
    )


def terms(operator: Any, x: jax.Array, order: int) -> Iterator[jax.Array]:
    """P₀ x, ..., P_order x: Chebyshev polynomials of a `ScaledLaplacian`, and powers of any other operator."""
    previous = None
    yield x
    for _ in range(order):
        previous, x = x, _step(operator, x, previous, first=previous is None)
        x = _stored(operator, x) if isinstance(operator, ScaledLaplacian) else x
        yield x


def combine(operator: Any, signals: Sequence[jax.Array]) -> jax.Array:
    """Σ P_k signals[k], with as many products as `terms` takes (Clenshaw's algorithm; for powers, Horner's)."""
    later, total = None, signals[-1]
    for degree in range(len(signals) - 2, -1, -1):
        later, total = total, _stored(operator, signals[degree] + _step(operator, total, later, first=degree == 0))
    return total


@jax.jit
def chebyshev_series(operator: ScaledLaplacian, coefficients: jax.Array, x: jax.Array) -> jax.Array:
    """Σ coefficients[k] T_k x, as a loop, so that a high order costs no more memory or compilation than a low one."""

    def step(carry: Any, coefficient: jax.Array) -> tuple[Any, None]:
        later, total = carry
        return (total, coefficient * x + _step(operator, total, later, first=False)), None

    if len(coefficients) == 1:
        return coefficients[0] * x
    # Two steps a turn let the two carried arrays trade places without being copied.
    (later, total), _ = jax.lax.scan(
        step, (jnp.zeros_like(x), coefficients[-1] * x), coefficients[1:-1], reverse=True, unroll=2
    )
    return coefficients[0] * x + _step(operator, total, later, first=True)


def _stored(operator: Any, term: jax.Array) -> jax.Array:
    return materialize(term, getattr(operator, "laplacian", operator).implementation)


def _step(operator: Any, current: jax.Array, other: jax.Array | None, *, first: bool) -> jax.Array:
    product = operator @ current
    if not isinstance(operator, ScaledLaplacian):
        return product
    product = product if first else 2 * product
    return product if other is None else product - other
