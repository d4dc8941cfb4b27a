"""What a model keeps of its tables, so that it reads others the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from jraph import GraphsTuple

from gcn_jax.datasets.formats.tables.feature import Feature
from gcn_jax.datasets.formats.tables.features import encode_features, joined, joined_for_edges
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.structure import Rules, Structure, open_structure
from gcn_jax.errors import InputError
from gcn_jax.graph.build import simplified


@dataclass(frozen=True)
class Schema:
    """Every rule by which a pair of tables was read.

    Attributes:
        columns: See `Structure`.
        directed: Whether edges lead one way.
        features: The rules of the node features.
        edge_features: Those of the edge features.
        listed_features: How many of the last `features` come from the feature file.
        combine: What a repeated edge gets.
        decimal: The decimal mark that the user named.
        decimals: The mark that "nodes" and "edges" showed, which serves for a table that shows none.
        drop_unknown: See `Reading`.
        version: 1 for rules under which 5 and 5.0 are two ids.
    """

    columns: dict[str, str]
    directed: bool
    features: Sequence[Feature]
    edge_features: Sequence[Feature] = field(default_factory=list)
    listed_features: int = 0
    combine: Literal["max", "sum"] = "max"
    decimal: Literal["point", "comma"] | None = None
    decimals: dict[str, str] = field(default_factory=dict)
    drop_unknown: bool = False
    version: int = 2

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Schema":
        fields: dict[str, Any] = {"version": 1} | record
        for key in ("features", "edge_features"):
            fields[key] = [Feature(**rule) for rule in record.get(key, [])]
        return cls(**fields)

    def read(self, edges: Any, nodes: Any, reading: Reading) -> tuple[GraphsTuple, Any, list[str]]:
        """The graph, its ids, and notes. Nothing is fitted again."""
        count = len(self.features) - self.listed_features
        names = list(dict.fromkeys(feature.name for feature in self.features[:count]))
        reading = self._completed(reading)
        edge_names = list(dict.fromkeys(feature.name for feature in self.edge_features))
        rules = Rules(edge_names, ids_as_typed=self.version == 1, decimals=self.decimals)
        with open_structure(edges, nodes, reading, names, self.columns, rules) as structure:
            if names and structure.nodes is None:
                raise InputError(f"The model needs the nodes' features, such as {names[0]!r}; pass --nodes.")
            if reading.weight is None and structure.graph.edges is None:
                raise InputError(
                    f"The model was trained with the edge weights {self.columns['weight']!r}, and these edges have no "
                    "such column; name it with --weight, or pass --weight none for weights of 1."
                )
            blocks = []
            notes = []
            sources = (structure.nodes, self.features[:count]), (structure.listed_features, self.features[count:])
            for table, features in sources:
                if table is not None:
                    more_blocks, more_notes = encode_features(table, features, reading.dates)
                    blocks += more_blocks
                    notes += more_notes
            edge_blocks, edge_notes = encode_features(structure.edges, self.edge_features, reading.dates)
        graph, _, merged = self.assembled(structure, blocks, edge_blocks)
        return graph, structure.ids, [*structure.notes, *merged, *edge_notes, *notes]

    def assembled(
        self, structure: Structure, blocks: list[Any], edge_blocks: list[Any]
    ) -> tuple[GraphsTuple, int, list[str]]:
        """The `simplified` graph with these blocks of features."""
        graph = structure.graph
        if edge_blocks:
            graph = graph._replace(edges=joined_for_edges(edge_blocks)[structure.edge_rows])
        elif self.combine == "sum" and graph.edges is None:
            graph = graph._replace(edges=np.ones(len(graph.senders), np.float32))
        graph, repeats, notes = simplified(graph, self.directed, self.combine)
        return graph._replace(nodes=joined(blocks)) if blocks else graph, repeats, notes

    def _completed(self, reading: Reading) -> Reading:
        """With the saved rules where the user names none."""
        if bool(self.listed_features) != (reading.feature_file is not None):
            mend = (
                "with --feature-file; pass it again" if self.listed_features else "without --feature-file; leave it out"
            )
            raise InputError(f"The model was trained {mend}.")
        weight = self.columns.get("weight", "none")
        if reading.weight is None and (weight == "none" or weight.isdecimal()):
            reading = replace(reading, weight=weight)
        drop_unknown = reading.drop_unknown or self.drop_unknown
        return replace(reading, decimal=reading.decimal or self.decimal, drop_unknown=drop_unknown)
