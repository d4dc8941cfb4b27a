"""A GCN with weights for each relation (Schlichtkrull et al. 2018), on bond types. A sweep goes on in out/relations."""

from typing import Any

import jax
import numpy as np
from flax import linen
from jraph import GraphsTuple

import gcn_jax as gj
from experiments.reporting import result_path


class RelationalGCN(gj.nn.Stack):
    by_relation: bool = True

    def operator(self, graph: GraphsTuple) -> dict[str, gj.Operator]:
        """Each column of the edge features marks the edges of one relation."""
        masks = np.asarray(graph.edges).T > 0
        if not self.by_relation:
            masks = masks.any(axis=0, keepdims=True)
        options: dict[str, Any] = {"normalization": "random_walk", "self_loops": "keep", "weights": False}
        return {
            f"relation_{number}": gj.normalized_adjacency(graph, edge_mask=mask, **options)
            for number, mask in enumerate(masks)
        }

    def convolve(self, operators: dict[str, gj.Operator], x: jax.Array, layer: Any) -> jax.Array:
        out = linen.Dense(layer.features, name=layer.name)(x)
        for name, operator in operators.items():
            out += gj.nn.GCNConv(layer.features, use_bias=False, name=f"{name}_{layer.name}")(operator, x)
        return out


def main() -> None:
    rows = [{"model": "gcn"}, *({"model": RelationalGCN, "by_relation": value} for value in (False, True))]
    table = gj.ablate("mutag", rows=rows, readout="sum", seeds=3, out="out/relations")
    method = (
        "`python -m experiments.relations`. Three seeds on each of ten folds; the relations are the four bond types. "
        "The row for `gcn` reads them as edge features."
    )
    result_path("relations.md").write_text(f"{table.to_markdown()}\n{method}\n", encoding="utf-8")
    print(table)


if __name__ == "__main__":
    gj.cache_compilations()
    main()
