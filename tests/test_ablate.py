import csv
import io
import json
import signal
import subprocess
import sys
import time
import weakref

import filelock
import jax
import numpy as np
import pytest
import scipy.stats
from flax import linen
from graphs import close, without_accelerator

import gcn_jax as gj
from gcn_jax.ablation import grid, tables
from gcn_jax.cli import main
from gcn_jax.experiment.assembly import loaders_for, trainer_for
from gcn_jax.experiment.planning import make_plan
from gcn_jax.training import compiled_engine, driver

DATA = gj.datasets.block_model(150, classes=3, degree=4, features=8)
QUICK = {"epochs": 30, "patience": 4}
VARY = {"dropout": [0.0, 0.6], "learning_rate": [0.01, 0.1]}


def records(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(driver, "CompiledEngine", lambda *arguments: pytest.fail("it trained"))


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("gcn_jax.ablation.sweep.save_ablation", lambda *arguments: None)


@pytest.mark.thorough
def test_a_seed_gives_the_same_bits_alone_and_in_a_sweep(tmp_path):
    table = gj.ablate(DATA, VARY, seeds=3, out=tmp_path, **QUICK)
    for row in table.rows:
        alone = gj.train(DATA, seeds=3, **row.varied, **QUICK)
        assert (row.test.values, row.validation.values) == (alone.test.values, alone.validation.values)
        assert row.curves["train_loss"][-1] == round(float(alone.runs[0].curves["train_loss"][-1]), 5)
    saved = records(tmp_path)
    assert len(saved) == 12
    assert len({record["epochs"] for record in saved}) > 1
    assert {"settings", "seed", "versions", "device", "data_fingerprint"} < set(saved[0])
    names = {"table.md", "table.csv", "table.tex", "curves.png", "versus_dropout.png", "versus_learning_rate.png"}
    assert names < {path.name for path in tmp_path.iterdir()}


def test_a_numeric_grid_compiles_once(caplog, request):
    vary = {"learning_rate": [0.001, 0.01, 0.03, 0.1], "weight_decay": [0, 1e-4, 1e-3, 1e-2], "dropout": [0, 0.3, 0.6]}
    jax.config.update("jax_log_compiles", True)  # The context manager would miss the threads that compile.
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    assert len(gj.ablate(DATA, vary, hidden=11, epochs=2).rows) == 48
    assert sum("Finished XLA compilation of jit(advance)" in line for line in caplog.messages) == 1


@pytest.mark.thorough
def test_memory_does_not_grow_with_the_number_of_runs():
    plan = make_plan(DATA, gj.Settings(seeds=200, epochs=2), {})
    seen, arrays = [], []
    for run in driver.run_jobs(trainer_for(plan), loaders_for(plan), plan.jobs()):
        seen.append(weakref.ref(run))
        arrays.append(len(jax.live_arrays()))
    assert sum(reference() is not None for reference in seen) <= 2
    assert max(arrays) < min(arrays) + 60 * driver.cores()


@pytest.mark.thorough
def test_vmapped_runs_agree_and_each_stops_on_its_own():
    plan = make_plan(DATA, gj.Settings(seeds=5, learning_rate=0.1, **QUICK), {})
    single, grouped = (
        list(driver.run_jobs(trainer_for(plan), loaders_for(plan), plan.jobs(), group_size=group)) for group in (1, 3)
    )
    assert [run.epochs for run in grouped] == [run.epochs for run in single] != [single[0].epochs] * 5
    close(*([(run.curves, run.outputs) for run in runs] for runs in (single, grouped)), 2e-3)
    assert [compiled_engine.equal_group_size(100, 10, free) for free in (0, 200, 1800, 10**9)] == [1, 10, 50, 100]


def test_statistics_agree_with_scipy_and_the_winner_is_chosen_on_validation():
    table = gj.ablate(DATA, VARY, seeds=6, baseline="dropout=0.6, learning_rate=0.01", **QUICK)
    summary, baseline = table.summary()[0], table.rows[2].test.values
    values = table.rows[0].test.values
    close(
        np.array([summary["interval_low"], summary["interval_high"]]),
        np.array(scipy.stats.ttest_1samp(values, 0).confidence_interval()),
        1e-9,
    )
    low, high = scipy.stats.ttest_rel(values, baseline).confidence_interval()
    close(np.array([summary["difference"], summary["difference_margin"]]), np.array([high + low, high - low]) / 2, 1e-9)
    winner = max(table.rows, key=lambda row: np.mean(row.validation.values))
    for row in table.rows:
        row.runs.update({key: run._replace(test=float(row is not winner)) for key, run in row.runs.items()})
    assert table.winner() is winner


@pytest.mark.thorough
def test_splits_are_pooled_and_each_counts_once():
    data = DATA.with_splits(*(gj.datasets.random_split(DATA.labels, seed=seed) for seed in range(3)))
    row = gj.ablate(data, {"model": ["mlp"]}, splits="all", seeds=2, **QUICK).rows[0]
    means = [gj.train(data, model="mlp", split=split, seeds=2, **QUICK).test.mean for split in range(3)]
    close(np.array(row.estimate("test")), [np.mean(means), scipy.stats.t.ppf(0.975, 2) * scipy.stats.sem(means)])


def test_a_search_can_leave_the_test_set_unscored(tmp_path, no_plots):
    table = gj.ablate(DATA, {"learning_rate": "log:1e-3..1e-1"}, samples=3, test=False, out=tmp_path, **QUICK)
    assert [record["test"] for record in records(tmp_path)] == [None] * 3
    assert "Test" not in str(table)


def test_random_search_is_seeded_and_in_range():
    vary = {"dropout": "0.2..0.8", "learning_rate": "log:1e-4..1e-1", "layers": "1..3", "norm": ["none", "layer"]}
    rows = list(grid.expand(vary, None, 400, 0).values())
    assert rows == list(grid.expand(vary, None, 400, 0).values()) != list(grid.expand(vary, None, 400, 1).values())
    assert all(0.2 <= row["dropout"] <= 0.8 for row in rows)
    assert {row["layers"] for row in rows} == {1, 2, 3}
    assert np.mean([row["learning_rate"] < 1e-3 for row in rows]) == pytest.approx(1 / 3, abs=0.07)


def test_a_diverged_run_is_shown_and_never_wins():
    with pytest.warns(RuntimeWarning, match="2 of 4 runs diverged"):
        table = gj.ablate(DATA, {"learning_rate": [1e30, 0.1]}, optimizer="sgd", seeds=2, **QUICK)
    assert all("2, 2 failed" in text for text in (str(table), table.to_markdown(), table.to_latex()))
    assert (table.summary()[0]["test_mean"], table.winner().label) == (None, "learning_rate=0.1")


class Own(linen.Module):
    classes: int

    @linen.compact
    def __call__(self, operator, x, *, train):
        return gj.nn.GCNConv(self.classes)(operator, x)


def random_walk(graph):
    return gj.normalized_adjacency(graph, normalization="random_walk")


@pytest.mark.thorough
def test_a_users_module_or_rule_is_a_row():
    table = gj.ablate(
        DATA, rows=[{"normalization": "random_walk"}, {"model": random_walk}, {"model": Own}], seeds=2, **QUICK
    )
    assert [row.label for row in table.rows] == ["normalization=random_walk", "model=random_walk", "model=Own"]
    assert table.rows[0].test.values == table.rows[1].test.values != table.rows[2].test.values


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"dropuot": [0.1]}, {}, "Did you mean dropout"),
        ({"dropout": []}, {}, "grid is empty"),
        ({}, {}, "nothing to compare"),
        ({"dropout": [0.1, 1.5]}, {}, "dropout is 1.5.*below 1"),
        ({"dropout": "0.1,x"}, {}, "value 'x'"),
        ({"dropout": [0.1, 0.1]}, {}, "Two rows"),
        ({"dropout": "0.1..0.5"}, {}, "needs a number of samples"),
        ({"dropout": "0.1..2"}, {"samples": 1}, "below 1"),
        ({"model": "gcn,gta"}, {}, "choose one of .*'gcn'.* Did you mean gat"),
        ({"model": "gat,gcn"}, {"heads": 2}, "heads has no effect on the model gcn"),
        ({"decay_layers": ["0", "7"]}, {}, "decay_layers is '7'"),
        ({"residual": [False, True]}, {}, "width of its input"),
        ({"dropout": [0.1]}, {"test": "false"}, "must be of type bool"),
        ({"dropout": [0.1]}, {"optimizer": ["adam"]}, "optimizer is"),
        ({"seeds": [1, 2]}, {}, "shared by all rows"),
        ({"dropout": [0.1]}, {"dropout": 0.2}, "both set and varied"),
        ({"dropout": [0.1]}, {"baseline": "x"}, "baseline is 'x'"),
        ({"dropout": [0.1]}, {"splits": [0, 1]}, "split is 1"),
        ({"hidden": range(1, 2000), "layers": range(1, 2000)}, {}, "limit is"),
    ],
)
def test_mistakes_are_refused_before_any_training(vary, options, message, no_training, tmp_path):
    with pytest.raises(gj.InputError, match=message):
        gj.ablate(DATA, vary, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_cut_line_is_run_again_and_more_seeds_can_be_added(tmp_path, no_plots):
    whole = gj.ablate(DATA, VARY, seeds=3, **QUICK).to_csv()
    gj.ablate(DATA, VARY, seeds=2, out=tmp_path, **QUICK)
    path = tmp_path / "results.jsonl"
    for cut in (1, 40):
        path.write_bytes(path.read_bytes()[:-cut])
        assert gj.ablate(DATA, VARY, seeds=3, out=tmp_path, **QUICK).to_csv() == whole
        assert len(records(tmp_path)) == 12
    path.write_bytes(b"oops\n" + path.read_bytes())
    with pytest.raises(gj.InputError, match=r"Line 1 of .* is damaged"):
        gj.ablate(DATA, VARY, seeds=3, out=tmp_path, **QUICK)


def test_a_folder_is_never_mixed_in_or_overwritten(tmp_path, no_plots):
    gj.ablate(DATA, VARY, out=tmp_path, **QUICK)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.json*")}
    other = gj.Dataset(DATA.graph._replace(nodes=DATA.graph.nodes + 1), DATA.labels, DATA.splits, DATA.name)
    for data, vary, options, message in [
        (other, VARY, {}, "data fingerprint"),
        (DATA, VARY, {"hidden": 5}, "hidden is 64 and not 5"),
        (DATA, {"dropout": [0.1]}, {}, "4 rows"),
    ]:
        with pytest.raises(gj.InputError, match=message):
            gj.ablate(data, vary, out=tmp_path, **QUICK, **options)
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(gj.InputError, match="Another ablation is running"):
        gj.ablate(DATA, VARY, out=tmp_path, **QUICK)
    assert before == {path: path.read_bytes() for path in before}
    (tmp_path / "sweep.json").unlink()
    with pytest.raises(gj.InputError, match=r"already holds results\.jsonl"):
        gj.ablate(DATA, VARY, out=tmp_path, **QUICK)


@pytest.mark.thorough
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@without_accelerator
def test_after_a_kill_the_same_command_ends_with_the_same_table(tmp_path, stop):
    flags = [
        "--dataset",
        "blocks:300",
        "--vary",
        "dropout=0.2,0.5",
        "--seeds",
        "25",
        "--epochs",
        "150",
        "--no-early-stopping",
    ]
    # A background shell starts its children with Ctrl-C ignored.
    listen = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{listen}; runpy.run_module('gcn_jax.cli')", "ablate", *flags, "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not ((path := tmp_path / "results.jsonl").exists() and path.stat().st_size):
            time.sleep(0.005)
        process.send_signal(stop)
    assert process.returncode in (130, -signal.SIGKILL)
    assert 0 < (tmp_path / "results.jsonl").read_text().count("\n") < 50
    subprocess.run(command, check=True, capture_output=True)
    assert len(records(tmp_path)) == 50
    whole = gj.ablate("blocks:300", {"dropout": [0.2, 0.5]}, seeds=25, epochs=150, early_stopping=False)
    assert (tmp_path / "table.csv").read_text() == whole.to_csv()


@pytest.mark.thorough
def test_a_toml_file_equals_the_flags(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(gj, "cache_compilations", lambda: None)
    text = 'dataset = "blocks:100"\r\nseeds = 2\r\nepochs = 5\r\n[vary]\r\nbias = [true, false]\r\n'
    (tmp_path / "sweep.toml").write_bytes(text.encode("utf-8-sig"))
    assert (
        main(["ablate", "--config", str(tmp_path / "sweep.toml"), "--json", "--out", str(tmp_path), "--embeddings"])
        == 0
    )
    from_file = json.loads(capsys.readouterr().out)
    assert (
        main(
            [
                "ablate",
                "--dataset",
                "blocks:100",
                "--seeds",
                "2",
                "--epochs",
                "5",
                "--vary",
                "bias=true,false",
                "--json",
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out) == from_file
    assert (tmp_path / "embeddings.png").stat().st_size > 5000
    assert main(["ablate", "--config", str(tmp_path / "sweep.toml"), "--seeds", "3"]) == 2


def test_labels_stay_text(tmp_path):
    name = "=1+1|$\\x{_a_}$ <b>\x1b[31m\n%"
    table = gj.ablate(DATA, rows=[{"name": name}, {"name": "_b", "dropout": 0.1}], out=tmp_path, **QUICK)
    assert all("\x1b" not in text for text in (str(table), table.to_markdown(), table.to_csv(), table.to_latex()))
    assert next(csv.DictReader(io.StringIO(table.to_csv())))["row"].startswith("'=1+1")
    assert r"=1+1\|\$\\x{\_a\_}\$ \<b\>" in table.to_markdown()
    assert r"\$\textbackslash{}x\{\_a\_\}\$" in tables.latex(table.summary(), "test")
