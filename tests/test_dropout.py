import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, normal

import gcn_jax as gj
from gcn_jax.functional import dropout

KEY = jax.random.key(0)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5, 0.9, 1.0])
def test_rate_and_scale_with_a_traced_rate(rate):
    out = np.asarray(jax.jit(dropout)(KEY, jnp.ones((2000, 100)), rate))
    assert np.mean(out == 0) == pytest.approx(rate, abs=0.005)
    close(out[out != 0] * (1 - rate), np.ones(np.count_nonzero(out)))


def test_masks_are_independent_across_elements_steps_and_seeds():
    keys = [jax.random.key(0), jax.random.key(1), *(jax.random.fold_in(KEY, step) for step in range(2))]
    signs = [np.asarray(dropout(key, jnp.ones((1024, 64)), 0.5)).ravel() - 1 for key in keys]
    for one, other in itertools.combinations_with_replacement(signs, 2):
        at_every_shift = np.fft.irfft(np.fft.rfft(one) * np.fft.rfft(other).conj()) / len(one)
        assert np.abs(at_every_shift[int(one is other) :]).max() < 5.5 / len(one) ** 0.5


@pytest.mark.parametrize("relu", [False, True])
def test_a_slice_gets_the_mask_it_has_in_the_whole(relu):
    x, ids = normal(1000, 100), np.array([700, 3, 41])  # The whole takes the CPU kernel, and the slice does not.
    np.testing.assert_array_equal(dropout(KEY, x[ids], 0.3, ids=ids, relu=relu), dropout(KEY, x, 0.3, relu=relu)[ids])


def test_sparse_features_get_the_dense_mask():
    x, ids = normal(30, 20) * (normal(30, 20, seed=1) > 1), np.array([7, 2])
    close(dropout(KEY, gj.sparse_features(x, node_ids=ids), 0.5).to_dense(), dropout(KEY, x, 0.5)[ids])


@pytest.mark.thorough
@pytest.mark.parametrize("rows", [5, 2000])
@pytest.mark.parametrize("relu", [False, True])
def test_derivatives_are_those_of_a_fixed_mask(rows, relu):
    x = normal(rows, 40)
    mask = dropout(KEY, jnp.ones_like(x), 0.4)

    def derivatives(function):
        gradient = jax.grad(lambda x: jnp.sum(function(x) ** 3))
        return jax.jvp(gradient, [x], [x]), jax.vmap(gradient)(jnp.stack([x, -x]))

    close(
        derivatives(lambda x: dropout(KEY, x, 0.4, relu=relu)),
        derivatives(lambda x: (jax.nn.relu(x) if relu else x) * mask),
    )


def test_a_bad_rate_is_refused():
    with pytest.raises(gj.InputError, match="from 0 to 1"):
        dropout(KEY, jnp.ones(3), 1.5)
