"""Slices of an operator that compute only the rows that are needed."""

import jax
import numpy as np

from gcn_jax.arrays import to_device
from gcn_jax.errors import InputError
from gcn_jax.kernels.sorting import make_pattern
from gcn_jax.operators.operator import Operator


def receptive_blocks(operator: Operator, targets: np.ndarray, hops: int) -> list[Operator]:
    """One block for each of `hops` layers, first layer first, that together give exactly the rows `targets`.

    A block's receivers are the first of its senders, and `blocks[0].node_ids` are the rows of x to feed in.
    """
    nodes, count = np.asarray(targets, np.int32), operator.shape[1]
    if operator.bipartite or operator.node_ids is not None:
        raise InputError("Blocks are cut from the operator of a whole graph.")
    inside, places = np.zeros(count + 1, bool), np.empty(count + 1, np.int32)
    inside[nodes[(nodes >= 0) & (nodes < count)]] = True
    if np.count_nonzero(inside) != len(nodes):
        raise InputError(f"The targets must be distinct nodes from 0 to {count - 1}.")
    rows, carried = jax.tree.map(
        np.asarray, (operator.pattern.by_receiver, (operator.values, operator.edge_ids, operator.edge_features))
    )
    blocks: list[Operator] = []
    while len(blocks) < hops:
        if blocks and blocks[-1].shape[0] == blocks[-1].shape[1]:  # The field has stopped growing.
            blocks.append(blocks[-1])
            continue
        lengths = rows.offsets[nodes + 1] - rows.offsets[nodes]
        receivers = np.repeat(np.arange(len(nodes), dtype=np.int32), lengths)
        kept = np.repeat(rows.offsets[nodes] - (lengths.cumsum() - lengths), lengths) + np.arange(len(receivers))
        senders, reached = rows.columns.take(kept), np.zeros_like(inside)
        reached[senders], reached[nodes] = True, False
        receiving, nodes = len(nodes), np.concatenate([nodes, np.flatnonzero(reached[:count])], dtype=np.int32)
        places[nodes], places[count] = np.arange(len(nodes)), len(nodes)
        # The entries are already in the order of their receivers.
        pattern, _ = make_pattern(
            places.take(senders), receivers, (receiving, len(nodes)), implementation=operator.pattern.implementation
        )
        stored = kept if rows.stored_at is None else rows.stored_at.take(kept)
        values, edge_ids, features = (None if array is None else array.take(stored, axis=0) for array in carried)
        block = Operator(pattern, values, edge_ids, nodes, edge_features=features, num_edges=operator.num_edges)
        blocks.append(to_device(block))
    return blocks[::-1]
