"""How much of the host's memory this process may still take, and the refusal of what needs more."""

import math
import os
from pathlib import Path

import psutil

from gcn_jax import cgroups
from gcn_jax.errors import InputError

SMALL_BYTES = 2**24  # Less than this is granted without a look at the limits, which takes a millisecond.
LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def available_bytes() -> int:
    """Returns the least of what the machine, the control groups, Slurm and `ulimit -v` leave."""
    process = psutil.Process()
    usage = process.memory_info()
    own = usage.rss - getattr(usage, "shared", 0)  # Mapped files can be dropped and read again.
    left = [psutil.virtual_memory().available, _slurm_limit() - own, _address_limit(process) - usage.vms]
    left += [_left_in_group(folder, own) for folder in cgroups.folders("memory")]
    return max(int(min(left)), 0)


def require(bytes_needed: float, what: str, remedy: str = "") -> None:
    """Raises an `InputError` unless that much is free. `what` is a sentence's subject, and `remedy` a sentence."""
    if bytes_needed < SMALL_BYTES:
        return
    free = available_bytes()
    if bytes_needed > free:
        raise shortage(bytes_needed, free, what, remedy)


def shortage(bytes_needed: float, free: float, what: str, remedy: str = "") -> InputError:
    message = f"{what} needs {_gigabytes(bytes_needed)} of memory or more, and {_gigabytes(free)} are free. {remedy}"
    return InputError(message.strip())


def _gigabytes(count: float) -> str:
    return f"{min(count, 1e24) / 1e9:,.1f} GB"  # A product of declared sizes may be too large for a float.


def _left_in_group(folder: Path, own: int) -> float:
    statistics = dict(line.partition(" ")[::2] for line in cgroups.read(folder / "memory.stat").splitlines())
    limits = [cgroups.read(folder / name) for name in LIMIT_FILES]
    limits.append(statistics.get("hierarchical_memory_limit", ""))  # Version 1 tells of hidden ancestors too.
    limit = min(_number(text, math.inf) for text in limits)
    # The group's own count of its usage includes cached files, which give way.
    names = ("total_rss", "total_shmem") if "total_rss" in statistics else ("anon", "shmem")
    held = sum(_number(statistics.get(name, ""), 0) for name in names)
    return limit - max(held, own)


def _slurm_limit() -> float:
    """Slurm may enforce a job's memory by polling, without a control group. It counts in MiB, and 0 means all."""
    per_node = _number(os.environ.get("SLURM_MEM_PER_NODE", ""), 0)
    per_core = _number(os.environ.get("SLURM_MEM_PER_CPU", ""), 0)
    cores = _number(os.environ.get("SLURM_CPUS_ON_NODE", ""), 0)
    return 2**20 * (per_node or per_core * cores or math.inf)


def _address_limit(process: psutil.Process) -> float:
    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    return math.inf if limit == psutil.RLIM_INFINITY else limit


def _number(text: str, default: float) -> float:
    return int(text) if text.strip().isdecimal() else default
