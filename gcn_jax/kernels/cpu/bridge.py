"""Compiles a kernel for given widths, and lets XLA call it on XLA's own threads."""

import ctypes
import functools
import math
import mmap
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir

from gcn_jax.kernels.cpu import abi, machine, system
from gcn_jax.kernels.native.vectors import BYTE, INDEX, INT32, POINTER, Buffer, Code, Value, Variable
from gcn_jax.threads import cores

CHUNKS_PER_THREAD = 32  # Enough to even out hubs.
LARGE_RESULT = 2**22  # Bytes; two huge pages.
_lock = threading.Lock()
_engines: dict["Variant", Any] = {}  # An engine owns its machine code, which must outlive every program.


class Job(ctypes.Structure):
    """What the threads of one call share. The last to leave frees it, since a helper may start after the call."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("frame", "chunks", "claimed", "finished", "users"))


@dataclass(frozen=True)
class Variant:
    """All that a kernel's machine code depends on. The numbers of nodes and edges are not among it.

    Only a `large` call has the code that wakes threads and asks for huge pages. How many threads is told at run time.
    """

    kernel: Callable[..., None]
    options: tuple[tuple[str, Any], ...]
    inputs: tuple[tuple[str, tuple[int, ...]], ...]
    outputs: tuple[tuple[str, tuple[int, ...]], ...]
    large: bool
    phases: int

    @property
    def name(self) -> str:
        return f"gcn_jax.{self.kernel.__name__}{self.options, self.inputs, self.outputs, self.large, self.phases}"


def call(
    kernel: Callable[..., None],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    *,
    threads: int,
    phases: int = 1,
    aliases: dict[int, int] | None = None,
    **options: Any,
) -> Sequence[jax.Array]:
    """Runs `kernel(code, chunk, chunks, *inputs, *outputs, **options)` for every chunk, as an XLA operation.

    `threads` is how many the work repays. The call takes fewer if the process has fewer cores, or XLA a smaller pool.
    A kernel may have several phases: `chunk` then counts on, and a phase starts when the last has ended.
    """
    large = threads > 1 or any(output.size * output.dtype.itemsize > LARGE_RESULT for output in outputs)
    variant = Variant(kernel, tuple(options.items()), rows_of(inputs), rows_of(outputs), large, phases)
    _load(variant)
    operation = jax.ffi.ffi_call(variant.name, list(outputs), input_output_aliases=aliases)
    return operation(*inputs, threads=np.int64(min(threads, cores())))


def rows_of(arrays: Sequence[Any]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    return tuple((array.dtype.name, array.shape[1:]) for array in arrays)


@functools.cache
def available() -> bool:
    """Whether kernels can run here; warns once if not."""
    jax.devices()  # Until XLA's client exists, registrations only queue, and one that it refuses would then end JAX.
    try:
        abi.check_version()
        llvm.check_jit_execution()
        _load(Variant(nothing, (), (), (), False, 1))  # A later XLA may refuse our version of its interface.
    except (RuntimeError, OSError, TypeError, AttributeError) as error:
        warnings.warn(f"The CPU kernels cannot load ({error}); the slower portable ones run instead.", stacklevel=2)
        return False
    return True


def nothing(code: Code, chunk: Value, chunks: Value, *buffers: Buffer) -> None:
    """The kernel that leaves its results as they are."""


def compiled(variant: Variant, with_handler: bool) -> Any:
    """An engine with the functions `chunk(frame, chunk, chunks)` and perhaps XLA's `handler(frame)`."""

    def emit() -> ir.Module:
        run_chunk = _emit_chunk(module := ir.Module(), variant)
        if with_handler:
            _emit_handler(module, variant, run_chunk)
        return module

    return machine.engine_for(f"{variant.name} {with_handler}", emit)


def _load(variant: Variant) -> None:
    with _lock:
        if variant not in _engines:
            engine = compiled(variant, with_handler=True)
            handler = ctypes.c_void_p(engine.get_function_address("handler"))
            jax.ffi.register_ffi_target(variant.name, jax.ffi.pycapsule(handler), platform="cpu")
            _engines[variant] = engine


def _field(code: Code, structure: Any, *path: Any) -> Any:
    """The address of a field, or of a field within a field."""
    return code.builder.gep(structure, [INDEX(sum(field.offset for field in path))], source_etype=BYTE)


def _read(code: Code, structure: Any, *path: Any, kind: ir.Type = POINTER) -> Any:
    return code.builder.load(_field(code, structure, *path), typ=kind)


def _buffers(code: Code, frame: Any, field: Any, rows: Sequence[tuple[str, tuple[int, ...]]]) -> list[Buffer]:
    items = _read(code, frame, field, abi.Buffers.items)
    buffers = []
    for position, (dtype, row_shape) in enumerate(rows):
        item = code.builder.load(code.builder.gep(items, [INDEX(position)], source_etype=POINTER), typ=POINTER)
        length = Value(code, code.builder.load(_read(code, item, abi.Buffer.dims), typ=INDEX))
        buffers.append(Buffer(code, _read(code, item, abi.Buffer.data), np.dtype(dtype), length, row_shape))
    return buffers


def _emit_chunk(module: ir.Module, variant: Variant) -> ir.Function:
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER, INDEX, INDEX]), "chunk")
    function.attributes.add("noinline")
    code = Code(function, splits_stores=not machine.has_masks())
    frame, chunk, chunks = code.arguments
    inputs = _buffers(code, frame, abi.CallFrame.args, variant.inputs)
    outputs = _buffers(code, frame, abi.CallFrame.rets, variant.outputs)
    variant.kernel(code, Value(code, chunk), Value(code, chunks), *inputs, *outputs, **dict(variant.options))
    code.builder.ret_void()
    return function


def _emit_handler(module: ir.Module, variant: Variant, run_chunk: ir.Function) -> None:
    code = Code(ir.Function(module, ir.FunctionType(POINTER, [POINTER]), "handler"))
    builder, (frame,) = code.builder, code.arguments
    extension = _read(code, frame, abi.CallFrame.extension_start)
    with builder.if_then(builder.icmp_unsigned("!=", extension, POINTER(None))):
        kind = Value(code, _read(code, extension, abi.Extension.type, kind=INT32))
        with code.when(kind.equals(abi.METADATA_EXTENSION)):
            metadata = _read(code, extension, abi.Extension.metadata)
            builder.store(INT32(abi.MAJOR_VERSION), _field(code, metadata, abi.Metadata.version, abi.Version.major))
            builder.store(INT32(abi.MINOR_VERSION), _field(code, metadata, abi.Metadata.version, abi.Version.minor))
            builder.store(INT32(0), _field(code, metadata, abi.Metadata.traits))
            builder.ret(POINTER(None))
    if variant.large:
        for output in _buffers(code, frame, abi.CallFrame.rets, variant.outputs):
            _advise_huge_pages(code, output)
        _share_out(code, frame, run_chunk, variant.phases)
    else:
        for phase in range(variant.phases):
            builder.call(run_chunk, [frame, INDEX(phase), INDEX(1)])
    builder.ret(POINTER(None))


def _advise_huge_pages(code: Code, output: Buffer) -> None:
    """Faulting a fresh result in, small page by small page, can cost more than computing it."""
    if "madvise" not in system.current().functions:
        return
    start = Value(code, code.builder.ptrtoint(output.data, INDEX))
    size = output.length * (math.prod(output.row_shape) * output.dtype.itemsize)
    page = (start + (mmap.PAGESIZE - 1)) / mmap.PAGESIZE * mmap.PAGESIZE
    with code.when(size > LARGE_RESULT):
        code.call("madvise", INT32, page, size - mmap.PAGESIZE, INT32(system.MADV_HUGEPAGE))


def _share_out(code: Code, frame: Any, run_chunk: ir.Function, phases: int) -> None:
    """The caller claims chunks along with its helpers, so a busy pool can slow it but never block it."""
    builder = code.builder
    helper = Code(ir.Function(code.module, ir.FunctionType(ir.VoidType(), [POINTER]), "helper"))
    _claim_chunks(helper, helper.arguments[0], run_chunk, phases)
    _leave(helper, helper.arguments[0])
    helper.builder.ret_void()

    with builder.goto_entry_block():
        pool_size = builder.alloca(INDEX)
    builder.store(INDEX(1), pool_size)
    _call_pool(code, frame, abi.Api.thread_pool_num_threads, pool_size)
    threads = Value(code, builder.load(pool_size, typ=INDEX)).minimum(_threads_asked_for(code, frame)).maximum(1)
    chunks = threads * CHUNKS_PER_THREAD
    job = code.call("calloc", POINTER, INDEX(1), INDEX(ctypes.sizeof(Job))).raw
    for field, value in ((Job.frame, frame), (Job.chunks, chunks.raw), (Job.users, threads.raw)):
        builder.store(value, _field(code, job, field))
    for _ in code.range(1, threads):
        with code.when(_call_pool(code, frame, abi.Api.thread_pool_schedule, helper.builder.function, job)):
            _leave(code, job)
    _claim_chunks(code, job, run_chunk, phases)
    _wait_for(code, job, chunks * phases)
    _leave(code, job)


def _threads_asked_for(code: Code, frame: Any) -> Value:
    """The call's only attribute."""
    scalar = code.builder.load(_read(code, frame, abi.CallFrame.attrs, abi.Attributes.items), typ=POINTER)
    return Value(code, code.builder.load(_read(code, scalar, abi.Scalar.value), typ=INDEX))


def _call_pool(code: Code, frame: Any, function: Any, *arguments: Any) -> Value:
    """Calls a thread pool function; returns whether it failed, as it does where XLA has no pool."""
    api = _read(code, frame, abi.CallFrame.api)
    error = _call_api(code, api, function, _read(code, frame, abi.CallFrame.context), *arguments)
    failed = Value(code, code.builder.icmp_unsigned("!=", error, POINTER(None)))
    with code.when(failed):
        _call_api(code, api, abi.Api.error_destroy, error)
    return failed


def _call_api(code: Code, api: Any, function: Any, *arguments: Any) -> Any:
    """Every function of the interface takes one structure: its own size, no extension, then the arguments."""
    builder = code.builder
    words = [INDEX(8 * (2 + len(arguments))), POINTER(None), *arguments]
    with builder.goto_entry_block():
        structure = builder.alloca(INDEX, len(words))
    structure.type = POINTER
    for position, word in enumerate(words):
        builder.store(word, builder.gep(structure, [INDEX(position)], source_etype=INDEX))
    return builder.call(_read(code, api, function, kind=ir.FunctionType(POINTER, [POINTER]).as_pointer()), [structure])


def _add(code: Code, job: Any, field: Any, amount: int) -> Value:
    """Adds atomically, and returns the value before."""
    return Value(code, code.builder.atomic_rmw("add", _field(code, job, field), INDEX(amount), "acq_rel"))


def _claim_chunks(code: Code, job: Any, run_chunk: ir.Function, phases: int) -> None:
    frame, chunks = _read(code, job, Job.frame), Value(code, _read(code, job, Job.chunks, kind=INDEX))
    chunk = Variable(_add(code, job, Job.claimed, 1))
    for _ in code.repeat_while(lambda: chunk.value < chunks * phases):
        if phases > 1:
            _wait_for(code, job, chunk.value / chunks * chunks)
        code.builder.call(run_chunk, [frame, chunk.value.raw, chunks.raw])
        _add(code, job, Job.finished, 1)
        chunk.value = _add(code, job, Job.claimed, 1)


def _wait_for(code: Code, job: Any, finished: Value) -> None:
    """Chunks are claimed in order, so all that is waited for is already running."""
    for _ in code.repeat_while(lambda: _add(code, job, Job.finished, 0) < finished):
        code.call(system.current().yield_function, INT32)


def _leave(code: Code, job: Any) -> None:
    with code.when(_add(code, job, Job.users, -1).equals(1)):
        code.call("free", ir.VoidType(), job)
