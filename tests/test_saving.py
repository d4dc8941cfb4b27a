"""Nothing is lost: not to a run that diverges, a kill, a command's own output, or a damaged file."""

import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import gcn_jax as gj
from gcn_jax.cli import main
from gcn_jax.reports import folder as result_folder
from gcn_jax.storage.atomic import partial_path
from gcn_jax.storage.checkpoint import read_checkpoint, write_checkpoint

TRAIN = "train --dataset karate --hidden 4 --epochs 3"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gj, "cache_compilations", lambda: None)


@pytest.fixture
def without_pictures(monkeypatch):
    monkeypatch.setattr(result_folder.plots, "learning_curves", lambda _, path: path.write_bytes(b"curves"))
    monkeypatch.setattr(result_folder, "draw_classes", lambda _, path: path.write_bytes(b"classes"))


def run(command):
    return main(command.split())


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:The loss went non-finite")
def test_a_run_that_diverges_leaves_the_earlier_model(without_pictures, capsys):
    diverging = f"{TRAIN} --out out --overwrite --learning-rate 1e30 --save-every 0"
    assert run(diverging) == 1
    assert json.loads(Path("out/result.json").read_text())["diverged"] == [0]
    assert run(f"{TRAIN} --out out --overwrite") == 0
    before = contents("out")
    assert run(diverging) == 1
    assert "the earlier result in out is kept" in capsys.readouterr().err
    with pytest.raises(gj.InputError, match="is kept"):
        gj.save(gj.train("karate", hidden=4, epochs=3, learning_rate=1e30), "out", overwrite=True)
    assert contents("out") == before
    assert sorted(before) == sorted(result_folder.FILES)


def folders_at_each_step(command, monkeypatch):
    """Runs the command, and copies its folder before each renaming or removal, as a kill there would leave it."""
    copies = []

    def copying(operation):
        def copy_first(path, *arguments, **options):
            if Path(path).parts[0] == "out" and Path(path).exists() and Path(path).name != ".lock":
                copies.append(shutil.copytree("out", f"killed_{len(copies)}"))
            return operation(path, *arguments, **options)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))
        assert run(command) == 0
    return copies


@pytest.mark.thorough
def test_after_a_kill_at_any_step_the_same_command_goes_on(without_pictures, monkeypatch):
    killed = folders_at_each_step(f"{TRAIN} --save-every 0 --out out", monkeypatch)
    assert len(killed) >= 10
    for folder in killed:
        assert run(f"{TRAIN} --save-every 0 --out {folder}") == 0
        assert sorted(contents(folder)) == sorted(result_folder.FILES)
        assert contents(folder)["predictions.csv"] == contents("out")["predictions.csv"]


def test_a_kill_while_overwriting_leaves_one_whole_result_that_other_commands_respect(without_pictures, monkeypatch):
    assert run(f"{TRAIN} --out out") == 0
    old = contents("out")
    killed = folders_at_each_step(f"{TRAIN} --first-seed 1 --out out --overwrite", monkeypatch)
    new = contents("out")
    found = []
    for folder in killed:
        assert run(f"{TRAIN} --first-seed 2 --out {folder}") == 2
        files = contents(folder)
        files.pop(".replacing", None)
        found.append([old, new].index(files))
    assert found == sorted(found)
    assert set(found) == {0, 1}


@pytest.mark.thorough
def test_what_a_killed_prediction_or_ablation_left_is_removed(without_pictures):
    assert run(f"{TRAIN} --out out") == 0
    Path("sweep").mkdir()
    left = [partial_path(Path(name), "a1" * 16) for name in ("new[1].csv", "sweep/sweep.json", "sweep/table.md")]
    others = [partial_path(Path("other.csv"), "a1" * 16), Path("sweep/.mine.table.md")]
    for path in (*left, *others):
        path.touch()
    assert run("predict out --dataset karate --out new[1].csv") == 0
    assert run("ablate --dataset karate --hidden 4 --epochs 3 --vary dropout=0.5 --out sweep") == 0
    assert [path.exists() for path in (*left, *others)] == [False] * 3 + [True] * 2


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("output", "source", "command"),
    [
        ("out/predictions.csv", "nodes.csv", "train --edges e.csv --nodes {} --label y --out out --overwrite"),
        ("out/result.json", "x.json", "train --edges e.csv --feature-file {} --task link --out out --overwrite"),
        ("out/table.csv", "e.csv", "ablate --edges {} --task link --vary hidden=2,3 --out out"),
        ("out/graph.svg", "e.csv", "inspect --edges {} --out out/graph.svg --overwrite"),
        ("out/p.csv", "p.csv", "predict m --edges e.csv --pairs {} --out out/../out/p.csv --overwrite"),
        ("out/model.safetensors", "m", "predict {} --dataset karate --embeddings out/model.safetensors --overwrite"),
        ("out/labels.npy", "labels.npy", "predict m --dataset {}/.. --out out/labels.npy --overwrite"),
    ],
)
def test_no_command_writes_over_its_input(output, source, command, link, capsys):
    Path("out").mkdir()
    Path(output).write_text("precious")
    if link:
        source = Path("elsewhere", source)
        source.parent.mkdir()
        link(Path(output).absolute(), source)
    given = Path(source if link else output)
    assert run(command.replace("{}/..", str(given.parent)).replace("{}", str(given))) == 2
    assert "is also an input" in capsys.readouterr().err
    assert Path(output).read_text() == "precious"


@pytest.mark.thorough
def test_results_may_be_replaced_inside_a_data_sets_folder(without_pictures):
    data = gj.datasets.load("karate")
    for name, array in (("senders", data.graph.senders), ("receivers", data.graph.receivers), ("labels", data.labels)):
        np.save(name, array)
    for _ in range(2):
        assert run("train --dataset . --hidden 4 --epochs 3 --out . --overwrite") == 0


def test_no_changed_byte_of_a_file_goes_unnoticed():
    path = Path("file.safetensors")
    arrays = {"layer": {"kernel": np.arange(6, dtype=np.float32).reshape(2, 3), "count": np.int32(7)}}
    write_checkpoint(path, {"classes": ["a", "b"]}, arrays)
    whole = path.read_bytes()
    for place, flipped in itertools.product(range(len(whole)), (1, 15)):  # The second turns F32 into I32.
        path.write_bytes(whole[:place] + bytes([whole[place] ^ flipped]) + whole[place + 1 :])
        with pytest.raises(gj.InputError, match=r"damaged|has format"):
            read_checkpoint(path)

    path.write_bytes(safetensors.numpy.save(safetensors.numpy.load(whole), {"library": "gcn_jax", "format": "1"}))
    record, without_checksum = read_checkpoint(path)
    assert record == {"classes": ["a", "b"]}
    np.testing.assert_equal(without_checksum, arrays)


def test_a_damaged_unfinished_run_is_named():
    options = {"hidden": 4, "epochs": 3, "checkpoint": "runs", "save_every": 0}
    gj.train("karate", **options)
    (path,) = Path("runs").iterdir()
    whole = path.read_bytes()
    middle = len(whole) * 2 // 3
    path.write_bytes(whole[:middle] + bytes(byte ^ 1 for byte in whole[middle : middle + 8]) + whole[middle + 8 :])
    with pytest.raises(gj.InputError, match=f"{path.name} is truncated or damaged .*delete it"):
        gj.train("karate", **options)
