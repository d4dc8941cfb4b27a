"""Long passes on the host, in stretches and on several threads."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from gcn_jax import cgroups


def chunks(count: int, size: int = 2**22) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def cores() -> int:
    """How many threads can run at once, by this process's affinity and by the CPU quotas of its control groups."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([visible, *_quotas()])


@functools.cache
def _quotas() -> tuple[int, ...]:
    return tuple(filter(None, map(_quota, cgroups.folders("cpu"))))


def _quota(group: Path) -> int | None:
    """In cores, rounded up. A group without a quota has "max" in version 2 of cgroups, and -1 in version 1."""
    files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    match [word for name in files for word in cgroups.read(group / name).split()]:
        case [time, period] if time.isdecimal() and period.isdecimal() and int(period):
            return math.ceil(int(time) / int(period))
    return None


def side_by_side[T](work: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    """`map` on this thread and others, for work that releases Python's lock, as NumPy's and the kernels' does."""
    threads = max(min(threads, len(items)), 1)

    def share(thread: int) -> list[T]:
        return list(map(work, items[len(items) * thread // threads : len(items) * (thread + 1) // threads]))

    others = [_pool(os.getpid()).submit(share, thread) for thread in range(1, threads)]
    try:
        return [*share(0), *(result for other in others for result in other.result())]
    finally:
        wait(others)  # They may be writing to the caller's arrays.


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process needs its own. A thread starts only when none is idle, so no caller waits for another."""
    return ThreadPoolExecutor(max_workers=4096)
