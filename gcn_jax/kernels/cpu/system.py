"""The functions of the operating system that the kernels' machine code calls."""

import ctypes
import functools
import sys
from dataclasses import dataclass

from llvmlite import binding as llvm

MADV_HUGEPAGE = 14  # Linux's number.
# LLVM itself calls `exp` for float64, and turns some loops into the last three.
_STANDARD = ("calloc", "free", "exp", "memcpy", "memmove", "memset")


@dataclass(frozen=True)
class System:
    """Where the functions are, with None for the process itself, and those that not every system has."""

    libraries: tuple[str | None, ...]
    yield_function: str
    own_functions: tuple[str, ...] = ()

    @property
    def functions(self) -> tuple[str, ...]:
        return (*_STANDARD, self.yield_function, *self.own_functions)


POSIX = System((None,), "sched_yield")
SYSTEMS = {
    "linux": System((None,), "sched_yield", ("madvise",)),
    "darwin": System((None,), "sched_yield", ("bzero", "memset_pattern16")),
    # A function whose frame is larger than a page grows the stack through `__chkstk`.
    "win32": System(("ucrtbase", "kernel32", "ntdll"), "SwitchToThread", ("__chkstk",)),
}


def current() -> System:
    return SYSTEMS.get(sys.platform, POSIX)


@functools.cache
def bind_functions() -> None:
    """Tells LLVM where each function is, or raises. Left to search, LLVM would end the process over a missing one."""
    libraries = [ctypes.CDLL(name) for name in current().libraries]
    for name in current().functions:
        if llvm.address_of_symbol(name):  # Numba shares LLVM's table, and may have bound its own.
            continue
        found = [getattr(library, name) for library in libraries if hasattr(library, name)]
        if not found:
            raise RuntimeError(f"the system has no function {name}")
        llvm.add_symbol(name, ctypes.cast(found[0], ctypes.c_void_p).value)
