"""A user's own model trains as it is written, whatever it inherits and whatever its fields are called."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from flax import linen
from graphs import close, decayed_layers, normal
from released import GRAPHS

import gcn_jax as gj

DATA = gj.datasets.block_model(60, classes=3, features=5)
X = DATA.graph.nodes
SPARSE = gj.Dataset(DATA.graph._replace(nodes=scipy.sparse.csr_array(X * (X > 1))), DATA.labels)
QUICK = {"epochs": 3, "hidden": 4}


def stack_with(fields, **members):
    annotations = {name: type(value) for name, value in fields.items()}
    return type("Mine", (gj.nn.Stack,), {"__annotations__": annotations, **fields, **members})


def convolve(self, operator, x, layer):
    return gj.nn.GCNConv(layer.features, name=layer.name)(operator, x)


class Mixed(gj.nn.Stack):
    mix: float = 0.5

    def convolve(self, operator, x, layer):
        x = linen.Dense(layer.features, name=layer.name)(x)
        return self.mix * (operator @ x) + (1 - self.mix) * x


@pytest.mark.thorough
def test_an_own_field_is_set_and_saved_and_flax_layers_get_dense_features(tmp_path):
    result = gj.train(SPARSE, model=Mixed, mix=0.9, layers=1, epochs=3)
    weights = result.best.variables["params"]["layer_0"]
    own = SPARSE.graph.nodes @ weights["kernel"] + weights["bias"]
    close(result.best.outputs, 0.9 * (gj.normalized_adjacency(DATA.graph) @ own) + 0.1 * own)
    assert gj.save(result, tmp_path)["fields"] == {"mix": 0.9}
    model = gj.load_model(tmp_path, model=Mixed)
    close(model.predict(SPARSE).probabilities, jax.nn.softmax(result.best.outputs))
    close(pickle.loads(pickle.dumps(model)).predict(SPARSE).probabilities, jax.nn.softmax(result.best.outputs))
    edited = stack_with({"mix": 0.5}, convolve=lambda *arguments: 2 * Mixed.convolve(*arguments))
    with pytest.raises(gj.InputError, match="other outputs than it gave when saved"):
        gj.load_model(tmp_path, model=edited)


@pytest.mark.thorough
def test_an_own_field_varies_and_a_sweep_knows_its_value(tmp_path):
    shared = {"model": Mixed, "layers": 1, "epochs": 3}
    table = gj.ablate(DATA, {"mix": "0,1"}, **shared)
    assert [(row.label, row.plan.model.mix) for row in table.rows] == [("mix=0.0", 0.0), ("mix=1.0", 1.0)]
    gj.ablate(DATA, {"learning_rate": [0.1]}, mix=0.0, out=tmp_path, **shared)
    with pytest.raises(gj.InputError, match="another ablation"):
        gj.ablate(DATA, {"learning_rate": [0.1]}, mix=1.0, out=tmp_path, **shared)
    with pytest.raises(gj.InputError, match="no setting 'mix'"):
        gj.ablate(DATA, {"model": ["gcn", Mixed], "mix": [0.0]})


def with_linear_residual(self, operator, x, layer):
    out = gj.nn.GCN.convolve(self, operator, x, layer)
    return out + linen.Dense(layer.features)(x[: len(out)])


def with_gated_mean(self, operator, x, layer):
    out = gj.nn.GCN.convolve(self, operator, x, layer)
    return out + self.param(f"gate_{layer.name}", linen.initializers.zeros, ()) * out.mean(axis=0)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("members", "pruned", "first_hop"),
    [
        ({"convolve": with_linear_residual}, False, False),
        ({"convolve": with_linear_residual, "one_hop": True, "propagate": gj.nn.GCN.propagate}, True, False),
        ({"convolve": with_gated_mean, "one_hop": True}, False, False),
        ({"one_hop": True, "propagate": gj.nn.GCN.propagate}, True, True),
    ],
)
def test_a_shortcut_is_not_inherited_and_a_false_promise_is_not_kept(members, pruned, first_hop):
    data = DATA.with_splits(gj.datasets.random_split(DATA.labels, train=1, validation=5))
    result = gj.train(data, model=type("Mine", (gj.nn.GCN,), members), **QUICK)
    assert (result.plan.shortcuts.pruned, result.plan.shortcuts.first_hop) == (pruned, first_hop)
    without = type("Mine", (gj.nn.GCN,), members | {"one_hop": False, "propagate": None})
    close(result.best.curves, gj.train(data, model=without, **QUICK).best.curves)


@pytest.mark.thorough
def test_a_model_that_breaks_its_promise_cannot_sample():
    with pytest.raises(gj.InputError, match="other values on blocks"):
        gj.train(DATA, model=type("Mine", (gj.nn.GCN,), {"convolve": with_gated_mean}), fanout="3", **QUICK)


@pytest.mark.thorough
def test_sparse_features_go_only_to_code_that_gives_the_same_values():
    def doubles_operators(self, operator, x, layer):
        return convolve(self, operator, x, layer) * (2 if isinstance(x, gj.Operator) else 1)

    forms = [
        gj.train(SPARSE, model=stack_with({}, convolve=method), **QUICK).plan.shortcuts.features
        for method in (convolve, doubles_operators)
    ]
    assert forms == ["sparse", "float"]


@pytest.mark.thorough
@pytest.mark.parametrize("declared", [False, True])
def test_each_row_gets_the_operator_of_its_own_field(declared):
    def operator(self, graph):
        plain = gj.normalized_adjacency(graph)
        return plain.with_values(jnp.where(plain.senders == plain.receivers, 1 - self.alpha, self.alpha * plain.values))

    default = gj.nn.hyperparameter(0.5, traced=True) if declared else 0.5
    model = stack_with({"alpha": default}, operator=linen.nowrap(operator), convolve=convolve)
    table = gj.ablate(DATA, {"alpha": [0.01, 1.5]}, model=model, keep="all", **QUICK)
    for row, alpha in zip(table.rows, (0.01, 1.5), strict=True):
        close(row.outputs[0, 0], gj.train(DATA, model=model, alpha=alpha, **QUICK).best.outputs, 0)


@pytest.mark.thorough
def test_a_declared_field_has_a_range_and_shares_a_compilation():
    class Declared(Mixed):
        mix: float = gj.nn.hyperparameter(0.5, low=0, high=1, traced=True)

    table = gj.ablate(DATA, {"mix": [0.2, 0.8], "dropout": [0.1, 0.4]}, model=Declared, keep="all", **QUICK)
    assert len({row.plan.shared_key() for row in table.rows}) == 1
    close(table.rows[3].outputs[0, 0], gj.train(DATA, model=Mixed, mix=0.8, dropout=0.4, **QUICK).best.outputs)
    with pytest.raises(gj.InputError, match="from 0 to 1"):
        gj.train(DATA, model=Declared, mix=2.0)


@pytest.mark.thorough
def test_a_model_may_branch_on_its_fields_whatever_they_are_called():
    class Net(linen.Module):
        classes: int
        alpha: float = 0.1
        aggregator: str = "sum"
        patience: int = 1

        @linen.compact
        def __call__(self, operator, x, train=False):
            out = gj.nn.GCNConv(self.classes)(operator, x) * self.patience
            return out if self.alpha < 0 and self.aggregator == "other" else 0 * out

    result = gj.train(DATA, model=Net, alpha=-0.5, aggregator="other", epochs=1, **{"model.patience": 2})
    assert result.best.outputs.any() and result.model.patience == 2
    assert (result.settings.alpha, result.settings.aggregator, result.settings.patience) == (None, None, 50)
    with pytest.warns(UserWarning, match="model.patience"):
        assert gj.train(DATA, model=Net, patience=7, epochs=1).settings.patience == 7


@pytest.mark.thorough
def test_a_papers_recipe_goes_to_a_users_model_only_on_request():
    cora = gj.Dataset(DATA.graph, DATA.labels, name="cora")
    patience = [gj.train(cora, epochs=1, **one).settings.patience for one in ({}, {"model": Mixed})]
    assert patience == [10, 50]
    assert gj.train(cora, model=Mixed, recipe="paper", epochs=1).settings.patience == 10


SCALE = 1.0


class Scaled(gj.nn.Stack):
    def convolve(self, operator, x, layer):
        return convolve(self, operator, x, layer) * SCALE


@pytest.mark.thorough
def test_an_edited_global_meets_no_old_program_checkpoint_or_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr("gcn_jax.ablation.sweep.save_ablation", lambda *arguments: None)
    options = QUICK | {"model": Scaled}
    for _ in range(2):
        assert gj.train(DATA, checkpoint=tmp_path / "run", save_every=0, **options).best.outputs.any()
        gj.ablate(DATA, {"dropout": [0.1]}, out=tmp_path / "sweep", **options)
    assert (tmp_path / "sweep/results.jsonl").read_text().count("\n") == 1
    monkeypatch.setitem(globals(), "SCALE", 0.0)
    assert not gj.train(DATA, **options).best.outputs.any()
    monkeypatch.setitem(globals(), "SCALE", 1.000001)
    with pytest.raises(gj.InputError, match="other code"):
        gj.train(DATA, checkpoint=tmp_path / "run", **options)
    with pytest.raises(gj.InputError, match="other code"):
        gj.ablate(DATA, {"dropout": [0.1]}, out=tmp_path / "sweep", **options)


@pytest.mark.thorough
def test_an_operator_that_a_rule_captures_is_part_of_its_fingerprint(tmp_path, monkeypatch):
    monkeypatch.setattr("gcn_jax.ablation.sweep.save_ablation", lambda *arguments: None)

    def sweep(factor):
        operator = gj.normalized_adjacency(DATA.graph)
        operator = operator.with_values(operator.values * factor)
        gj.ablate(DATA, {"model": [lambda graph: operator]}, out=tmp_path, **QUICK)

    sweep(1.0)
    sweep(1.0)
    with pytest.raises(gj.InputError, match="other code"):
        sweep(0.5)


def test_after_an_upgrade_a_replay_decides_whether_a_sweep_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("gcn_jax.ablation.sweep.save_ablation", lambda *arguments: None)
    gj.ablate(DATA, {"model": [Scaled]}, out=tmp_path, **QUICK)
    monkeypatch.setattr("gcn_jax.fingerprint.of_libraries", lambda: "newer")
    assert len(gj.ablate(DATA, {"model": [Scaled]}, out=tmp_path, seeds=2, **QUICK).rows[0].runs) == 2
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.raises(gj.InputError, match="other code"):
        gj.ablate(DATA, {"model": [Scaled]}, out=tmp_path, **QUICK)


@pytest.mark.thorough
def test_modules_that_differ_in_an_array_get_their_own_programs(tmp_path):
    class WithPrior(linen.Module):
        classes: int
        prior: np.ndarray

        @linen.compact
        def __call__(self, operator, x, *, train):
            return 0 * gj.nn.GCNConv(self.classes)(operator, x) + self.prior

    for prior in (np.zeros(3, np.float32), np.arange(3, dtype=np.float32)):
        close(gj.train(DATA, model=WithPrior(3, prior), epochs=1).best.outputs[0], prior)
    gj.save(gj.train(DATA, model=WithPrior, prior=prior, epochs=1), tmp_path)
    with pytest.raises(gj.InputError, match="pass prior="):
        gj.load_model(tmp_path, model=WithPrior)
    close(gj.load_model(tmp_path, model=WithPrior, prior=prior).predict(DATA).probabilities[0], jax.nn.softmax(prior))


class TwoAndAHead(linen.Module):
    classes: int

    @linen.compact
    def __call__(self, operator, x, train=False):
        for _ in range(2):
            x = gj.nn.GCNConv(4)(operator, x)
        return linen.Dense(self.classes)(x)


class TwoPerLayer(gj.nn.Stack):
    def convolve(self, operator, x, layer):
        return operator @ linen.Dense(layer.features)(x) + linen.Dense(layer.features)(x)


@pytest.mark.thorough
@pytest.mark.parametrize(("model", "first"), [(TwoAndAHead, {"GCNConv_0"}), (TwoPerLayer, {"Dense_0", "Dense_1"})])
def test_decay_layers_first_is_the_first_layer_only(model, first):
    assert decayed_layers(DATA, model) == first


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (dict, "kind that cannot be trained.*Linen module.*NNX class.*Learner"),
        (lambda params, operator, x: x, "kind that cannot be trained"),
        (gj.nn.Stack, "must define the method convolve"),
    ],
)
def test_an_unsupported_model_is_told_what_is_accepted(model, message):
    with pytest.raises(gj.InputError, match=message):
        gj.train(DATA, model=model)


class ByEdges(gj.nn.Stack):
    """Each node's output is a linear map of the sum of its edges' features."""

    one_hop = True

    def convolve(self, operator, x, layer):
        sums = jax.ops.segment_sum(operator.edge_features, operator.receivers, operator.shape[0])
        return linen.Dense(layer.features, name=layer.name)(sums.astype(jnp.float32))


@pytest.mark.thorough
@pytest.mark.parametrize("options", [{}, {"fanout": "all"}, {"edge_dropout": 0.5}, {"inductive": True}], ids=str)
def test_edge_features_reach_a_model_of_nodes(options):
    order = np.random.default_rng(0).permutation(len(DATA.graph.senders))
    edges = np.int32(3 * normal(len(order), 2))
    graph = DATA.graph._replace(senders=DATA.graph.senders[order], receivers=DATA.graph.receivers[order], edges=edges)
    result = gj.train(gj.Dataset(graph, DATA.labels), model=ByEdges, layers=1, epochs=2, **options)
    weights = result.best.variables["params"]["layer_0"]
    close(result.best.outputs, np.eye(60)[graph.receivers].T @ edges @ weights["kernel"] + weights["bias"])


@pytest.mark.thorough
def test_gin_drops_edges_that_have_features():
    data = gj.Dataset(DATA.graph._replace(edges=normal(len(DATA.graph.senders), 3)), DATA.labels)
    runs = [gj.train(data, model="gin", edge_dropout=rate, **QUICK).best for rate in (0.0, 1e-9, 0.5)]
    close(runs[0].curves, runs[1].curves)
    assert "edge_kernel" in runs[2].variables["params"]["layer_0"]
    assert runs[2].curves["train_loss"][0] != runs[0].curves["train_loss"][0]


@pytest.mark.thorough
def test_one_column_of_edges_is_weights_for_a_model_that_reads_no_features():
    weights = np.float32(np.abs(normal(len(DATA.graph.senders))))
    results = [
        gj.train(gj.Dataset(DATA.graph._replace(edges=edges), DATA.labels), **QUICK)
        for edges in (weights, weights[:, None])
    ]
    close(results[1].best.outputs, results[0].best.outputs, 0)
    predicted = gj.TrainedModel.of(results[1]).predict(results[1].plan.data)
    close(predicted.probabilities, jax.nn.softmax(results[0].best.outputs))


@pytest.mark.thorough
def test_a_batch_of_graphs_has_edge_features_and_tells_each_nodes_graph():
    class Centred(linen.Module):
        classes: int

        def prepare(self, graph):
            return {"operator": gj.adjacency(graph), "edges": np.float32(graph.n_edge), "width": 2}

        @linen.compact
        def __call__(self, prepared, x, *, train):
            operator = prepared["operator"]
            graphs = operator.graph_ids
            means = jax.ops.segment_sum(x, graphs, len(operator.n_node)) / jnp.maximum(operator.n_node, 1)[:, None]
            sums = jax.ops.segment_sum(operator.edge_features[:, : prepared["width"]], operator.receivers, len(x))
            return linen.Dense(self.classes)(jnp.c_[x - means[graphs], sums, prepared["edges"][graphs]])

    result = gj.train(GRAPHS, model=Centred, epochs=2, folds=1, batch_size=5)
    params = result.best.variables["params"]
    for place, graph in enumerate(gj.datasets.graphs.in_chunks(GRAPHS.graph, 1)):
        sums = np.eye(len(graph.nodes))[graph.receivers].T @ graph.edges
        rows = np.c_[graph.nodes - graph.nodes.mean(axis=0), sums, np.full(len(sums), len(graph.senders))]
        pooled = np.maximum(rows @ params["Dense_0"]["kernel"] + params["Dense_0"]["bias"], 0).mean(axis=0)
        close(result.best.outputs[place], pooled @ params["head"]["kernel"] + params["head"]["bias"])
    close(gj.TrainedModel.of(result).predict([graph]).probabilities[0], jax.nn.softmax(result.best.outputs[-1]))


@pytest.mark.thorough
def test_a_model_that_mixes_the_graphs_of_a_batch_is_refused():
    def centred(self, operator, x, layer):
        return convolve(self, operator, x - x.mean(axis=0), layer)

    with pytest.raises(gj.InputError, match="depend on the other graphs"):
        gj.train(GRAPHS, model=stack_with({}, convolve=centred), folds=1, **QUICK)


class Embedded(gj.nn.Stack):
    one_hop = True

    def convolve(self, operator, x, layer):
        x = linen.Embed(6, 4)(x[:, 0]) if layer.name == "layer_0" else x
        return convolve(self, operator, x, layer)


@pytest.mark.thorough
@pytest.mark.parametrize("options", [{}, {"fanout": "3"}, {"precision": "bfloat16"}], ids=str)
def test_integer_features_arrive_as_integers(options):
    data = gj.Dataset(DATA.graph._replace(nodes=1 + DATA.labels[:, None].astype(np.int64)), DATA.labels)
    result = gj.train(data, model=Embedded, **QUICK, **options)
    close(result.model.apply(result.best.variables, data.graph, data.graph.nodes), result.best.outputs, 0.02)
    close(gj.TrainedModel.of(result).predict(data).probabilities, jax.nn.softmax(result.best.outputs), 0.02)


@pytest.mark.parametrize("container", [list, tuple, lambda items: dict(enumerate(items))])
def test_every_layer_gets_all_that_was_prepared(container):
    halves = [np.arange(len(DATA.graph.senders)) % 2 == half for half in (0, 1)]

    def operator(self, graph):
        return container([gj.adjacency(graph, edge_mask=mask) for mask in halves])

    def both(self, operators, x, layer):
        return convolve(self, operators[0], x, layer) + operators[1] @ linen.Dense(layer.features)(x)

    result = gj.train(DATA, model=stack_with({}, operator=linen.nowrap(operator), convolve=both), **QUICK)
    close(result.model.apply(result.best.variables, DATA.graph, X), result.best.outputs)
