"""Sums over the outcomes in each row's window, on a CPU."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxzeta.backends import strategies
from jaxzeta.backends.cpu.memory import materialize_array, materialize_indices
from jaxzeta.backends.cpu.reductions import VECTOR_LENGTH, split_tables, sum_arrays, sum_terms
from jaxzeta.backends.interface import TermFunction, Window
from jaxzeta.numerics.dtypes import cast_to_float

_MAX_UNROLLED_BINS = 15
_MAX_PACKED_WORDS = 32
_MAX_UNROLLED_SLOTS = 20
"""With x64, XLA does not vectorise 24 slots."""
_MAX_COMPARED_SLOTS = 64
"""Beyond this or `_MAX_PACKED_WORDS`, a window is counted by a scatter, on one thread."""


def sum_bin_terms(
    function: TermFunction, window: Window, tables: Sequence[Array], *row_values: Any
) -> tuple[Array, ...]:
    """Implement `Backend.sum_bin_terms`."""
    bin_count = tables[0].shape[-1]
    indices = strategies.mask_window(window, bin_count)
    k = indices.shape[-1]
    field_bits = k.bit_length()
    field_count = 32 // field_bits
    first_bins = range(0, bin_count, field_count)
    if bin_count <= _MAX_UNROLLED_BINS:
        words = _count_in_fields(indices, first_bins, field_bits)
        fields = (_read_field(word, i, field_bits) for word in words for i in range(field_count))
        columns = zip(fields, *split_tables(tables, bin_count), strict=False)
        return strategies.sum_unrolled(function, columns, row_values)
    if bin_count <= field_count * min(k // 2, _MAX_PACKED_WORDS):
        stacked = jnp.stack(_count_in_fields(indices, first_bins, field_bits), -1)[..., None]
        field = strategies.make_positions(field_count, stacked.ndim).astype(jnp.uint32)
        unpacked = materialize_indices(_read_field(stacked, field, field_bits))
        multiplicity = lax.collapse(unpacked, -2)[..., :bin_count]
    else:
        multiplicity = strategies.count_by_scatter(indices, bin_count, materialize_indices)
    return sum_terms(function, (multiplicity, *tables), *row_values)


def _count_in_fields(indices: Array, first_bins: range, field_bits: int) -> tuple[Array, ...]:
    """Return a uint32 word for each of `first_bins`, whose bit fields count the bins from it on.

    A shift that is negative or at least 32 gives 0. A word's spare high bits are arbitrary.
    """
    shifts = (indices * field_bits).astype(jnp.uint32)
    return sum_arrays(*(jnp.uint32(1) << (shifts - first * field_bits) for first in first_bins))


def _read_field(word: Array, field: Array | int, field_bits: int) -> Array:
    return ((word >> (field * field_bits)) & (2**field_bits - 1)).astype(jnp.int32)


def sum_distinct_terms(
    function: TermFunction, window: Window, tables: Sequence[Array], *row_values: Any
) -> tuple[Array, ...]:
    """Implement `Backend.sum_distinct_terms`. A gather has its own loop, which is scalar."""
    k, bin_count = window.indices.shape[-1], tables[0].shape[-1]
    if k <= _MAX_UNROLLED_SLOTS:
        window = window._replace(indices=materialize_indices(window.indices))
        entries = [cast_to_float(strategies.take_entries(x, window.indices)) for x in tables]
        columns = strategies.count_repeats_unrolled(window), *split_tables(entries, k)
        return strategies.sum_unrolled(function, zip(*columns, strict=True), row_values)
    indices = strategies.mask_window(window, bin_count)
    if k <= _MAX_COMPARED_SLOTS:
        padding = [(0, 0)] * (indices.ndim - 1) + [(0, -k % VECTOR_LENGTH)]
        indices = materialize_indices(jnp.pad(indices, padding, constant_values=-1))
        multiplicity = _count_repeats(indices, k)
    else:
        multiplicity = strategies.count_repeats_by_scatter(indices, bin_count, materialize_indices)
    arrays = multiplicity, *(strategies.take_entries(x, indices) for x in tables)
    return sum_terms(function, [materialize_array(cast_to_float(x)) for x in arrays], *row_values)


def _count_repeats(indices: Array, k: int) -> Array:
    """Return `strategies.count_repeats_by_scatter` by comparing with the first k columns."""
    multiplicity = last_position = jnp.zeros_like(indices)
    for position in range(k):
        is_equal = indices == indices[..., position : position + 1]
        multiplicity += is_equal.astype(jnp.int32)
        last_position = jnp.where(is_equal, position, last_position)
    is_last = last_position == strategies.make_positions(indices.shape[-1], indices.ndim)
    return jnp.where(is_last & (indices >= 0), multiplicity, 0)
