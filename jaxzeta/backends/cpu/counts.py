"""Totals of count vectors on a CPU, where integer additions are the cheapest."""

import jax.numpy as jnp
from jax import Array

from jaxzeta.backends import strategies
from jaxzeta.backends.cpu.reductions import sum_arrays
from jaxzeta.numerics.dtypes import cast_to_float, is_integer

_MAX_MASKED_LENGTH = 256
"""Up to this length, summing a masked row is cheaper than a gather."""


def sum_counts(counts: Array) -> Array:
    """Implement `Backend.sum_counts`."""
    return _sum_with_counts(counts)[0]


def sum_counts_and_take(counts: Array, index: Array) -> tuple[Array, Array]:
    """Implement `Backend.sum_counts_and_take`."""
    is_masked = is_integer(counts) and counts.shape[-1] <= _MAX_MASKED_LENGTH
    if not is_masked or index.shape != counts.shape[:-1]:
        return sum_counts(counts), strategies.take_entry(counts, index)
    total, entry = _sum_with_counts(counts, strategies.mask_entry(counts, index))
    return total, entry


def _sum_with_counts(counts: Array, *arrays: Array) -> tuple[Array, ...]:
    """Return `sum_counts(counts)` and the sums of the integer `arrays`, in one pass.

    An int32 is split so that neither the sum of its high bits nor that of its low bits overflows.
    """
    length_bits = counts.shape[-1].bit_length()
    if counts.dtype != jnp.int32 or length_bits > 16:
        float_sum, companion, *sums = sum_arrays(*strategies.make_count_addends(counts), *arrays)
        return strategies.select_count_sum(float_sum, companion), *sums
    low_bits, bits = 32 - length_bits, counts.astype(jnp.uint32)
    if 3 * length_bits <= 33:  # The same word can count the signs, above the sum of the high bits.
        sign_flag = 2 ** (2 * length_bits - 1)
        flagged = (counts >> low_bits).astype(jnp.uint32) & (sign_flag + 2 ** (length_bits - 1) - 1)
        wrapped, high, *sums = sum_arrays(bits, flagged, *arrays)
        is_valid = high < sign_flag
    else:
        wrapped, high, signs, *sums = sum_arrays(bits, bits >> low_bits, bits >> 31, *arrays)
        is_valid = signs == 0
    total = 2.0**low_bits * cast_to_float(high) + cast_to_float(wrapped - (high << low_bits))
    if total.dtype != jnp.float64:
        total = strategies.select_count_sum(total, wrapped)
    return jnp.where(is_valid, total, jnp.nan), *sums
