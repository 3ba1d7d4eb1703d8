"""Parsing of numeric options: 1e6, 1_000_000, and comma-separated lists.

A comma separates list items and a point is the decimal separator. Text that has another common
reading, such as 65,536 or 0,5, raises a `ValueError` that names both readings.
"""

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

_COMMA_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_POINT_GROUPED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_DECIMAL_COMMA = re.compile(r"0,\d+([eE].+)?|\d+,(5|25|75|0\d+)")
_ZERO_PADDED_GROUP = re.compile(r",0\d\d(?![\d.])")


def parse_number(option: str, text: str, *, integer: bool = False) -> int | float:
    """Return the number in `text`. An integer is exact, so a seed keeps all its digits.

    `integer` says that the option takes integers, for which 1,000 is a thousand and 1.000 is
    ambiguous. The caller validates the value.
    """
    text = text.strip()
    if integer and _POINT_GROUPED.fullmatch(text):
        grouped = text.replace(".", "")
        if text.count(".") > 1:
            return int(grouped)
        raise ValueError(
            f"{option} {text} could be {float(text):g} or {grouped}: write one of them"
        )
    if integer and _COMMA_GROUPED.fullmatch(text):
        return int(text.replace(",", ""))
    try:
        value = Decimal(text)
    except InvalidOperation:
        raise ValueError(
            f"{option} must be a number such as 0.5, 1e6 or 1_000_000, not {text!r}"
        ) from None
    if not value.is_finite():
        raise ValueError(f"{option} must be finite, not {text}")
    return int(value) if value.adjusted() < 20 and value == int(value) else float(value)


def parse_numbers(option: str, texts: Sequence[str], *, integer: bool = False) -> list[int | float]:
    """Return the numbers in `texts`, which has one list for each occurrence of the option."""
    values = []
    for text in texts:
        for word in re.split(r",\s+", text.strip().removesuffix(",")):
            _check_commas(option, word, integer)
            values += [parse_number(option, item, integer=integer) for item in word.split(",")]
    return values


def _check_commas(option: str, word: str, integer: bool) -> None:
    """Raise `ValueError` if the commas in `word` could be part of a single number."""
    items = word.split(",")
    if _COMMA_GROUPED.fullmatch(word) and not _is_power_sequence([int(item) for item in items]):
        single_number = word.replace(",", "_")
    elif not integer and _DECIMAL_COMMA.fullmatch(word):
        single_number = word.replace(",", ".")
    elif _ZERO_PADDED_GROUP.search(word):
        raise ValueError(
            f"{option} takes commas between numbers, not within them as in {word}: "
            "write 1e6 or 1_000_000"
        )
    else:
        return
    raise ValueError(
        f"{option} {word} could be one number or a list of {len(items)}: "
        f"write {single_number} for the number, or {', '.join(items)} for the list"
    )


def _is_power_sequence(values: list[int]) -> bool:
    """Return whether `values` are increasing powers of 2 or of 10, as in 64,128 and 10,100."""
    is_increasing = values == sorted(set(values)) and values[1] >= 100
    return is_increasing and any(set(values) <= {base**i for i in range(10)} for base in (2, 10))


def rejoin_lists(arguments: list[str]) -> list[str]:
    """Undo the shell's splitting of `--n 10, 100` into two words."""
    joined: list[str] = []
    for word in arguments:
        if joined and re.search(r"[\d.],$", joined[-1]) and not word.startswith("--"):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined
