import jax
import pytest
import scipy.sparse
from flax import linen
from graphs import close

import gcn_jax as gj

DATA = gj.datasets.block_model(60, classes=3, features=5)


class Mixed(gj.nn.Stack):
    mix: float = 0.5

    def convolve(self, operator, x, layer):
        x = linen.Dense(layer.features, name=layer.name)(x)
        return self.mix * (operator @ x) + (1 - self.mix) * x


def test_an_own_field_is_set_and_saved_and_flax_layers_get_dense_features(tmp_path):
    x = DATA.graph.nodes * (DATA.graph.nodes > 1)
    data = gj.Dataset(DATA.graph._replace(nodes=scipy.sparse.csr_array(x)), DATA.labels)
    result = gj.train(data, model=Mixed, mix=0.9, layers=1, epochs=3)
    weights = result.best.variables["params"]["layer_0"]
    own = x @ weights["kernel"] + weights["bias"]
    close(result.best.outputs, 0.9 * (gj.normalized_adjacency(data.graph) @ own) + 0.1 * own)
    gj.save(result, tmp_path)
    close(gj.load_model(tmp_path, model=Mixed).predict(data).probabilities, jax.nn.softmax(result.best.outputs))


def test_an_own_field_varies_and_a_sweep_knows_its_value(tmp_path):
    shared = {"model": Mixed, "layers": 1, "epochs": 3}
    table = gj.ablate(DATA, {"mix": [0.0, 1.0]}, **shared)
    assert [(row.label, row.plan.model.mix) for row in table.rows] == [("mix=0.0", 0.0), ("mix=1.0", 1.0)]
    gj.ablate(DATA, {"learning_rate": [0.1]}, mix=0.0, out=tmp_path, **shared)
    with pytest.raises(gj.InputError, match="another ablation"):
        gj.ablate(DATA, {"learning_rate": [0.1]}, mix=1.0, out=tmp_path, **shared)
    with pytest.raises(gj.InputError, match="no setting 'mix'"):
        gj.ablate(DATA, {"model": ["gcn", Mixed], "mix": [0.0]})
