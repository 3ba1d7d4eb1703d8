"""The sort keys of an ordering column. Text is ordered as the numbers or times that it holds."""

import duckdb

from jaxzeta.datasets.sources import Column
from jaxzeta.validation.errors import ArgumentError

# Timestamps and times keep six digits of a second, so the whole fraction breaks their ties.
_FRACTION = r"try_cast(regexp_extract({0}, '\.\d+') AS DOUBLE)"
_TEXT_FORMATS = {
    "an integer": (
        "try_cast({0} AS BIGINT) IS NOT NULL AND regexp_full_match({0}, '[+-]?[0-9]+')",
        ["CAST({0} AS BIGINT)"],
    ),
    "a number with a decimal point": (
        "isfinite(try_cast({0} AS DOUBLE))",
        ["CAST({0} AS DOUBLE)", "try_cast({0} AS DECIMAL(38, 12))"],
    ),
    "a date such as 2024-01-31 or 2024-01-31 23:59:59": (
        "regexp_matches({0}, '^[0-9]{{4}}[-/]') AND try_cast({0} AS TIMESTAMPTZ) IS NOT NULL",
        ["CAST({0} AS TIMESTAMPTZ)", f"coalesce({_FRACTION}, 0)"],
    ),
    "a time such as 23:59:59": (
        "regexp_full_match({0}, '[0-9:.]+') AND try_cast({0} AS TIME) IS NOT NULL",
        ["CAST({0} AS TIME)", f"coalesce({_FRACTION}, 0)"],
    ),
}
"""For each format: the condition that a value meets, and its sort keys."""


def build_sort_keys(connection: duckdb.DuckDBPyConnection, column: Column) -> list[str]:
    """Return the expressions that sort the view `log` by `column`."""
    if column.type_id != "varchar":
        return [column.identifier]
    mismatches = []
    for description, (condition, keys) in _TEXT_FORMATS.items():
        mismatch = _find_mismatch(connection, column, condition)
        if mismatch is None:
            if not description.endswith("integer"):
                _check_digit_grouping(connection, column)
            return [key.format(column.identifier) for key in keys]
        mismatches.append((*mismatch, description))
    # Report the format that the longest prefix of the column has.
    row_index, value, description = max(reversed(mismatches), key=lambda mismatch: mismatch[0])
    if len({mismatch[0] for mismatch in mismatches}) == 1:
        description = "a number such as 1234.5, or a date such as 2024-01-31 23:59:59"
    raise ArgumentError(
        "order_by",
        f"column {column.name!r} has {value!r} in row {row_index + 1:,}, expected {description}",
    )


def _find_mismatch(
    connection: duckdb.DuckDBPyConnection, column: Column, condition: str
) -> tuple[int, str] | None:
    """Return the first row index and value that do not meet `condition`."""
    return connection.execute(
        f"SELECT row_index, {column.identifier} FROM log "
        f"WHERE ({condition.format(column.identifier)}) IS NOT TRUE LIMIT 1"
    ).fetchone()


def _check_digit_grouping(connection: duckdb.DuckDBPyConnection, column: Column) -> None:
    """Refuse a column such as 998, 999, 1.000, whose order depends on what the point means."""
    is_grouped = r"regexp_full_match({0}, '-?(0|[1-9][0-9]{{0,2}}(\.[0-9]{{3}})?)')"
    if _find_mismatch(connection, column, is_grouped):
        return
    ungrouped = _find_mismatch(connection, column, "{0} = '0' OR contains({0}, '.')")
    grouped = _find_mismatch(connection, column, "NOT contains({0}, '.')")
    if ungrouped and grouped:
        row_index, value = grouped
        raise ArgumentError(
            "order_by",
            f"column {column.name!r} has {value!r} in row {row_index + 1:,}, which may mean "
            f"{float(value)} or {value.replace('.', '')}: save it without a thousands separator, "
            "or with a decimal point in every value",
        )
