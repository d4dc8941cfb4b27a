"""Pictures of results and ablations, which need no display."""

from gcn_jax.ablation.plots import ablation_curves, metric_against
from gcn_jax.reports.plots import embeddings, learning_curves, new_figure

__all__ = ["ablation_curves", "embeddings", "learning_curves", "metric_against", "new_figure"]
