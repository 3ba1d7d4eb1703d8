"""Grouping for a CPU: native loops over the batch, which need no sort."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from jaxzeta.backends.cpu.hash_tables import claim_columns, claim_rows, find_rows
from jaxzeta.backends.cpu.scalar_loops import (
    add_element,
    load_element,
    run_batch,
    run_loop,
    store_element,
)
from jaxzeta.backends.cpu.window_histograms import reduce_windows
from jaxzeta.backends.grouping import (
    MAX_VISITS,
    RowUpdate,
    State,
    TableArrays,
    Windows,
    update_rows_in_chunks,
)
from jaxzeta.backends.grouping import add_dependency as order_after

__all__ = [
    "append_samples",
    "claim_columns",
    "claim_rows",
    "find_rows",
    "order_after",
    "reduce_windows",
    "update_rows",
]

_COPIED_SLOT_COUNT = 16
"""The slots that one iteration copies. More would exceed the size of a native loop."""
_ROWS_PER_CHUNK = 32


def append_samples(table: TableArrays, row: Array, column: Array) -> tuple[TableArrays, Windows]:
    """Count the samples in one loop, and write and copy the rings in a second."""
    row_count = len(table[0])

    def run_loops(table: TableArrays, base: Array, batch: PyTree) -> tuple[TableArrays, PyTree]:
        row, column = batch
        row = jnp.where(row < row_count, base + row, len(table[0]))
        counters, (n, distinct, running) = _increment_counters(table[:3], row, column)
        rings, windows = _write_rings(table[3:], row, n, column, running)
        return (*counters, *rings), (n, distinct, *windows)

    table, (n, distinct, outcome, running) = run_batch(run_loops, tuple(table), (row, column))
    return table, Windows(n, distinct, outcome.T, running.T)


def _increment_counters(counters: PyTree, row: Array, column: Array) -> tuple[PyTree, PyTree]:
    """Return the counters, and each sample's visits, distinct and count (0 if not counted)."""
    has_row = row < len(counters[1])

    def count_sample(index: Array, carry: PyTree) -> PyTree:
        (counts, visits, distinct), outputs = carry
        i, j, is_active = (load_element(x, index) for x in (row, column, has_row))
        visits, n = add_element(visits, is_active, i)
        is_counted = is_active & (n > 0)  # Beyond MAX_VISITS, n wraps to a negative number.
        counts, count = add_element(counts, is_counted, i, j)
        distinct, d = add_element(distinct, is_counted & (count == 1), i)
        return (counts, visits, distinct), tuple(
            store_element(*pair, index) for pair in zip(outputs, (n, d, count), strict=True)
        )

    outputs = (jnp.zeros_like(row),) * 3
    (counts, visits, distinct), (n, d, count) = run_loop(
        len(row), count_sample, (counters, outputs)
    )
    has_wrapped = has_row & (n < 0)

    def saturate_row(index: Array, visits: Array) -> Array:
        where = load_element(has_wrapped, index)
        return store_element(visits, jnp.int32(MAX_VISITS), load_element(row, index), where=where)

    visits = run_loop(jnp.where(has_wrapped.any(), np.int32(len(row)), 0), saturate_row, visits)
    count = jnp.where(has_row & (n > 0), count, 0)
    n = jnp.where(has_wrapped, MAX_VISITS, jnp.where(has_row, n, 0))
    return (counts, visits, distinct), (n, d, count)


def _write_rings(
    rings: PyTree, row: Array, n: Array, column: Array, running: Array
) -> tuple[PyTree, PyTree]:
    """Write each counted sample to its slot. Return the rings, and their copies `[batch, k]`."""
    k = rings[0].shape[1]
    slot, width = lax.rem(n - 1, np.int32(k)), min(k, _COPIED_SLOT_COUNT)

    def write_sample(index: Array, carry: PyTree) -> PyTree:
        rings, windows = carry
        i, j, outcome, count = (load_element(x, index) for x in (row, slot, column, running))
        rings = tuple(
            store_element(ring, value, i, j, where=count > 0)
            for ring, value in zip(rings, (outcome, count), strict=True)
        )

        def copy_slots(chunk: Array, windows: PyTree) -> PyTree:
            start = chunk * width
            return tuple(
                lax.dynamic_update_slice(
                    window,
                    lax.dynamic_slice(ring, (i, start), (1, width), allow_negative_indices=False),
                    (index, start),
                    allow_negative_indices=False,
                )
                for window, ring in zip(windows, rings, strict=True)
            )

        if width == k:
            return rings, copy_slots(jnp.int32(0), windows)
        filled_count = jnp.minimum(load_element(n, index), k)
        return rings, run_loop(
            lax.div(filled_count + width - 1, np.int32(width)), copy_slots, windows
        )

    return run_loop(
        len(row), write_sample, (rings, (jnp.zeros_like(row, shape=(len(row), k)),) * 2)
    )


def update_rows(
    function: RowUpdate[State], state: State, row: Array, row_count: int, row_size: int
) -> State:
    """Apply `function` to the valid rows only."""
    return update_rows_in_chunks(function, state, row, row_count, _ROWS_PER_CHUNK)
