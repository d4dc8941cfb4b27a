"""Ctrl-C and SIGTERM end a run wherever it is, and the command prints in any encoding."""

import contextlib
import io
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import jax
import jax.numpy as jnp
import pytest

import gcn_jax as gj
from gcn_jax.cli import devices, main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals")

# A background shell starts its children with Ctrl-C ignored.
LISTEN = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
COMMAND = "from gcn_jax.cli import run; run()\n"
NEVER_RETURNS = """
import hashlib, gcn_jax.cli
def main():
    while True:
        try:
            print("busy", flush=True)
            hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # One call into compiled code, as XLA's are.
        except KeyboardInterrupt:
            pass
gcn_jax.cli.main = main
"""


@contextlib.contextmanager
def started(script, *arguments):
    with subprocess.Popen([sys.executable, "-c", LISTEN + script, *arguments], stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.thorough
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_the_command_ends_inside_a_call_that_never_returns(stop, status):
    with started(NEVER_RETURNS + COMMAND) as process:
        process.stdout.readline()
        process.send_signal(stop)
        assert process.wait(timeout=60) == status


@pytest.mark.thorough
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_process_of_a_cluster_ends_while_the_other_is_stuck(stop, status, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    flags = f"train --dataset karate --hidden 2 --epochs 1000000 --save-every 0 --devices 2 --out {tmp_path}".split()
    flags += ["--coordinator", address, "--processes", "2", "--process"]
    with started(COMMAND, *flags, "0") as first, started(COMMAND, *flags, "1") as second:
        while not list(tmp_path.glob("unfinished/split*")) and first.poll() is None:
            time.sleep(0.05)
        second.send_signal(signal.SIGSTOP)
        first.send_signal(stop)
        assert first.wait(timeout=60) == status


def test_ctrl_c_reaches_the_caller_in_the_middle_of_a_chunk():
    released = threading.Event()
    left_chunk = threading.Event()

    def block():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(timeout=60)
        left_chunk.set()

    def step(state, batch, key):
        jax.debug.callback(block)
        return state, 0.0

    learner = gj.training.Learner(lambda key, batch: jnp.zeros(1), step, lambda state, batch: batch.x)
    batch = gj.training.Batch(None, jnp.eye(2), jnp.arange(2))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            gj.training.fit(learner, batch, epochs=1)
        assert not left_chunk.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, handler)


def test_with_a_coordinator_jax_looks_for_no_cluster(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: calls.append(options))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(os, "dup2", lambda *_: None)
    monkeypatch.setattr(sys, "stdout", sys.stdout)
    with pytest.raises(gj.InputError, match="HOST:PORT"):
        devices.DeviceOptions(coordinator="127.0.0.1", processes=1, process=0).start()
    devices.DeviceOptions(coordinator="127.0.0.1:7000", processes=1, process=0).start()
    assert [call["cluster_detection_method"] for call in calls] == ["deactivate"]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_help_prints_in_a_narrow_encoding(encoding, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--help"])
    assert rb"\u03bb" in sys.stdout.buffer.getvalue()
