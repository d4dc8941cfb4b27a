"""Models that have left their training run: saving, loading and predicting."""
