import jax
import numpy as np
import pytest
from graphs import close, normal, random_graph

import gcn_jax as gj


def test_an_eager_convolution_compiles_once_and_still_names_bad_values(caplog):
    graph, x, weight = random_graph(0, 11, 31), normal(11, 3), normal(3, 2)
    gj.functional.sage_conv(gj.adjacency(graph), x, weight, weight)
    with jax.log_compiles():
        gj.functional.sage_conv(gj.adjacency(graph, weights=np.ones(31, np.float32)), 2 * x, weight, -weight)
    assert not caplog.records
    with pytest.raises(gj.InputError, match="negative weight"):
        gj.functional.sage_conv(gj.adjacency(graph, weights=-np.ones(31, np.float32)), x, weight, weight)


def test_a_rate_on_a_schedule_compiles_only_a_few_times_and_an_array_rate_is_checked(caplog):
    operator, x, weight = gj.adjacency(random_graph(0, 5, 400)), normal(5, 3), normal(3, 3)
    for step in range(20):
        with jax.log_compiles(step > 8):
            gj.functional.gin_conv(operator, x, weight, epsilon=step / 7)
    assert not caplog.records
    epsilon = np.arange(3, dtype=np.float32)
    expected = (operator.to_dense() @ x + (1 + epsilon) * x) @ weight
    close(gj.functional.gin_conv(operator, x, weight, epsilon=epsilon), expected, 1e-3)
    drop = gj.functional.AttentionDropout(jax.random.key(0), np.array(1.5))
    with pytest.raises(gj.InputError, match="from 0 to 1"):
        gj.functional.gat_conv(operator, x, weight[:, None], weight[:1], weight[:1], drop=drop)
