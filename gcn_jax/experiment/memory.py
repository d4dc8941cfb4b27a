"""Refuses a full-batch run that cannot fit, from an estimate that errs on the low side."""

import contextlib
import math
from pathlib import Path

import jax
import psutil
from jraph import GraphsTuple

from gcn_jax.errors import InputError
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.settings import Settings
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.nn.promises import can_sample
from gcn_jax.training.devices import agreed

ENTRY_BYTES = 64  # Seven numbers in an operator, and what building it and cutting its blocks take.
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> int:
    """Bytes on one accelerator, or else on the host."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # No container, or one without a limit.
        usage = psutil.Process().memory_info()
        free = min(free, int(CONTAINER_LIMIT.read_text()) - (usage.rss - usage.shared))
    return free


def needed(plan: Plan, nodes: float | None = None, edges: float | None = None) -> float:
    """Bytes to train on the whole graph, or on one of that size."""
    data = plan.data
    settings = plan.settings
    features = data.graph.nodes
    inputs = ENTRY_BYTES * features.nnz / data.num_nodes if hasattr(features, "nnz") else 4 * count_features(data.graph)
    kept = (settings.layers or 2) + 1  # Arrays of the hidden width.
    if nodes is None or edges is None:
        nodes = data.num_nodes
        edges = len(data.graph.senders)
        if plan.shortcuts.pruned and len(data.splits[settings.split].train) < nodes / 100:
            kept = 2
    return _bytes(settings, nodes, edges, inputs, kept)


def _bytes(settings: Settings, nodes: float, edges: float, input_bytes: float, hidden_arrays: int) -> float:
    row = (settings.hidden or 16) * (settings.heads or 1) * (2 if settings.precision == "bfloat16" else 4)
    return ENTRY_BYTES * (edges + nodes) + nodes * (input_bytes + hidden_arrays * row)


def fits(plan: Plan, devices: int = 1) -> bool:
    if plan.task.is_sampled or not plan.task.needs_whole_graph:
        return True
    # A host's CPU devices share its memory.
    sharing = jax.process_count() if jax.default_backend() == "cpu" else devices
    return agreed(bool(needed(plan) / min(devices, sharing) <= available()), devices > 1)


def is_tight(graph: GraphsTuple, settings: Settings) -> bool:
    """Whether one pass over the whole graph may take half of what is free."""
    return 2 * _bytes(settings, count_nodes(graph), len(graph.senders), 4 * count_features(graph), 3) > available()


def check(plan: Plan, devices: int = 1) -> None:
    if fits(plan, devices):
        return
    free = available()
    layers = plan.settings.layers or 2
    remedies = []
    if "fanout" in plan.task.setting_names():
        fanouts = [15, 10, *[5] * layers][:layers] if layers <= 4 else [15, 10]
        reach = math.prod(fanout + 1 for fanout in fanouts)
        batch = next((size for size in (1024, 256, 64) if 2 * needed(plan, size * reach, size * reach) < free), 16)
        model = "" if can_sample(plan.model) and layers <= 4 else "--model sage, and only "
        remedies.append(f"{model}--batch-size {batch} --fanout {','.join(map(str, fanouts))}, which samples neighbours")
        if jax.default_backend() != "cpu":
            remedies.append(f"--devices {2 * math.ceil(needed(plan) / free)}, which shares the nodes out")
    raise InputError(
        f"Training on the whole of {plan.data.name} needs {needed(plan) / 1e9:,.1f} GB or more, and "
        f"{free / 1e9:,.1f} GB are free. Pass {'; or '.join(remedies) or 'a smaller --hidden'}."
    )
