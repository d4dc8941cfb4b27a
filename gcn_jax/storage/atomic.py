"""Writes that leave a whole file or none, and that do not get in each other's way."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from gcn_jax.errors import InputError


@contextlib.contextmanager
def claimed(folder: Path, job: str) -> Iterator[None]:
    """Keeps any other process from working in the folder meanwhile."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
        except filelock.Timeout:
            raise InputError(f"Another {job} is running in {folder}; wait for it, or choose another folder.") from None
        yield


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
