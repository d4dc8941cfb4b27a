"""Where downloads and compiled programs are kept between runs."""

import contextlib
import os
import time
import warnings
from pathlib import Path

import platformdirs

KEPT_SECONDS = 30 * 24 * 3600


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("GCN_JAX_CACHE") or platformdirs.user_cache_dir("gcn_jax")).expanduser() / kind


def cache_compilations() -> None:
    """Has JAX keep compiled programs on disk for a month, unless it already does. This holds for the whole process."""
    import jax

    folder = cache_folder("compiled")
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # An entry that cannot be read or written is compiled again, so there is nothing for a user to do.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        for entry in folder.glob("*-cache"):  # JAX neither removes an entry nor replaces a damaged one.
            status = entry.stat()
            if time.time() - status.st_mtime > (KEPT_SECONDS if status.st_size else 60):
                entry.unlink(missing_ok=True)
