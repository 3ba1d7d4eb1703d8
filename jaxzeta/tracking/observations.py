"""Validation of the hashed tracker's observations, so that different ones stay different."""

import collections

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from jaxzeta.numerics.dtypes import AnyArray, is_integer
from jaxzeta.tracking.layout import Shape
from jaxzeta.validation import arguments
from jaxzeta.validation.errors import ArgumentError

_MAX_ROUNDING_ERROR = 1e-3
_FLOAT64_NOISE_BITS = 8
"""Low mantissa bits in which, for example, 0.1 + 0.2 and 0.3 differ."""


def validate_observations(name: str, tree: PyTree, batch_shape: Shape) -> PyTree:
    """Return a pytree of arrays `[*batch, ...]`. A list of Python numbers is one array."""

    def is_number_list(node: object) -> bool:
        """Visit a node of `tree`, and refuse it if its meaning is ambiguous."""
        if isinstance(node, collections.OrderedDict) and list(node) != sorted(node):
            raise ArgumentError(
                name,
                f"holds an OrderedDict with unsorted keys {list(node)}, whose values would be "
                "matched by position: convert it with dict()",
            )
        if not isinstance(node, list):
            return False
        if all(map(np.isscalar, jax.tree.leaves(node))):
            return True
        if batch_shape[:1] == (len(node),):
            raise ArgumentError(
                name,
                f"holds a list of {len(node)} arrays, and the batch has shape {batch_shape}: "
                "stack them if each is one observation, or use a tuple if each is one component",
            )
        return False

    def validate_leaf(leaf: PyTree) -> AnyArray:
        array = leaf if isinstance(leaf, Array) else np.asarray(leaf)
        if array.dtype != bool:
            array = arguments.validate_array(name, array)
        if array.shape[: len(batch_shape)] != batch_shape:
            raise ArgumentError(
                name,
                f"has shape {array.shape}, which must begin with action's shape, {batch_shape}",
            )
        if isinstance(array, np.ndarray) and array.size:
            _check_narrowing(name, array, batch_shape)
        return array

    return jax.tree.map(validate_leaf, tree, is_leaf=is_number_list)


def _check_narrowing(name: str, array: np.ndarray, batch_shape: Shape) -> None:
    """Refuse a 64-bit array whose values JAX would merge when it converts them to 32 bits."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    is_changed = (narrow != array) & (array == array)
    if not is_changed.any():
        return
    if is_integer(array):
        raise ArgumentError(name, "holds integers beyond 32 bits: split them, or enable x64")
    is_coarse = np.abs(narrow[is_changed] - array[is_changed]).max() > _MAX_ROUNDING_ERROR
    bits = array.view(np.int64) + 2 ** (_FLOAT64_NOISE_BITS - 1) >> _FLOAT64_NOISE_BITS
    if is_coarse or _count_distinct(narrow, batch_shape) < _count_distinct(bits, batch_shape):
        raise ArgumentError(
            name,
            "holds float64 values that float32 cannot tell apart: "
            "subtract an offset or bin them, or enable x64",
        )


def _count_distinct(array: np.ndarray, batch_shape: Shape) -> int:
    return len({item.tobytes() for item in array.reshape(-1, *array.shape[len(batch_shape) :])})
