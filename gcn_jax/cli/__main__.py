"""Runs the command as `python -m gcn_jax.cli`."""

import sys

from gcn_jax.cli import main

sys.exit(main())
