"""Writing a stream of Arrow tables as one CSV or Parquet file."""

import csv
import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import jaxzeta.datasets  # noqa: F401  # Its error says how to install PyArrow.

# isort: split
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from jaxzeta.cli.score_output import SIGNATURE
from jaxzeta.files import write_atomically

_FORMULA_START = r"^[=+\-@\t\r]"
_NEGATIVE_NUMBER = r"^-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_RESULT_HEADER = re.compile(
    r"(.*\0)visits\0distinct_successors\0zeta\0unordered_zeta(\0required_samples)?"
    r"|(index_\d+\0)*zeta",
    re.DOTALL,
)
"""The column names of a result, joined by NUL."""


def is_result_table(path: Path) -> bool:
    """Return whether `write_tables` wrote this file, and no column has been added since."""
    if path.suffix.lower() == ".csv":
        with path.open(encoding="utf-8", errors="replace") as file:
            line = file.readline(2**16)
        # Spreadsheets and pandas save the header without the quotes that Arrow writes.
        is_signed, names = line.startswith('"'), next(csv.reader([line]))
    else:
        try:
            footer = pq.read_metadata(path)
        except pa.ArrowInvalid:
            return False
        is_signed, names = (
            SIGNATURE.encode() in (footer.metadata or {}).values(),
            footer.schema.names,
        )
    return is_signed and bool(_RESULT_HEADER.fullmatch("\0".join(names)))


def write_tables(tables: Iterator[pa.Table], path: Path) -> None:
    """Write one or more tables in the format of the suffix, while the next is being computed."""
    is_csv = path.suffix.lower() == ".csv"
    if is_csv:
        tables = map(_escape_formulas, tables)
    with write_atomically(path) as file:
        first = next(tables)
        writer = (
            pyarrow.csv.CSVWriter(file, first.schema)
            if is_csv
            else _open_parquet(file, first.schema)
        )
        with writer, ThreadPoolExecutor(1) as executor:
            write = executor.submit(lambda: None)
            for table in itertools.chain([first], tables):
                write.result()
                write = executor.submit(writer.write_table, table)
            write.result()


def _open_parquet(file: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    # Dictionary encoding doubles the time to write, and the keys are nearly unique.
    writer = pq.ParquetWriter(file, schema, use_dictionary=False)
    writer.add_key_value_metadata({"created_with": SIGNATURE})
    return writer


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Prefix an apostrophe to the labels and column names that a spreadsheet would evaluate."""
    names = [re.sub(_FORMULA_START, r"'\g<0>", name) for name in table.column_names]
    columns = [_escape_text(x) if pa.types.is_string(x.type) else x for x in table.columns]
    return pa.Table.from_arrays(columns, names)


def _escape_text(labels: pa.ChunkedArray) -> pa.ChunkedArray:
    is_formula = pc.match_substring_regex(labels, _FORMULA_START)
    if not pc.any(is_formula).as_py():
        return labels
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(labels, _NEGATIVE_NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(labels, 0, 0, "'"), labels)
