"""The trainer and its parts, each of which can be used alone: learners, losses, metrics, stopping rules and `fit`."""

from gcn_jax.training.batch import Batch
from gcn_jax.training.fit import fit
from gcn_jax.training.learner import Learner
from gcn_jax.training.losses import binary_cross_entropy, cross_entropy, mean_loss, squared_error
from gcn_jax.training.metrics import (
    Metric,
    accuracy,
    average_precision,
    macro_f1,
    mean_absolute_error,
    micro_f1,
    r2,
    roc_auc,
    root_mean_squared_error,
)
from gcn_jax.training.run import Run
from gcn_jax.training.stopping import Stopping
from gcn_jax.training.supervised import supervised

__all__ = [
    "Batch",
    "Learner",
    "Metric",
    "Run",
    "Stopping",
    "accuracy",
    "average_precision",
    "binary_cross_entropy",
    "cross_entropy",
    "fit",
    "macro_f1",
    "mean_absolute_error",
    "mean_loss",
    "micro_f1",
    "r2",
    "roc_auc",
    "root_mean_squared_error",
    "squared_error",
    "supervised",
]
