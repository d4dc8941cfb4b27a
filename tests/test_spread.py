"""Several devices and processes give the result of one."""

import json
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from graphs import close

import gcn_jax as gj
from gcn_jax.experiment.assembly import inputs_for
from gcn_jax.experiment.planning import make_plan

COMMON = {"hidden": 4, "epochs": 6, "input_dropout": 0.2}
MODES = {
    "runs": COMMON | {"seeds": 5},
    "batches": COMMON | {"model": "sage", "fanout": "3,2", "batch_size": 50},
    "nodes": COMMON | {"model": "gat", "heads": 2, "attention_dropout": 0.3},
}
SCRIPT = """
import json, sys
from gcn_jax.cli.devices import DeviceOptions

where, modes = map(json.loads, sys.argv[1:])
DeviceOptions(**where).start()
import gcn_jax as gj

results = {mode: gj.train("blocks:200", devices=where["devices"], **options) for mode, options in modes.items()}
print(json.dumps({
    mode: [result.best.outputs.tolist(), *(run.curves["validation_loss"].tolist() for run in result.runs)]
    for mode, result in results.items()
}), flush=True)
"""


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


@pytest.fixture(scope="module")
def alone():
    return {mode: gj.train("blocks:200", **options) for mode, options in MODES.items()}


def start(*arguments):
    return subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.thorough
@pytest.mark.parametrize("processes", [1, 2])
def test_each_mode_gives_the_one_device_result(processes, alone):
    cluster = {"coordinator": free_address(), "processes": 2, "devices": 2}
    places = [{"devices": 4}] if processes == 1 else [cluster | {"process": number} for number in range(2)]
    running = [start("-c", SCRIPT, json.dumps(place), json.dumps(MODES)) for place in places]
    for spread in [json.loads(process.stdout.readline()) for process in running]:
        for mode, result in alone.items():
            close(
                list(map(np.array, spread[mode])),
                [result.best.outputs, *(run.curves["validation_loss"] for run in result.runs)],
            )


@pytest.mark.thorough
def test_if_a_process_dies_the_other_fails_and_the_run_resumes(tmp_path):
    options = {"hidden": 4, "epochs": 600, "learning_rate": 0.002}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    def launch():
        command = f"train --dataset blocks:200 --no-early-stopping --json --out {tmp_path} --save-every 0 --devices 2"
        cluster = f"{command} --coordinator {free_address()} --processes 2".split()
        return [start("-m", "gcn_jax.cli", *cluster, *flags, "--process", number) for number in range(2)]

    first, second = launch()
    while not list(tmp_path.glob("unfinished/split*")) and first.poll() is None:
        time.sleep(0.01)
    second.kill()
    assert first.wait(timeout=120) != 0 and not (tmp_path / "result.json").exists()
    assert [process.wait(timeout=300) for process in launch()] == [0, 0]
    expected = gj.TrainedModel.of(gj.train("blocks:200", early_stopping=False, **options))
    close(gj.load_model(tmp_path).variables, expected.variables, 0.02)
    assert not (tmp_path / "unfinished").exists()


def test_a_device_holds_its_own_rows_and_only_the_halo_that_it_needs():
    plan = make_plan(gj.Dataset(gj.grid_graph(40, 40), np.arange(1600) % 2), gj.Settings(), {})
    for devices in (2, 4, 8):
        (loaders,) = plan.task.sharded_loaders(plan.data, 0, inputs_for(plan), devices, [1])
        rows, senders = loaders.whole.batch.operators.shape
        assert rows < 1.05 * 1600 / devices and senders <= rows + 2 * 41
