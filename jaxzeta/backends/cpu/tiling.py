"""Running a function over many rows in batches that stay in the cache."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxzeta.backends.interface import RowFunction
from jaxzeta.backends.strategies import get_length, is_sharded

_TILE_ROWS = 64
_MIN_BATCHED_ROWS = 1024
_BATCH_ENTRY_COUNT = 2**21


def map_rows(function: RowFunction, *arrays: Array) -> Array:
    """Implement `Backend.map_rows`."""
    batch_shape = jnp.broadcast_shapes(*(x.shape[:-1] for x in arrays))
    row_count = math.prod(batch_shape)
    if (
        row_count < _MIN_BATCHED_ROWS
        or any(math.prod(x.shape[:-1]) not in (1, row_count) for x in arrays)
        or any(map(is_sharded, arrays))
    ):
        return function(*arrays)
    return _map_batches(function, row_count, *arrays).reshape(batch_shape)


def _map_batches(function: RowFunction, row_count: int, *arrays: Array) -> Array:
    """Apply `function` to batches `[tiles, _TILE_ROWS, entries]`. The last two batches overlap.

    XLA divides the first axis among its threads. If there is a remainder, it checks every index
    along that axis, and without another axis to vectorise, the loop is seven times slower.
    """
    max_batch_rows = min(_BATCH_ENTRY_COUNT // max(get_length(arrays, -1), 32), row_count)
    batch_count = -(-row_count // (max(1, max_batch_rows // _TILE_ROWS) * _TILE_ROWS))
    batch_count = max(batch_count, 2)  # XLA would inline a single step, and fuse its write.
    tile_count = -(-row_count // (batch_count * _TILE_ROWS))
    batch_rows = tile_count * _TILE_ROWS

    def read_batch(x: Array, start: Array) -> Array:
        if math.prod(x.shape[:-1]) == 1:
            return x.reshape(1, 1, -1) if x.ndim else x
        batch = lax.dynamic_slice_in_dim(x.reshape(row_count, -1), start, batch_rows)
        return batch.reshape(tile_count, _TILE_ROWS, -1)

    def write_batch(output: Array, start: Array, values: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(output, values.ravel(), start, 0)

    # A batch is written in the next step: XLA would fuse the write, and then not vectorise.
    def run_step(index: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start = jnp.minimum(index * batch_rows, row_count - batch_rows).astype(jnp.uint32)
        return write_batch(*carry), start, function(*(read_batch(x, start) for x in arrays))

    carry = jnp.zeros(row_count, float), jnp.uint32(0), jnp.zeros((tile_count, _TILE_ROWS), float)
    return write_batch(*lax.fori_loop(0, batch_count, run_step, carry))
