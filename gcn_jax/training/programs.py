"""Compiles the trainer's functions, and finds a compiled program again only if it computes the very same."""

import collections
import itertools
import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax

from gcn_jax import fingerprint
from gcn_jax.kernels import threefry
from gcn_jax.kernels.primitive import kernels_load
from gcn_jax.threads import cores

MOST_PROGRAMS = 48  # Each holds megabytes of machine code and hundreds of memory mappings, so only the latest are kept.


class _Latest:
    """Keeps the values that were last used."""

    def __init__(self) -> None:
        self._values: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable | None, make: Callable[[], Any]) -> Any:
        """A key of None is never found."""
        if key is None:
            return make()
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        made = make()
        with self._lock:
            self._values[key] = made
            if len(self._values) > MOST_PROGRAMS:
                self._values.popitem(last=False)
        return made


_programs = _Latest()
_compilations = itertools.count(1)


@dataclass(frozen=True)
class Executable:
    """A function of pytrees that is compiled, or that is being compiled on another thread."""

    compiling: Future
    output_shapes: Any
    output_layout: Any

    def __call__(self, *arguments: Any) -> Any:
        leaves = self.compiling.result()(*map(jax.tree.leaves, arguments))
        return jax.tree.unflatten(self.output_layout, leaves)

    def memory(self) -> Any:
        return self.compiling.result().memory_analysis()


class Program:
    """A function that is compiled for each signature of its arguments.

    `jax.jit` would find an old program by the function's identity, even if a global that it reads has since changed.
    Here the function is traced anew, and an old program is reused only if the trace and its constants are equal.

    Args:
        function: A function of pytrees of arrays.
        name: What it does, in a word.
        cache_key: If this is given, it stands for the function, which then need not be traced again.
        context: Whatever else the compiled program depends on, such as its devices.
        donated: The argument whose memory the program may reuse.
        lightly: Whether to spare the optimiser's effort, for a program that runs only once.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        cache_key: Hashable | None = None,
        context: Hashable = None,
        donated: int | None = None,
        lightly: bool = False,
    ) -> None:
        self._function = function
        self._name = name
        self._cache_key = cache_key
        self._context = name, context, donated, lightly, _configuration()
        self._donated = () if donated is None else (donated,)
        self._lightly = lightly
        self._executables = _Latest()

    def __call__(self, *arguments: Any) -> Any:
        return self.compile(*arguments)(*arguments)

    def compile(self, *arguments: Any) -> Executable:
        """Takes arrays or their shapes, and returns before the compiler is done."""
        leaves, layout = jax.tree.flatten(arguments)
        signature = layout, tuple(map(jax.typeof, leaves))
        key = None if self._cache_key is None else (self._cache_key, self._context, signature)
        return self._executables.get(signature, lambda: _programs.get(key, lambda: self._trace(arguments)))

    def _trace(self, arguments: tuple[Any, ...]) -> Executable:
        layouts = [jax.tree.structure(argument) for argument in arguments]
        output_layouts = []

        # The compiled program takes flat lists, so that it also serves pytrees whose static parts are other objects.
        def flat(*leaves: list[Any]) -> list[Any]:
            outputs, layout = jax.tree.flatten(self._function(*map(jax.tree.unflatten, layouts, leaves)))
            output_layouts.append(layout)
            return outputs

        flat.__name__ = self._name
        traced = jax.jit(flat, donate_argnums=self._donated).trace(*map(jax.tree.leaves, arguments))
        digest = fingerprint.of_program(traced.jaxpr) if self._cache_key is None else None
        key = None if digest is None else (digest, self._context, traced.in_tree)
        compiling = _programs.get(key, lambda: _compile_in_background(_lowered(traced), self._lightly))
        return Executable(compiling, jax.tree.unflatten(output_layouts[0], traced.out_info), output_layouts[0])


def _configuration() -> Hashable:
    """The switches that change a program without changing its function."""
    config = jax.config
    names = "jax_enable_x64", "jax_default_matmul_precision", "jax_default_prng_impl", "jax_threefry_partitionable"
    return *(getattr(config, name) for name in (*names, "jax_default_device")), os.environ.get("GCN_JAX_PORTABLE")


def _lowered(traced: Any) -> Any:
    if jax.default_backend() == "cpu" and kernels_load("cpu"):
        return threefry.lower(traced)
    return traced.lower()


def _compile_in_background(lowered: Any, lightly: bool) -> Future:
    """XLA compiles one program while the next is traced."""
    # JAX itself keeps thousands of traces and small programs for shapes that may never come again.
    if next(_compilations) % (2 * MOST_PROGRAMS) == 0:
        jax.clear_caches()
    pool = ThreadPoolExecutor(1)
    compiling = pool.submit(_compile, lowered, lightly)
    pool.shutdown(wait=False)
    return compiling


def _compile(lowered: Any, lightly: bool) -> Any:
    if jax.default_backend() == "cpu":
        effort = {"xla_backend_optimization_level": 1} if lightly else {}
        # XLA would cut the code into 32 parts, each of which has a fixed cost.
        return lowered.compile(effort | {"xla_cpu_parallel_codegen_split_count": cores()})
    if jax.default_backend() != "gpu":
        return lowered.compile()
    # Autotuning would pick kernels by the clock, so that a seed's bits varied between processes.
    repeatable = {"xla_gpu_deterministic_ops": True}
    try:
        return lowered.compile(repeatable)
    except jax.errors.JaxRuntimeError:  # Without autotuning, XLA has no Triton kernel for a few fused products.
        return lowered.compile(repeatable | {"xla_gpu_enable_triton_gemm": False})
