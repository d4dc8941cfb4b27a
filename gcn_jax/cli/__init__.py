"""The `gcn-jax` command. JAX loads only once the flags are parsed."""

import gc
import sys
import warnings
from collections.abc import Sequence

import tyro

from gcn_jax.cli import process
from gcn_jax.cli.ablate import ablate
from gcn_jax.cli.datasets import datasets
from gcn_jax.cli.inspect import inspect
from gcn_jax.cli.predict import predict
from gcn_jax.cli.train import train
from gcn_jax.errors import InputError, printable

MISTAKE = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 if every run diverged, 2 for a user's mistake, and 130 after Ctrl-C."""
    process.print_any_character()
    if list(sys.argv[1:] if arguments is None else arguments) == ["--version"]:
        from importlib.metadata import version

        print("gcn-jax", version("gcn-jax"))
        return 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {printable(message)}", file=sys.stderr)
            return tyro.extras.subcommand_cli_from_dict(
                {"train": train, "predict": predict, "inspect": inspect, "ablate": ablate, "datasets": datasets},
                prog="gcn-jax",
                description="Graph convolutional networks in JAX.",
                args=arguments,
                config=(tyro.conf.DisallowNone, tyro.conf.OmitArgPrefixes),
            )
    except (InputError, OSError) as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        return MISTAKE
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED


def run() -> None:
    """The whole process. Importing and tracing make many objects that last, and looking through them costs a tenth."""
    gc.set_threshold(50_000)
    process.watch_signals()
    try:
        status = main()
    except Exception:
        process.end_soon(1)
        raise
    if status == INTERRUPTED:
        process.end_now(status)
    if status == MISTAKE:
        process.end_soon(status)
    gc.freeze()
    sys.exit(status)
