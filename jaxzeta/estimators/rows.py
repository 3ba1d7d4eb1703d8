"""Rows of counts: their exact totals, windows and validity, and mapping a kernel over them."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Real

from jaxzeta.backends import get_backend
from jaxzeta.backends.interface import RowFunction, Window
from jaxzeta.backends.strategies import make_positions
from jaxzeta.numerics.dtypes import cast_to_float, is_integer, subtract_exactly
from jaxzeta.numerics.terms import CountStatistics, make_statistics


def map_rows(kernel: RowFunction, *arrays: Array) -> Float[Array, "..."]:
    """Return `kernel(*arrays)` for scalars and arrays `[..., entries]`, brought to one rank.

    A row whose result is NaN has the derivative 0, so that it cannot reach other rows' gradients.
    """
    rank = max(x.ndim for x in arrays)
    return _map_rows(kernel, *(lax.broadcast_to_rank(x, rank) if x.ndim else x for x in arrays))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _map_rows(kernel: RowFunction, *arrays: Array) -> Array:
    return get_backend().map_rows(kernel, *arrays)


@_map_rows.defjvp
def _differentiate_valid_rows(
    kernel: RowFunction, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    result = _map_rows(kernel, *primals)
    is_valid = ~jnp.isnan(result)[..., None]

    def apply_to_valid_rows(*arrays: Array) -> Array:
        return kernel(*(jnp.where(is_valid, x, 0) for x in arrays))

    return result, jax.jvp(apply_to_valid_rows, primals, tangents)[1]


def read_window(window: Array, counts: Array, prior_total: Array) -> tuple[Window, CountStatistics]:
    """Return the used part of `window` `[..., k]`, and the statistics of the row.

    A row with n < k uses only its final n entries. A used outcome out of range makes n NaN.
    """
    n, k = get_backend().sum_counts(counts), window.shape[-1]
    start = k - jnp.minimum(n, k).astype(jnp.int32)
    in_range = (window >= 0) & (window < counts.shape[-1])
    invalid_positions = jnp.where(in_range, -1, make_positions(k, window.ndim))
    last_invalid = get_backend().compute_maximum(invalid_positions, -1)[..., 0]
    n = jnp.where(last_invalid >= start, jnp.nan, n)
    return Window(window, start), make_statistics(n, jnp.minimum(n, k), prior_total)


def sum_fractional_counts(counts: Real[Array, "*batch K"]) -> Float[Array, "*batch"]:
    """Return `Backend.sum_counts` for counts that need not be integers."""
    backend = get_backend()
    if is_integer(counts):
        return backend.sum_counts(counts)
    integer_parts = jnp.floor(cast_to_float(counts))
    (fractions,) = backend.sum_arrays(cast_to_float(counts) - integer_parts)
    return backend.sum_counts(integer_parts) + fractions


def sum_differences(counts: Array, earlier: Array) -> Array:
    """Return the total of counts − earlier for each row, for integer dtypes."""
    is_same_dtype = counts.dtype == earlier.dtype
    return get_backend().sum_counts(
        counts - earlier if is_same_dtype else subtract_exactly(counts, earlier)
    )
