"""Finds a data set's files: in the folder that `GCN_JAX_DATA` names, in the cache, or by download."""

import os
import sys
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcn_jax.cache import cache_folder
from gcn_jax.errors import InputError

TIMEOUT_SECONDS = 10
DAMAGE = OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error
"""What reading a damaged archive may raise."""


@dataclass(frozen=True)
class Source:
    """Files that lie together under `url`, each with its SHA-256 where known, and in `folder` once they are here."""

    url: str
    folder: str
    checksums: dict[str, str | None]
    other_folders: tuple[str, ...] = ()
    upstream_name: str | None = None
    """What a single file is called under `url`, if that differs."""
    at_top: bool = True
    """Whether the names are distinct enough to be looked for at the top of the user's folder."""


def find(source: Source) -> Path | None:
    """The folder that already holds all of the files, if any."""
    return next(
        (folder for folder in _folders(source) if all((folder / name).is_file() for name in source.checksums)), None
    )


def fetch(source: Source) -> Path:
    """The folder with the files, downloaded if need be. The user's own folder is only ever read."""
    found, cache = find(source), cache_folder("data") / source.folder
    if found and found != cache:
        return found
    import pooch

    def download(url: str, partial: str, owner: Any) -> None:
        print(f"downloading {url}", file=sys.stderr)
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, partial, owner)
        # Files without a checksum are all archives. A login page in the place of one would be kept for good.
        if None in source.checksums.values() and not zipfile.is_zipfile(partial):
            raise zipfile.BadZipFile

    pooch.get_logger().setLevel("WARNING")
    for name, checksum in source.checksums.items():
        try:
            pooch.retrieve(
                f"{source.url}/{source.upstream_name or name}",
                checksum and f"sha256:{checksum}",
                Path(name).name,
                (cache / name).parent,
                downloader=download,
            )
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
            names = ", ".join(source.checksums)
            if source.upstream_name:
                names += f" (there, {source.upstream_name})"
            raise InputError(
                f"Could not download {name} ({cause}). Get {names} from {source.url} and put "
                f"them in {_folders(source)[0]}, or in the folder {source.folder} of one that GCN_JAX_DATA names."
            ) from None
    return cache


def _folders(source: Source) -> list[Path]:
    root = os.environ.get("GCN_JAX_DATA")
    names = source.folder, *source.other_folders, *([""] if source.at_top else [])
    own = [Path(root).expanduser() / name for name in names] if root else []
    return [*own, cache_folder("data") / source.folder]
