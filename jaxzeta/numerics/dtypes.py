"""Array types, tests of values in any dtype, and conversion to JAX's default float dtype."""

from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

AnyArray: TypeAlias = Array | np.ndarray


def is_integer(array: AnyArray) -> bool:
    """Return whether the dtype of `array` is a signed or unsigned integer."""
    return array.dtype.kind in "iu"


def is_finite_nonnegative(x: Array) -> Array:
    """Return whether each entry is finite and not negative."""
    return x >= 0 if is_integer(x) else (x >= 0) & (x < jnp.inf)


def is_valid_count(x: Array) -> Array:
    """Return whether each entry is a finite, nonnegative integer, in any dtype."""
    return x >= 0 if is_integer(x) else (x == abs(jnp.floor(x))) & (x < jnp.inf)


def cast_to_float(x: ArrayLike) -> Array:
    """Return `x` in JAX's default float dtype."""
    return lax.convert_element_type(x, jnp.result_type(float))


def subtract_exactly(x: Array, y: Array) -> Array:
    """Return x − y as a float, without rounding integers first: in float32, 10⁹ − 1 equals 10⁹."""
    (x_high, x_low), (y_high, y_low) = _split_exactly(x), _split_exactly(y)
    return (x_high - y_high) + (x_low - y_low)


def _split_exactly(x: Array) -> tuple[Array, Array | float]:
    """Return two floats whose sum is exactly `x`."""
    excess_bits = 8 * x.dtype.itemsize - jnp.finfo(jnp.result_type(float)).nmant - 1
    if not is_integer(x) or excess_bits <= 0:
        return cast_to_float(x), 0.0
    low = x & (2**excess_bits - 1)
    return cast_to_float(x - low), cast_to_float(low)
