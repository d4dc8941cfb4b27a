"""The GPU's kernels against their definitions. With no GPU, their very instructions run on the host's threads."""

import ctypes
import itertools
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import close, normal
from llvmlite import binding as llvm

import gcn_jax as gj
from gcn_jax.kernels import portable
from gcn_jax.kernels.attention import _composed
from gcn_jax.kernels.dropout import make_mask
from gcn_jax.kernels.fused import chunks, gpu, operation
from gcn_jax.kernels.fused.program import Program
from gcn_jax.kernels.gpu import bridge, walk
from gcn_jax.kernels.native import attention, loops

ON_GPU = jax.default_backend() == "gpu"
thread = threading.local()


def vote(ballot):
    thread.votes.append(ballot)
    thread.barrier.wait()
    return any(thread.votes)


BUILT_IN = {
    "barrier0": ctypes.CFUNCTYPE(None)(lambda: thread.barrier.wait() and None),
    "barrier0.or": ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(vote),
} | {
    f"read.ptx.sreg.{name}": ctypes.CFUNCTYPE(ctypes.c_int32)(lambda place=place: thread.registers[place])
    for place, name in enumerate(["tid.x", "ntid.x", "ctaid.x", "ctaid.y", "nctaid.x", "nctaid.y"])
}


def emulated_launch(module, grid, threads, inputs, outputs):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, function in BUILT_IN.items():
        llvm.add_symbol(f"emulated.{name}", ctypes.cast(function, ctypes.c_void_p).value)
    text = re.sub(r"ptx_kernel|addrspace\(\d\)|target (triple|datalayout).*", "", str(module))
    parsed = llvm.parse_assembly(text.replace("llvm.nvvm.", "emulated."), llvm.create_context())
    engine = llvm.create_mcjit_compiler(parsed, llvm.Target.from_default_triple().create_target_machine(opt=0))
    engine.finalize_object()
    arrays = [np.array(array) for array in inputs] + [np.full(out.shape, 12345, out.dtype) for out in outputs]
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(engine.get_function_address(module.name))

    def run(number, block, barrier, votes):
        thread.registers, thread.barrier, thread.votes = (number, threads, *block, *grid), barrier, votes
        kernel(*(array.ctypes.data for array in arrays))

    with ThreadPoolExecutor(threads) as pool:
        for block in itertools.product(*map(range, grid)):
            shared = block, threading.Barrier(threads, timeout=60), []
            list(pool.map(lambda number, shared=shared: run(number, *shared), range(threads)))
    return arrays[len(inputs) :]


@pytest.fixture(scope="module", params=["sparse", "dense"])
def operator(request):
    """Hubs side by side in both directions, empty rows, and masked entries."""
    with pytest.MonkeyPatch.context() as patch:
        if not ON_GPU:
            for name, value in {"THREADS": 12, "GROUP": 2, "BLOCKS": 1, "HUB": 9, "SMALL_HUB": 9}.items():
                patch.setattr(walk, name, value)
            patch.setattr(bridge, "launch", emulated_launch)
            patch.setattr(bridge, "emit", bridge.emit.__wrapped__)
        nodes, edges = (walk.HUB + 1, 7 * walk.HUB) if request.param == "sparse" else (4, 6 * walk.HUB)
        ends = (np.random.default_rng(0).random((2, edges)) ** 4 * (nodes - 1)).astype(np.int32)
        graph = gj.from_edges(*ends, num_nodes=nodes)
        yield jax.jit(gj.adjacency)(graph, edge_mask=np.arange(edges) % 7 > 0)


SHAPES = [(1, 7), (3, 12)] + [(1, 1), (8, 1), (8, 8), (1, 40), (1, 64), (100, 7), (33, 2)] * ON_GPU
KERNELS = {
    "neighbor_sum": ("eh", "nhw"),
    "edge_sum": ("ew",),
    "edge_softmax": ("ew",),
    "softmax_tangent": ("ew", "ew"),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name, operator):
    for (heads, width), rows in zip(
        SHAPES, itertools.cycle([operator.pattern.by_receiver, operator.pattern.by_sender])
    ):
        sizes = {"e": operator.pattern.size, "n": rows.count, "h": heads, "w": width}
        operands = [normal(*map(sizes.get, axes), seed=seed) for seed, axes in enumerate(KERNELS[name])]
        expected = jax.jit(getattr(portable, name))(rows, *operands)
        close(bridge.run(getattr(loops, name), rows, operands, [expected])[0], expected, 1e-3)


@pytest.mark.thorough
def test_attention_with_dropout(operator):
    pattern, count = operator.pattern, operator.shape[0]
    mask = make_mask(jax.random.key(0), 0.3, operator.edge_ids, jnp.float32)

    @jax.jit
    def definition(inputs, cotangent):
        out, backward = jax.vjp(lambda *inputs: _composed(plain, mask, 0.2, *inputs), *inputs)
        return out, backward(cotangent)

    plain = type(pattern)(pattern.by_receiver, pattern.by_sender, "portable")
    for heads, width in SHAPES:
        inputs = normal(count, heads, seed=1), normal(count, heads, seed=2), normal(count, heads, width, seed=3)
        cotangent = normal(count, heads, width, seed=4)
        arguments = bridge.run, bridge.pieces_of_head(width), pattern, mask, 0.2, inputs
        saved = attention.forward(*arguments, saving=True)
        gradients = attention.backward(*arguments, saved, cotangent)
        close(attention.forward(*arguments)[0], saved[0])
        close((saved[0], gradients), definition(inputs, cotangent), 1e-3)


EDGE_FUNCTIONS = {
    "by_lane": (lambda w, s, r, e: jax.nn.sigmoid(s * w[0] + r + e) * s, 12),
    "whole_rows": (lambda w, s, r, e: jnp.tanh((s + r * e) @ w) * jnp.sum(s * r), 5),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", EDGE_FUNCTIONS)
def test_edge_functions(name, operator, monkeypatch):
    """Each call that the value and the gradient make runs on the GPU's walk and in chunks. Its PTX is made too."""
    function, width = EDGE_FUNCTIONS[name]
    count = operator.shape[0]
    w, s, r, e = (normal(rows, width, seed=rows) for rows in (width, count, count, operator.num_edges))

    def loss(s, r, e, row):
        def message(*rows):
            return function(w, *rows) * row

        total, top = gj.message_passing(operator, message, s, r[::-1], e, ("sum", "max"))
        return jnp.sum(jnp.sin(total) + top)

    launch = bridge.launch
    listings = []

    def checked(module, *arguments):
        listings.append(bridge._ptx(module))
        return launch(module, *arguments)

    def compared(*args, layout, function, implementation):
        edges, operands = operation._unpacked(args, layout, function)
        program = Program.of(function, [operand.array for operand in operands])
        arguments = program, edges.pattern.by_receiver, edges.ids
        expected = chunks.run(*arguments)
        close(gpu.run(*arguments), expected, 1e-3)
        return expected

    monkeypatch.setattr(bridge, "launch", checked)
    monkeypatch.setattr(operation._primitive, "impl", compared)
    jax.grad(loss, (0, 1, 2, 3))(s, r, e, normal(width))
    assert len(listings) == 3 and all("gcn_jax_edge_function" in text for text in listings)


def pretend_cards(monkeypatch, *capabilities):
    cards = [SimpleNamespace(compute_capability=capability) for capability in capabilities]
    monkeypatch.setattr(jax, "local_devices", lambda backend: cards)
    monkeypatch.setattr(bridge, "_ptx", bridge._ptx.__wrapped__)


def ptx_of_a_softmax():
    shapes = ("int32", (101,)), ("int32", (900,)), ("float32", (900, 8)), ("float32", (900, 8))
    return bridge._ptx(bridge.emit(loops.edge_softmax, shapes, False)[0])


@pytest.mark.parametrize(
    ("capabilities", "target"),
    [([], 75), (["12.0"], 75), (["7.5"], 75), (["9.0", "7.0"], 70), (["6.1"], 60), (["5.2"], 60)],
)
def test_ptx_is_written_for_the_oldest_card(capabilities, target, monkeypatch):
    pretend_cards(monkeypatch, *capabilities)
    assert f".target sm_{target}\n" in ptx_of_a_softmax()


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs CUDA's assembler")
@pytest.mark.parametrize("capability", ["6.0", "7.0", "7.5"])
def test_ptx_for_an_old_card_assembles(capability, monkeypatch, tmp_path):
    """The assembler refuses instructions that the PTX's own target lacks, though it makes no code for old cards."""
    pretend_cards(monkeypatch, capability)
    (tmp_path / "kernel.ptx").write_text(ptx_of_a_softmax())
    subprocess.run(["ptxas", "-arch=sm_80", "kernel.ptx", "-o", "kernel.cubin"], cwd=tmp_path, check=True)
    assert b"gcn_jax_edge_softmax" in (tmp_path / "kernel.cubin").read_bytes()


def probe_with(monkeypatch, execute):
    """Probes this device as if it were a card, on which `execute` stands for a kernel that has compiled."""

    def launch(module, grid, threads, inputs, outputs):
        return jax.pure_callback(lambda *arrays: execute(module, grid, threads, arrays, outputs), outputs, *inputs)

    monkeypatch.setattr(bridge, "cards", jax.local_devices)
    monkeypatch.setattr(bridge, "launch", launch)
    with jax.transfer_guard("disallow"):
        return bridge.available.__wrapped__()


def test_the_probe_accepts_a_card_that_runs_the_kernel(monkeypatch):
    assert probe_with(monkeypatch, emulated_launch)


def refuse(*arguments):
    raise RuntimeError("CUDA_ERROR_INVALID_PTX")


def leave_zeros(*arguments):
    return [np.zeros((1, 1), np.float32)]


@pytest.mark.parametrize(("execute", "cause"), [(refuse, "INVALID_PTX"), (leave_zeros, "wrong sum")])
def test_a_card_that_fails_only_when_the_kernel_runs_gets_the_portable_form(execute, cause, monkeypatch):
    with pytest.warns(UserWarning, match=f"(?s)GPU kernels cannot load.*{cause}"):
        assert not probe_with(monkeypatch, execute)
