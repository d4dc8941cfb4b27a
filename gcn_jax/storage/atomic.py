"""Writes that leave a whole file or none."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` only once it is whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}.{path.name[-50:]}")
    try:
        yield partial
        with partial.open("rb+") as file:  # Or a power cut could leave the new name without its bytes.
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
