"""Validating a log and sorting it by pair in DuckDB. This module does not import JAX."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import duckdb
import pyarrow as pa

from jaxzeta.datasets.ordering import build_sort_keys
from jaxzeta.datasets.sources import Column, TableInput, open_source
from jaxzeta.validation.errors import ArgumentError

ColumnNames: TypeAlias = str | Sequence[str]

_MEMORY_LIMIT = "2GB"
_MAX_THREAD_COUNT = 8
"""Each thread needs its own share of the memory limit to sort."""
_BATCH_ROW_COUNT = 2**17
_MAX_BITMAP_BITS = 2**26
_INTEGER_TYPES = {
    sign + name for sign in ("", "u") for name in ("tinyint", "smallint", "integer", "bigint")
}
_FLOAT_TYPES = {"float", "double"}
_NESTED_TYPES = {"list", "array", "struct", "map"}
_TEXT_CAST_TYPES = _NESTED_TYPES | {"union", "blob", "uuid", "enum", "interval"}


class SortedLog(NamedTuple):
    """The transitions of a log, sorted by pair, and within a pair from oldest to newest."""

    key_names: list[str]
    """The user's names for the state and action columns."""
    label_count: int
    """The number of distinct states, or of distinct next states only."""
    reader: pa.RecordBatchReader
    """The key columns, followed by the next-state columns."""


@contextlib.contextmanager
def connect_database() -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a private database that spills to a temporary directory and loads no extension."""
    with tempfile.TemporaryDirectory(
        prefix="jaxzeta-", ignore_cleanup_errors=True
    ) as spill_directory:
        configuration: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": _MEMORY_LIMIT,
            "threads": min(os.cpu_count() or 1, _MAX_THREAD_COUNT),
            "temp_directory": spill_directory,
        }
        connection = duckdb.connect(config=configuration)
        try:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield connection
        finally:
            # After a signal, a thread may still be using it, and the signal must be reported.
            with contextlib.suppress(duckdb.Error):
                connection.close()


def sort_log(
    connection: duckdb.DuckDBPyConnection,
    table: TableInput,
    *,
    state: ColumnNames | None,
    action: ColumnNames | None,
    next_state: ColumnNames | None,
    order_by: ColumnNames | None,
    count_states: bool,
) -> SortedLog:
    """Read, validate and sort a log. With `count_states`, `label_count` includes `state`."""
    arguments = {"state": state, "action": action, "next_state": next_state, "order_by": order_by}
    request = {argument: _list_names(argument, names) for argument, names in arguments.items()}
    for argument in ("state", "next_state"):
        if not request[argument]:
            raise ArgumentError(argument, "must name at least one column")
    if count_states and len(request["state"]) != len(request["next_state"]):
        raise ArgumentError(
            "outcomes", "is required if the state and the next state differ in their column count"
        )
    try:
        return _sort_columns(connection, open_source(connection, table, request), count_states)
    except (duckdb.Error, pa.ArrowInvalid) as error:
        raise _convert_error(table, error) from error


def _list_names(argument: str, names: ColumnNames | None) -> list[str]:
    listed = [] if names is None else [names] if isinstance(names, str | int) else list(names)
    if not all(isinstance(name, str | int) for name in listed):
        raise TypeError(f"{argument} must be a column name or a list of them, not {names!r}")
    return list(map(str, listed))


def _convert_error(table: TableInput, error: Exception) -> Exception:
    """Return DuckDB's message on one line, without its advice on options that we do not have."""
    lines = str(error).split("Possible ")[0].split("The search space")[0].splitlines()
    source = table if isinstance(table, str | os.PathLike) else "the table"
    message = f"cannot read {source}: {'; '.join(line for line in lines[:4] if line)}"
    if "sniffing" in message:
        message += ". A CSV log needs equal field counts, one kind of line ending and closed quotes"
    return ValueError(message)


def _sort_columns(
    connection: duckdb.DuckDBPyConnection, columns: list[Column], count_states: bool
) -> SortedLog:
    states, actions, successors, orders = (
        [column for column in columns if column.argument == argument]
        for argument in ("state", "action", "next_state", "order_by")
    )
    keys = states + actions
    names = [column.name for column in keys + successors]
    for index, column in enumerate(keys + successors):
        if column.name in names[:index]:
            raise ArgumentError(column.argument, f"selects column {column.name!r} a second time")
    _check_missing_values(connection, columns)
    sort_keys = [key for column in orders for key in build_sort_keys(connection, column)]
    if sort_keys and _is_sorted(connection, sort_keys):  # Short keys sort much faster.
        sort_keys = []
    label_count = _count_labels(connection, [successors, states] if count_states else [successors])
    labels = [*map(_format_key, keys), *map(_format_label, successors)]
    order = ", ".join([*labels[: len(keys)], *sort_keys, "row_index"])
    relation = connection.sql(f"SELECT {', '.join(labels)} FROM log ORDER BY {order}")
    return SortedLog(names[: len(keys)], label_count, relation.to_arrow_reader(_BATCH_ROW_COUNT))


def _is_sorted(connection: duckdb.DuckDBPyConnection, sort_keys: list[str]) -> bool:
    """Return whether the rows are already in the order of these keys."""
    key = sort_keys[0] if len(sort_keys) == 1 else f"row({', '.join(sort_keys)})"
    descents = f"SELECT {key} < lag({key}) OVER () AS is_descent FROM log"
    return not connection.execute(f"FROM ({descents}) WHERE is_descent LIMIT 1").fetchall()


def _format_key(column: Column) -> str:
    """Return an expression whose values Arrow can compare, and write to a CSV file."""
    if column.type_id in _FLOAT_TYPES:
        return f"({column.identifier} + 0)"  # Converts −0.0 to 0.0.
    is_cast = column.type_id in _TEXT_CAST_TYPES
    return f"CAST({column.identifier} AS VARCHAR)" if is_cast else column.identifier


def _format_label(column: Column) -> str:
    """Return an expression that identifies a state. pandas saves a shifted 3 as 3.0."""
    if column.type_id != "varchar":
        return _format_key(column)
    text = column.identifier
    return rf"if(ends_with({text}, '.0'), regexp_replace({text}, '^(-?\d+)\.0$', '\1'), {text})"


def _check_missing_values(connection: duckdb.DuckDBPyConnection, columns: list[Column]) -> None:
    conditions = []
    for column in columns:
        condition = "{0} IS NULL"
        if column.type_id in _FLOAT_TYPES:
            condition += " OR isnan({0})"
        elif column.type_id == "varchar":
            condition += " OR {0} = ''"
        elif column.type_id in _NESTED_TYPES:
            condition += r" OR regexp_matches({0}::VARCHAR, '[\[ =](NULL|-?nan)[,\]}}]')"
        conditions.append(condition.format(column.identifier))
    query = f"SELECT row_index, {', '.join(conditions)} FROM log WHERE {' OR '.join(conditions)}"
    if row := connection.execute(f"{query} LIMIT 1").fetchone():
        row_index, *is_missing = row
        raise ValueError(
            f"column {columns[is_missing.index(True)].name!r} has a missing value in row "
            f"{row_index + 1:,} (the first transition is row 1): fill it in, or delete the row"
        )


def _unify_types(columns: Sequence[Column]) -> Sequence[Column]:
    """Compare as text where DuckDB's cast would separate "3" from 3.0, or two widths of 0.1."""
    type_ids = {column.type_id for column in columns}
    if "varchar" not in type_ids and type_ids != _FLOAT_TYPES:
        return columns
    return [
        column._replace(identifier=f"CAST({_format_key(column)} AS VARCHAR)", type_id="varchar")
        for column in columns
    ]


def _count_labels(connection: duckdb.DuckDBPyConnection, groups: list[Sequence[Column]]) -> int:
    """Return the number of distinct rows in the union of these groups of columns."""
    if all(len(group) == 1 and group[0].type_id in _INTEGER_TYPES for group in groups):
        identifiers = [group[0].identifier for group in groups]
        extrema = ", ".join(f"min({name}), max({name})" for name in identifiers)
        (bounds,) = connection.execute(f"SELECT {extrema} FROM log").fetchall()
        if bounds[0] is None:
            return 0
        low, high = min(bounds), max(bounds)
        if high - low < _MAX_BITMAP_BITS and high < 2**63:  # A third of the hash table's time.
            union = " | ".join(
                f"bitstring_agg({name}::BIGINT, ({low})::BIGINT, {high}::BIGINT)"
                for name in identifiers
            )
            return connection.execute(f"SELECT bit_count({union}) FROM log").fetchall()[0][0]
    groups = list(zip(*map(_unify_types, zip(*groups, strict=True)), strict=True))
    union = " UNION ALL ".join(
        f"SELECT {', '.join(map(_format_label, group))} FROM log" for group in groups
    )
    query = f"SELECT count(*) FROM (SELECT DISTINCT * FROM ({union}))"
    return connection.execute(query).fetchall()[0][0]
