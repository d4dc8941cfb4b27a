"""This processor, and machine code for it, which is kept on disk along with JAX's compiled programs."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import llvmlite
from llvmlite import binding as llvm
from llvmlite import ir

from gcn_jax.cache import cache_folder
from gcn_jax.kernels.cpu import system
from gcn_jax.kernels.native.vectors import compile_module


@functools.cache
def has_masks() -> bool:
    """Whether a part of a vector is stored as quickly as the whole. Before AVX-512, that takes dozens of steps."""
    return bool(llvm.get_host_cpu_features().get("avx512f"))


def registers() -> tuple[int, int]:
    """How many vector registers there are, and the bytes of each. Arm's 32 of 16 bytes serve in pairs."""
    return (32, 64) if has_masks() else (16, 32)


def engine_for(name: str, emit: Callable[[], ir.Module]) -> Any:
    """Owns the machine code of the module, whose `name` must tell it from all others."""
    system.bind_functions()
    compiler = _compiler()
    code = _kept(name, lambda: compiler.emit_object(compile_module(emit(), compiler)))
    # An engine keeps its machine for good, and one that has compiled nothing is a megabyte smaller.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), _new_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _new_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # On Windows, llvmlite has this machine emit ELF, the one format that LLVM loads there.
    return llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=2, jit=True
    )


_compiler = functools.cache(_new_machine)


def _kept(name: str, make: Callable[[], bytes]) -> bytes:
    """A file starts with a digest of its key and code, so a damaged or half-written one is made again."""
    folder = cache_folder("compiled")
    if jax.config.values["jax_compilation_cache_dir"] != str(folder):
        return make()
    key = hashlib.sha256(_origin() + name.encode()).digest()
    path = folder / f"kernel-{key.hex()}-cache"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
            return stored[32:]
    code = make()
    with contextlib.suppress(OSError):
        path.write_bytes(hashlib.sha256(key + code).digest() + code)
    return code


@functools.cache
def _origin() -> bytes:
    """All else that the code depends on: the kernels' source, the compiler and the processor."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    host = llvmlite.__version__, llvm.get_default_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    return hashlib.sha256(b"".join([*sources, repr(host).encode()])).digest()
