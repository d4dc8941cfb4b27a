"""The message functions that both sides are given, with their inputs. Needs only NumPy."""

import numpy as np

WIDTH = 64
# Each layer's matrices, and the width of its edge features. The distance gate had no part in tuning.
LAYERS = {
    "gated": (3, 0),
    "GINE": (1, WIDTH),
    "PNA's aggregators": (1, 0),
    "MLP on each edge": (3, 0),
    "distance gate": (1, 0),
    "sine of an edge's length": (2, 1),
}


def inputs(data: str, layer: str) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Returns the senders, the receivers, and the arrays to differentiate: x, the edge features and the matrices."""
    arrays = np.load(data)
    rng = np.random.default_rng(0)
    matrices, edge_width = LAYERS[layer]
    x = rng.standard_normal((int(arrays["num_nodes"]), WIDTH), np.float32)
    edges = rng.standard_normal((len(arrays["senders"]), edge_width), np.float32)
    weights = rng.standard_normal((matrices, WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
    return arrays["senders"], arrays["receivers"], [x, edges, *weights]
