"""What a plan needs at least, estimated from its settings before anything is built or traced."""

import math
from collections.abc import Sequence

import jax
from jraph import GraphsTuple

from gcn_jax.experiment.limits import sizes_of
from gcn_jax.experiment.plan import Plan
from gcn_jax.experiment.settings import Settings
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.memory import shortage
from gcn_jax.nn.promises import can_sample
from gcn_jax.training import footprint
from gcn_jax.training.devices import agreed
from gcn_jax.training.footprint import available

ENTRY_BYTES = 64  # Seven numbers in an operator, and what building it and cutting its blocks take.
WIDTHS = (
    *("hidden", "first_hidden", "embedding", "heads", "output_heads", "order", "kernels", "neighbors", "views"),
    *("knots", "negatives"),
)
SMALL_SCALE = 2**12


def check_histories(plan: Plan, runs: int, has_callback: bool) -> None:
    """Only the epochs that are sure to run count, since a vast limit is a usual way to leave the end to a rule."""
    settings = plan.settings
    epochs = settings.epochs or 1
    task = plan.task
    is_watched = task.has_validation(plan.data, settings.split) if task.has_validation_curve else bool(plan.learner)
    if settings.early_stopping and is_watched:
        epochs = min(epochs, settings.patience or 1)
    footprint.check_histories(runs, 1 if has_callback else epochs)


def check_outputs(plans: Sequence[Plan], runs: int) -> None:
    """Refuses to keep the outputs of so many runs, which these plans share evenly."""
    values = 0
    for plan in plans:
        rows = plan.data.num_nodes if plan.task.unit == "node" else len(plan.data.labels)
        values += rows * (
            plan.task.output_width(plan.data.num_classes) if plan.task.scores_pairs else plan.data.num_classes
        )
    footprint.check_kept(runs, 4 * values // len(plans))


def scale(plan: Plan) -> int:
    """Returns the product of the settings that multiply a model's arrays. It is equal for all small models."""
    return max(math.prod(getattr(plan.settings, name) or 1 for name in WIDTHS), SMALL_SCALE)


def _check_hidden_weights(plan: Plan) -> None:
    """Tracing counts every weight of any model, but for a deep one it takes a while. This settles the plain cases."""
    if not plan.blueprint.is_paper_model:
        return
    sizes = sizes_of(plan.model)
    width = sizes.get("hidden", 1) * sizes.get("heads", 1)
    matrices = sizes.get("layers", 1) - (3 if plan.settings.first_hidden else 2)
    footprint.require_on_device(2 * 4 * matrices * width**2, "Holding the hidden layers' weights and their gradients")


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
    drawn = 4 * (settings.negatives or 0) * (settings.embedding or 0) if plan.task.scores_pairs else 0
    return _bytes(settings, nodes, edges, inputs, kept * (settings.views or 1)) + drawn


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
    _check_hidden_weights(plan)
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
    sizes = [f"--{name.replace('_', '-')}" for name in ("layers", *WIDTHS) if getattr(plan.settings, name)]
    remedies.append(f"a smaller {' or '.join(sizes) or 'model'}")
    advice = f"Pass {'; or '.join(remedies)}."
    raise shortage(needed(plan), free, f"Training on the whole of {plan.data.name}", advice)
