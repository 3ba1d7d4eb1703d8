"""Grouping for a GPU: the whole batch at once, in few kernels and with at most one loop.

An optimization barrier makes XLA store what was read from the table. Otherwise it repeats the
read in a later kernel, and has to copy the table before it writes to it.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from jaxzeta.backends.gpu import ranking
from jaxzeta.backends.gpu.hash_tables import claim_columns, claim_rows, find_rows
from jaxzeta.backends.gpu.memory import gather_elements, scatter_elements
from jaxzeta.backends.grouping import (
    MAX_VISITS,
    HistogramFunction,
    Histograms,
    RowUpdate,
    State,
    TableArrays,
    Windows,
    add_dependency,
    update_rows_in_chunks,
)

__all__ = [
    "append_samples",
    "claim_columns",
    "claim_rows",
    "find_rows",
    "order_after",
    "reduce_windows",
    "update_rows",
]

_MAX_WRITTEN_ENTRIES = 2**24
"""Writes that are mostly dropped cost less than a loop, up to this many."""


def append_samples(table: TableArrays, row: Array, column: Array) -> tuple[TableArrays, Windows]:
    """Count the samples from their ranks in their rows and cells."""
    counts, visits, distinct, outcome_ring, running_ring = table
    (row_count, column_count), k = counts.shape, outcome_ring.shape[1]
    row_rank, cell_rank, position, order = ranking.rank_samples(row, row * column_count + column)

    old_visits = jnp.where(row < row_count, gather_elements(visits, row), 0)
    room = jnp.where(row < row_count, MAX_VISITS - old_visits, 0)
    old_visits, n, running, counted_row = lax.optimization_barrier(
        (
            old_visits,
            old_visits + jnp.minimum(row_rank + 1, room),
            gather_elements(counts, row, column) + cell_rank + 1,
            jnp.where(row_rank < room, row, row_count),
        )
    )
    is_new = ((counted_row < row_count) & (running == 1)).astype(jnp.int32)
    new_distinct = gather_elements(distinct, row) + ranking.sum_preceding(row, is_new) + is_new
    new_distinct = lax.optimization_barrier(new_distinct)

    # A slot holds either a sample of this batch, of rank `slot_rank` in its row, or its old value.
    slot = jnp.arange(k, dtype=jnp.int32)[:, None]
    slot_rank = (n - old_visits - 1)[None] - (n[None] - 1 - slot) % k
    source = gather_elements(order, (position - row_rank)[None] + slot_rank)
    window_outcome, window_running = lax.optimization_barrier(
        tuple(
            jnp.where(
                slot_rank >= 0,
                gather_elements(values, source),
                gather_elements(ring, row[None], slot),
            )
            for values, ring in ((column, outcome_ring), (running, running_ring))
        )
    )

    is_last = (position == len(row) - 1) | (
        gather_elements(row, gather_elements(order, position + 1)) != row
    )
    final_row = jnp.where(is_last, row, row_count)
    new_table = (
        counts.at[counted_row, column].max(running, mode="drop"),
        scatter_elements(visits, n, final_row),
        scatter_elements(distinct, new_distinct, final_row),
        scatter_elements(outcome_ring, window_outcome.T, final_row),
        scatter_elements(running_ring, window_running.T, final_row),
    )
    return new_table, Windows(n, new_distinct, window_outcome, window_running)


def reduce_windows(function: HistogramFunction, windows: Windows, outcome_count: int) -> PyTree:
    """Compare every slot with every outcome or with every slot, whichever are fewer."""
    k = len(windows.outcome)
    is_filled = jnp.arange(k, dtype=jnp.int32)[:, None] < windows.visits[None]
    outcome = windows.outcome
    if outcome_count < k:
        outcome = lax.broadcasted_iota(jnp.int32, (outcome_count, len(windows.visits)), 0)
    matches = (windows.outcome[:, None] == outcome[None]) & is_filled[:, None]
    window_count, total_count = lax.reduce(  # As two reductions, `matches` would be stored.
        (matches.astype(jnp.int32), jnp.where(matches, windows.running[:, None], 0)),
        (np.int32(0), np.int32(0)),
        lambda x, y: (x[0] + y[0], lax.max(x[1], y[1])),
        (0,),
    )
    if outcome_count >= k:  # The newest slot of an outcome represents it.
        is_newest = is_filled & (windows.running == total_count)
        window_count, total_count = (
            jnp.where(is_newest, x, 0) for x in (window_count, total_count)
        )
    return function(Histograms(outcome, window_count, total_count))


def update_rows(
    function: RowUpdate[State], state: State, row: Array, row_count: int, row_size: int
) -> State:
    """Apply `function` to the whole batch, unless that is more work than a loop."""
    chunk_size = max(_MAX_WRITTEN_ENTRIES // row_size, 1)
    if len(row) <= chunk_size:
        return function(state, row)
    return update_rows_in_chunks(function, state, row, row_count, chunk_size)


def order_after(index: Array, *values: Array) -> tuple[Array, ...]:
    """Store `values`, and make `index` depend on them."""
    return add_dependency(index, *lax.optimization_barrier(values))
