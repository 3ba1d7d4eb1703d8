"""Batch sizes and retries for sampling on a CPU, where arithmetic is the main cost."""

import os
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxzeta.backends.cpu.memory import materialize_array
from jaxzeta.backends.cpu.reductions import VECTOR_LENGTH
from jaxzeta.backends.interface import AttemptFunction
from jaxzeta.backends.rejection import retry_rejected

BATCH_ENTRY_COUNT = 640_000
_MIN_TREE_STEP_ENTRY_COUNT = 256


def choose_batch_size(row_count: int, row_size: int) -> int:
    """Return a multiple of the thread count, which XLA needs to vectorise.

    If possible it divides `row_count`, which saves copying the result to trim it.
    """
    min_batches = -(-row_count // max(1, BATCH_ENTRY_COUNT // row_size))
    threads = os.cpu_count() or 1
    if row_count // min_batches < 16 * threads:
        return -(-row_count // min_batches)
    divisors = (x for x in range(min_batches, 2 * min_batches) if row_count % (x * threads) == 0)
    return -(-row_count // (next(divisors, min_batches) * threads)) * threads


def choose_outcome_axis(outcome_count: int) -> int:
    """Return 1 if the outcomes fill the vectors along the last axis, which saves a transpose."""
    is_float64 = jnp.result_type(float) == jnp.float64
    vector_length, max_transposed_count = (
        (VECTOR_LENGTH // 2, 32) if is_float64 else (VECTOR_LENGTH, 128)
    )
    return int(outcome_count % vector_length == 0 or outcome_count > max_transposed_count)


def choose_tree_width(row_count: int, outcome_count: int) -> int:
    """Return a width that fits the cache, and wastes little on the first steps' repeated nodes."""
    width = max(_MIN_TREE_STEP_ENTRY_COUNT // row_count, outcome_count // 16)
    return min(width, BATCH_ENTRY_COUNT // (32 * row_count))


def sample_with_rejection(attempt: AttemptFunction, *arguments: Any) -> Array:
    """Make one attempt for every entry, and then retry until none is rejected."""
    values = materialize_array(attempt(0, *arguments))
    return retry_rejected(
        attempt,
        arguments,
        values,
        first_attempt=1,
        rounds_per_check=1,
        materialize=materialize_array,
    )
