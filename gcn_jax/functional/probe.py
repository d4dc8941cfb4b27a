"""The linear probe by which embeddings that were learnt without labels are scored."""

from typing import Any

import numpy as np

from gcn_jax.arrays import Array


def linear_probe(z: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """The kernel and bias of a logistic regression on the standardised embeddings."""
    from sklearn.linear_model import LogisticRegression

    mean, scale = z.mean(axis=0), z.std(axis=0) + 1e-6
    kernel, bias = np.zeros((z.shape[1], classes), np.float32), np.full(classes, -1e4, np.float32)
    bias[seen := np.unique(labels)] = 0
    if len(seen) > 1:
        fit = LogisticRegression(max_iter=1000, tol=1e-3).fit((z - mean) / scale, labels)
        scored = seen[-len(fit.coef_) :]  # Of two classes, only the second has weights.
        kernel[:, scored], bias[scored] = (fit.coef_ / scale).T, fit.intercept_ - fit.coef_ @ (mean / scale)
    return {"kernel": kernel, "bias": bias}


def through_probe(probe: Any, z: Array) -> Array:
    return z @ probe["kernel"] + probe["bias"]
