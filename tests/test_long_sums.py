"""Sums over very many rows keep the accuracy of float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gcn_jax as gj
from gcn_jax.kernels.attention import attend
from gcn_jax.kernels.dense import affine

COUNT = 1_000_000
TENTHS = np.full((COUNT, 1), 0.1, np.float32)


def accurate(actual, expected):
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=3e-6)


@pytest.fixture
def hub(implementation):
    """Row 1 has a million entries, between two short rows."""
    receivers = np.r_[0, 0, 0, np.ones(COUNT - 5, int), 2, 2]
    return gj.bipartite(np.arange(COUNT), receivers, (3, COUNT), implementation=implementation)


def test_readout():
    accurate(gj.functional.readout(TENTHS, np.array([COUNT - 70, 70])), 0.1)


def test_a_sum_and_a_gradient_at_a_hub(hub):
    lengths = np.array([[3], [COUNT - 5], [2]])
    accurate(hub @ TENTHS, 0.1 * lengths)
    accurate(jax.grad(lambda own: 0.1 * gj.edge_add(hub, own, TENTHS).sum())(jnp.ones((3, 1))), 0.1 * lengths)


def test_softmax_and_attention_at_a_hub(hub):
    logits = np.float32(np.arange(COUNT) % 2)[:, None]
    accurate(np.bincount(hub.receivers, gj.edge_softmax(hub, logits)[:, 0]), 1)
    accurate(attend(hub.pattern, None, jnp.zeros((3, 1)), jnp.asarray(logits), jnp.asarray(TENTHS[:, None]), 0.2), 0.1)


def test_infinity_in_a_long_row_stays_infinity(hub):
    x = TENTHS.copy()
    x[10] = np.inf
    accurate(hub @ x, [[0.3], [np.inf], [0.2]])


def test_the_gradient_of_a_weight():
    x = jnp.full((COUNT, 4), 0.1)
    accurate(jax.grad(lambda weight: affine([(x, weight)]).sum())(jnp.ones((4, 4))), 0.1 * COUNT)
