"""The dense kernels, against NumPy and JAX's own products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, normal

from gcn_jax.kernels import dense
from gcn_jax.kernels.cpu import machine
from gcn_jax.kernels.primitive import kernels_load


@pytest.fixture(autouse=True)
def small_products_take_the_kernels(monkeypatch):
    monkeypatch.setattr(dense, "SMALLEST_KERNEL", 0)
    monkeypatch.setattr(dense, "LEAST_ROWS", 0)


def tuned(x, y, first, second, bias):
    return dense.add_to_rows(dense.affine([(x, first), (y, second)], bias), 2 * bias)


def plain(x, y, first, second, bias):
    return x @ first + y @ second + 3 * bias


def operands(rows, inner, out, seed=0):
    shapes = (rows, inner), (rows, 3), (inner, out), (3, out), (out,)
    return [jnp.asarray(normal(*shape, seed=seed + place)) for place, shape in enumerate(shapes)]


@pytest.mark.thorough
@pytest.mark.parametrize(("rows", "inner", "out"), [(5, 1, 1), (101, 13, 40), (4099, 17, 150), (301, 130, 7)])
def test_value_and_gradients(rows, inner, out):
    given, cotangent = operands(rows, inner, out), normal(rows, out, seed=9)
    both = jax.jit(lambda *given: (tuned(*given), jax.vjp(tuned, *given)[1](cotangent)))
    if jax.default_backend() == "cpu" and kernels_load("cpu"):
        assert "gcn_jax._affine" in (text := both.lower(*given).as_text()) and "gcn_jax._gram" in text
    (x, y, first, second, bias), g = map(np.float64, given), np.float64(cotangent)
    gradients = g @ first.T, g @ second.T, x.T @ g, y.T @ g, 3 * g.sum(axis=0)
    close(both(*given), (plain(x, y, first, second, bias), gradients), 1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize(("avx512", "out"), [(False, 43), (True, 107)])  # A kernel is compiled once for each width.
def test_as_on_either_kind_of_processor(avx512, out, monkeypatch):
    monkeypatch.setattr(machine, "has_masks", lambda: avx512)
    test_value_and_gradients(203, 11, out)


@pytest.mark.thorough
def test_every_transform():
    given, tangents = operands(20, 4, 5), operands(20, 4, 5, seed=7)

    def transformed(function):
        gradient = jax.grad(lambda given: jnp.sum(jnp.sin(function(*given))))
        batch = jnp.stack([given[2], tangents[2]])
        return (
            jax.jvp(gradient, [given], [tangents]),
            jax.grad(lambda given: sum(map(jnp.vdot, gradient(given), tangents)))(given),
            jax.vmap(lambda first: gradient([*given[:2], first, *given[3:]]))(batch),
        )

    close(jax.jit(lambda: transformed(tuned))(), jax.jit(lambda: transformed(plain))(), 1e-3)
    close(jax.export.export(jax.jit(tuned))(*given).call(*given), plain(*given))
