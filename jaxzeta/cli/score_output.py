"""The files that `jaxzeta score` writes, and the check that it replaces only its own results."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxzeta.files import write_atomically

TABLE_SUFFIXES = (".csv", ".parquet")
SIGNATURE = "jaxzeta score"
"""Written in the metadata of Parquet and PNG files."""

_NPY_HEADER_BYTES = 704
"""An .npy has no metadata, so this length of the padded header identifies a result."""
_NPY_PREFIX = np.lib.format.magic(1, 0) + (_NPY_HEADER_BYTES - 10).to_bytes(2, "little")


def check_output(path: Path, suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    """Raise `ValueError` unless `path` has one of the suffixes, and is new, empty or a result."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file, so it cannot be replaced")
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"--out is the input {source}: choose another file")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"--out must end in {' or '.join(suffixes)}, not {path.name!r}")
    if not path.exists():
        return
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise ValueError(f"{path} is read-only: choose another --out")
    if path.stat().st_size and not _is_result(path):
        raise ValueError(
            f"{path} exists and is not a result of jaxzeta score: move it, or choose another --out"
        )


def _is_result(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        from jaxzeta.cli.score_tables import is_result_table  # noqa: PLC0415

        return is_result_table(path)
    with path.open("rb") as file:
        start = file.read(256)
    if suffix == ".npy":
        return start.startswith(_NPY_PREFIX)
    return f"Software\0{SIGNATURE}".encode() in start


@contextlib.contextmanager
def open_npy(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[BinaryIO]:
    """Yield a new .npy file, positioned after its header."""
    header = repr({"descr": dtype.str, "fortran_order": False, "shape": shape}).encode()
    with write_atomically(path) as file:
        file.write((_NPY_PREFIX + header).ljust(_NPY_HEADER_BYTES - 1) + b"\n")
        yield file
