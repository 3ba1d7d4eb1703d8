"""Many rows of counts, summarised as a few weighted values for each column."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxzeta.backends import get_backend
from jaxzeta.numerics.dtypes import AnyArray

_EXACT_BIN_COUNT = 512
"""Counts below this have a bin each. Larger ones have 256 bins for each power of two."""
_BIN_COUNT = _EXACT_BIN_COUNT + 256 * 31
_BINS_PER_BLOCK = 32
_MAX_UNBINNED_ROWS = 256
_SCRATCH_WORDS_PER_ENTRY = 10


class CountFunction(Protocol):
    """An elementwise function of a positive count, and of values that belong to its column."""

    def __call__(self, count: Array, /, *column_values: Any, **kwargs: Any) -> tuple[Array, ...]:
        """Return the terms."""


class Histogram(Protocol):
    """The positive counts of each column."""

    def sum_terms(self, function: CountFunction, *column_values: Array) -> tuple[Array, ...]:
        """Return, for each result of `function`, its sum over each column's positive counts."""


class BlockHistogram(NamedTuple):
    """Values and their frequencies, `[blocks, values, columns]`, in `block_count` blocks."""

    values: Array
    frequencies: Array
    block_count: Array

    def sum_terms(self, function: CountFunction, *column_values: Array) -> tuple[Array, ...]:
        """Implement `Histogram.sum_terms`."""

        def sum_block(index: Array) -> tuple[Array, ...]:
            values = self.values[index]
            weights = jnp.where(values > 0, self.frequencies[index], 0)
            terms = function(jnp.maximum(values, 1), *(x[None] for x in column_values))
            return tuple((weights * x).sum(0) for x in terms)

        def add_block(index: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
            return jax.tree.map(jnp.add, sums, sum_block(index))

        zeros = jax.tree.map(jnp.zeros_like, sum_block(self.block_count))
        return lax.fori_loop(0, self.block_count, add_block, zeros)


class SparseHistogram(NamedTuple):
    """The distinct (column, value) pairs in column order, and their frequencies."""

    columns: AnyArray
    values: AnyArray
    frequencies: AnyArray
    zeros: AnyArray
    """A 0 for each column."""

    def sum_terms(self, function: CountFunction, *column_values: Array) -> tuple[Array, ...]:
        """Implement `Histogram.sum_terms`."""
        terms = function(jnp.asarray(self.values), *(x[self.columns] for x in column_values))
        cells = jnp.asarray(self.zeros).at[self.columns]
        return tuple(cells.add(self.frequencies * x, indices_are_sorted=True) for x in terms)


def make_sparse_histogram(
    columns: np.ndarray, values: np.ndarray, column_count: int
) -> SparseHistogram:
    """Summarise the nonzero `values` of a sparse matrix, on the host."""
    distinct_values, value_indices = np.unique(values[values != 0], return_inverse=True)
    width = max(len(distinct_values), 1)
    cells = columns[values != 0].astype(np.int64) * width + value_indices
    cells, frequencies = np.unique(cells, return_counts=True)
    cell_values = distinct_values[cells % width].astype(float)
    return SparseHistogram(cells // width, cell_values, frequencies, np.zeros(column_count))


def make_histogram(counts: Array) -> BlockHistogram:
    """Summarise integral counts `[rows, columns]`. It must be traced with x64 on.

    A bin that holds several values is represented by their mean, so a smooth function of
    log(count) has only a second-order error, of about 10⁻⁶.
    """
    if len(counts) <= _MAX_UNBINNED_ROWS:
        return BlockHistogram(
            counts.astype(float)[None], jnp.ones(counts.shape)[None], jnp.int64(1)
        )
    last_bin = _get_bin(counts.max()).astype(int)
    frequencies = _sum_by_bin(counts, lambda x: jnp.ones_like(x, jnp.int32), True)
    sums = _sum_by_bin(counts, lambda x: x.astype(float), last_bin >= _EXACT_BIN_COUNT)
    bins = jnp.arange(_BIN_COUNT)[:, None]
    values = jnp.where(bins < _EXACT_BIN_COUNT, bins, sums / jnp.maximum(frequencies, 1))
    blocks = (x.reshape(-1, _BINS_PER_BLOCK, counts.shape[1]) for x in (values, frequencies))
    return BlockHistogram(next(blocks), next(blocks), last_bin // _BINS_PER_BLOCK + 1)


def _get_bin(counts: Array) -> Array:
    """Return the bin of each count. Above the exact bins, it is the float's leading bits."""
    rounded = counts.astype(jnp.float32)
    log_bin = (lax.bitcast_convert_type(rounded, jnp.int32) >> 15) - ((127 + 9) << 8)
    return jnp.where(
        rounded < _EXACT_BIN_COUNT,
        counts.astype(jnp.int32),
        jnp.minimum(_EXACT_BIN_COUNT + log_bin, _BIN_COUNT - 1),
    )


def _sum_by_bin(
    counts: Array, get_addend: Callable[[Array], Array], is_needed: Array | bool
) -> Array:
    """Return `[bins, columns]`: the sum of `get_addend(count)` by bin, or 0 if not needed."""
    row_count, column_count = counts.shape
    batch_rows = get_backend().choose_batch_size(row_count, _SCRATCH_WORDS_PER_ENTRY * column_count)
    size = min(batch_rows, row_count) * column_count
    position = np.arange(size, dtype=np.int32)

    def add_batch(index: Array, table: Array) -> Array:
        start = jnp.minimum(index * size, counts.size - size)
        batch = lax.dynamic_slice_in_dim(counts.ravel(), start, size)
        is_new = position >= (index * size - start).astype(jnp.int32)
        cells = jnp.where(is_new, _get_bin(batch) * column_count + position % column_count, -1)
        return table.at[cells].add(get_addend(batch), mode="drop", wrap_negative_indices=False)

    batch_count = jnp.where(is_needed, -(-counts.size // size), 0)
    table = lax.fori_loop(
        0, batch_count, add_batch, jnp.zeros(_BIN_COUNT * column_count, get_addend(counts).dtype)
    )
    return table.reshape(_BIN_COUNT, column_count)
