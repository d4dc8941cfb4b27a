"""A trained model as a StableHLO program for graphs of any size."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.errors import InputError
from gcn_jax.graph.build import from_edges
from gcn_jax.loaders.features import DEGREES, in_precision
from gcn_jax.predict.evaluator import Evaluator
from gcn_jax.training.batch import Batch


def exported(evaluator: Evaluator, width: int, edge_row: tuple[int, ...] | None, platforms: Sequence[str]) -> Any:
    """`edge_row` is the shape of one edge's features, which is () for a weight, or None if the edges carry nothing."""
    task = evaluator.task
    nodes, edges, graphs = jax.export.symbolic_shape("nodes, edges, graphs")
    ends = jax.ShapeDtypeStruct((edges,), np.int32)
    x = jax.ShapeDtypeStruct((nodes, width), np.int32 if evaluator.features == "integer" else np.float32)
    fields = {}
    if edge_row is not None:
        fields["edges"] = jax.ShapeDtypeStruct((edges, *edge_row), np.float32)
    if task.unit == "graph":
        fields["n_node"] = fields["n_edge"] = jax.ShapeDtypeStruct((graphs,), np.int32)

    def outputs(senders: jax.Array, receivers: jax.Array, x: jax.Array, *others: jax.Array) -> jax.Array:
        if not width:
            degrees = jnp.zeros(x.shape[0], jnp.int32).at[receivers].add(1)
            x = jax.nn.one_hot(jnp.minimum(degrees, DEGREES - 1), DEGREES)
        elif task.normalizes:
            sums = jnp.abs(x).sum(axis=1, keepdims=True)
            x = x / jnp.where(sums == 0, 1, sums)
        graph = from_edges(senders, receivers, nodes=x)._replace(**dict(zip(fields, others, strict=True)))
        n_node = graph.n_node if task.unit == "graph" else None
        batch = Batch(evaluator.operators_of(graph), in_precision(x, task.precision), n_node=n_node)
        return evaluator.network(evaluator.variables, batch).outputs

    try:
        return jax.export.export(jax.jit(outputs), platforms=tuple(platforms))(ends, ends, x, *fields.values())
    except (TypeError, jax.errors.InconclusiveDimensionOperation) as error:
        raise InputError(
            f"The model needs to know the graph's size, so it cannot be exported for every size ({error}). "
            "Write x.shape[0] in place of len(x), and prepare the graph with jax.numpy."
        ) from error
