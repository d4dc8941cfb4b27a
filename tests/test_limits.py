"""What cannot fit is refused before it is allocated, and what can is not."""

import itertools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen

import gcn_jax as gj
from gcn_jax import memory
from gcn_jax.cli import main
from gcn_jax.sampling.buffers import Buffers
from gcn_jax.training import driver, footprint

FREE = 2 * 10**9
NODES = gj.datasets.block_model(100, classes=2, features=4)
GRAPHS = [
    gj.from_edges([0, 1], [1, 0], nodes=np.ones((2, 3), np.float32))._replace(globals=np.array([label]))
    for label in [0, 1] * 20
]
TASKS = {
    "nodes": (NODES, {}),
    "sampled": (NODES, {"fanout": "2"}),
    "links": (NODES, {"task": "link"}),
    "unsupervised": (NODES, {"task": "unsupervised"}),
    "graphs": (GRAPHS, {}),
}


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: FREE)
    monkeypatch.setattr(gj, "cache_compilations", lambda: None)
    if jax.default_backend() != "cpu":
        pytest.skip("An accelerator reports its own memory")


class Wide(linen.Module):
    classes: int
    width: int = 4
    copies: int = 1

    @linen.compact
    def __call__(self, operator, x, train=False):
        x = linen.Dense(self.width)(linen.Dense(self.width)(x))
        x = jnp.sort(x[:, None] * jnp.arange(self.copies)[:, None], axis=1)[:, -1]
        return linen.Dense(self.classes)(x)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"hidden": 10**6, "layers": 3}, "GB of memory"),
        ({"layers": 10_000}, "limit is 1,024"),
        ({"layers": 2 * 10**9}, "limit is 1,024"),
        ({"seeds": 10**7}, "limit is 1,000,000"),
        ({"epochs": 10**9, "early_stopping": False}, "Lower epochs"),
    ],
)
def test_every_task_refuses_a_size_that_cannot_train(task, sizes, message):
    data, options = TASKS[task]
    with pytest.raises(gj.InputError, match=message):
        gj.train(data, **options, **sizes)
    with pytest.raises(gj.InputError, match=message):
        gj.ablate(data, {"learning_rate": [0.1, 0.2]}, **options, **sizes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gat", "heads": 10**6}, "heads is 1,000,000"),
        ({"model": "gat", "heads": 1000, "hidden": 1000, "layers": 3}, "hidden layers' weights"),
        ({"model": "cheb", "order": 900, "layers": 900}, "layers × order is 810,000"),
        ({"model": "grand", "views": 10**7}, "smaller .*--views"),
        ({"model": "sage", "aggregator": "lstm", "hidden": 50_000}, "state of training"),
        ({"first_hidden": 10**9}, "state of training"),
        ({"task": "link", "negatives": 10**9}, "smaller .*--negatives"),
        ({"fanout": [2] * 5000}, "5,000 counts"),
        ({"model": gj.nn.GCN(2, layers=10**9)}, "limit is 1,024"),
        ({"model": Wide, "width": 10**6}, "state of training"),
        ({"seeds": 900_000, "epochs": 1, "keep": "all", "task": "link"}, "Keeping the arrays"),
    ],
)
def test_the_other_sizes_are_refused_too(options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.train(NODES, **options)


def test_the_optimisers_state_counts():
    weights = 4 * (5 * 15_000 + 15_001 * 15_000 + 15_001 * 2)
    assert 2 * weights < FREE < 3 * weights
    with pytest.raises(gj.InputError, match=f"needs {3 * weights / 1e9:.1f} GB"):
        gj.train(NODES, model=Wide, width=15_000, optimizer="adam")


@pytest.mark.thorough
def test_the_activations_of_own_code_count():
    with pytest.raises(gj.InputError, match="GB of memory"):
        gj.train(NODES, model=Wide, copies=10**7)
    with pytest.raises(gj.InputError, match="GB of memory"):
        footprint.CheckedProgram(lambda x: jnp.sort(x * jnp.arange(10**9))[-1], "sorted")(np.float32(1))


def test_a_learners_state_counts_in_train_and_in_fit():
    learner = gj.training.Learner(
        init=lambda key, batch: jnp.zeros((10**6, 10**6)),
        step=lambda state, batch, key: (state, 0.0),
        apply=lambda state, batch: batch.x[:, :2],
    )
    batch = gj.training.Batch(None, NODES.graph.nodes, NODES.labels)
    with pytest.raises(gj.InputError, match=r"needs 4,000\.0 GB"):
        gj.train(NODES, learner=learner)
    with pytest.raises(gj.InputError, match=r"needs 4,000\.0 GB"):
        gj.training.fit(learner, batch)
    with pytest.raises(gj.InputError, match="limit is 1,000,000"):
        gj.training.fit(gj.training.supervised(Wide(2), optax.sgd(0.1)), batch, seeds=10**9)


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"hidden": itertools.count(1)}, {}, "over 100,000 values"),
        ({"dropout": "0.1..0.9"}, {"samples": 10**6}, "1,000,000 rows"),
        ({"hidden": range(1, 50_001)}, {"seeds": 100}, "5,000,000 runs"),
        ({"hidden": [2, 4]}, {"splits": range(10**12)}, "limit is 1,000,000"),
        ({"first_hidden": [2, 10**9]}, {}, "Row 'first_hidden=1000000000'.*state of training"),
    ],
)
def test_an_ablation_is_refused_before_any_row_trains(vary, options, message):
    with pytest.raises(gj.InputError, match=message):
        gj.ablate(NODES, vary, callback=lambda *_: pytest.fail("A row trained"), **options)


def test_the_command_exits_2(capsys):
    assert main(["train", "--dataset=karate", "--hidden=1000000", "--layers=3"]) == 2
    assert "needs 8,000.0 GB of memory or more, and 2.0 GB are free" in capsys.readouterr().err


@pytest.mark.thorough
def test_a_vast_limit_on_epochs_is_fine_if_something_else_ends_the_run():
    options = {"hidden": 4, "epochs": 2 * 10**9, "patience": 2}
    assert gj.train(NODES, **options).best.epochs < 1000
    assert gj.train(NODES, **options, early_stopping=False, callback=lambda epoch, _: epoch == 3).best.epochs == 3


def test_a_sample_and_its_features_must_fit(monkeypatch):
    with pytest.raises(gj.InputError, match="Lower the batch size"):
        Buffers().take((10**6, 10**3), np.float32)
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**7)
    with pytest.raises(gj.InputError, match="One sample needs"):
        gj.NeighborSampler(NODES.graph, [-1] * 1000, 100)


def test_a_temporary_array_must_fit_its_disk(monkeypatch):
    monkeypatch.setattr(memory.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(gj.InputError, match="TMPDIR"):
        memory.scratch((10**9, 4), np.float32)


def test_only_as_many_runs_go_side_by_side_as_fit(monkeypatch):
    monkeypatch.setattr(driver, "cores", lambda: 128)
    analysis = SimpleNamespace(temp_size_in_bytes=FREE // 20, output_size_in_bytes=0)
    program = SimpleNamespace(memory=lambda: analysis, output_shapes=())
    executables = SimpleNamespace(start=program, advance=program, finish=program)
    engine = SimpleNamespace(executables=executables, group_size=1, spread=None, fills_machine=False)
    assert driver._groups_at_once(engine) == 20
