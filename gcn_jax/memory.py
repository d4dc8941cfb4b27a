"""How much of the host's memory this process may still take, and the refusal of what needs more."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from gcn_jax import cgroups
from gcn_jax.errors import InputError

SMALL_BYTES = 2**24  # Less than this is granted without a look at the limits, which takes a millisecond.
LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


class ShortageError(InputError):
    """What was asked for does not fit in memory."""


def available_bytes() -> int:
    """Returns the least of what the machine, the control groups, Slurm and `ulimit -v` leave."""
    process = psutil.Process()
    usage = process.memory_info()
    own = usage.rss - getattr(usage, "shared", 0)  # Mapped files can be dropped and read again.
    left = [psutil.virtual_memory().available, _slurm_limit() - own, _address_limit(process) - usage.vms]
    left += [_left_in_group(folder, own) for folder in cgroups.folders("memory")]
    return max(int(min(left)), 0)


def require(bytes_needed: float, what: str, remedy: str = "", available: Callable[[], int] | None = None) -> None:
    """Raises an `InputError` unless that much is free.

    Args:
        bytes_needed: An estimate that errs on the low side.
        what: The subject of the error's first sentence.
        remedy: Its second sentence.
        available: Measures another memory than the host's.
    """
    if bytes_needed < SMALL_BYTES:
        return
    free = (available or available_bytes)()
    if bytes_needed > free:
        raise shortage(bytes_needed, free, what, remedy)


def shortage(bytes_needed: float, free: float, what: str, remedy: str = "") -> ShortageError:
    message = f"{what} needs {_gigabytes(bytes_needed)} of memory or more, and {_gigabytes(free)} are free. {remedy}"
    return ShortageError(message.strip())


def scratch(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """In memory; or, if it would take a quarter of what is free, in a temporary file that goes when the array does."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < SMALL_BYTES or size < available_bytes() / 4:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:  # Writing to a mapped file on a full disk would end the process.
        raise InputError(
            f"An array of {_gigabytes(size)} fits neither in memory nor in {folder}; set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def _gigabytes(count: float) -> str:
    gigabytes = min(count, 1e24) / 1e9  # A product of declared sizes may be too large for a float.
    return f"{gigabytes:,.1f} GB" if gigabytes >= 1 else f"{gigabytes:.2f} GB"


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
