"""The values of `sweep --probs`: lists of numbers, .npy files and text files."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxzeta.cli.numbers import parse_number, parse_numbers
from jaxzeta.validation.limits import MAX_SAMPLED_OUTCOMES

_MAX_LINE_LENGTH = 4096
# Neither may match a missing or mistyped value, such as n/a, #DIV/0! or "ca. 0.5".
_HEADER = re.compile(r"(?!(n/?a|nan|inf|null|none)$|.*\d\.\d+$)[^\W\d]", re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z]+[/!?])")


def read_probs(texts: Sequence[str]) -> list[Sequence[float] | np.ndarray | dict[str, np.ndarray]]:
    """Return a vector for each list, and a mapping from its name to its vector for each file."""
    return [
        {Path(text).name: _read_vector(Path(text))}
        if _is_path(text)
        else parse_numbers("--probs", [text])
        for text in texts
    ]


def _is_path(text: str) -> bool:
    # Unlike Path.exists, this accepts a list that is longer than any file name.
    return os.path.exists(text) or not re.fullmatch(r"[\d.]+|.*,.*", text)  # noqa: PTH110


def _read_vector(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".npy":
        try:
            return np.fromiter(_read_lines(path), float)
        except (UnicodeDecodeError, csv.Error) as error:
            raise ValueError(
                f"--probs {path} must be an .npy file or UTF-8 text: {error}"
            ) from None
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"--probs {path} is not an .npy file of numbers: {error}") from None
    vector = array.squeeze()
    if vector.ndim != 1 or vector.dtype.kind not in "iuf":
        raise ValueError(
            f"--probs {path} must hold one vector of real numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return vector


def _read_lines(path: Path) -> Iterator[float]:
    """Yield the number on each line. Blank lines, comments and a header are skipped."""
    number_count = 0
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""))
        for fields in reader:
            text = ",".join(fields).strip().rstrip(",;")
            is_blank = not text and fields != [""]  # pandas writes a missing value as "".
            if is_blank or _COMMENT.match(text) or (not number_count and _HEADER.match(text)):
                continue
            location = f"--probs {path}, line {reader.line_num},"
            if "," in text:
                raise ValueError(
                    f"{location} must be one number with a decimal point, not {text[:40]!r}"
                )
            number_count += 1
            if number_count > MAX_SAMPLED_OUTCOMES:
                raise ValueError(
                    f"{location} is past the limit of {MAX_SAMPLED_OUTCOMES:,} numbers"
                )
            yield parse_number(location, text)
    if not number_count:
        raise ValueError(f"--probs {path} has no line with a number")
