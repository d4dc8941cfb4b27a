"""A user's own loss, metric, callback, schedule, optimiser and learner."""

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from graphs import close, dense_adjacency, dense_normalized, without_accelerator
from released import GRAPHS, NODES, NUMBERS, SIGNALS, TAGS
from sklearn import metrics

import gcn_jax as gj
from gcn_jax.training import Batch, Learner

MATRIX = dense_normalized(dense_adjacency(NODES.graph, self_loops="fill")) @ NODES.graph.nodes
LINEAR = {"layers": 1, "bias": False, "stopping": "plateau", "epochs": 6}
TRAIN = NODES.split.train
COUNTS = np.bincount(NODES.labels[TRAIN])


def cross_entropy(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def focal(logits, labels):
    plain = cross_entropy(logits, labels)
    return (1 - jnp.exp(-plain)) ** 2 * plain


def smoothed(logits, labels):
    return optax.softmax_cross_entropy(logits, optax.smooth_labels(jax.nn.one_hot(labels, 3), 0.2))


def from_rate(rate):
    return optax.adam(optax.warmup_cosine_decay_schedule(0.0, rate, 2, 6))


def on_plateau():
    return optax.chain(optax.adam(0.3), optax.contrib.reduce_on_plateau(factor=0.1, patience=1, rtol=0.5))


ADAM = optax.adam(0.01)
EXPONENTIAL = optax.exponential_decay(0.1, 2, 0.5)
CASES = {
    "loss": ({"loss": focal}, ADAM, focal, None),
    "smoothing": ({"label_smoothing": 0.2}, ADAM, smoothed, None),
    "weights": ({"class_weights": [1, 2, 5]}, ADAM, cross_entropy, np.array([1, 2, 5])),
    "balanced": ({"class_weights": "balanced", "loss": focal}, ADAM, focal, 1 / COUNTS),
    "cosine": ({"schedule": "cosine", "warmup_epochs": 2}, from_rate(0.01), cross_entropy, None),
    "linear": ({"schedule": "linear"}, optax.adam(optax.linear_schedule(0.01, 0, 6)), cross_entropy, None),
    "schedule": ({"schedule": EXPONENTIAL}, optax.adam(EXPONENTIAL), cross_entropy, None),
    "from_rate": ({"optimizer": from_rate}, from_rate(0.01), cross_entropy, None),
    "clip": (
        {"optimizer": "sgd", "learning_rate": 1.0, "clip_norm": 0.05},
        optax.chain(optax.clip_by_global_norm(0.05), optax.sgd(1.0)),
        cross_entropy,
        None,
    ),
    "adamw": ({"optimizer": "adamw", "weight_decay": 2.0}, optax.adamw(0.01, weight_decay=2.0), cross_entropy, None),
    "lion": ({"optimizer": optax.lion, "weight_decay": 2.0}, optax.lion(0.01, weight_decay=2.0), cross_entropy, None),
    "plateau": ({"optimizer": on_plateau()}, on_plateau(), cross_entropy, None),
    "lbfgs": ({"optimizer": optax.lbfgs()}, optax.lbfgs(), cross_entropy, None),
    "noise": ({"optimizer": optax.noisy_sgd(0.1, key=0)}, optax.noisy_sgd(0.1, key=0), cross_entropy, None),
}


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES)
def test_training_equals_a_plain_optax_loop(case):
    options, optimizer, loss, class_weights = CASES[case]
    weight = gj.train(NODES, learning_rate=0.0, **LINEAR).best.variables["params"]["layer_0"]["kernel"]
    is_finished = isinstance(options.get("optimizer"), optax.GradientTransformation)
    result = gj.train(NODES, **LINEAR, **options if is_finished else {"weight_decay": 0.0} | options)
    assert result.settings.weight_decay == options.get("weight_decay", 0)

    def objective(weight):
        weights = None if class_weights is None else class_weights[NODES.labels[TRAIN]]
        return jnp.average(loss(MATRIX[TRAIN] @ weight, NODES.labels[TRAIN]), weights=weights)

    @jax.jit
    def step(weight, state):
        value, grad = jax.value_and_grad(objective)(weight)
        update = optax.with_extra_args_support(optimizer).update
        updates, state = update(grad, state, weight, value=value, grad=grad, value_fn=objective)
        return weight + updates, state, value

    state, curve = optimizer.init(weight), []
    for _ in range(6):
        weight, state, value = step(weight, state)
        curve.append(float(value))
    close([result.best.curves["train_loss"], result.best.variables], [curve, weight], 1e-3)


@pytest.mark.thorough
def test_optimisers_with_interfaces_of_their_own():
    def weight(optimizer, epochs):
        run = gj.train(NODES, optimizer=optimizer, **LINEAR | {"epochs": epochs}).best
        return run.variables["params"]["layer_0"]["kernel"]

    start = weight(optax.sgd(0.0), 1)
    gradient = jax.grad(lambda weight: cross_entropy(MATRIX[TRAIN] @ weight, NODES.labels[TRAIN]).mean())
    one_step = start - gradient(start)
    close(weight(optax.MultiSteps(optax.sgd(1.0), 2), 2), one_step)
    close(weight(optax.lookahead(optax.sgd(1.0), 2, 0.5), 2), (start + one_step - gradient(one_step)) / 2)
    for opaque, epochs in ((False, 2), (True, 1)):
        sharpness_aware = optax.contrib.sam(optax.sgd(1.0), optax.sgd(0.5), opaque_mode=opaque)
        close(weight(sharpness_aware, epochs), start - gradient(start + 0.5 * gradient(start)))


@pytest.mark.thorough
@pytest.mark.parametrize("by_cell", [False, True])
def test_an_own_loss_is_not_given_unknown_targets(by_cell):
    targets = np.c_[NUMBERS.labels, NUMBERS.labels]
    targets[::3, 1] = np.nan
    data = gj.Dataset(NODES.graph, targets, task="regression")

    def loss(outputs, targets):
        return abs(outputs - targets) if by_cell else abs(outputs - targets).sum(axis=1)

    run = gj.train(data, loss=loss, epochs=2, stopping="plateau").best
    errors = abs(run.outputs - targets)[data.split.validation]
    close(run.curves["validation_loss"][-1], np.nanmean(errors) if by_cell else np.nansum(errors, axis=1).mean())


@pytest.mark.thorough
def test_an_own_loss_for_links_gets_a_score_for_each_pair():
    result = gj.train(NODES, task="link", loss=lambda scores, joined: (scores - joined) ** 2, epochs=40)
    pairs = result.plan.data.split_at(0).validation
    scores = np.sum(result.best.outputs[pairs[:, 0]] * result.best.outputs[pairs[:, 1]], axis=1)
    expected = np.mean((scores - (np.arange(len(pairs)) < len(pairs) / 2)) ** 2)
    close(result.best.curves["validation_loss"][result.best.best_epoch - 1], expected)
    assert result.best.curves["train_loss"][-1] < result.best.curves["train_loss"][0]


def margin(logits, labels):
    return jnp.mean(jnp.take_along_axis(logits, labels[:, None], axis=1))


def balanced_accuracy(logits, labels):
    return metrics.balanced_accuracy_score(labels, logits.argmax(axis=1))


@pytest.mark.thorough
@pytest.mark.parametrize(("data", "metric"), [(NODES, margin), (NODES, balanced_accuracy), (GRAPHS, margin)])
def test_an_own_metric_stops_selects_and_sees_no_padding(data, metric):
    folds = {"folds": 2, "split": 3} if data is GRAPHS else {}
    result = gj.train(data, metric=metric, epochs=8, hidden=4, seeds=2, keep="all", **folds)
    assert result.metric == metric.__name__ and not result.test.is_fraction
    for run in result.runs:
        _, validation, test = data.splits[run.split]
        close(run.test, metric(run.outputs[test], data.labels[test]))
        close(run.validation, metric(run.outputs[validation], data.labels[validation]))
        close(run.validation, run.curves["validation_metric"].max())
    assert result.best.validation == max(result.validation.values)


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_an_error_selects_and_ranks_by_its_lowest_value(metric):
    result = gj.train(NUMBERS, metric=metric, epochs=20, seeds=3)
    assert result.best.validation == min(result.validation.values)
    close(result.best.validation, result.best.curves["validation_metric"].min())
    table = gj.ablate(NUMBERS, {"learning_rate": [1e-6, 0.01]}, metric=metric, epochs=20, seeds=3)
    assert table.winner().label == "learning_rate=0.01"
    assert f"{result.test.mean:.4g}" in str(table) and str(result.test).startswith(f"{result.test.mean:.4g} ±")


@pytest.mark.thorough
@pytest.mark.parametrize("options", [{}, {"fanout": "3", "batch_size": 30}], ids=str)
@without_accelerator
def test_a_callback_sees_every_epoch_in_order_and_can_stop_a_run(options, tmp_path):
    seen = []

    def log(epoch, figures):
        seen.append((figures["seed"], epoch, figures["validation_loss"]))
        return (figures["seed"], epoch) == (0, 3) or len(seen)

    options = options | {"hidden": 4, "stopping": "plateau"}
    for _ in range(2):  # The second time, the runs come from their checkpoints.
        seen.clear()
        saving = {"checkpoint": tmp_path, "save_every": 0}
        runs = gj.train(NODES, seeds=2, epochs=5, callback=log, keep="all", **saving, **options).runs
        assert [run.epochs for run in runs] == [3, 5]
        assert seen == [(run.seed, *point) for run in runs for point in enumerate(run.curves["validation_loss"], 1)]
    close(runs[0].outputs, gj.train(NODES, epochs=3, **options).best.outputs, 0)
    earlier = gj.train(NODES, seeds=2, epochs=5, callback=lambda epoch, _: epoch == 2, **saving, **options)
    assert [run.epochs for run in earlier.runs] == [2, 2]


@pytest.mark.thorough
def test_an_ablation_takes_and_varies_own_objects():
    rows = set()
    vary = {"loss": [cross_entropy, focal], "schedule": ["cosine", EXPONENTIAL]}
    options = {"metric": margin, "epochs": 3, "hidden": 4, "stopping": "plateau"}
    table = gj.ablate(NODES, vary, callback=lambda epoch, figures: rows.add(figures["row"]), **options)
    assert rows == {row.label for row in table.rows} and len({row.test.mean for row in table.rows}) == 4
    assert table.rows[3].test.values == gj.train(NODES, loss=focal, schedule=EXPONENTIAL, **options).test.values


def linear_learner(rate=0.5, width=3, loss=cross_entropy):
    """Its state holds a Python counter, a random key and a function beside the weights."""

    def init(key, batch):
        return {"weight": jax.random.normal(key, (batch.x.shape[1], width)), "steps": 0, "key": key, "end": jnp.tanh}

    def apply(state, batch):
        x = state["end"](batch.x @ state["weight"])
        operators = batch.operators if isinstance(batch.operators, list) else [batch.operators]
        for operator in operators if operators[0].shape[1] == x.shape[0] else ():
            x = operator @ x
        return x if batch.n_node is None else gj.functional.readout(x, batch.n_node)

    def step(state, batch, key):
        def objective(weight):
            return loss(apply(state | {"weight": weight}, batch)[batch.rows], batch.targets).mean()

        value, gradient = jax.value_and_grad(objective)(state["weight"])
        return state | {"weight": state["weight"] - rate * gradient, "steps": state["steps"] + 1, "key": key}, value

    return Learner(init, step, apply)


def pair_loss(ends, joined):
    return optax.sigmoid_binary_cross_entropy(jnp.sum(ends[:, 0] * ends[:, 1], axis=1), joined)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("data", "options", "steps"),
    [
        (NODES, {}, 1),
        (NODES, {"fanout": "3", "batch_size": 20}, 3),
        (TAGS, {"width": 2, "model.loss": optax.sigmoid_binary_cross_entropy}, 1),
        (GRAPHS, {"width": 2, "folds": 1, "batch_size": 20}, 2),
        (SIGNALS, {"batch_size": 20}, 3),
        (NODES, {"task": "link", "model.loss": pair_loss}, 1),
    ],
    ids=["nodes", "sampled", "multilabel", "graphs", "signals", "links"],
)
def test_a_learner_trains_on_every_task_and_is_saved(data, options, steps, tmp_path):
    result = gj.train(data, learner=linear_learner, epochs=10, stopping="plateau", early_stopping=False, **options)
    run = result.best
    assert run.variables["steps"] == 10 * steps and run.variables["end"] is jnp.tanh
    assert run.curves["train_loss"][-3:].mean() < run.curves["train_loss"][:3].mean()
    if data is SIGNALS:
        return close(run.outputs, np.tanh(data.x @ run.variables["weight"]))
    gj.save(result, tmp_path)
    fields = {"loss": options["model.loss"]} if "model.loss" in options else {}
    graph = result.plan.data.split_at(0).train if "task" in options else data.graph
    return close(gj.load_model(tmp_path, learner=linear_learner, **fields).predict(graph).embeddings, run.outputs)


@pytest.mark.thorough
@without_accelerator
def test_a_learner_resumes_and_is_ablated(tmp_path):
    def interrupt(epoch, figures):
        if epoch == 4:
            raise KeyboardInterrupt

    options = {"learner": linear_learner(), "epochs": 8}
    with pytest.raises(KeyboardInterrupt):
        gj.train(NODES, checkpoint=tmp_path, save_every=0, callback=interrupt, **options)
    whole = gj.train(NODES, **options).best
    close(gj.train(NODES, checkpoint=tmp_path, **options).best.outputs, whole.outputs, 0)
    with pytest.raises(gj.InputError, match="other code"):
        gj.train(NODES, checkpoint=tmp_path, learner=linear_learner(rate=0.4), epochs=8)
    table = gj.ablate(NODES, {"rate": [0.0, 0.5]}, learner=linear_learner, epochs=8, seeds=2)
    assert table.rows[1].test.values[0] == whole.test and table.winner().label == "rate=0.5"


def test_an_equinox_model_trains_through_a_learner():
    def init(key, batch):
        return equinox.nn.MLP(batch.x.shape[1], 3, 8, 1, key=key)

    def apply(model, batch):
        return batch.operators @ jax.vmap(model)(batch.x)

    def step(model, batch, key):
        def loss(model):
            return cross_entropy(apply(model, batch)[batch.rows], batch.targets).mean()

        value, gradients = equinox.filter_value_and_grad(loss)(model)
        return equinox.apply_updates(model, jax.tree.map(jnp.negative, gradients)), value

    result = gj.train(NODES, learner=Learner(init, step, apply), epochs=20)
    close(
        gj.normalized_adjacency(NODES.graph) @ jax.vmap(result.best.variables)(NODES.graph.nodes), result.best.outputs
    )
    assert result.test.mean > 0.6
    with pytest.raises(gj.InputError, match="such as an Equinox module"):
        gj.train(NODES, model=result.best.variables)


def test_a_learner_without_labels_stops_on_its_loss_and_is_probed():
    def step(count, batch, key):
        assert batch.targets is None
        return count + 1, jnp.abs(count - 4.0)

    learner = Learner(lambda key, batch: 0, step, lambda count, batch: batch.operators @ batch.x)
    result = gj.train(NODES, task="unsupervised", learner=learner, patience=3)
    assert (result.best.best_epoch, result.best.epochs) == (5, 8)
    close(result.embeddings(), MATRIX)
    assert result.best.test == pytest.approx(np.mean((result.predictions == NODES.labels)[NODES.split.test]), abs=1e-5)
    assert result.best.test > 0.6


def linear_with(**functions):
    return Learner(**vars(linear_learner()) | functions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": linear_with(step=lambda state, batch, key: state)}, "must return a pair"),
        ({"learner": linear_with(step=lambda state, batch, key: ({}, 0.0))}, "structure that it got"),
        ({"learner": linear_with(apply=lambda state, batch: batch.x[batch.rows, :3])}, "a row for each"),
        ({"learner": linear_with(apply=lambda state, batch: batch.x)}, r"\(rows, 3 classes\)"),
        ({"learner": linear_learner(), "learning_rate": 0.1}, "learning_rate has no effect on the learner"),
        ({"learner": linear_learner(), "model": "gcn"}, "leave model out"),
        ({"loss": lambda logits, labels: cross_entropy(logits, labels).mean()}, "one value for each"),
        ({"loss": focal, "label_smoothing": 0.1}, "no effect on your own loss"),
        ({"loss": "focal"}, "give a function"),
        ({"metric": cross_entropy}, "must return one number"),
        ({"schedule": "cosin"}, "Did you mean cosine"),
        ({"schedule": EXPONENTIAL, "learning_rate": 0.1}, "gives the rate itself"),
        ({"class_weights": "1,2"}, "each of the 3 classes"),
        ({"warmup": 5}, "pass warmup_epochs"),
        ({"callback": 5}, "give a function"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.train(NODES, epochs=1, **options)


@pytest.mark.thorough
@without_accelerator
def test_fit_alone_is_the_loop_of_train():
    operator = gj.normalized_adjacency(NODES.graph)
    batches = [Batch(operator, NODES.graph.nodes, NODES.labels[rows], rows) for rows in NODES.split]
    learner = gj.training.supervised(gj.nn.GCN(3, 64, input_dropout=0.0), ADAM)
    runs = gj.training.fit(learner, *batches, epochs=60, seeds=2, stopping=gj.training.Stopping("metric", 3))
    result = gj.train(NODES, weight_decay=0.0, epochs=60, seeds=2, stopping="metric", patience=3, keep="all")
    close(*([(run.curves, run.outputs, run.test) for run in some] for some in (runs, result.runs)))
