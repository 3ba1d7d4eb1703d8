"""The parameters of the samplers: what is refused, and what makes a row invalid."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxzeta.numerics.dtypes import AnyArray, is_integer
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

SUM_TOLERANCE = 2e-3
"""Probabilities may miss a sum of 1 by this much, as (0.333, 0.333, 0.333) does."""


def is_valid_probs(probs: AnyArray) -> AnyArray | np.bool_:
    """Return which rows are probability vectors."""
    return (probs >= 0).all(-1) & (abs(probs.sum(-1) - 1) <= SUM_TOLERANCE)


def is_valid_concentration(concentration: AnyArray) -> AnyArray | np.bool_:
    """Return which rows are the parameter of a Dirichlet distribution."""
    in_range = (concentration >= 0) & (concentration <= limits.MAX_CONCENTRATION)
    return in_range.all(-1) & (concentration > 0).any(-1)


def validate_probs(value: ArrayInput) -> AnyArray:
    """Return probabilities `[..., K]`. The values of a single host vector are checked too."""
    probs = _convert_parameter("probs", _widen_probs(_validate_outcome_axis("probs", value)))
    if _is_host_vector(probs) and not is_valid_probs(probs):
        cause = f"they sum to {probs.sum():g}" if probs.min() >= 0 else f"one is {probs.min():g}"
        raise ArgumentError("probs", f"must be at least 0 and sum to 1, but {cause}")
    return probs


def validate_concentration(value: ArrayInput) -> AnyArray:
    """Return concentrations `[..., K]`. The values of a single host vector are checked too."""
    array = _convert_parameter("concentration", _validate_outcome_axis("concentration", value))
    if _is_host_vector(array) and not is_valid_concentration(array):
        raise ArgumentError(
            "concentration",
            f"must be from 0 to {limits.MAX_CONCENTRATION:g} and not all 0, "
            f"but runs from {array.min():g} to {array.max():g}",
        )
    return array


def _validate_outcome_axis(name: str, value: ArrayInput) -> AnyArray:
    array = arguments.validate_array(name, value)
    if array.ndim == 0:
        raise ArgumentError(name, "must have one entry for each outcome, but is a single number")
    if not 1 <= array.shape[-1] <= limits.MAX_SAMPLED_OUTCOMES:
        raise ArgumentError(
            name,
            f"must have 1 to {limits.MAX_SAMPLED_OUTCOMES:,} outcomes, not {array.shape[-1]:,}",
        )
    return array


def _widen_probs(probs: AnyArray) -> AnyArray:
    """Convert 16-bit floats to float32, and normalise rows that sum to 1 within rounding."""
    if is_integer(probs) or probs.dtype.itemsize >= 4:
        return probs
    tolerance = SUM_TOLERANCE + 2 * float(jnp.finfo(probs.dtype).eps)
    wide = probs.astype(np.float32)
    total = wide.sum(-1, keepdims=True)
    return wide / wide.__array_namespace__().where(abs(total - 1) <= tolerance, total, 1)


def _convert_parameter(name: str, array: AnyArray) -> AnyArray:
    """A single host vector becomes a float64 copy, which the exact expectation needs."""
    return (
        array.astype(np.float64)
        if _is_host_vector(array)
        else arguments.validate_reals(name, array)
    )


def _is_host_vector(array: AnyArray) -> bool:
    return isinstance(array, np.ndarray) and array.ndim == 1


def validate_sample_size(value: ArrayInput) -> AnyArray:
    """Return sample sizes n. One on the host that is too large raises, and never overflows."""
    if arguments.is_python_number(value):
        return np.asarray(arguments.validate_integer("n", value, 0, limits.MAX_COUNT), np.int32)
    n = arguments.validate_array("n", value)
    if isinstance(n, jax.Array):
        return n
    if np.any(n.astype(np.float64) > limits.MAX_COUNT):
        raise ArgumentError("n", f"must be at most {limits.MAX_COUNT:,}, not {n.max()}")
    return np.where((n >= 0) & (n == np.floor(n)), n.astype(np.float64), -1).astype(np.int32)


def sanitize_sample_size(n: AnyArray) -> Array:
    """Return `n` as an int32 that is negative where `n` is not a valid sample size."""
    narrowed = jnp.asarray(n).astype(jnp.int32)
    if is_integer(n):
        return jnp.where(narrowed.astype(n.dtype) == n, narrowed, -1)
    return jnp.where((n == jnp.floor(n)) & (n < 2.0**31), narrowed, -1)
