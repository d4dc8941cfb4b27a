"""Keeps a command from writing over what it reads."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gcn_jax.errors import InputError

DATA_SUFFIXES = (".npy", ".npz", ".txt", ".gz", ".zip")
"""Those of the files that are read from a data set's folder. Results may lie beside them."""


def check_outputs(outputs: Iterable[Path], files: Iterable[Path | None], datasets: Sequence[str | None]) -> None:
    """Refuses an output that is one of the input files, or a file of one of the data sets, under any name or link."""
    existing = [path for path in outputs if path.exists()]
    if not existing:
        return
    given = (path.expanduser() for path in files if path)
    for source in itertools.chain(given, *(_files_of(name) for name in datasets if name)):
        for path in existing:
            if source.exists() and source.samefile(path):
                known_as = "" if source == path else f" ({source})"
                raise InputError(f"{path} is also an input{known_as}; write the output somewhere else.")


def _files_of(dataset: str) -> Iterator[Path]:
    from gcn_jax.datasets import catalog, files

    if catalog.is_named(dataset):
        source = catalog.entry_named(dataset).source
        if source and (folder := files.find(source)):
            yield from (folder / name for name in source.checksums)
        return
    path = Path(dataset).expanduser()
    yield path
    for parent, folders, names in os.walk(path, followlinks=True):
        if len(Path(parent).relative_to(path).parts) == 2:  # No layout goes deeper, and links may form a loop.
            folders.clear()
        yield from (Path(parent, name) for name in names if name.lower().endswith(DATA_SUFFIXES))
