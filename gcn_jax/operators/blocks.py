"""Slices of an operator that compute only the rows that are needed."""

from dataclasses import replace
from operator import itemgetter

import jax
import numpy as np

from gcn_jax.arrays import to_device
from gcn_jax.errors import InputError
from gcn_jax.operators.edge_list import EdgeList
from gcn_jax.operators.operator import Operator


def receptive_blocks(operator: Operator, targets: np.ndarray, hops: int) -> list[Operator]:
    """One block for each of `hops` layers, first layer first, that together give exactly the rows `targets`.

    A block's receivers are the first of its senders, and `blocks[0].node_ids` are the rows of x to feed in.
    """
    host = jax.tree.map(np.asarray, operator)
    nodes, count = np.asarray(targets, np.int32), operator.shape[1]
    if operator.bipartite or operator.node_ids is not None:
        raise InputError("Blocks are cut from the operator of a whole graph.")
    if len(np.unique(nodes)) != len(nodes) or np.any((nodes < 0) | (nodes >= count)):
        raise InputError(f"The targets must be distinct nodes from 0 to {count - 1}.")
    position = np.full(count + 1, -1, np.int32)
    position[nodes] = np.arange(len(nodes))
    blocks: list[Operator] = []
    while len(blocks) < hops:
        if blocks and blocks[-1].shape[0] == blocks[-1].shape[1]:  # The field has stopped growing.
            blocks.append(blocks[-1])
            continue
        kept = np.flatnonzero(position[host.receivers] >= 0)
        senders, receivers = host.senders[kept], position[host.receivers[kept]]
        reached = np.flatnonzero((np.bincount(senders, minlength=count) > 0) & (position[:-1] < 0))
        shape = len(nodes), len(nodes) + len(reached)
        position[reached] = np.arange(*shape)
        nodes = np.concatenate([nodes, reached.astype(np.int32)])
        edges = EdgeList(position[senders], receivers, host.values[kept], kept, None, shape)
        block = edges.sort(operator.pattern.implementation)  # Its edge_ids are places in the whole operator.
        edge_ids, features = jax.tree.map(itemgetter(block.edge_ids), (host.edge_ids, host.edge_features))
        blocks.append(to_device(replace(block, edge_ids=edge_ids, edge_features=features, node_ids=nodes)))
    return blocks[::-1]
