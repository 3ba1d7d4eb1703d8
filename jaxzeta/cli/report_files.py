"""Writing results.csv and scaling.png without ever replacing a user's content.

The digests of the files that the command wrote are kept in .reports.json.
"""

import hashlib
import json
import os
import struct
from pathlib import Path

from jaxzeta.files import write_atomically
from jaxzeta.sweeps import CSV_NAME, PLOT_NAME

_DIGESTS_NAME = ".reports.json"
_FORMAT_1_CSV_HEADER = (
    b"outcomes,concentration,probs,prior,k,signed,n,draws,mean,stderr,exact,"
    b"scaled_mean,scaled_stderr,scaled_exact,limit,slope,slope_stderr"
)
_FORMAT_1_PLOT_HEIGHT = struct.pack(">I", 1160)


def check_reports_replaceable(directory: Path) -> None:
    """Raise `ValueError` if `directory` has a CSV or a plot that the command did not write."""
    for name in (CSV_NAME, PLOT_NAME):
        _get_replaceable_digests(directory / name)


def write_report(path: Path, content: bytes) -> None:
    """Write the file at `path`, unless a user has created or modified it."""
    # The old digest stays valid, in case the process ends between the two writes.
    digests = [*_get_replaceable_digests(path), hashlib.sha256(content).hexdigest()]
    digests_by_name = _read_digests(path.parent) | {path.name: digests}
    with write_atomically(path.parent / _DIGESTS_NAME) as file:
        file.write(json.dumps(digests_by_name).encode())
    with write_atomically(path) as file:
        file.write(content)


def _get_replaceable_digests(path: Path) -> list[str]:
    """Return the digest of the file at `path`, if there is one, or raise if it must be kept."""
    if not os.path.lexists(path):
        return []
    content, digests = path.read_bytes(), _read_digests(path.parent).get(path.name)
    digest = hashlib.sha256(content).hexdigest()
    if not (_is_format_1_report(content) if digests is None else digest in digests):
        raise ValueError(
            f"{path} has content that no sweep made: rename or move it, and run this command again"
        )
    return [digest]


def _read_digests(directory: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads((directory / _DIGESTS_NAME).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}  # Every existing report then counts as the user's.


def _is_format_1_report(content: bytes) -> bool:
    """A directory of format 1 has no digests, so its reports are recognised by their layout."""
    if content.startswith(b"\x89PNG"):
        return content[20:24] == _FORMAT_1_PLOT_HEIGHT and b"Matplotlib" in content[:100]
    header, *lines = content.removesuffix(b"\n").split(b"\n")
    return header == _FORMAT_1_CSV_HEADER and all(
        line.count(b",") == header.count(b",") for line in lines
    )
