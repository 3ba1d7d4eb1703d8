"""Special functions that keep their relative accuracy where the textbook form cancels."""

import functools
import math
from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from jaxzeta.numerics.dtypes import cast_to_float

FloatArray = TypeVar("FloatArray", Array, np.ndarray)


def divide(numerator: Array | float, denominator: Array) -> Array:
    """Return numerator / denominator as a product, so that equal denominators share a division."""
    return numerator * (1 / denominator)


@jax.custom_jvp
def compute_log_excess(t: Array, above: Array, below: Array) -> Array:
    """Return log(above / below) − 2t, for t = (above − below)/(above + below).

    The result is about 2t³/3, so the subtraction would lose every digit for small t. There it is
    a series in t. Elsewhere the same series gives the logarithm, after range reduction.
    """
    is_small = t * t < 1 / 9
    exponent, reduced_t = _reduce_range(above, below)
    offset = jnp.where(below > 0, exponent * math.log(2) + 2 * (reduced_t - t), jnp.inf)
    return sum_atanh_series(jnp.where(is_small, t, reduced_t)) + jnp.where(is_small, 0, offset)


@compute_log_excess.defjvp
def _differentiate_log_excess(
    primals: tuple[Array, Array, Array], tangents: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    (t, above, below), (d_t, d_above, d_below) = primals, tangents
    for_small_t = 2 * t * t / jnp.maximum(1 - t * t, 8 / 9) * d_t
    for_large_t = d_above / above - d_below / below - 2 * d_t
    return compute_log_excess(*primals), jnp.where(t * t < 1 / 9, for_small_t, for_large_t)


def sum_atanh_series(t: FloatArray) -> FloatArray:
    """Return 2 atanh t − 2t, for |t| ≤ 1/3."""
    coefficients = _compute_atanh_coefficients(10 if t.dtype == np.float64 else 4)
    return evaluate_polynomial(coefficients, t * t) * (t * t * t)


def evaluate_polynomial(coefficients: Sequence[float], x: FloatArray) -> FloatArray:
    """Return the polynomial with an even number of `coefficients`, from the highest power down.

    Its odd and even powers are two short dependency chains, where Horner's rule has one long one.
    """
    square = x * x
    odd: FloatArray | float = coefficients[0]
    even: FloatArray | float = coefficients[1]
    for index in range(2, len(coefficients), 2):
        odd, even = odd * square + coefficients[index], even * square + coefficients[index + 1]
    return x * odd + even


@functools.cache
def _compute_atanh_coefficients(term_count: int) -> list[float]:
    """Return the polynomial in t² that equals (2 atanh t − 2t)/t³ at the Chebyshev nodes.

    Its relative error is 4 × 10⁻⁷ with 4 terms and 2 × 10⁻¹⁶ with 10. Taylor's would need 6 and 15.
    """
    nodes = Chebyshev.basis(term_count, domain=[0, 1 / 9]).convert(kind=Polynomial)
    return (Polynomial(2 / np.arange(3, 50, 2)) % nodes).coef[::-1].tolist()


def _reduce_range(above: Array, below: Array) -> tuple[Array, Array]:
    """Return an integral m and a small s with log(above / below) = m log 2 + 2 atanh s.

    The bits of a positive float, read as an integer, are nearly linear in its logarithm.
    """
    info = jnp.finfo(above.dtype)
    above_bits, below_bits = (
        lax.bitcast_convert_type(x, f"int{info.bits}") for x in (above, below)
    )
    exponent = (above_bits - below_bits + 2 ** (info.nmant - 1)) >> info.nmant
    scaled = lax.bitcast_convert_type(below_bits + (exponent << info.nmant), above.dtype)
    return cast_to_float(exponent.astype(jnp.int32)), divide(above - scaled, above + scaled)


def compute_normal_quantile(level: Array) -> Array:
    """Return the standard normal's quantile, which is finite for every `level` in (0, 1)."""
    centered = jnp.maximum(2 * level - 1, float(jnp.finfo(level.dtype).epsneg) - 1)
    return math.sqrt(2) * lax.erf_inv(centered)


def compute_stirling_error(x: FloatArray) -> FloatArray:
    """Return log Γ(x) − (x − ½) log x + x − ½ log 2π, by Stieltjes' continued fraction.

    Its error is 10⁻⁴ at x = 1 and falls as x⁻⁷.
    """
    square = x * x
    return (square + 53 / 210) / (12 * x * (square + 2 / 7))
