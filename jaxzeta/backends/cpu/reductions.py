"""Reductions that XLA compiles to vectorised CPU loops, and that are accurate for any K."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxzeta.backends import strategies
from jaxzeta.backends.cpu.memory import materialize_array
from jaxzeta.backends.interface import TermFunction
from jaxzeta.numerics.dtypes import is_integer

VECTOR_LENGTH = 8
"""A loop handles any remainder of this many entries one entry at a time."""
_MAX_RUN_LENGTH = 256
"""A running float32 sum of many more equal terms drifts out of the accuracy contract."""
_MAX_UNROLLED_ROWS = 32
"""XLA does not vectorise a short reduction over the first axis."""
_MAX_UNROLLED_COLUMNS = 12
"""Up to this length, it is faster to vectorise across rows than along them."""


def sum_arrays(*arrays: Array, axis: int = -1) -> tuple[Array, ...]:
    """Implement `Backend.sum_arrays`."""
    arrays = tuple(jnp.broadcast_arrays(*arrays))
    if axis == 0:
        return tuple(map(_sum_first_axis, arrays))
    if arrays[0].shape[-1] <= 2 * _MAX_RUN_LENGTH or not any(map(_is_float, arrays)):
        return _sum_last_axis(arrays)
    return sum_terms(lambda *entries: entries, arrays)


def sum_terms(
    function: TermFunction, arrays: Sequence[Array], *row_values: Any, axis: int = -1
) -> tuple[Array, ...]:
    """Implement `Backend.sum_terms`."""
    length = strategies.get_length(arrays, axis)
    if axis == 0:
        return sum_arrays(*function(*arrays, *strategies.expand_row_values(row_values, 0)), axis=0)
    if length <= _MAX_UNROLLED_COLUMNS:
        columns = zip(*split_tables(arrays, length), strict=True)
        return strategies.sum_unrolled(function, columns, row_values)
    row_values = strategies.expand_row_values(row_values, -1)
    is_float32 = jnp.result_type(float) == jnp.float32
    if is_float32 and length < _MAX_RUN_LENGTH and length % VECTOR_LENGTH >= VECTOR_LENGTH // 2:
        return _sum_whole_vectors(function, arrays, row_values)
    if length <= 2 * _MAX_RUN_LENGTH:
        return _sum_last_axis(tuple(jnp.broadcast_arrays(*function(*arrays, *row_values))))

    # Sum runs of equal length, then their sums, and then the remainder.
    run_length = _choose_run_length(length)
    end = length // run_length * run_length

    def split_runs(x: Array) -> Array:
        if x.ndim == 0 or x.shape[-1] == 1:
            return x[..., None] if x.ndim else x
        return x[..., :end].reshape(*x.shape[:-1], end // run_length, run_length)

    terms = function(*jax.tree.map(split_runs, (*arrays, *row_values)))
    sums = sum_arrays(*_sum_last_axis(tuple(jnp.broadcast_arrays(*terms))))
    if end == length:
        return sums
    remainder_terms = function(*_slice_columns(arrays, end, length), *row_values)
    return tuple(map(jnp.add, sums, sum_arrays(*remainder_terms)))


def compute_maximum(x: Array, axis: int) -> Array:
    """Implement `Backend.compute_maximum`."""
    if axis == 0 and len(x) <= _MAX_UNROLLED_ROWS:
        return functools.reduce(jnp.maximum, x)[None]
    if axis == 0:
        return x.max(0, keepdims=True)
    if not is_integer(x):  # XLA vectorises a fused maximum of integers, but not of floats.
        keys = _flip_negative(lax.bitcast_convert_type(x, f"int{8 * x.itemsize}"))
        return lax.bitcast_convert_type(_flip_negative(compute_maximum(keys, axis)), x.dtype)
    lowest = np.array(jnp.iinfo(x.dtype).min, x.dtype)
    return _reduce_in_one_loop((x,), jnp.maximum, lowest)[0][..., None]


def _flip_negative(bits: Array) -> Array:
    """Return integers in the order of the floats that have these bits. It is its own inverse."""
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def split_tables(tables: Sequence[Array], length: int) -> list[list[Array]]:
    """XLA does not vectorise reading columns directly from a batch of `tiling.map_rows`."""
    return [strategies.split_columns(materialize_array(x), length) for x in tables]


def _sum_whole_vectors(
    function: TermFunction, arrays: Sequence[Array], row_values: Sequence[Any]
) -> tuple[Array, ...]:
    """Return the sums, with the remainder in a last vector that overlaps the one before it."""
    length = strategies.get_length(arrays, -1)
    overlap = -length % VECTOR_LENGTH
    body = function(*_slice_columns(arrays, 0, length + overlap - VECTOR_LENGTH), *row_values)
    tail = function(*_slice_columns(arrays, length - VECTOR_LENGTH, length), *row_values)
    is_new = strategies.make_positions(VECTOR_LENGTH, max(x.ndim for x in arrays)) >= overlap
    tail_sums = sum_arrays(*(jnp.where(is_new, x, 0) for x in tail))
    return tuple(map(jnp.add, sum_arrays(*body), tail_sums))


def _slice_columns(arrays: Sequence[Array], start: int, stop: int) -> list[Array]:
    return [x[..., start:stop] if x.ndim and x.shape[-1] > 1 else x for x in arrays]


def _sum_first_axis(x: Array) -> Array:
    if len(x) > _MAX_UNROLLED_ROWS:
        return strategies.sum_natively(x, 0)
    return functools.reduce(jnp.add, materialize_array(x) if _is_float(x) else x)


@jax.custom_jvp
def _sum_last_axis(arrays: tuple[Array, ...]) -> tuple[Array, ...]:
    """Return the sums, in one loop for each float array: a loop with two is not vectorised."""
    if sum(map(_is_float, arrays)) <= 1:
        return _reduce_in_one_loop(arrays)
    return tuple(_reduce_in_one_loop((x,))[0] for x in arrays)


@_sum_last_axis.defjvp
def _sum_tangents(
    primals: tuple[tuple[Array, ...]], tangents: tuple[tuple[Array, ...]]
) -> tuple[tuple[Array, ...], tuple[Any, ...]]:
    """JAX would differentiate a variadic reduction as a tree of slices, which compiles slowly."""
    return _sum_last_axis(*primals), tuple(
        np.zeros(x.shape[:-1], x.dtype) if x.dtype == jax.float0 else x.sum(-1) for x in tangents[0]
    )


def _choose_run_length(length: int) -> int:
    """Return a long run that divides `length` if there is one, since a remainder needs a loop."""
    sizes = range(_MAX_RUN_LENGTH, _MAX_RUN_LENGTH // 2, -8)
    return next((size for size in sizes if length % size == 0), _MAX_RUN_LENGTH)


def _reduce_in_one_loop(
    arrays: tuple[Array, ...],
    combine: Callable[[Array, Array], Array] = jnp.add,
    identity: ArrayLike = 0,
) -> tuple[Array, ...]:
    """Reduce along the last axis, with two or more results.

    Such a reduction computes its inputs in registers. `jnp.sum(f(x))` writes f(x) to memory.
    """
    if any(x.dtype == bool for x in arrays):  # Booleans would be packed into bytes in every step.
        sums = _reduce_in_one_loop(
            tuple(x.astype(jnp.int32) if x.dtype == bool else x for x in arrays)
        )
        return tuple(total.astype(x.dtype) for total, x in zip(sums, arrays, strict=True))
    if len(arrays) == 1:  # XLA removes a second result that is not used.
        (x,) = arrays
        first, second = _reduce_in_one_loop(
            (x, jnp.isnan(x) if _is_float(x) else x), combine, identity
        )
        return (jnp.where(second, jnp.nan, first) if _is_float(x) else jnp.maximum(first, second),)
    identities = tuple(np.array(identity).astype(x.dtype) for x in arrays)
    return lax.reduce(
        arrays, identities, lambda x, y: tuple(map(combine, x, y)), (arrays[0].ndim - 1,)
    )


def _is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)
