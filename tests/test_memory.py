"""The limits on this process's memory, read from made-up control groups."""

from types import SimpleNamespace

import pytest

from gcn_jax import cgroups, memory
from gcn_jax.errors import InputError

GIB = 2**30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Lays out the files of a machine with 1,000 GiB free, on which this process holds 1 GiB."""
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=1000 * GIB))
    monkeypatch.setattr(memory.psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GIB, shared=0, vms=GIB))
    monkeypatch.setattr(memory.psutil.Process, "rlimit", lambda *_: (-1, -1), raising=False)
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text).replace("TOP", str(tmp_path)) + "\n")

    return lay_out


def test_an_ancestors_limit_binds_in_version_2_and_cached_files_do_not_count(machine):
    machine(
        {
            "cgroup": "0::/job/step/task",
            "mountinfo": r"30 20 0:26 / TOP/the\040groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
            "the groups/job/memory.max": 16 * GIB,
            "the groups/job/memory.stat": f"anon {5 * GIB}\nfile {10 * GIB}\nshmem {GIB}",
            "the groups/job/step/memory.max": 14 * GIB,
            "the groups/job/step/task/memory.max": "max",
        }
    )
    assert memory.available_bytes() == 10 * GIB


def test_version_1_is_found_under_its_own_controller(machine, tmp_path):
    machine(
        {
            "cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/slurm/job_1\n1:name=systemd:/other",
            "mountinfo": "1 2 0:3 / TOP/memory rw - cgroup cgroup rw,memory\n"
            "2 2 0:4 /docker/a TOP/cpu rw - cgroup cgroup rw,cpu,cpuacct",
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/slurm/job_1/memory.limit_in_bytes": 8 * GIB,
            "memory/slurm/job_1/memory.stat": f"rss 0\ntotal_rss {3 * GIB}\ntotal_cache {4 * GIB}",
        }
    )
    assert memory.available_bytes() == 5 * GIB
    assert cgroups.folders("cpu") == [tmp_path / "cpu"]
    assert cgroups.folders("memory") == [tmp_path / "memory" / name for name in ("slurm/job_1", "slurm", "")]


@pytest.mark.parametrize(
    ("variables", "gibibytes"),
    [
        ({}, 1000),
        ({"SLURM_MEM_PER_NODE": "4096"}, 3),
        ({"SLURM_MEM_PER_NODE": "0"}, 1000),
        ({"SLURM_MEM_PER_CPU": "2048", "SLURM_CPUS_ON_NODE": "4"}, 7),
    ],
)
def test_slurms_limit_binds_without_a_control_group(machine, monkeypatch, variables, gibibytes):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert memory.available_bytes() == gibibytes * GIB


def test_only_what_does_not_fit_is_refused(machine):
    memory.require(999 * GIB, "The table")
    with pytest.raises(InputError, match=r"The table needs 2,000.0 GB of memory or more, and 1,073.7 GB are free. Cut"):
        memory.require(2e12, "The table", "Cut it.")
    with pytest.raises(InputError):
        memory.require(10**400, "The table")
