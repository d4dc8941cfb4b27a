"""How to read a graph's tables: the Python keywords and the flags in one. This module loads no JAX."""

from dataclasses import dataclass
from typing import Literal

from gcn_jax.errors import check_choice


@dataclass(frozen=True)
class Reading:
    """Where the graph is in its tables. A column goes by its name, or by its number from 1.

    Attributes:
        id: The column of node ids. By default one named id or node, else the first.
        source: The column where edges start. By default one named source, src or from, else the first.
        target: The column where edges end. By default one named target, dst or to, else the second.
        weight: The column of edge weights, or none. By default one named weight.
        decimal: The decimal mark. By default the one that a table's first rows show.
        drop_unknown: Leave out the edges whose ids the node table lacks, and do not refuse them.
    """

    id: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    decimal: Literal["point", "comma"] | None = None
    drop_unknown: bool = False

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, ("point", "comma", None))


@dataclass(frozen=True)
class TableOptions(Reading):
    """What the tables mean. A column goes by its name, or by its number from 1.

    Attributes:
        label: The node column to predict. An empty cell means no label. For regression or multilabel, also
            several, as a,b,c; or for multilabel, one whose cells list labels, as red;round.
        split_column: The node column that says train, validation or test; or none. By default one named split.
        ignore: Node columns that are not features.
        categorical: Node columns whose values are categories exactly as typed, even if they are numbers.
        directed: Edges lead from source to target only.
    """

    label: str | None = None
    split_column: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    directed: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ignore", "categorical"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str | int) else tuple(value))
