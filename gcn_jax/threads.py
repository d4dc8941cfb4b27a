"""Long passes on the host, in stretches and on several threads."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def chunks(count: int, size: int = 2**22) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(work: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    """`map` on this thread and others, for work that releases Python's lock, as NumPy's and the kernels' does."""

    def share(thread: int) -> list[T]:
        return list(map(work, items[len(items) * thread // threads : len(items) * (thread + 1) // threads]))

    if threads == 1:
        return share(0)
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(share, range(1, threads))
        return [*share(0), *itertools.chain.from_iterable(others)]
