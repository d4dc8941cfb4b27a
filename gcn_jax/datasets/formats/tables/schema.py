"""What a model keeps of its tables, so that it reads others the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from jraph import GraphsTuple

from gcn_jax.datasets.formats.tables.features import Feature, encode_features
from gcn_jax.datasets.formats.tables.options import Reading
from gcn_jax.datasets.formats.tables.structure import open_structure
from gcn_jax.errors import InputError
from gcn_jax.graph.build import simplified


@dataclass(frozen=True)
class Schema:
    """`columns` names the id, source, target and, if the edges had weights, weight columns."""

    columns: dict[str, str]
    directed: bool
    features: Sequence[Feature]

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Schema":
        return cls(record["columns"], record["directed"], [Feature(**feature) for feature in record["features"]])

    def read(self, edges: Any, nodes: Any, reading: Reading) -> tuple[GraphsTuple, Any, list[str]]:
        """The graph, its ids, and notes. Nothing is fitted again."""
        names = [feature.name for feature in self.features]
        if names and nodes is None:
            raise InputError(f"The model needs the nodes' features, such as {names[0]!r}; pass --nodes.")
        weight = self.columns.get("weight", "none")
        if reading.weight is None and (weight == "none" or weight.isdecimal()):
            reading = replace(reading, weight=weight)
        with open_structure(edges, nodes, reading, names, self.columns) as structure:
            if reading.weight is None and structure.graph.edges is None:
                raise InputError(
                    f"The model was trained with the edge weights {weight!r}, and these edges have no such column; "
                    "name it with --weight, or pass --weight none for weights of 1."
                )
            x, notes = (None, []) if structure.nodes is None else encode_features(structure.nodes, self.features)
        graph, _, merged = simplified(structure.graph, self.directed)
        return graph if x is None else graph._replace(nodes=x), structure.ids, [*structure.notes, *merged, *notes]
