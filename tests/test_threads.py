"""How many threads the package takes: as many as the work repays, and as the process is allowed."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from gcn_jax import cgroups, threads
from gcn_jax.kernels.cpu import bridge
from gcn_jax.kernels.native.vectors import safe

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="about the CPU")


def version_1(quota, period=100_000):
    return {"cpu.cfs_quota_us": f"{quota}\n", "cpu.cfs_period_us": f"{period}\n"}


def version_2(quota, period=100_000):
    return {"cpu.max": f"{quota} {period}\n"}


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([], 64),
        ([{}, version_2("max"), version_1(-1)], 64),
        ([version_2(200_000)], 2),
        ([version_1(150_000, 50_000)], 3),
        ([version_2(250_000)], 3),
        ([version_1(1000)], 1),
        ([version_2("max"), version_2(800_000), version_2(400_000), {}], 4),
        ([version_1(500_000), version_1(-1), version_2(900_000)], 5),
        ([version_2(100 * 100_000)], 64),
        ([{"cpu.max": ""}, version_2(5, 0), {"cpu.cfs_quota_us": "7"}], 64),
    ],
)
def test_cores_are_the_least_of_the_affinity_and_every_quota(groups, expected, tmp_path, monkeypatch):
    folders = [tmp_path / str(depth) for depth in range(len(groups))]
    for folder, files in zip(folders, groups, strict=True):
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)), raising=False)
    monkeypatch.setattr(cgroups, "folders", {"cpu": folders}.get)
    monkeypatch.setattr(threads, "_quotas", functools.cache(threads._quotas.__wrapped__))
    assert threads.cores() == expected


def count_chunks(code, chunk, chunks, x, out):
    with code.when(chunk.equals(0)):
        out.store(safe(code.index(0)), 0, chunks.as_int32())


def threads_taken(asked, length=1):
    """As the running kernel sees it."""
    out = jax.ShapeDtypeStruct((1,), np.int32)
    (chunks,) = jax.jit(lambda x: bridge.call(count_chunks, [x], [out], threads=asked))(np.zeros(length, np.int32))
    return max(int(chunks[0]) // bridge.CHUNKS_PER_THREAD, 1)


def test_a_call_takes_no_more_threads_than_the_process_has_cores(monkeypatch):
    monkeypatch.setattr(bridge, "cores", lambda: 1)
    assert threads_taken(50) == 1


def test_calls_of_any_length_and_any_number_of_threads_share_their_machine_code():
    threads_taken(2)
    loaded = len(bridge._engines)
    threads_taken(3, length=10)
    threads_taken(500, length=1000)
    assert len(bridge._engines) == loaded


LARGE_POOL = """
import jax, numpy as np
import gcn_jax as gj
from gcn_jax.kernels import dense
from gcn_jax.kernels.cpu import bridge, sorting
from graphs import normal
from test_threads import threads_taken

bridge.cores = lambda: 12
print([threads_taken(asked) for asked in (1, 2, 7, 100)])
bridge.cores = lambda: 64
print(threads_taken(100))

from gcn_jax.kernels.cpu import loops
loops._slices_fit = lambda senders, size: True
graph = gj.datasets.block_model(20_000, degree=14, skew=0.7).graph
def loss(x, weights):
    out = gj.adjacency(jax.tree.map(jax.numpy.asarray, graph)) @ dense.affine([(x, weights)])
    return (out**2).sum(), out

seen = set()
for count in (1, 3, 16):
    bridge.cores = sorting.cores = lambda: count
    jax.clear_caches()
    results = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(normal(20_000, 48), normal(48, 64))
    seen.add(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(results)))
print(len(seen))
print(*sorted({variant.kernel.__name__ for variant in bridge._engines if variant.large}))
"""


@pytest.mark.thorough
def test_in_a_large_pool_a_call_takes_what_it_repays_and_gives_the_same_bits():
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    variables = os.environ | {"PJRT_NPROC": "16", "PYTHONPATH": paths}
    printed = subprocess.check_output([sys.executable, "-c", LARGE_POOL], env=variables, text=True, timeout=300)
    within_cores, within_pool, different_results, kernels = printed.splitlines()
    assert (within_cores, within_pool, different_results) == ("[1, 2, 7, 12]", "16", "1")
    assert {"_affine", "_gram", "_sum_in_slices", "counting_sort"} <= set(kernels.split())
