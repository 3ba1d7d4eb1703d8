"""Run-length counting of a sorted log, in memory that does not grow with a pair's visits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxzeta.datasets.log import SortedLog


class PairCounts(NamedTuple):
    """The non-zero counts of consecutive pairs. An entry is one successor of one pair."""

    keys: pa.Table
    """The state and action columns, with a row for each pair."""
    offsets: np.ndarray
    """`[pairs + 1]`: pair i has the entries from `offsets[i]` up to `offsets[i + 1]`."""
    counts: np.ndarray
    """`[entries]`: n_j."""
    recent: np.ndarray
    """`[entries]`: r_j."""


def count_successors(log: SortedLog, k: int) -> Iterator[PairCounts]:
    """Yield the counts of every pair, in order. An empty log yields one empty result."""
    key_count = len(log.key_names)
    # The last pair of a batch may continue in the next, so it is carried over. Its first rows
    # each represent all the samples of one successor that precede the window.
    carried_weights = np.zeros(0, np.int64)
    carried = pa.Table.from_batches([], log.reader.schema)
    pending: list[pa.Table] = []
    for batch in log.reader:
        pending.append(pa.Table.from_batches([batch]))
        if sum(map(len, pending)) <= len(carried):  # Keeps the total work linear in the rows.
            continue
        rows, pending = pa.concat_tables([carried, *pending]).combine_chunks(), []
        starts, codes = _find_run_starts(rows.columns[:key_count]), _encode(rows, key_count)
        last_start = starts[-1]
        if last_start:
            yield _count_pairs(rows, key_count, starts, codes[:last_start], carried_weights, k)
            carried_weights = carried_weights[:0]
        carried, carried_weights = _compress_pair(
            rows.slice(last_start), codes[last_start:], carried_weights, k
        )
    rows = pa.concat_tables([carried, *pending]).combine_chunks()
    if not len(rows):
        empty = np.zeros(0, np.int64)
        yield PairCounts(rows.select(range(key_count)), np.zeros(1, np.int64), empty, empty)
        return
    offsets = np.append(_find_run_starts(rows.columns[:key_count]), len(rows))
    yield _count_pairs(rows, key_count, offsets, _encode(rows, key_count), carried_weights, k)


def convert_to_arrow(values: np.ndarray) -> pa.Array:
    """Return a vector of numbers as an Arrow array. `pa.array` would import pandas."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _find_run_starts(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """Return the index of each row that differs from the previous one, and 0."""
    is_start = np.zeros(len(columns[0]), bool)
    is_start[0] = True
    for column in columns:
        values = column.chunk(0)
        is_start[1:] |= np.from_dlpack(pc.not_equal(values[1:], values[:-1]).cast(pa.uint8())) > 0
    return np.flatnonzero(is_start)


def _encode(rows: pa.Table, key_count: int) -> np.ndarray:
    """Return an integer below the row count for each next state, equal for equal states."""

    def encode_array(values: pa.Array) -> np.ndarray:
        return np.from_dlpack(values.dictionary_encode().indices).astype(np.int64)

    codes, *others = (encode_array(column.chunk(0)) for column in rows.columns[key_count:])
    for other in others:
        codes = encode_array(convert_to_arrow(codes * len(rows) + other))
    return codes


def _count_pairs(
    rows: pa.Table,
    key_count: int,
    row_offsets: np.ndarray,
    codes: np.ndarray,
    leading_weights: np.ndarray,
    k: int,
) -> PairCounts:
    """Count the rows up to `row_offsets[-1]`. Those after `leading_weights` have weight 1."""
    row_count, lengths = len(codes), np.diff(row_offsets)
    pair_stops = np.repeat(row_offsets[1:], lengths)
    is_recent = pair_stops - np.arange(row_count) <= k
    # One sort of (pair, successor, is_recent), packed into an integer, groups the entries.
    packed = pair_stops << 32 | codes << 1 | is_recent
    packed.sort()
    entries = packed >> 1
    is_boundary = np.ones(row_count + 1, bool)
    np.not_equal(entries[1:], entries[:-1], out=is_boundary[1:-1])
    boundaries = np.flatnonzero(is_boundary)
    counts = np.diff(boundaries)
    recent = np.diff(np.append(0, np.cumsum(packed & 1))[boundaries])
    offsets = np.cumsum(is_boundary)[row_offsets] - 1

    first_pair_entries = entries[boundaries[: offsets[1]]]
    weighted_entries = pair_stops[0] << 31 | codes[: len(leading_weights)]
    counts[np.searchsorted(first_pair_entries, weighted_entries)] += leading_weights - 1
    keys = rows.select(range(key_count)).take(convert_to_arrow(row_offsets[:-1]))
    return PairCounts(keys, offsets, counts, recent)


def _compress_pair(
    rows: pa.Table, codes: np.ndarray, leading_weights: np.ndarray, k: int
) -> tuple[pa.Table, np.ndarray]:
    """Replace the rows before one pair's window by a weighted row for each successor."""
    earlier_count = max(len(rows) - k, 0)
    weights = np.ones(earlier_count)
    weights[: len(leading_weights)] = leading_weights
    totals = np.bincount(codes[:earlier_count], weights)
    representatives = np.zeros(len(totals), np.int64)
    representatives[codes[:earlier_count]] = np.arange(earlier_count)
    indices = np.append(representatives[totals > 0], np.arange(earlier_count, len(rows)))
    return rows.take(convert_to_arrow(indices)), totals[totals > 0].astype(np.int64)
