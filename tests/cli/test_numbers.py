import pytest

from jaxzeta.cli.numbers import parse_number, parse_numbers


@pytest.mark.parametrize(
    ("text", "integer", "expected"),
    [
        ("10,100", True, [10, 100]),
        ("64,128,256", True, [64, 128, 256]),
        ("65, 536,", True, [65, 536]),
        ("10,1e3,1_000_000", True, [10, 1000, 10**6]),
        ("1.000.000", True, [10**6]),
        ("1.000", False, [1]),
        ("0, 5", False, [0, 5]),
        ("0,1,1", False, [0, 1, 1]),
        ("0.1,1", False, [0.1, 1]),
    ],
)
def test_an_unambiguous_list_is_parsed(text, integer, expected):
    assert parse_numbers("--x", [text, "7"], integer=integer) == [*expected, 7]


@pytest.mark.parametrize(
    ("text", "integer", "readings"),
    [
        ("2,147,483,647", True, "2_147_483_647 .* 2, 147, 483, 647"),
        ("65,536", True, "65_536 .* 65, 536"),
        ("10, 1,010", True, "1_010 .* 1, 010"),
        ("1.000", True, "1 or 1000"),
        ("0,5", False, "0.5 .* 0, 5"),
        ("1,5", False, "1.5 .* 1, 5"),
    ],
)
def test_an_ambiguous_list_is_refused_with_both_readings(text, integer, readings):
    with pytest.raises(ValueError, match=f"--x .*{readings}"):
        parse_numbers("--x", [text], integer=integer)


def test_a_single_integer_may_have_thousands_separators():
    assert parse_number("--seed", f"{2**64 - 1:,}", integer=True) == 2**64 - 1
