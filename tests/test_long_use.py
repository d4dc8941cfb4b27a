"""A process that meets ever new shapes holds only so many compiled programs."""

import gc
import itertools

import jax.extend.backend
import pytest

import gcn_jax as gj
from gcn_jax.training import programs

KEPT = 3


class Mine(gj.nn.GCN):
    """A user's model is not padded, so each size of graph is a new program."""


@pytest.fixture(autouse=True)
def few_programs(monkeypatch):
    monkeypatch.setattr(programs, "MOST_PROGRAMS", KEPT)
    monkeypatch.setattr(programs, "_programs", programs._Latest())
    monkeypatch.setattr(programs, "_compilations", itertools.count(1))


def programs_after_each(work, sizes):
    counts = []
    for size in sizes:
        work(gj.datasets.block_model(size, classes=2, features=3))
        gc.collect()
        counts.append(len(jax.extend.backend.get_backend().live_executables()))
    return counts


@pytest.mark.thorough
def test_training_on_graphs_of_many_sizes():
    # Finding λmax compiles a program outside the trainer too.
    counts = programs_after_each(lambda data: gj.train(data, model="cheb", layers=1, epochs=1), range(30, 38))
    assert max(counts[5:]) <= max(counts[2:5])


@pytest.mark.thorough
def test_predicting_on_graphs_of_many_sizes():
    data = gj.datasets.block_model(30, classes=2, features=3)
    model = gj.TrainedModel.of(gj.train(data, model=Mine, layers=1, epochs=1))
    counts = programs_after_each(model.predict, range(30, 48))
    assert max(counts[12:]) <= max(counts[6:12])
