"""Opens gzip and zip files, which may unpack to a thousand times their size."""

import gzip
import zipfile
from pathlib import Path
from typing import IO, Any

from gcn_jax import memory
from gcn_jax.errors import InputError

PIECE_BYTES = 2**24
LARGE_BYTES = 2**28
HIGHEST_RATIO = 300  # Tables pack to a fifth or a fiftieth, and a line that is repeated to a thousandth.
TEXT_COPIES = 3  # The text, its cells and their numbers.
LOCKED_FLAGS = 0b1100001  # Zip's marks of encrypted and of patched data.


class _Gzip(gzip.GzipFile):
    """The format declares no size that can be trusted, so the whole is judged by what has been unpacked so far."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._packed = path.stat().st_size

    def read1(self, size: int = -1) -> bytes:
        piece = super().read1(size)
        self._check_ratio()
        return piece

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size >= 0:
            return super().read(size)
        pieces = []
        while piece := super().read(PIECE_BYTES):
            pieces.append(piece)
            self._check_ratio()
            if len(pieces) > 1:
                _check_room(self._expected())
        return b"".join(pieces)

    def _expected(self) -> int:
        source: Any = self.fileobj
        return self.tell() * self._packed // max(source.tell(), 1)

    def _check_ratio(self) -> None:
        if self.tell() > PIECE_BYTES:
            _check_ratio(self._expected(), self._packed)


def open_text(path: Path) -> IO[bytes] | Any:
    """The bytes of a text file, which is packed if its name ends in .gz."""
    if path.suffix.lower() == ".gz":
        return _Gzip(path)
    return path.open("rb")


def read_text(path: Path) -> bytes:
    memory.require(path.stat().st_size, "it")
    with open_text(path) as file:
        return file.read()


def open_zip(path: Path) -> zipfile.ZipFile:
    """An archive whose members can all be read, and unpack to no more than they declare."""
    try:
        archive = zipfile.ZipFile(path)
    except NotImplementedError as error:  # A version of the format that does not exist.
        raise zipfile.BadZipFile(error) from None
    for member in archive.infolist():
        if member.flag_bits & LOCKED_FLAGS or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            archive.close()
            raise InputError(f"{member.filename!r} has a password, or is packed in a rare way. Unpack it first.")
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """The bytes of a text file in an archive."""
    member = archive.getinfo(name)
    _check_ratio(member.file_size, member.compress_size)
    _check_room(member.file_size)
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # Without a limit, all would be unpacked before it is cut to size.


def _check_ratio(unpacked: int, packed: int) -> None:
    if unpacked > max(LARGE_BYTES, HIGHEST_RATIO * packed):
        raise InputError(
            f"it unpacks to over {HIGHEST_RATIO} times its size and over {LARGE_BYTES >> 20} MB, as hardly any real "
            "data does. If it is meant so, unpack it first."
        )


def _check_room(unpacked: int) -> None:
    memory.require(TEXT_COPIES * unpacked, "unpacked, it")
