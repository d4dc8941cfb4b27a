"""Where downloads and compiled programs are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("GCN_JAX_CACHE") or platformdirs.user_cache_dir("gcn_jax")).expanduser() / kind


def cache_compilations() -> None:
    """Has JAX keep compiled programs on disk, unless it already does. This holds for the whole process."""
    import jax

    folder = cache_folder("compiled")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return
    if not jax.config.values["jax_compilation_cache_dir"] and os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
