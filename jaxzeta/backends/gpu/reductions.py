"""Reductions for a GPU, where the costs are bytes moved and idle threads.

XLA gives a reduction up to 32 threads for each row, most of which are idle on a short row. An
unrolled sum gets one thread and fuses with everything around it, but its compile time grows
faster than its length. `lax.reduce_window` gets one thread for each window, which runs a loop.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxzeta.backends import strategies
from jaxzeta.backends.gpu.memory import materialize_array
from jaxzeta.backends.interface import RowFunction, TermFunction, Window

_MAX_UNROLLED_ENTRIES = 32
_MAX_UNROLLED_TERMS = 5
_MAX_ONE_THREAD_LENGTH = 32
_MAX_FEW_THREADS_LENGTH = 255
_FEW_THREADS = 8
_MAX_COMPARED_WINDOW = 32
"""Longer windows are counted by a scatter. The matches of shorter ones fit in one word."""


def map_rows(function: RowFunction, *arrays: Array) -> Array:
    """Implement `Backend.map_rows`. All the rows are one batch."""
    return function(*arrays)


def sum_arrays(*arrays: Array, axis: int = -1) -> tuple[Array, ...]:
    """Implement `Backend.sum_arrays`."""
    arrays = tuple(jnp.broadcast_arrays(*arrays))
    if axis == 0:
        return tuple(strategies.sum_natively(x, 0) for x in arrays)
    if arrays[0].shape[-1] <= _MAX_UNROLLED_ENTRIES:
        return tuple(functools.reduce(jnp.add, jnp.unstack(x, axis=-1)) for x in arrays)
    return tuple(map(_sum_in_loop, arrays))


def sum_counts(counts: Array) -> Array:
    """Implement `Backend.sum_counts`."""
    return strategies.select_count_sum(*sum_arrays(*strategies.make_count_addends(counts)))


def sum_counts_and_take(counts: Array, index: Array) -> tuple[Array, Array]:
    """Implement `Backend.sum_counts_and_take`. A gather would be another pass over the counts."""
    if index.shape != counts.shape[:-1]:
        entry = strategies.take_entry(counts, index)
    elif counts.shape[-1] > _MAX_UNROLLED_ENTRIES:
        (entry,) = sum_arrays(strategies.mask_entry(counts, index))
    else:
        entry, *columns = jnp.unstack(counts, axis=-1)
        for position, column in enumerate(columns, 1):
            entry = jnp.where(index == position, column, entry)
    return sum_counts(counts), entry


def sum_terms(
    function: TermFunction, arrays: Sequence[Array], *row_values: Any, axis: int = -1
) -> tuple[Array, ...]:
    """Implement `Backend.sum_terms`."""
    length = strategies.get_length(arrays, axis)
    if axis and length <= _MAX_UNROLLED_TERMS:
        columns = (strategies.split_columns(x, length) for x in arrays)
        return strategies.sum_unrolled(function, zip(*columns, strict=True), row_values)
    terms = jnp.broadcast_arrays(
        *function(*arrays, *strategies.expand_row_values(row_values, axis))
    )
    return tuple(map(_sum_in_loop, terms)) if axis else sum_arrays(*terms, axis=0)


def sum_bin_terms(
    function: TermFunction, window: Window, tables: Sequence[Array], *row_values: Any
) -> tuple[Array, ...]:
    """Implement `Backend.sum_bin_terms`."""
    bin_count = tables[0].shape[-1]
    if window.indices.shape[-1] > _MAX_COMPARED_WINDOW:
        indices = strategies.mask_window(window, bin_count)
        multiplicity = strategies.count_by_scatter(indices, bin_count)
    elif bin_count > _MAX_UNROLLED_TERMS:
        bins = strategies.make_positions(bin_count, window.indices.ndim)
        multiplicity = _count_matches([x[..., None] for x in strategies.split_window(window)], bins)
    else:
        samples = strategies.split_window(window)
        multiplicities = [_count_matches(samples, value) for value in range(bin_count)]
        columns = (strategies.split_columns(x, bin_count) for x in tables)
        return strategies.sum_unrolled(
            function, zip(multiplicities, *columns, strict=True), row_values
        )
    return sum_terms(function, (multiplicity, *tables), *row_values)


def sum_distinct_terms(
    function: TermFunction, window: Window, tables: Sequence[Array], *row_values: Any
) -> tuple[Array, ...]:
    """Implement `Backend.sum_distinct_terms`."""
    k, bin_count = window.indices.shape[-1], tables[0].shape[-1]
    if k <= _MAX_UNROLLED_TERMS:
        samples = jnp.unstack(window.indices, axis=-1)
        columns = ([strategies.take_entry(table, index) for index in samples] for table in tables)
        slots = zip(strategies.count_repeats_unrolled(window), *columns, strict=True)
        return strategies.sum_unrolled(function, slots, row_values)
    if k <= _MAX_COMPARED_WINDOW:
        multiplicity = _count_repeats(window)
    else:
        indices = strategies.mask_window(window, bin_count)
        multiplicity = strategies.count_repeats_by_scatter(indices, bin_count)
    entries = [strategies.take_entries(table, window.indices) for table in tables]
    return sum_terms(function, (multiplicity, *entries), *row_values)


def compute_maximum(x: Array, axis: int) -> Array:
    """Implement `Backend.compute_maximum`."""
    if axis == 0 or x.shape[-1] > _MAX_UNROLLED_ENTRIES:
        return x.max(axis, keepdims=True)
    return functools.reduce(jnp.maximum, jnp.unstack(x, axis=-1))[..., None]


def _count_matches(samples: Sequence[Array], value: Array | int) -> Array:
    return functools.reduce(jnp.add, ((x == value).astype(jnp.int32) for x in samples))


def _count_repeats(window: Window) -> Array:
    """Return `[..., k]` bytes: each used index's multiplicity at its last position, and else 0."""
    indices, k = window.indices, window.indices.shape[-1]
    match_bits = functools.reduce(
        jnp.add, ((indices == indices[..., i : i + 1]).astype(jnp.uint32) << i for i in range(k))
    )
    position = strategies.make_positions(k, indices.ndim).astype(jnp.uint32)
    used_bits = (
        jnp.where(match_bits >> position == 1, match_bits, 0)
        >> window.start.astype(jnp.uint32)[..., None]
    )
    return materialize_array(lax.population_count(used_bits).astype(jnp.uint8))


def _sum_in_loop(x: Array) -> Array:
    """Return the sum along the last axis, with a thread count that suits its length."""
    length = x.shape[-1]
    if length > _MAX_FEW_THREADS_LENGTH or x.dtype == bool:
        return strategies.sum_natively(x, -1)
    # Thread i sums entries i, i + thread_count, … XLA would rewrite an unpadded window.
    thread_count = 1 if length <= _MAX_ONE_THREAD_LENGTH else _FEW_THREADS
    size = max(-(-length // thread_count), 1) + (thread_count == 1)
    ones, zero = (1,) * (x.ndim - 1), np.zeros((), x.dtype)
    padding = [(0, 0)] * (x.ndim - 1) + [(0, size * thread_count - length)]
    partial_sums = lax.reduce_window(
        x, zero, lax.add, (*ones, size), (*ones, 1), padding, window_dilation=(*ones, thread_count)
    )
    return partial_sums.sum(-1, x.dtype)
