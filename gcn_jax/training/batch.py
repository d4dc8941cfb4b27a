"""What one training step sees."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from gcn_jax.arrays import Array

Step = Callable[[Any, "Batch", jax.Array], tuple[Any, jax.Array]]
"""A function from the state, a batch and a random key to the new state and the batch's mean loss."""
Apply = Callable[["Batch"], jax.Array]
"""A function from a batch to the model's outputs."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batch:
    """A model's inputs, and the targets of some rows of its outputs. A batch is also a loader of a single step.

    Attributes:
        operators: What the model or the learner prepared from the graph; by default the normalised adjacency.
        x: The features of the nodes.
        targets: Classes (rows,), labels of 0 and 1 (rows, labels), or numbers (rows, width). An unknown target is -1
            among integers and NaN among numbers.
        rows: The rows of the outputs that the targets belong to, or None for all. For links they are (pairs, 2) nodes.
        node_mask: (nodes,) false on the nodes that pad a batch of graphs.
        n_node: (graphs,) the sizes of the graphs of such a batch.
        mask: (rows,) false where a row is repeated only to keep the shape of a short batch.
        epoch: The number of epochs that are done, with the fraction of the current one.
        only_layer: The one layer to compute, when a large graph is evaluated layer by layer.
        input_row: With `only_layer`, the shape and type of one node's features.
    """

    operators: Any
    x: Any
    targets: Any = None
    rows: Array | None = None
    node_mask: Array | None = None
    n_node: Array | None = None
    mask: Array | None = None
    epoch: Array | None = None
    only_layer: int | None = field(default=None, metadata={"static": True})
    input_row: jax.ShapeDtypeStruct | None = field(default=None, metadata={"static": True})

    def first_batch(self) -> "Batch":
        return self

    def train_epoch(self, step: Step, state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        return step(state, self, key)

    def outputs(self, apply: Apply) -> jax.Array:
        return select(apply(self), self.rows)


def select(outputs: jax.Array, rows: Array | None) -> jax.Array:
    """Returns the outputs at the rows. For pairs of nodes, it returns the dot product of each pair's two rows."""
    if rows is None:
        return outputs
    if rows.ndim == 1:
        return outputs[rows]
    return (outputs[rows[:, 0]] * outputs[rows[:, 1]]).sum(axis=-1)


def known(targets: Array) -> jax.Array:
    """Returns which targets count. The others are padding or missing labels."""
    return ~jnp.isnan(targets) if jnp.issubdtype(targets.dtype, jnp.floating) else targets >= 0


def unknown(targets: Array) -> float:
    """Returns the value that marks an unknown target of this type."""
    return jnp.nan if jnp.issubdtype(targets.dtype, jnp.floating) else -1


def targets_at(targets: Array, rows: Array) -> jax.Array:
    """Returns the targets at the rows, and unknown ones where a row is negative."""
    return jnp.asarray(targets).at[rows].get(mode="fill", fill_value=unknown(targets), wrap_negative_indices=False)
