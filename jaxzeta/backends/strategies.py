"""Ways to reduce and count along rows, from which each backend chooses by size."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxzeta.backends.interface import TermFunction, Window
from jaxzeta.numerics.dtypes import cast_to_float, is_integer, is_valid_count

Materialize: TypeAlias = Callable[[Array], Array]


def is_sharded(x: Array) -> bool:
    """Return whether `x` lies on a mesh of devices."""
    return not jax.typeof(x).sharding.mesh.empty


def get_length(arrays: Sequence[Array], axis: int) -> int:
    """Return the length to which the arrays broadcast along `axis`."""
    return max(x.shape[axis] for x in arrays if x.ndim)


def make_positions(length: int, rank: int) -> Array:
    """Return 0 to length − 1, along the last of `rank` axes."""
    return lax.broadcast_to_rank(jnp.arange(length, dtype=jnp.int32), rank)


def expand_row_values(row_values: Any, axis: int) -> Any:
    """Return the pytree with an axis of length 1 inserted in each array that is not a scalar."""
    return jax.tree.map(lambda x: jnp.expand_dims(x, axis) if x.ndim else x, row_values)


def sum_natively(x: Array, axis: int) -> Array:
    """Return the sum along `axis` in the dtype of `x`, or `any` for booleans."""
    return x.any(axis) if x.dtype == bool else x.sum(axis, x.dtype)


def make_count_addends(counts: Array) -> tuple[Array, Array]:
    """Return the arrays whose sums `select_count_sum` takes.

    A float64 sum is exact, so its companion flags invalid counts. That of a float32 sum is int32.
    """
    values, is_valid = cast_to_float(counts), is_valid_count(counts)
    if values.dtype == jnp.float64:
        return values, (~is_valid).astype(jnp.int32)
    return jnp.where(is_valid, values, jnp.nan), counts.astype(jnp.int32)


def select_count_sum(float_sum: Array, companion: Array) -> Array:
    """Return the total: NaN for an invalid count, and the int32 sum if it cannot have wrapped."""
    if float_sum.dtype == jnp.float64:
        return jnp.where(companion > 0, jnp.nan, float_sum)
    return jnp.where(float_sum <= 2.0**31, cast_to_float(companion.astype(jnp.uint32)), float_sum)


def take_entries(table: Array, indices: Array) -> Array:
    """Return `table[..., indices]` for clipped `indices` `[..., k]`. Batch shapes broadcast."""
    if table.ndim == 0 or table.shape[-1] == 1:
        return table
    # Beside a batched gather of counts, a second batched gather would prevent vectorisation.
    is_flat_faster = table.size == table.shape[-1] or not is_integer(table)
    if is_flat_faster and 0 < table.size < 2**31 and not any(map(is_sharded, (table, indices))):
        cells = _make_row_offsets(table.shape[:-1], table.shape[-1]) + indices.clip(
            0, table.shape[-1] - 1
        )
        return table.ravel().at[cells].get(mode="promise_in_bounds", wrap_negative_indices=False)
    table, _ = jnp.broadcast_arrays(table, indices[..., :1])  # This also shards them alike.
    return jnp.take_along_axis(table, indices, -1, mode="clip", wrap_negative_indices=False)


def take_entry(table: Array, index: Array) -> Array:
    """Return `table[..., index]` for one clipped index `[...]` a row."""
    entries = take_entries(table, index[..., None])
    return entries[..., 0] if entries.ndim else entries


def mask_entry(table: Array, index: Array) -> Array:
    """Return `table` with 0 everywhere but at each row's `index`."""
    return jnp.where(make_positions(table.shape[-1], table.ndim) == index[..., None], table, 0)


def split_columns(x: Array, length: int) -> list[Array]:
    """Return the `length` columns of `x`, broadcasting a scalar or a last axis of length 1."""
    if x.ndim == 0 or x.shape[-1] == 1:
        return [x.squeeze(-1) if x.ndim else x] * length
    return list(jnp.unstack(x, axis=-1))


def sum_unrolled(
    function: TermFunction, columns: Iterable[Sequence[Array]], row_values: Sequence[Any]
) -> tuple[Array, ...]:
    """Return the sums of `function(*entries, *row_values)` over `columns`, without a reduction."""
    terms = [function(*entries, *row_values) for entries in columns]
    return tuple(functools.reduce(jnp.add, addends) for addends in zip(*terms, strict=True))


def mask_window(window: Window, bin_count: int) -> Array:
    """Return the indices, with −1 for those that are unused or out of range."""
    indices, start = window
    is_used = make_positions(indices.shape[-1], indices.ndim) >= start[..., None]
    return jnp.where(is_used & (indices >= 0) & (indices < bin_count), indices, -1)


def split_window(window: Window) -> list[Array]:
    """Return the columns of the indices, with −1 for those that are unused."""
    columns = jnp.unstack(window.indices, axis=-1)
    return [jnp.where(position >= window.start, x, -1) for position, x in enumerate(columns)]


def count_repeats_unrolled(window: Window) -> list[Array]:
    """Return, for each column, the multiplicity of its index at its first position, and else 0."""
    columns, multiplicities = split_window(window), []
    for position, index in enumerate(columns):
        is_first = functools.reduce(
            jnp.logical_and, (index != x for x in columns[:position]), index >= 0
        )
        later_count = sum((index == x).astype(jnp.int32) for x in columns[position + 1 :])
        multiplicities.append(jnp.where(is_first, 1 + later_count, 0))
    return multiplicities


def count_by_scatter(
    indices: Array, bin_count: int, materialize: Materialize = jnp.asarray
) -> Array:
    """Return `[..., bin_count]`: how often each index is in each row. −1 is skipped."""

    def count(cells: Array, zeros: Array) -> Array:
        counts = zeros.at[cells.ravel()].add(1, mode="drop", wrap_negative_indices=False)
        return counts.reshape(*cells.shape[:-1], bin_count)

    return _apply_to_flat_table(count, indices, bin_count, materialize)


def count_repeats_by_scatter(
    indices: Array, bin_count: int, materialize: Materialize = jnp.asarray
) -> Array:
    """Return `[..., k]`: the multiplicity of each index at its last position, and else 0."""

    def count(cells: Array, zeros: Array) -> Array:
        positions = jnp.broadcast_to(make_positions(cells.shape[-1], cells.ndim), cells.shape)
        table = zeros.at[cells.ravel()].max(
            positions.ravel(), mode="drop", wrap_negative_indices=False
        )
        last = table.at[cells].get(mode="clip", wrap_negative_indices=False)
        return count_by_scatter(jnp.where(cells < 0, -1, last), cells.shape[-1], materialize)

    return _apply_to_flat_table(count, indices, bin_count, materialize)


def _make_row_offsets(batch_shape: Sequence[int], row_length: int) -> Array:
    """Return `[*batch_shape, 1]`: the index of each row's first entry in a flattened table."""
    row_indices = jnp.arange(math.prod(batch_shape), dtype=jnp.int32)
    return row_length * row_indices.reshape(*batch_shape, 1)


def _apply_to_flat_table(
    function: Callable[[Array, Array], Array],
    indices: Array,
    bin_count: int,
    materialize: Materialize,
) -> Array:
    """Return `function(cells, zeros)`, where `cells` index a flat table of `bin_count` a row.

    One scatter into a flat array is three times as fast as a batched scatter.
    """
    *batch_shape, _ = indices.shape
    size = math.prod(batch_shape) * bin_count
    if batch_shape and (is_sharded(indices) or size > 2 * 10**9):
        return jax.vmap(lambda row: _apply_to_flat_table(function, row, bin_count, materialize))(
            indices
        )
    offsets = _make_row_offsets(batch_shape, bin_count)
    cells = materialize(jnp.where(indices < 0, -1, offsets + indices))
    return function(cells, jnp.zeros(size, jnp.int32))
