"""Control over what is written to memory on a CPU, and how."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxzeta.backends.strategies import is_sharded

_ALIGNMENT_BYTES = 64


def materialize_array(x: Array) -> Array:
    """Return `x` divided by a 1 that XLA cannot fold: it never duplicates a division.

    In JAX 0.10, a CPU's compiler removes `lax.optimization_barrier` before it fuses.
    """
    return x / jnp.where(jnp.isnan(x), x, 1)


def materialize_indices(indices: Array) -> Array:
    """Do `materialize_array` for int32. A value outside −1 to 2 × 10⁹ becomes arbitrary."""
    if is_sharded(indices):
        return indices
    floats = materialize_array(lax.bitcast_convert_type(indices + 2**24, jnp.float32))
    # A second, opaque use keeps XLA from fusing the division into a single consumer.
    offset = jnp.where(floats[(slice(1),) * floats.ndim] > jnp.inf, 0, np.int32(2**24))
    return lax.bitcast_convert_type(floats, jnp.int32) - offset


def prepare_host_array(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return an aligned array, which JAX reads in place.

    JAX would copy an unaligned one several times more slowly than NumPy, which uses huge pages.
    """
    is_aligned = array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT_BYTES == 0
    if is_aligned and array.dtype == dtype:
        return array
    buffer = np.empty(array.size * dtype.itemsize + _ALIGNMENT_BYTES, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT_BYTES
    aligned = buffer[start : start - _ALIGNMENT_BYTES].view(dtype).reshape(array.shape)
    np.copyto(aligned, array, casting="unsafe")
    return aligned


def choose_batch_start(array: np.ndarray, starts: range) -> int:
    """Return an aligned row if there is one, from which `prepare_host_array` copies nothing."""
    address, stride = array.ctypes.data, array.strides[0]
    aligned = (
        x for x in starts[:_ALIGNMENT_BYTES] if (address + x * stride) % _ALIGNMENT_BYTES == 0
    )
    return next(aligned, starts[0])
