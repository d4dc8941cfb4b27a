"""Link prediction's data: a graph, and splits of its edges that leak nothing."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.formats.tables.schema import Schema
from gcn_jax.errors import InputError
from gcn_jax.graph.build import joined_pairs, with_mirror_images
from gcn_jax.graph.checks import check_graph, count_nodes


class EdgeSplit(NamedTuple):
    """The graph to train on, and held-out (pairs, 2) of nodes: edges first, and then as many non-edges."""

    train: GraphsTuple
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """A graph whose edges, taken as undirected, are to be predicted. It has `num_splits` splits, each a `split_edges`.

    Attributes:
        validation: The share of the edges that is held out for validation.
        test: The same for the test.
        test_scored: False holds the test edges out all the same, but leaves them unscored.

    The other fields are as in `Dataset`.
    """

    graph: GraphsTuple
    validation: float = 0.05
    test: float = 0.1
    num_splits: int = 10
    name: str = "custom"
    metric: str = "roc_auc"
    notes: tuple[str, ...] = ()
    ids: np.ndarray | None = None
    schema: Schema | None = None
    test_scored: bool = True

    task: ClassVar[str] = "link"
    num_classes: ClassVar[int] = 2

    def __post_init__(self) -> None:
        check_graph(self.graph)
        if len(self.graph.n_node) > 1:
            raise InputError(f"Links are predicted in one graph, and this is a batch of {len(self.graph.n_node)}.")

    @property
    def num_nodes(self) -> int:
        return count_nodes(self.graph)

    def split_at(self, number: int) -> EdgeSplit:
        split = split_edges(self.graph, seed=number, validation=self.validation, test=self.test)
        return split if self.test_scored else split._replace(test=split.test[:0])

    def without_test(self) -> "Links":
        return replace(self, test_scored=False)


def split_edges(graph: GraphsTuple, *, seed: int = 0, validation: float = 0.05, test: float = 0.1) -> EdgeSplit:
    """Holds out shares of the joined pairs, in both directions. Non-edges are distinct, and joined in neither."""
    if min(validation, test) < 0 or validation + test >= 1:
        raise InputError(
            f"validation and test are {validation} and {test}; they must be shares that add up to under 1."
        )
    graph, count, rng = joined_pairs(graph), count_nodes(graph), np.random.default_rng(seed)
    pairs = np.flatnonzero(graph.senders != graph.receivers)
    joined = _keys(graph.senders, graph.receivers)[pairs]  # Ascending, as the graph's edges are.
    sizes = int(validation * len(joined)), int(test * len(joined))
    if not len(joined) or any(share and not size for share, size in zip((validation, test), sizes, strict=True)):
        raise InputError(f"The graph joins only {len(joined)} pairs of nodes, too few to hold some out.")
    if (free := count * (count - 1) // 2 - len(joined)) < max(sum(sizes), 1):
        raise InputError(f"Only {free} pairs of nodes are not joined, and the split needs {sum(sizes)} as non-edges.")
    chosen = rng.choice(len(joined), sum(sizes), replace=False)
    held, absent = joined[chosen], np.zeros(0, np.int64)
    while len(absent) < len(held):
        ends = rng.integers(count, size=(2, min(len(held) * count**2 // free + 16, 2**24)))
        drawn = np.sort(np.concatenate([absent, _keys(*ends)[ends[0] != ends[1]]]))
        absent = drawn[
            (joined.take(np.searchsorted(joined, drawn), mode="clip") != drawn) & (np.diff(drawn, prepend=-1) > 0)
        ]
    absent = rng.permutation(absent)[: len(held)]

    kept = np.delete(pairs, chosen)
    senders, receivers, edges = jax.tree.map(lambda array: array[kept], (graph.senders, graph.receivers, graph.edges))
    train = graph._replace(senders=senders, receivers=receivers, edges=edges, n_edge=np.array([len(kept)], np.int32))
    parts = (np.concatenate([held[part], absent[part]]) for part in (slice(sizes[0]), slice(sizes[0], None)))
    return EdgeSplit(
        with_mirror_images(train),
        *(np.stack([part >> 32, part & 0xFFFFFFFF], axis=1).astype(np.int32) for part in parts),
    )


def _keys(senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """One number for a pair, whichever way round it is given."""
    return np.minimum(senders, receivers).astype(np.int64) << 32 | np.maximum(senders, receivers)
