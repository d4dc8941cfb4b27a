"""Two properties of every task and path: the reported score is the saved model's, and a setting has an effect."""

import dataclasses
import itertools
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import linen
from graphs import close
from released import GRAPHS, NODES, NUMBERS, SIGNALS, SPARSE, TAGS, OnSignals
from sklearn import metrics

import gcn_jax as gj
from gcn_jax.nn.catalog import MODELS as NAMED_MODELS
from gcn_jax.predict.model_file import write_model


class Subclass(gj.nn.GCN):
    """It overrides the layer, and so breaks the first-hop shortcut that it inherits."""

    alpha: float = 0.3
    temperature: float = 2.0

    def convolve(self, operator, x, layer):
        out = super().convolve(operator, x, layer)
        return out / self.temperature + self.alpha * linen.Dense(layer.features)(x[: len(out)])


class Promising(Subclass):
    one_hop = True


class Colliding(linen.Module):
    """Every field has the name of a setting, and another meaning."""

    classes: int
    alpha: float = 1.5
    dropout: str = "never"
    norm: int = 2
    layers: tuple = (5, 4)
    heads: float = 0.5

    @linen.compact
    def __call__(self, operator, x, *, train):
        for width in self.layers:
            x = jax.nn.tanh(gj.nn.GCNConv(width)(operator, x) * self.alpha) / self.norm
        return linen.Dense(self.classes)(x) + self.heads * (self.dropout == "never")


MODELS = {
    "built_in": {"hidden": 4},
    "subclass": {"model": Subclass, "hidden": 4, "alpha": 1.2},
    "pruned": {"model": Promising, "hidden": 4, "alpha": 1.2},
    "module": {"model": Colliding, "alpha": -2.0, "layers": (3,)},
}
TASKS = {
    "classes": (NODES, {}),
    "sparse": (SPARSE, {"normalize_features": False}),
    "labels": (TAGS, {}),
    "numbers": (NUMBERS, {}),
    "inductive": (NODES, {"inductive": True}),
    "sampled": (NODES, {"fanout": "3,2", "batch_size": 20}),
    "unsupervised": (NODES, {"task": "unsupervised", "embedding": 4}),
    "links": (NODES, {"task": "link"}),
    "graphs": (GRAPHS, {"folds": 1}),
}
PAIRS = [(task, model) for task in TASKS for model in MODELS]
PAIRS = [(task, model) for task, model in PAIRS if model != "module" or task not in ("sampled", "unsupervised")]
# Each task and each model is in the quick suite, and every pair is in the whole one.
QUICK = {("classes", "subclass"), ("classes", "pruned"), ("sparse", "module"), ("labels", "built_in")}
QUICK |= {("numbers", "subclass"), ("inductive", "pruned"), ("sampled", "subclass"), ("unsupervised", "built_in")}
QUICK |= {("links", "subclass"), ("graphs", "module")}


def independent_score(data, outputs):
    if data.task == "link":
        pairs = data.split_at(0).test
        scores = np.sum(outputs[pairs[:, 0]] * outputs[pairs[:, 1]], axis=1)
        return metrics.roc_auc_score(np.arange(len(pairs)) < len(pairs) / 2, scores)
    targets, outputs = data.labels[data.split.test], outputs[data.split.test]
    if data.task == "multilabel":
        return metrics.f1_score(targets, outputs > 0, average="micro")
    return metrics.r2_score(targets, outputs) if data.task == "regression" else np.mean(outputs.argmax(1) == targets)


def check_agreement(result, own_model):
    data = result.plan.data
    graph = data.split_at(0).train if data.task == "link" else data.graph
    plain = np.asarray(jax.jit(lambda: result.model.apply(result.best.variables, graph, graph.nodes, train=False))())
    close(result.best.outputs, plain, 1e-3)
    assert result.best.test == pytest.approx(independent_score(data, plain), abs=1e-3)
    with tempfile.TemporaryDirectory() as folder:
        write_model(gj.TrainedModel.of(result), Path(folder, "model.safetensors"))
        prediction = gj.load_model(folder, model=own_model).predict(graph)
    saved, expected = {
        "classification": (prediction.probabilities, jax.nn.softmax(plain)),
        "multilabel": (prediction.probabilities, jax.nn.sigmoid(plain)),
        "regression": (prediction.values, plain),
        "link": (prediction.embeddings, plain),
    }[data.task]
    close(saved, expected, 1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("task", "model"), [pair if pair in QUICK else pytest.param(*pair, marks=pytest.mark.slow) for pair in PAIRS]
)
def test_the_reported_score_is_that_of_the_saved_and_of_the_plain_model(task, model):
    data, options = TASKS[task]
    check_agreement(gj.train(data, epochs=4, **options, **MODELS[model]), MODELS[model].get("model"))


def interrupt(epoch, figures):
    if epoch == 3:
        raise KeyboardInterrupt


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("pair", "seed"), list(zip(random.Random(0).sample(PAIRS, 3), (0, 7, 991), strict=True)), ids=str
)
def test_a_resumed_run_and_an_ablations_row_are_the_run_itself(pair, seed):
    data, options = TASKS[pair[0]]
    options = options | MODELS[pair[1]] | {"epochs": 5, "first_seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        with pytest.raises(KeyboardInterrupt):
            gj.train(data, learning_rate=0.05, checkpoint=folder, save_every=0, callback=interrupt, **options)
        resumed = gj.train(data, learning_rate=0.05, checkpoint=folder, **options)
    check_agreement(resumed, options.get("model"))
    row = gj.ablate(data, {"learning_rate": [0.001, 0.05]}, keep="all", **options).rows[1]
    close([row.outputs[0, seed], row.test.mean], [resumed.best.outputs, resumed.best.test], 1e-3)


SHARDED = """
import json, jax
jax.config.update("jax_num_cpu_devices", 2)
import gcn_jax as gj
from test_agreement import NODES, Subclass, check_agreement
from test_own_models import with_gated_mean
from test_own_training import focal, linear_learner, margin

options = {"model": Subclass, "hidden": 4, "epochs": 4, "loss": focal, "metric": margin, "class_weights": "1,2,5"}
curves = [gj.train(NODES, devices=count, **options).best.curves for count in (1, 2)]
curves += [gj.train(NODES, devices=count, learner=linear_learner, seeds=2, epochs=4).best.curves for count in (1, 2)]
check_agreement(gj.train(NODES, devices=2, model=Subclass, hidden=4, epochs=4), Subclass)
try:
    gj.train(NODES, devices=2, model=type("Mine", (gj.nn.GCN,), {"convolve": with_gated_mean}))
except gj.InputError as error:
    print(json.dumps([str(error), [[curve.tolist() for curve in one.values()] for one in curves]]))
"""


@pytest.mark.thorough
def test_own_code_on_several_devices_is_that_on_one(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    done = subprocess.run(
        [sys.executable, "-c", SHARDED], cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True
    )
    refusal, curves = json.loads(done.stdout)
    assert "other values on blocks" in refusal
    close(np.array(curves[1::2]), np.array(curves[::2]))


OTHER_VALUES = {
    "first_seed": 3, "split": 1, "metric": "f1", "normalize_features": True, "hidden": 3, "layers": 4,
    "dropout": 0.35, "input_dropout": 0.35, "residual": True, "norm": "layer", "edge_dropout": 0.3, "order": 3,
    "normalization": "random_walk", "self_loops": "keep", "lambda_max": 3.0, "frequencies": 5, "knots": 5,
    "heads": 2, "output_heads": 2, "negative_slope": 0.7, "attention_dropout": 0.3, "value_dropout": 0.3,
    "aggregator": "pool", "l2_normalize": True, "kernels": 2, "normalize_kernels": False, "share_kernels": True,
    "neighbors": 2, "alpha": 0.6, "strength": 2.0, "node_dropout": 0.1, "views": 3, "consistency": 3.0,
    "temperature": 0.2, "epochs": 2, "batch_size": 7, "optimizer": "adamw", "learning_rate": 0.1,
    "weight_decay": 0.5, "decay_layers": "first", "other_decay": 0.5, "warmup": 9, "both_directions": True,
    "first_hidden": 3, "precision": "bfloat16", "folds": 2, "readout": "max", "embedding": 3, "negatives": 4,
    "fanout": "2", "inductive": True, "schedule": "cosine", "warmup_epochs": 2, "clip_norm": 1e-8, "seeds": 2,
    "label_smoothing": 0.3, "class_weights": None, "positive": "0", "recipe": "paper", "bias": None,
    "dropout_per_head": True, "input_layer": True, "linear_residual": True, "jumping": "max", "output_layer": True,
    "virtual_node": True, "use_edge_features": True, "node_categories": "auto", "edge_categories": "auto",
    "basis": "laplacian",
}  # fmt: skip
# These say which problem it is, or act only when a run stalls; test_training holds them to their meaning.
TESTED_ELSEWHERE = {"model", "task", "stopping", "patience", "early_stopping"}
UNBALANCED = dataclasses.replace(GRAPHS, labels=np.arange(34) % 3 // 2, splits=())
BASES = {
    **{name: (NODES, {"model": name}) for name in NAMED_MODELS if name not in ("gae", "vgae")},
    **{f"shallow_{name}": (NODES, {"model": name, "layers": 1}) for name in ("gcn", "gat", "sage", "monet", "gin")},
    **{name: pair for name, pair in TASKS.items() if name not in ("classes", "sparse", "graphs")},
    "graphs": (UNBALANCED, {"folds": 1, "model": "gcn"}),
    "signals": (SIGNALS, {"model": OnSignals}),
    "vgae": (NODES, {"task": "link", "model": "vgae"}),
    "subclass": (NODES, {"model": Subclass}),
}


# Here the other value means the same as the default: the graph has no loops, or the only layer has no dropout.
EQUIVALENT = {("cheb", "self_loops"), ("poly", "self_loops"), ("shallow_gat", "dropout_per_head")}
EQUIVALENT |= {(base, "decay_layers") for base in BASES if base.startswith("shallow")} | {("signals", "decay_layers")}


def outcome(result):
    return [(run.curves["train_loss"].tolist(), run.outputs.tobytes(), run.test_scores) for run in result.runs]


def check_effect(base, name):
    data, options = BASES[base]
    options = options | {"epochs": 3, "weight_decay": 0.01, "keep": "all"}
    plain = gj.train(data, **options)
    by_case = {"bias": not plain.settings.bias, "class_weights": list(range(2, 2 + data.num_classes))}
    value = by_case.get(name, OTHER_VALUES[name])
    if getattr(plain.settings, name) == value or (base, name) in EQUIVALENT:
        return
    try:
        changed = gj.train(data, **options | {name: value})
    except gj.InputError:
        return
    assert outcome(changed) != outcome(plain), f"{name} is accepted for {base}, and has no effect"


def test_a_results_own_settings_are_accepted_again():
    first = gj.train("karate", epochs=2)
    assert gj.train("karate", first.settings, seeds=2).test.values[0] == first.test.mean


def test_every_setting_is_tried():
    assert OTHER_VALUES.keys() | TESTED_ELSEWHERE == {field.name for field in dataclasses.fields(gj.Settings)}


@pytest.mark.thorough
@pytest.mark.parametrize(("base", "name"), random.Random(0).sample(list(itertools.product(BASES, OTHER_VALUES)), 20))
def test_a_setting_is_refused_or_changes_the_result(base, name):
    check_effect(base, name)


@pytest.mark.slow
@pytest.mark.parametrize("base", BASES)
def test_every_setting_is_refused_or_changes_the_result(base):
    for name in OTHER_VALUES:
        check_effect(base, name)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (GRAPHS, {"residual": True, "model": "gcn"}),
        (NODES, {"layers": 1, "first_hidden": 9}),
        (NODES, {"first_hidden": 9, "hidden": 5}),
        (NODES, {"model": "gat", "layers": 1, "heads": 2}),
        (NODES, {"task": "unsupervised", "patience": 2}),
        (NODES, {"model": Subclass, "warmup": 2}),
        ("karate", {"stopping": "metric"}),
        ("karate", {"normalize_features": True}),
    ],
)
def test_a_setting_that_the_others_leave_without_effect_is_refused(data, options):
    with pytest.raises(gj.InputError, match="has no effect"):
        gj.train(data, **options)
