"""Runs the command as `python -m gcn_jax.cli`."""

from gcn_jax.cli import run

run()
