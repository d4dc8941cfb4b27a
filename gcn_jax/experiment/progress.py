"""A progress bar on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from gcn_jax.errors import printable


@contextlib.contextmanager
def progress_bar(label: str, total: int, shown: bool | None) -> Iterator[Callable[[float], None]]:
    """Yields the function that advances it. If `shown` is None, it shows only in a terminal."""
    if not (sys.stderr.isatty() if shown is None else shown):
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=shown is None, redirect_stdout=False) as progress:
        bar = progress.add_task(escape(printable(label)), total=total)
        yield lambda amount: progress.advance(bar, amount)
