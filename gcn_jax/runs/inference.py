"""One forward pass, on inputs padded to a few sizes so that graphs of like size share a compilation."""

import functools
from typing import Any

import jax
import numpy as np
import scipy.sparse
from flax import linen
from jraph import GraphsTuple

from gcn_jax.arrays import power_of_two
from gcn_jax.functional.ordered import cosines
from gcn_jax.functional.probe import through_probe
from gcn_jax.graph.batching import pad
from gcn_jax.graph.checks import count_nodes
from gcn_jax.nn import OrderedNet
from gcn_jax.operators.adjacency import bipartite
from gcn_jax.sampling.neighbors import Neighbors
from gcn_jax.sampling.padding import FeatureRows
from gcn_jax.training.exact import exact_outputs
from gcn_jax.training.task import as_seen_by

LEAST_NODES, LEAST_ENTRIES = 256, 2048
DOUBLING_UP_TO = 2**18  # Above it, padding costs more than compiling, and sizes go up by eighths.


def bucket(size: int, least: int) -> int:
    power = max(least, power_of_two(size))
    step = power if power <= DOUBLING_UP_TO else power // 16
    return -(-max(size, 1) // step) * step


def padded_graph(module: linen.Module, graph: GraphsTuple) -> GraphsTuple:
    """Without its features. A model builds its operator from it inside `jit`, where the shapes are fixed."""
    count, graph = count_nodes(graph), as_seen_by(module, graph)
    bare = graph._replace(nodes=np.zeros((count, 0), np.float32), globals=None)
    sizes = {"num_nodes": bucket(count + 1, LEAST_NODES), "num_edges": bucket(len(graph.senders), LEAST_ENTRIES)}
    padded = pad(bare, **sizes, num_graphs=bucket(len(graph.n_node) + 1, 2)).graph
    if isinstance(module, OrderedNet) and graph.edges is None:  # Rounding breaks ties, so it must be as in training.
        return padded._replace(edges=cosines(padded._replace(nodes=_with_rows(graph.nodes, sizes["num_nodes"]))))
    return padded


def model_input(x: Any, rows: int, dtype: Any) -> Any:
    """Features with that many rows. If there is one to spare, the count of sparse entries is padded too."""
    if not scipy.sparse.issparse(x):
        return _with_rows(x, rows).astype(dtype or x.dtype, copy=False)
    entries = x.tocoo()
    spare = bucket(entries.nnz, LEAST_ENTRIES) - entries.nnz if rows > x.shape[0] else 0
    senders, receivers, values = (
        np.pad(array, (0, spare), constant_values=value)
        for array, value in ((entries.col, 0), (entries.row, rows - 1), (entries.data, 0))
    )
    operator = bipartite(senders, receivers, (rows, x.shape[1]), weights=values)
    return operator.with_values(operator.values.astype(dtype)) if dtype else operator


def compile_forward(module: linen.Module) -> Any:
    """A function to the logits, the embeddings and, if asked for, each layer's `Attention`."""

    @functools.partial(jax.jit, static_argnames="attention")
    def forward(variables: Any, operators: Any, x: Any, attention: bool, node_mask: Any = None) -> tuple[Any, Any, Any]:
        mutable = ["intermediates", *["attention"] * attention]
        given: dict[str, Any] = {} if node_mask is None else {"node_mask": node_mask}
        logits, sown = module.apply(variables, operators, x, train=False, mutable=mutable, **given)
        embeddings = sown.get("intermediates", {}).get("embedding", [logits])[-1]
        layers = sown.get("attention", {}).get("layers", ())
        return logits, embeddings, {name: weights for layer in layers for name, weights in layer.items()}

    return forward


def in_layers(module: Any, variables: Any, graph: Neighbors, features: FeatureRows) -> tuple[np.ndarray, np.ndarray]:
    """Logits and embeddings, exactly and in bounded memory."""
    depth, probe = getattr(module, "body", module).layers, variables.get("probe")
    variables = {name: tree for name, tree in variables.items() if name != "probe"}
    outputs, inputs = exact_outputs(module, variables, depth, graph, features)
    if probe:
        return through_probe(jax.device_get(probe), outputs), outputs
    return outputs, inputs if depth > 1 else outputs


def _with_rows(x: Any, rows: int) -> Any:
    if scipy.sparse.issparse(x):
        return scipy.sparse.vstack([x, scipy.sparse.csr_array((rows - x.shape[0], x.shape[1]), dtype=x.dtype)], "csr")
    return np.pad(np.asarray(x).reshape(len(x), -1), ((0, rows - len(x)), (0, 0)))
