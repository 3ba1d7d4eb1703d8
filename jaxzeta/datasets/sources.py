"""Opening a file or an in-memory table as a DuckDB view with generated column names.

The user's column names are resolved to indices here, and the path is passed as a value, so
neither is ever part of a query.
"""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeAlias, runtime_checkable

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from jaxzeta.validation.errors import ArgumentError

_PARQUET_SUFFIXES = (".parquet", ".pq")
_COMPRESSIONS: dict[str, Literal["gzip", "zstd"]] = {".gz": "gzip", ".zst": "zstd"}
_MISSING_MARKERS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", r"\N"]
_MAX_HEADER_SEARCH_ROWS = 50
_CLEAN_TEXT = f"""CASE
    WHEN strlen({{0}}) > length({{0}}) THEN trim(nfc_normalize(replace({{0}}, chr(160), ' ')))
    WHEN NOT (starts_with({{0}}, ' ') OR ends_with({{0}}, ' ')) THEN {{0}}
    WHEN trim({{0}}) NOT IN ('{"', '".join(_MISSING_MARKERS)}') THEN trim({{0}})
END"""
"""A CSV field without its invisible differences: padding, no-break spaces, decomposed accents."""


@runtime_checkable
class ArrowStream(Protocol):
    """A table that exports the Arrow C stream interface, as pandas, Polars and PyArrow do."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


TableInput: TypeAlias = str | os.PathLike[str] | ArrowStream
ColumnRequest: TypeAlias = Mapping[str, Sequence[str]]
"""The column names that each public argument gives."""


class Column(NamedTuple):
    """A column of the view `log`."""

    argument: str
    """The public argument that selects it."""
    name: str
    """Its name in the user's table."""
    identifier: str
    """Its name in queries."""
    type_id: str
    """DuckDB's name for its type, such as "varchar"."""


def open_source(
    connection: duckdb.DuckDBPyConnection, table: TableInput, request: ColumnRequest
) -> list[Column]:
    """Create the view `log`, with the requested columns and `row_index`, which counts from 0."""
    if not isinstance(table, str | os.PathLike):
        connection.execute("SET enable_external_access = false")
        names = _open_table(connection, table, request)
    else:
        path = _resolve_local_file(table)
        pattern = glob.escape(str(path))  # DuckDB expands wildcards in every path.
        connection.execute("SET allowed_paths = ?", [[str(path), pattern]])
        connection.execute("SET enable_external_access = false")
        open_file = _open_parquet if path.suffix.lower() in _PARQUET_SUFFIXES else _open_csv
        names = open_file(connection, path, pattern, request)
    arguments = [argument for argument, requested in request.items() for _ in requested]
    view = connection.view("log")
    type_ids = [column_type.id for column_type in view.types]
    return list(map(Column, arguments, names, view.columns, type_ids))


def _resolve_local_file(name: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(name):
        raise ValueError(f"{name} is a URL, and only local files are read: download it first")
    path = Path(name).expanduser()
    if path.exists() and not path.is_file():
        raise ValueError(f"{name} is not a regular file")
    path.open("rb").close()  # Raises the OSError for a missing or unreadable file.
    return path.absolute()


def _match_column(header: Sequence[str], name: str) -> list[int]:
    """Return the indices of `name`. Without an exact match, case and padding are ignored."""
    exact = [index for index, cell in enumerate(header) if cell.strip() == name.strip()]
    folded = name.strip().casefold()
    return exact or [i for i, cell in enumerate(header) if cell.strip().casefold() == folded]


def _find_columns(header: Sequence[str], request: ColumnRequest) -> list[int]:
    """Return the index of each requested column."""
    indices = []
    for argument, names in request.items():
        for name in names:
            matches = _match_column(header, name)
            if len(matches) != 1:
                problem = f"matches {len(matches)} columns" if matches else "is not a column"
                listed = ", ".join(map(repr, header))
                raise ArgumentError(argument, f"{name!r} {problem}: the columns are {listed}")
            indices += matches
    return indices


def _select_columns(indices: Sequence[int], template: str = "{0}") -> str:
    """Return a select list that applies `template` to each of these columns, by position."""
    return ", ".join(
        f"{template.format(f'#{index + 1}')} AS column_{number}"
        for number, index in enumerate(indices)
    )


def _open_table(
    connection: duckdb.DuckDBPyConnection, table: ArrowStream, request: ColumnRequest
) -> list[str]:
    if not isinstance(table, ArrowStream):
        raise TypeError(
            f"table must be a path, or a pandas, Polars or Arrow table, not {type(table).__name__}"
        )
    if hasattr(table, "iloc"):  # The other columns of a pandas table may hold arbitrary objects.
        header = list(map(str, table.columns))  # type: ignore[attr-defined]
        indices = _find_columns(header, request)
        arrays = [_convert_series(table.iloc[:, index]) for index in indices]
    else:
        arrow_table = pa.table(table)
        header = arrow_table.column_names
        indices = _find_columns(header, request)
        arrays = [arrow_table.column(index) for index in indices]
    columns = {f"column_{number}": _cast_for_duckdb(array) for number, array in enumerate(arrays)}
    numbered = connection.from_arrow(pa.table(columns))
    numbered.project("*, row_number() OVER () - 1 AS row_index").to_table("log")
    return [header[index] for index in indices]


def _cast_for_duckdb(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """DuckDB has no float16, and rounds durations to microseconds."""
    if array.type == pa.duration("ns"):
        return array.cast(pa.int64())
    return array.cast(pa.float32()) if array.type == pa.float16() else array


def _convert_series(series: ArrowStream) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException as error:
        name = series.name  # type: ignore[attr-defined]
        raise ValueError(f"column {name!r} must hold values of one type: {error}") from error


def _open_parquet(
    connection: duckdb.DuckDBPyConnection, path: Path, pattern: str, request: ColumnRequest
) -> list[str]:
    header = pq.read_schema(path).names  # DuckDB renames columns that differ only in case.
    indices = _find_columns(header, request)
    is_shadowed = _match_column(header, "file_row_number")
    relation = connection.read_parquet(
        pattern, hive_partitioning=False, file_row_number=not is_shadowed
    )
    row_index = "row_number() OVER () - 1" if is_shadowed else "file_row_number"
    relation.project(f"{_select_columns(indices)}, {row_index} AS row_index").create_view("log")
    return [header[index] for index in indices]


def _open_csv(
    connection: duckdb.DuckDBPyConnection, path: Path, pattern: str, request: ColumnRequest
) -> list[str]:
    """Parse the file once, into a table of text that DuckDB may spill to disk."""
    relation = connection.read_csv(
        pattern,
        header=False,
        all_varchar=True,
        quotechar='"',
        comment="",
        na_values=_MISSING_MARKERS,
        allow_quoted_nulls=False,
        hive_partitioning=False,
        compression=_COMPRESSIONS.get(path.suffix.lower(), "none"),
    )
    header_index, header = _find_header(relation, request)
    indices = _find_columns(header, request)
    is_blank = " AND ".join(f"trim(#{index + 1}) = ''" for index in range(len(header)))
    is_blank = f"if(#1 < '!', ({is_blank}) IS TRUE, false)"
    labels = _select_columns(indices, _CLEAN_TEXT)
    relation.project(f"{labels}, {is_blank} AS is_blank").to_table("csv")
    connection.execute(
        f"CREATE VIEW log AS SELECT * EXCLUDE is_blank, rowid - {header_index + 1} AS row_index "
        f"FROM csv WHERE rowid > {header_index} AND NOT is_blank"
    )
    names = [header[index].strip() for index in indices]
    is_header = " AND ".join(f"column_{number} = ?" for number in range(len(names)))
    query = f"SELECT min(row_index) FROM log WHERE {is_header}"
    if (row_index := connection.execute(query, names).fetchall()[0][0]) is not None:
        raise ValueError(f"row {row_index + 1:,} of {path.name} repeats the header: delete it")
    return names


def _find_header(
    relation: duckdb.DuckDBPyRelation, request: ColumnRequest
) -> tuple[int, list[str]]:
    """Return the index and cells of the first row with the most requested names."""
    rows = [
        [cell or "" for cell in row] for row in relation.limit(_MAX_HEADER_SEARCH_ROWS).fetchall()
    ]
    if not rows:
        raise ValueError("the file is empty: a log needs a header with its column names")
    names = [name for requested in request.values() for name in requested]

    def rank_row(index: int) -> tuple[int, bool]:
        row = rows[index]
        return sum(bool(_match_column(row, name)) for name in names), sum(map(bool, row)) > 1

    header_index = max(range(len(rows)), key=rank_row)
    if len(rows[0]) == 1:
        raise ValueError(
            f"the file does not split into columns at {rows[0][0][:80]!r}: every line needs the "
            "same number of fields, separated by commas, semicolons, tabs or |. Look for a "
            "truncated line, a line of spaces, or an unquoted separator"
        )
    if not rank_row(header_index)[0]:
        raise ValueError(
            f"no header has any of the columns {', '.join(map(repr, names))}: the columns are "
            f"{', '.join(map(repr, rows[header_index]))}. If that is a data row, add a header, "
            "and give every line the same number of fields"
        )
    return header_index, rows[header_index]
