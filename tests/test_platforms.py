"""The CPU's kernels on other systems and under a later XLA, as far as any one machine can tell."""

import ctypes
import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from graphs import normal
from llvmlite import binding as llvm

import gcn_jax as gj
from gcn_jax.kernels.attention import WIDEST_HEAD, attend
from gcn_jax.kernels.cpu import bridge, machine, system
from gcn_jax.kernels.native.vectors import compile_module

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="about the CPU")

# The system, the triple that llvmlite compiles for there, and a processor.
TARGETS = [
    ("win32", "x86_64-pc-windows-msvc-elf", "haswell"),
    ("darwin", "arm64-apple-darwin", "apple-m1"),
    ("linux", "aarch64-unknown-linux-gnu", "neoverse-n1"),
]
ONLY_ON = {"win32": {"SwitchToThread", "__chkstk"}, "darwin": {"sched_yield"}, "linux": {"sched_yield", "madvise"}}


@pytest.fixture(scope="module")
def variants():
    """Kernels with threads, phases, a large stack frame, and the C library's `exp`."""
    operator = gj.adjacency(gj.datasets.block_model(9000, degree=14).graph)
    found = []
    with pytest.MonkeyPatch.context() as patch, jax.enable_x64():
        assert bridge.available()
        patch.setattr(bridge, "_load", found.append)
        jax.jit(operator.__matmul__).lower(normal(9000, 32))
        shapes = [jax.ShapeDtypeStruct(shape, np.float64) for shape in ((9000, 1), (9000, 1), (9000, 1, WIDEST_HEAD))]
        jax.jit(jax.grad(lambda *inputs: attend(operator.pattern, None, *inputs, 0.2).sum(), 2)).lower(*shapes)
    return found


@pytest.mark.thorough
@pytest.mark.parametrize(("platform", "triple", "processor"), TARGETS)
def test_machine_code_calls_only_what_its_system_has(platform, triple, processor, variants, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple).create_target_machine(processor, opt=2, jit=True)
    monkeypatch.setattr(system, "current", lambda: system.SYSTEMS[platform])
    monkeypatch.setattr(machine, "has_masks", lambda: False)
    monkeypatch.setattr(machine, "engine_for", lambda name, emit: target.emit_assembly(compile_module(emit(), target)))
    called = set()
    for variant in variants:
        called |= outside_symbols(bridge.compiled(variant, with_handler=True), "_" if platform == "darwin" else "")
    assert {"calloc", "free", "exp", *ONLY_ON[platform]} <= called <= set(system.SYSTEMS[platform].functions)


def outside_symbols(assembly, prefix):
    """The names that calls and address loads mention, and that no label defines."""
    mentions = r"(?:\bbl?\s+|\bcallq?\s+|\bjmp\s+|movabsq\s+\$|adrp\s+\w+, (?::got:)?|:abs_g\w+:)([A-Za-z_][\w.]*)"
    labels = re.findall(r"^([\w.]+):", assembly, re.MULTILINE)
    return {name.removeprefix(prefix) for name in set(re.findall(mentions, assembly)) - set(labels)}


def test_a_missing_system_function_is_found_before_any_code_is_loaded(monkeypatch):
    lacking = system.System(system.current().libraries, "no_such_function")
    monkeypatch.setattr(system, "current", lambda: lacking)
    monkeypatch.setattr(system, "bind_functions", system.bind_functions.__wrapped__)
    monkeypatch.setattr(bridge, "_engines", {})
    with pytest.warns(UserWarning, match="no_such_function"):
        assert not bridge.available.__wrapped__()


def test_windows_finds_each_function_in_its_own_libraries(monkeypatch):
    exports = {
        "ucrtbase": ["calloc", "free", "exp", "memcpy", "memmove", "memset"],
        "kernel32": ["SwitchToThread"],
        "ntdll": ["__chkstk", "memcpy", "memmove", "memset"],
    }

    def library(name):
        address = ctypes.c_void_p(1 + list(exports).index(name))
        return type(name, (), dict.fromkeys(exports[name], address))

    bound = {}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(ctypes, "CDLL", library)
        patch.setattr(llvm, "address_of_symbol", bound.get)
        patch.setattr(llvm, "add_symbol", bound.__setitem__)
        system.bind_functions.__wrapped__()
    assert bound == {**dict.fromkeys(exports["ucrtbase"], 1), "SwitchToThread": 2, "__chkstk": 3}


REFUSED_VERSION = """
import warnings
import numpy as np
import gcn_jax as gj
from gcn_jax.kernels.cpu import abi

abi.MINOR_VERSION = 10_000
senders, receivers = np.random.default_rng(0).integers(100, size=(2, 50_000))
with warnings.catch_warnings(record=True, action="always") as warned:
    operator = gj.bipartite(senders, receivers, (100, 100))
    degrees = operator @ np.ones((100, 1), np.float32)
np.testing.assert_array_equal(degrees[:, 0], np.bincount(receivers))
print(sum("CPU kernels cannot load" in str(warning.message) for warning in warned))
"""


@pytest.mark.thorough
def test_a_version_that_xla_refuses_falls_back_even_if_an_operator_is_built_before_xla_starts():
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", REFUSED_VERSION], env=variables, timeout=120).strip() == b"1"
