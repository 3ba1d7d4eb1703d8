"""JAX's persistent compilation cache, which the commands enable and the library never does."""

import os
import warnings
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    """Return the cache directory that the commands use by default."""
    return platformdirs.user_cache_path("jaxzeta", appauthor=False)


def enable_compilation_cache() -> None:
    """Cache compiled programs in the user's cache directory. Call it before importing JAX.

    The user's own JAX settings take precedence. An unwritable directory disables the cache.
    """
    is_enabled = os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "1").lower()
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or is_enabled in ("0", "false", "no", "off"):
        return
    directory = get_cache_directory()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds executable code.
    except OSError:
        return
    if os.access(directory, os.W_OK | os.X_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(directory)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        # After a truncated entry or a full disk, JAX compiles the program as usual.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
