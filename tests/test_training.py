import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen
from graphs import close, dense_adjacency, dense_normalized, normal, without_accelerator
from sklearn import metrics

import gcn_jax as gj
from gcn_jax.training import Stopping, cross_entropy, macro_f1, mean_loss, roc_auc

DATA = gj.datasets.block_model(150, classes=3, degree=4, features=8)
DATA = DATA.with_splits(gj.datasets.random_split(DATA.labels, train=3, validation=40))


class Unpruned(gj.nn.GCN):
    one_hop = False


@pytest.mark.thorough
@pytest.mark.parametrize("decay_layers", ["first", "1", "all"])
def test_the_loop_equals_a_plain_dense_one(decay_layers):
    options = {
        "hidden": 5,
        "dropout": 0.0,
        "bias": False,
        "weight_decay": 0.1,
        "decay_layers": decay_layers,
        "stopping": "plateau",
    }
    layers = gj.train(DATA, epochs=1, learning_rate=0.0, **options).best.variables["params"]
    weights = [layers[name]["kernel"] for name in ("layer_0", "layer_1")]
    matrix = dense_normalized(dense_adjacency(DATA.graph, self_loops="fill"))

    def loss(weights, nodes):
        logits = matrix @ jax.nn.relu(matrix @ DATA.graph.nodes @ weights[0]) @ weights[1]
        return optax.softmax_cross_entropy_with_integer_labels(logits[nodes], DATA.labels[nodes]).mean()

    mask = [decay_layers != "1", decay_layers != "first"]
    optimizer = optax.chain(optax.add_decayed_weights(0.1, mask), optax.adam(0.01))
    state, curve = optimizer.init(weights), []
    for _ in range(12):
        updates, state = optimizer.update(jax.grad(loss)(weights, DATA.split.train), state, weights)
        weights = optax.apply_updates(weights, updates)
        curve.append(float(loss(weights, DATA.split.validation)))
    run = gj.train(DATA, epochs=12, **options).best
    close(run.curves["validation_loss"], curve)
    close(run.variables, weights)


@pytest.mark.thorough
@pytest.mark.parametrize("options", [{"input_dropout": 0.3}, {"layers": 3}, {"layers": 1}])
def test_pruning_changes_nothing(options):
    pruned, whole = (gj.train(DATA, model=model, epochs=15, **options).best for model in ("gcn", Unpruned))
    close([pruned.curves, pruned.outputs], [whole.curves, whole.outputs])


@without_accelerator
def test_a_seed_gives_the_same_bits_alone_and_among_others():
    together, alone = gj.train(DATA, seeds=5, epochs=300), gj.train(DATA, first_seed=3, epochs=300)
    np.testing.assert_array_equal(together.runs[3].curves["train_loss"], alone.best.curves["train_loss"])
    assert len({run.curves["train_loss"][0] for run in together.runs}) == 5
    assert [run for run in together.runs if run.variables] == [together.best]
    assert together.best.validation == max(together.validation.values)


@pytest.mark.thorough
def test_patience_restores_the_best_weights():
    result = gj.train(DATA, patience=7)
    run, nodes = result.best, DATA.split.validation
    assert run.best_epoch == run.curves["validation_loss"].argmin() + 1 == run.epochs - 7
    logits = result.model.apply(run.variables, DATA.graph, DATA.graph.nodes)
    close(mean_loss(cross_entropy, logits[nodes], DATA.labels[nodes]), run.curves["validation_loss"].min())
    assert run.test == pytest.approx(np.mean((result.predictions == DATA.labels)[DATA.split.test]), abs=1e-6)
    assert gj.train(DATA, patience=7, epochs=run.epochs + 9, early_stopping=False).best.epochs == run.epochs + 9


@pytest.mark.parametrize(
    ("rule", "stops_at", "keeps"),
    [("plateau", 4, 4), ("loss", 4, 2), ("metric", 3, 1), ("both", 6, 1), ("either", 6, 2), ("window", 3, 3)],
)
def test_stopping_rules(rule, stops_at, keeps):
    stopping, kept = Stopping(rule, 2), None
    records = stopping.start()
    for epoch, (loss, metric) in enumerate(zip([5, 3, 2, 2.4, 4, 5, 6, 7], [1, 5, 4, 4, 6, 1, 1, 1], strict=True)):
        records, keep, stop = stopping.update(
            records, epoch, jnp.float32(loss), jnp.float32(epoch / 10), jnp.float32(metric)
        )
        kept = epoch if keep else kept
        if stop:
            break
    assert (epoch, kept) == (stops_at, keeps)


@pytest.mark.thorough
def test_test_labels_have_no_say():
    labels = DATA.labels.copy()
    labels[DATA.split.test] = (labels[DATA.split.test] + 1) % 3
    relabelled = gj.Dataset(DATA.graph, labels, DATA.splits)
    np.testing.assert_array_equal(*(gj.train(data, seeds=3).best.outputs for data in (DATA, relabelled)))


def test_a_loss_that_goes_non_finite_is_reported():
    with pytest.warns(RuntimeWarning, match="non-finite in 2 of 2 runs"):
        result = gj.train(DATA, seeds=2, optimizer="sgd", learning_rate=1e30)
    assert result.diverged == [0, 1]
    assert result.to_json()["test"] == {"mean": None, "std": None, "values": [None, None]}
    with pytest.raises(gj.InputError, match="Every run diverged"):
        _ = result.predictions


class Own(linen.Module):
    classes: int
    hidden: int = 4

    @linen.compact
    def __call__(self, operator, x, *, train, node_mask=None):
        x = linen.BatchNorm(use_running_average=not train)(gj.nn.GCNConv(self.hidden)(operator, x))
        return linen.Dense(self.classes)(gj.nn.Dropout(0.1)(x, train=train))


@pytest.mark.thorough
def test_a_users_own_module_and_optimiser():
    result = gj.train(DATA, model=Own, hidden=6, optimizer=optax.chain(optax.clip(1), optax.adam(0.02)))
    assert result.settings.model == "Own"
    assert result.best.variables["batch_stats"]["BatchNorm_0"]["mean"].any()
    assert result.best.curves["train_loss"][-1] < result.best.curves["train_loss"][0] / 2
    assert gj.train(DATA, model=Own(3), epochs=3, optimizer=optax.sgd).best.epochs == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dropuot": 0.1}, "Did you mean dropout"),
        ({"dropout": 1.0}, "below 1"),
        ({"learning_rate": float("nan")}, "finite"),
        ({"hidden": 1.5}, "type int"),
        ({"seeds": 0}, "at least 1"),
        ({"model": "gnc"}, "choose one of .*'gcn'"),
        ({"model": "mlp", "self_loops": "add"}, "self_loops has no effect on the model mlp"),
        ({"model": Own(3), "hidden": 3}, "hidden has no effect"),
        ({"decay_layers": "5"}, "layers are layer_0, layer_1"),
        ({"model": Own, "decay_layers": "5"}, "layers are GCNConv_0"),
        ({"split": 1}, "blocks has 1"),
        ({"metric": "roc_auc"}, "two classes"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.train(DATA, **options)


@pytest.mark.thorough
def test_metrics_agree_with_scikit_learn():
    logits, labels = np.round(normal(200, 4), 1), np.arange(200) % 3
    close(macro_f1(logits, labels), metrics.f1_score(labels, logits.argmax(1), average="macro"))
    close(roc_auc(logits[:, :2], labels % 2), metrics.roc_auc_score(labels % 2, logits[:, 1] - logits[:, 0]))


@pytest.mark.thorough
def test_the_graph_helps_on_built_in_data():
    digits = gj.datasets.load("digits")
    assert gj.train(digits, seeds=2).test.mean > gj.train(digits, model="mlp", seeds=2).test.mean + 0.02


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "paper"),
    [
        ("cora", 0.815),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in (("citeseer", 0.703), ("pubmed", 0.790))),
    ],
)
def test_kipf_and_welling_is_reproduced(data_folder, name, paper):
    assert gj.train(name, seeds=20).test.mean > paper - 0.005


def test_normalization_none_means_none():
    assert gj.train(DATA, normalization=None, epochs=1).model.normalization is None


class Plain(linen.Module):
    classes: int
    hidden: int = 7
    dropout: float = 0.5

    @linen.compact
    def __call__(self, operator, x, *, train):
        return linen.Dense(self.classes)(linen.Dropout(self.dropout, deterministic=not train)(x))


@pytest.mark.parametrize(
    ("data", "model", "message"),
    [
        (DATA, Own(2), r"must return \(rows, 3 classes\)"),
        (DATA, gj.nn.GCNConv(3), "must be callable as"),
    ],
)
def test_a_module_that_cannot_train_is_told_why(data, model, message):
    with pytest.raises(gj.InputError, match=message):
        gj.train(data, model=model)


@pytest.mark.thorough
def test_a_users_own_defaults_beat_the_recipe():
    assert gj.train(DATA, model=Own, epochs=1).model.hidden == 4
    wide = type("Wide", (gj.nn.GCN,), {"__annotations__": {"hidden": int}, "hidden": 9})
    assert gj.train(DATA, model=wide, epochs=1).settings.hidden == 9


@pytest.mark.thorough
def test_a_module_can_use_flaxs_dropout():
    losses = [gj.train(DATA, model=Plain, dropout=rate, epochs=1).best.curves["train_loss"] for rate in (0.0, 0.5)]
    assert losses[0] != losses[1]


@pytest.mark.thorough
def test_batch_norm_in_float64():
    with jax.enable_x64():
        data = gj.Dataset(DATA.graph._replace(nodes=np.float64(DATA.graph.nodes)), DATA.labels)
        assert gj.train(data, norm="batch", epochs=2).best.outputs.dtype == np.float64
