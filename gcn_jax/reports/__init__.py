"""What is shown of a graph or a result: baselines, plots and files."""
