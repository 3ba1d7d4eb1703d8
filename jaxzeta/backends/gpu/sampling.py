"""Batch sizes and retries for sampling on a GPU, where each loop test waits for the host."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxzeta.backends.gpu.memory import materialize_array
from jaxzeta.backends.interface import AttemptFunction
from jaxzeta.backends.rejection import retry_rejected

BATCH_ENTRY_COUNT = 2**27
_TREE_STEP_ENTRY_COUNT = 2**23
_DENSE_ATTEMPTS = 2
_ROUNDS_PER_CHECK = 8


def choose_batch_size(row_count: int, row_size: int) -> int:
    """Return the size of the fewest equal batches."""
    batch_count = -(-row_count // max(1, BATCH_ENTRY_COUNT // row_size))
    return -(-row_count // batch_count)


def choose_outcome_axis(outcome_count: int) -> int:
    """Return 1, which saves a transpose."""
    return 1


def choose_tree_width(row_count: int, outcome_count: int) -> int:
    """Implement `Backend.choose_tree_width`."""
    return _TREE_STEP_ENTRY_COUNT // row_count


def sample_with_rejection(attempt: AttemptFunction, *arguments: Any) -> Array:
    """Make several attempts for every entry, and then retry the rest several rounds at a time."""

    def fill_rejected(index: Array, values: Array) -> Array:
        return jnp.where(jnp.isnan(values), attempt(index, *arguments), values)

    # A loop with a fixed trip count needs no host, and compiles `attempt` only once.
    unfilled = jnp.full_like(attempt(0, *arguments), jnp.nan)
    values = lax.fori_loop(0, _DENSE_ATTEMPTS, fill_rejected, unfilled)
    return retry_rejected(
        attempt,
        arguments,
        values,
        first_attempt=_DENSE_ATTEMPTS,
        rounds_per_check=_ROUNDS_PER_CHECK,
        materialize=materialize_array,
    )
