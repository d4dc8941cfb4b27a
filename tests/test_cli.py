import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import gcn_jax as gj


def command(*arguments, python=()):
    return subprocess.run(
        [sys.executable, *python, "-m", "gcn_jax.cli", *map(str, arguments)], capture_output=True, text=True
    )


@pytest.mark.thorough
def test_json_is_the_python_result_and_an_earlier_one_is_kept(tmp_path):
    arguments = [
        "train",
        "--dataset",
        "blocks:200",
        "--seeds",
        3,
        "--epochs",
        20,
        "--no-early-stopping",
        "--json",
        "--out",
        tmp_path,
    ]
    printed = json.loads(command(*arguments).stdout)
    result = gj.train("blocks:200", gj.Settings(**printed["settings"]))
    assert printed["test"]["values"] == result.test.values
    assert printed["validation"]["mean"] == pytest.approx(np.mean(result.validation.values))
    assert (printed["metric"], printed["epochs"], printed["device"]) == (
        "accuracy",
        [20] * 3,
        jax.devices()[0].device_kind,
    )
    saved = (tmp_path / "result.json").read_text()
    assert json.loads(saved)["test"] == printed["test"]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    again = command(*arguments)
    assert (again.returncode, (tmp_path / "result.json").read_text()) == (2, saved)
    assert "--overwrite" in again.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["nope"], "one of cora"), (["karate", "--dropout", 2], "dropout is 2"), (["karate", "--hiden", 2], "hiden")],
)
def test_a_mistake_exits_2_without_a_traceback(flags, message):
    done = command("train", "--dataset", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.thorough
def test_divergence_exits_1():
    done = command("train", "--dataset", "karate", "--optimizer", "sgd", "--learning-rate", 1e30)
    assert done.returncode == 1
    assert "non-finite" in done.stderr


@pytest.mark.thorough
def test_a_file_name_stays_text(tmp_path):
    path = tmp_path / "$\\bad{$[red]\x1b[31m.npz"
    np.savez(tmp_path / "plain.npz", edge_index=[range(9), range(1, 10)], y=[0] * 5 + [1] * 5)
    shutil.move(tmp_path / "plain.npz", path)
    done = command("train", "--dataset", path, "--epochs", 2, "--out", tmp_path)
    assert done.returncode == 0
    assert "[red]\\x1b[31m" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_help_loads_no_jax():
    done = command("train", "--help", python=["-X", "importtime"])
    assert "--input-dropout" in done.stdout
    assert " jax\n" not in done.stderr


@pytest.mark.thorough
def test_datasets_are_listed():
    assert {"cora", "karate", "digits"} < {line.split()[0] for line in command("datasets").stdout.splitlines()}
