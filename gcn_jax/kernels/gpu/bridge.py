"""Compiles a kernel to PTX, which XLA loads and launches like one of its own, inside CUDA graphs too."""

import functools
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir

from gcn_jax.kernels.gpu import walk
from gcn_jax.kernels.native import loops
from gcn_jax.kernels.native.vectors import INT32, Code, compile_module
from gcn_jax.kernels.rows import Rows

TARGET = "__gpu$xla.gpu.ptx"
ARCHITECTURES = (60, 70, 75)  # Compute capabilities. The kernels use nothing of a later one.
WIDEST_HEAD = 64  # In attention, one thread holds a whole head of a node.
WIDEST_PIECE = 8  # But along the edges it takes only so much of one, and its neighbours read the rest with it.
WIDEST_ROW = 2**16 - 1  # The grid's limit, if each block took a single number.
GLOBAL_SPACE = 1
Shapes = tuple[tuple[str, tuple[int, ...]], ...]
_lock = threading.Lock()


def takes(rows: Rows, arrays: Sequence[Any]) -> bool:
    """Whether the kernels serve these operands: 32-bit ones that are neither empty nor extremely wide."""
    return rows.count > 0 and all(
        array.dtype.itemsize == 4 and array.size and math.prod(array.shape[1:]) <= WIDEST_ROW
        for array in (rows.columns, *arrays)
    )


def pieces_of_head(width: int) -> int:
    """The fewest equal pieces that are narrow enough."""
    return next(pieces for pieces in range(1, width + 1) if width % pieces == 0 and width // pieces <= WIDEST_PIECE)


def run(
    kernel: Callable[..., None], rows: Rows, inputs: Sequence[Any], outputs: Sequence[Any], **options: Any
) -> Sequence[jax.Array]:
    """See `native.walk.Run`."""
    inputs = [*rows.structure, *inputs]
    shapes = tuple((array.dtype.name, array.shape) for array in (*inputs, *outputs))
    module, layout = emit(kernel, shapes, rows.stored_at is not None, **options)
    return launch(module, (layout.blocks, layout.slices), layout.group * layout.groups, inputs, outputs)


def launch(
    module: ir.Module, grid: tuple[int, int], threads: int, inputs: Sequence[Any], outputs: Sequence[Any]
) -> Sequence[jax.Array]:
    sizes = {"grid_x": grid[0], "grid_y": grid[1], "grid_z": 1, "block_x": threads, "block_y": 1, "block_z": 1}
    numbers = {name: np.int32(size) for name, size in (sizes | {"shared_mem_bytes": 0}).items()}
    call = jax.ffi.ffi_call(TARGET, list(outputs))
    return call(*inputs, name=module.name, kernel_type="ptx", kernel_data=_ptx(module), **numbers)


@functools.lru_cache(maxsize=1024)
def emit(kernel: Callable[..., None], shapes: Shapes, permuted: bool, **options: Any) -> tuple[ir.Module, walk.Layout]:
    module = ir.Module(f"gcn_jax_{kernel.__name__}")
    pointers = [ir.PointerType(addrspace=GLOBAL_SPACE)] * len(shapes)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), pointers), module.name)
    function.calling_convention = "ptx_kernel"
    for argument in function.args:
        argument.add_attribute("noalias")
    code = Code(function, INT32)
    buffers = [
        walk.DeviceBuffer(code, data, np.dtype(dtype), code.index(shape[0]), shape[1:])
        for data, (dtype, shape) in zip(function.args, shapes, strict=True)
    ]
    block = walk.BlockWalk(code, buffers[0], buffers[1], buffers[2] if permuted else None)
    kernel(block, *buffers[2 + permuted :], **options)
    code.builder.ret_void()
    # Told how many registers it may use, the assembler issues a loop's loads together.
    for name, value in (("maxntidx", block.layout.group * block.layout.groups), ("minctasm", block.layout.resident)):
        module.add_named_metadata("nvvm.annotations", [function, name, INT32(value)])
    return module, block.layout


@functools.lru_cache(maxsize=1024)
def _ptx(module: ir.Module) -> str:
    with _lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(architecture(), opt=2)
        return machine.emit_assembly(compile_module(module, machine))


def cards() -> list[Any]:
    """This process's CUDA devices, oldest first. There are none if a program is being lowered for another machine."""
    try:
        return sorted(jax.local_devices(backend="cuda"), key=_capability)
    except RuntimeError:
        return []


def _capability(card: Any) -> int:
    """70 for a card of compute capability 7.0."""
    return int(card.compute_capability.replace(".", ""))


def architecture() -> str:
    """What the PTX is written for. The driver compiles it for any later card."""
    oldest = min(map(_capability, cards()), default=ARCHITECTURES[-1])
    return f"sm_{max((known for known in ARCHITECTURES if known <= oldest), default=ARCHITECTURES[0])}"


@functools.cache
def available() -> bool:
    """Whether XLA takes PTX as it is given here, which it does not promise, and the cards run it; warns once if not."""
    if not cards():
        return True
    try:
        with ThreadPoolExecutor(1) as pool:  # A new thread is outside the caller's traces, meshes and guards.
            pool.submit(_probe, cards()[0]).result()
    except RuntimeError as error:
        warnings.warn(f"The GPU kernels cannot load ({error}); the slower portable ones run instead.", stacklevel=2)
        return False
    return True


def _probe(card: Any) -> None:
    """Adds two numbers. Compiling alone would prove little, since XLA loads PTX at the first execution."""
    zeros = np.zeros(2, np.int32)
    rows, values = jax.device_put(
        (Rows(np.array([0, 2], np.int32), zeros, zeros), np.array([[1], [2]], np.float32)), card
    )
    total = jax.ShapeDtypeStruct((1, 1), np.float32)
    add = jax.jit(lambda rows, values: run(loops.edge_sum, rows, [values], [total])[0])
    if jax.device_get(add(rows, values)).item() != 3:
        raise RuntimeError("a trial gave a wrong sum")
