"""A cache that is damaged or cannot be written costs time only, and runs do not disturb each other."""

import json
import os
import subprocess
import sys

import filelock
import pytest
from test_sampling import ogb_folder

import gcn_jax as gj
from gcn_jax.cache import cache_folder
from gcn_jax.cli import main

SAMPLED = "train --dataset blocks:200 --model sage --layers 1 --fanout 3 --epochs 2 --json"


@pytest.mark.thorough
def test_runs_that_share_an_empty_a_damaged_or_a_blocked_cache_agree(tmp_path):
    def start(cache):
        variables = os.environ | {"GCN_JAX_CACHE": str(cache), "NUMBA_CACHE_DIR": str(tmp_path / "cache/numba")}
        command = [sys.executable, "-m", "gcn_jax.cli", *SAMPLED.split()]
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    outputs = [run.communicate() for run in [start(tmp_path / "cache") for _ in range(2)]]
    outputs.append(start(tmp_path / "cache").communicate())
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert any(path.suffix == ".nbi" for path in files) and any(path.name.startswith("jit_") for path in files)
    for path in files:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (tmp_path / "file").touch()
    outputs += [run.communicate() for run in [start(tmp_path / name) for name in ("cache", "file")]]
    assert len({(str(json.loads(out)["validation"]), err) for out, err in outputs}) == 1


@pytest.mark.thorough
def test_a_converted_folder_is_made_again_or_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("GCN_JAX_CACHE", str(tmp_path / "cache"))
    gj.datasets.load(folder := ogb_folder(tmp_path / "ogb"))
    next(cache_folder("mapped").glob("*/features.npy")).unlink()
    assert gj.datasets.load(folder).graph.nodes.shape == (5, 2)
    monkeypatch.setenv("GCN_JAX_CACHE", str(folder / "raw/edge.csv.gz"))
    assert gj.datasets.load(folder).graph.nodes.shape == (5, 2)


def test_a_second_training_into_one_folder_is_refused_at_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gj, "cache_compilations", lambda: None)
    with filelock.FileLock(tmp_path / ".lock"):
        assert main(["train", "--dataset", "karate", "--out", str(tmp_path)]) == 2
    assert "Another training is running" in capsys.readouterr().err
