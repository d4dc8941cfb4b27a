"""Writes that leave a whole file or none, and that do not get in each other's way."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from gcn_jax.errors import InputError

LOCK_FILE = ".lock"
KEPT_LETTERS = 50  # Of a name in its partial file's, which must not get too long.
TOKEN_PATTERN = "[0-9a-f]" * 32


@contextlib.contextmanager
def claimed(folder: Path, job: str) -> Iterator[None]:
    """Keeps any other process from working in the folder meanwhile."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / LOCK_FILE, timeout=0))
        except filelock.Timeout:
            raise InputError(f"Another {job} is running in {folder}; wait for it, or choose another folder.") from None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows keeps an open file, and there the release removes it.
                (folder / LOCK_FILE).unlink()


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` only once it is whole."""
    partial = partial_path(path, uuid.uuid4().hex)
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_path(path: Path, token: str) -> Path:
    """Returns the hidden name of a file that is still being written. It keeps the suffix, which tells the format."""
    return path.with_name(f".{token}.{path.name[-KEPT_LETTERS:]}")


def flush(path: Path) -> None:
    """Without this, a power cut could leave a new name without its bytes."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove_partial_files(folder: Path, patterns: Iterable[str]) -> None:
    """Removes what killed processes left of the files whose names match."""
    for pattern in patterns:
        for path in folder.glob(f".{TOKEN_PATTERN}.{pattern}"):
            path.unlink(missing_ok=True)
