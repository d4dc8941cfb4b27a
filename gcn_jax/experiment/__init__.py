"""From settings to a result: recipes, plans, and `train`."""
