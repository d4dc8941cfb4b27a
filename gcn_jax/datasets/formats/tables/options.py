"""How to read a graph's tables: the Python keywords and the flags in one. This module loads no JAX."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gcn_jax.errors import InputError, check_choice

KIND_FLAGS = ("categorical", "numeric", "text", "lists")
"""The options that say what a column holds."""
WARNING = "warning: "
"""Starts a note that was also given as a warning."""


@dataclass(frozen=True)
class Reading:
    """Where the graph is in its tables. A column goes by its name, or by its number from 1.

    Attributes:
        id: The column of node ids, or index for a nameless one. By default the one that holds the edges' ids.
        source: The column where edges start. By default one named source, src or from, else the first of two.
        target: The column where edges end. By default one named target, dst or to, else the second of two.
        weight: The column of edge weights, or none. By default one named weight.
        decimal: The decimal mark. By default the one that a table's first rows show.
        drop_unknown: Leave out the edges whose ids the node table lacks, and do not refuse them.
        dates: The order of day, month and year in dates such as 01/02/2024. By default the only one that fits.
        feature_file: A JSON file that gives each node's id a list of feature numbers, or a vector.
    """

    id: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    decimal: Literal["point", "comma"] | None = None
    drop_unknown: bool = False
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    feature_file: Path | None = None

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, ("point", "comma", None))
        check_choice("dates", self.dates, ("dmy", "mdy", "ymd", None))


@dataclass(frozen=True)
class TableOptions(Reading):
    """What the tables mean. A column goes by its name, or by its number from 1.

    Attributes:
        label: The node column to predict. An empty cell means no label. Also several, as a,b,c, for one-hot
            classes, regression or multilabel; or for multilabel, one whose cells list labels, as red;round.
        split_column: The node column that says train, validation or test, or holds a date to split by; or mask
            columns, as a,b,c for train, validation and test; or none. By default such columns with usual names.
        ignore: Node columns that are not features.
        categorical: Columns whose values are categories exactly as typed, even if they are numbers.
        directed: Edges lead from source to target only.
        numeric: Columns of numbers or vectors, even if they look like codes, ids or row numbers.
        text: Columns of free text, which becomes TF-IDF features.
        lists: Columns whose cells list tags or feature numbers, as 3;17;42.
        edge_features: Columns of the edge table that are features of the edges.
        combine_edges: What an edge that is listed more than once gets: its largest weight, or the sum of its
            weights, which without weights is its number of rows. By default max.
        node_kinds: Whether the source 3 and the target 3 are one node, or two, as a user and an item are.
        unlabelled: Values of the label that mean no label, such as -1.
        split_at: The dates or numbers in the split column at which validation and then the test begin. With one,
            only the test. By default the labelled nodes are split 60/20/20 from the oldest on.
    """

    label: str | None = None
    split_column: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    directed: bool = False
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    edge_features: tuple[str, ...] = ()
    combine_edges: Literal["max", "sum"] | None = None
    node_kinds: Literal["one", "two"] | None = None
    unlabelled: tuple[str, ...] = ()
    split_at: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("combine_edges", self.combine_edges, ("max", "sum", None))
        check_choice("node_kinds", self.node_kinds, ("one", "two", None))
        for name in ("ignore", *KIND_FLAGS, "edge_features", "unlabelled", "split_at"):
            value = getattr(self, name)
            is_several = isinstance(value, Iterable) and not isinstance(value, str)
            object.__setattr__(self, name, tuple(value) if is_several else (value,))
        if len(self.split_at) > 2 or (self.split_at and self.split_column in (None, "none")):
            raise InputError("--split-at takes one or two values of the column that --split-column names.")
