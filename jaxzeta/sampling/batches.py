"""Sampling many rows in batches."""

from typing import Any, Protocol

import jax.numpy as jnp
from jax import Array, lax

from jaxzeta.backends import get_backend
from jaxzeta.sampling.streams import Stream


class BatchSampler(Protocol):
    """Maps streams `[rows]` and parameters `[rows or 1, ...]` to samples `[rows, ...]`."""

    def __call__(self, stream: Stream, /, *parameters: Any, **kwargs: Any) -> Array:
        """Return one sample for each stream."""


def map_batches(
    sample: BatchSampler, stream: Stream, row_count: int, row_size: int, *parameters: Array
) -> Array:
    """Return `sample(streams, *parameters)` for `row_count` rows of `row_size` entries each.

    The first axis of a parameter has one entry for each row, or one that all the rows share.
    """
    if row_count == 0:
        placeholders = [jnp.ones((1, *x.shape[1:]), x.dtype) for x in parameters]
        return map_batches(sample, stream, 1, row_size, *placeholders)[:0]
    batch_size = get_backend().choose_batch_size(row_count, row_size)
    batch_count = -(-row_count // batch_size)

    def sample_batch(start: Array) -> Array:
        row = start + jnp.arange(batch_size, dtype=jnp.uint32)
        batch = [x if len(x) in (1, batch_size) else x.at[row].get(mode="clip") for x in parameters]
        return sample(stream._replace(row=row), *batch)

    samples = lax.map(sample_batch, jnp.arange(batch_count, dtype=jnp.uint32) * batch_size)
    return samples.reshape(batch_count * batch_size, *samples.shape[2:])[:row_count]
