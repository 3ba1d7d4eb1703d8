"""Control over what is read from and written to memory on a GPU."""

import numpy as np
from jax import Array, lax


def materialize_array(x: Array) -> Array:
    """Implement `Backend.materialize_array`."""
    return lax.optimization_barrier(x)


def gather_elements(array: Array, *index: Array) -> Array:
    """Return `array[index]`. An index out of range is clipped."""
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def scatter_elements(array: Array, values: Array, *index: Array) -> Array:
    """Return `array` with `values` at `index`. An index out of range is dropped."""
    return array.at[index].set(values, mode="drop", wrap_negative_indices=False)


def prepare_host_array(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Implement `Backend.prepare_host_array`. The transfer copies it in any case."""
    return array.astype(dtype, copy=False)


def choose_batch_start(array: np.ndarray, starts: range) -> int:
    """Implement `Backend.choose_batch_start`. Every row is copied, whatever its address."""
    return starts[0]
