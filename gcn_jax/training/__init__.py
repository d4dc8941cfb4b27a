"""One compiled training loop for every model and task."""
