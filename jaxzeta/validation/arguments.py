"""Validation and conversion of the arguments of public functions.

Wrong shapes and dtypes and invalid Python scalars raise here. Invalid values inside an array
pass, and the kernels make their rows NaN. Host data stays on the host.
"""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxzeta.backends import convert_array
from jaxzeta.numerics.dtypes import AnyArray, is_integer
from jaxzeta.validation import limits
from jaxzeta.validation.errors import ArgumentError

ArrayInput: TypeAlias = ArrayLike | Sequence["ArrayInput"]
"""A JAX or NumPy array, a number, or nested sequences of those."""


def validate_array(name: str, value: ArrayInput, *, min_ndim: int = 0) -> AnyArray:
    """Return `value` as an array of real numbers with at least `min_ndim` axes."""
    if not isinstance(value, AnyArray):
        on_device = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value))
        try:
            value = jnp.asarray(value) if on_device else np.asarray(value)
        except ValueError as error:
            raise ArgumentError(name, "must have rows of one length") from error
    if not (is_integer(value) or jnp.issubdtype(value.dtype, jnp.floating)):
        raise TypeError(f"{name} must hold real numbers of at most 64 bits, not {value.dtype}")
    if value.ndim < min_ndim:
        raise ArgumentError(name, "must have a last axis, but is a single number")
    if min_ndim and value.shape[-1] == 0:
        raise ArgumentError(name, f"must not be empty along its last axis: shape {value.shape}")
    if isinstance(value, np.ndarray) and (value.itemsize > 8 or not value.dtype.isnative):
        return value.astype(np.float64 if value.itemsize > 8 else value.dtype.newbyteorder("="))
    return value


def _is_narrowed_by_jax(array: AnyArray) -> bool:
    return array.dtype.itemsize > 4 and jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype


def validate_reals(name: str, value: ArrayInput) -> AnyArray:
    """Return an array of values that may be rounded to JAX's floats, but must not overflow."""
    array = validate_array(name, value)
    return convert_array(array, np.float32 if _is_narrowed_by_jax(array) else array.dtype)


def validate_counts(value: ArrayInput) -> AnyArray:
    """Return counts `[..., K]`. With x64 off, JAX would convert an int64 of 2³² + 5 to 5."""
    counts = validate_array("counts", value, min_ndim=1)
    if not _is_narrowed_by_jax(counts):
        return convert_array(counts, counts.dtype)
    with np.errstate(invalid="ignore"):
        narrowed = convert_array(counts, np.int32)
    # The first test is twice as fast as the second, and decides the usual case.
    is_in_range = is_integer(counts) and 0 <= np.bitwise_or.reduce(counts, None) <= limits.MAX_COUNT
    is_exact = is_in_range or np.array_equal(narrowed, counts)
    return narrowed if is_exact else convert_array(counts, np.float32)


def compute_rounding_error(original: AnyArray, converted: AnyArray) -> np.ndarray | float:
    """Return original − converted for the result of `validate_counts`, or 0 if that is exact."""
    if is_integer(converted) or not _is_narrowed_by_jax(original):
        return 0.0
    with np.errstate(invalid="ignore"):
        return np.subtract(original, converted, dtype=np.float64)


def validate_indices(name: str, value: ArrayInput, *, min_ndim: int = 0) -> AnyArray:
    """Return int32 indices. A value that int32 cannot hold stays out of range."""
    indices = validate_array(name, value, min_ndim=min_ndim)
    if not is_integer(indices) and indices.size:
        raise TypeError(f"{name} must hold integers, not {indices.dtype}")
    if indices.dtype.itemsize == 8:  # A uint32 that is too large becomes negative by itself.
        indices = indices.clip(-1 if indices.dtype.kind == "i" else 0, limits.MAX_COUNT)
    return convert_array(indices, np.int32)


def is_python_number(value: object) -> TypeGuard[float]:
    """Return whether `value` is a Python or NumPy scalar, which can be checked immediately."""
    return isinstance(value, numbers.Real)


def validate_integer(name: str, value: Any, low: int, high: int) -> int:
    """Return a Python int from `low` to `high`. It may be given as a float, such as 1e6."""
    if isinstance(value, AnyArray) and value.ndim == 0 and not isinstance(value, jax.core.Tracer):
        value = value.item()
    if isinstance(value, bool) or not is_python_number(value):
        advice = " (under jit, make it static)" if isinstance(value, jax.core.Tracer) else ""
        raise TypeError(f"{name} must be a whole number{advice}, not {type(value).__name__}")
    if not low <= value <= high or value != math.floor(value):
        raise ArgumentError(name, f"must be a whole number from {low:,} to {high:,}, not {value}")
    return int(value)


def validate_prior(value: ArrayInput, outcome_count: int) -> AnyArray | float:
    """Return a prior that is a scalar or broadcasts against `[..., outcome_count]`."""
    if is_python_number(value):
        if not 0 <= value <= limits.MAX_PRIOR:
            raise ArgumentError("prior", f"must be from 0 to {limits.MAX_PRIOR:g}, not {value}")
        return float(value)
    prior = validate_reals("prior", value)
    if prior.ndim and prior.shape[-1] not in (1, outcome_count):
        raise ArgumentError(
            "prior",
            f"must be a scalar or have one entry for each of the {outcome_count} outcomes "
            f"on its last axis, but has shape {prior.shape}",
        )
    return prior


def validate_row_prior(
    value: ArrayInput, counts: AnyArray, **batch_shapes: tuple[int, ...]
) -> AnyArray | float:
    """Return the prior for `counts`, after checking both against other arguments' batch shapes."""
    prior = validate_prior(value, counts.shape[-1])
    prior_shape = () if isinstance(prior, float) else prior.shape[:-1]
    broadcast_batch_shapes(counts=counts.shape[:-1], **batch_shapes, prior=prior_shape)
    return prior


def validate_finite(name: str, value: ArrayInput) -> AnyArray | float:
    """Return a finite Python float, or an array of any values."""
    if not is_python_number(value):
        return validate_reals(name, value)
    if not math.isfinite(value):
        raise ArgumentError(name, f"must be finite, not {value}")
    return float(value)


def broadcast_batch_shapes(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the broadcast of the batch shapes, which are keyed by public argument name."""
    distinct_shapes = set(shapes.values()) - {()}
    if len(distinct_shapes) < 2:  # NumPy takes several microseconds.
        return max(distinct_shapes, default=())
    try:
        return np.broadcast_shapes(*distinct_shapes)
    except ValueError:
        listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"the leading shapes do not broadcast: {listed}") from None
