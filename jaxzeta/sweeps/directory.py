"""A sweep's output directory: its lock, and reading and writing its checkpoint."""

import contextlib
import errno
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
import jaxlib

from jaxzeta.files import write_atomically
from jaxzeta.sweeps import CHECKPOINT_NAME, CSV_NAME, PLOT_NAME
from jaxzeta.sweeps.checkpoint import (
    Checkpoint,
    Record,
    deserialize_checkpoint,
    serialize_checkpoint,
)
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.version import VERSION

_NO_LOCK_SUPPORT = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def open_directory(directory: Path, seed: int) -> Iterator[Checkpoint]:
    """Lock `directory` and yield its checkpoint. Both are created if they do not exist."""
    if directory.exists() and not directory.is_dir():
        raise ArgumentError("out", f"must be a directory, but {directory} is a file")
    directory.mkdir(parents=True, exist_ok=True)
    with _acquire_lock(directory):
        if os.path.lexists(directory / CHECKPOINT_NAME):
            checkpoint = read_checkpoint(directory, seed)
        else:
            for name in (CSV_NAME, PLOT_NAME):
                if os.path.lexists(directory / name):
                    raise ValueError(
                        f"{directory} holds a {name} that no sweep made: use another directory"
                    )
            checkpoint = Checkpoint(seed)
        if (run := _describe_run()) not in checkpoint.runs:
            checkpoint.runs.append(run)
        write_checkpoint(directory, checkpoint)  # An unwritable directory fails before any draw.
        yield checkpoint


def _acquire_lock(directory: Path) -> filelock.AcquireReturnProxy:
    # The fallback is a marker file, which would outlive a crash.
    lock = filelock.FileLock(directory / ".lock", fallback_to_soft=False)
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"another sweep is running in {directory}: wait, or use another directory"
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCK_SUPPORT:
            raise
        cause = (
            f"its file system does not support flock ({error.strerror}): "
            "use a directory on another file system, or mount this one with locking"
        )
        raise OSError(error.errno, cause, str(directory)) from error


def read_checkpoint(directory: Path, expected_seed: int | None = None) -> Checkpoint:
    """Return the checkpoint in `directory`. It is replaced atomically, so this needs no lock."""
    path = directory / CHECKPOINT_NAME
    try:
        return deserialize_checkpoint(path.read_bytes(), expected_seed)
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def write_checkpoint(directory: Path, checkpoint: Checkpoint) -> None:
    """Replace the checkpoint in `directory` atomically."""
    with write_atomically(directory / CHECKPOINT_NAME) as file:
        file.write(serialize_checkpoint(checkpoint))


def _describe_run() -> Record:
    return {
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
        "float": jax.numpy.result_type(float).name,
        "python": platform.python_version(),
        "jax": jax.__version__,
        "jaxlib": jaxlib.__version__,
        "jaxzeta": VERSION,
    }
