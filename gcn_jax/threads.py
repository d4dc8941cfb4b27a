"""Long passes on the host, in stretches and on several threads."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")


def chunks(count: int, size: int = 2**22) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(work: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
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
