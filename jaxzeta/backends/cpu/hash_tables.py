"""The hash tables of a tracker on a CPU, probed one key at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from jaxzeta.backends.cpu.reductions import sum_arrays
from jaxzeta.backends.cpu.scalar_loops import load_element, run_batch, run_loop, store_element
from jaxzeta.backends.grouping import (
    MAX_VISITS,
    UNAVAILABLE_COST,
    EvictFunction,
    Fingerprint,
    HashTable,
    Probes,
    ProbeScheme,
    update_rows_in_chunks,
)

_KEYS_PER_CHUNK = 16
_FILTER_ENTRIES_PER_ROW = 16
_FILTERED_ROWS_PER_KEY = 128
"""Screening one key costs as much as adding this many rows to a filter."""
_SCANNED_ROWS_PER_KEY = 8192
"""It also costs as much as reading this many visit counts in sequence."""
_IN_USE_BIT = np.int32(-(2**31))
"""Set in a row's visits during eviction, if the batch uses the row."""


class _Query(NamedTuple):
    """A batch of keys. `base` is the first row of each key's table, as in `run_batch`."""

    base: Array
    key: Fingerprint
    probes: Probes


def find_rows(
    scheme: ProbeScheme, keys: Fingerprint, key: Fingerprint, probes: Probes, mask: Array
) -> Array:
    """Probe for each key until it or an empty row is found."""

    def find_batch(keys: Fingerprint, base: Array, batch: PyTree) -> tuple[None, Array]:
        query, mask = _Query(base, *batch[:2]), batch[2]
        row, is_unfinished = _search_keys(scheme, keys, query, mask, scheme.near_probe_count)
        may_match, _ = _screen_keys(scheme, keys, None, query, is_unfinished)
        deep_row, _ = _search_keys(scheme, keys, query, may_match, scheme.probe_count)
        return None, jnp.minimum(row, deep_row)

    return run_batch(find_batch, keys, (key, probes, mask), is_read_only=True)[1]


def claim_rows(
    scheme: ProbeScheme,
    table: HashTable,
    key: Fingerprint,
    probes: Probes,
    mask: Array,
    evict: EvictFunction,
) -> tuple[HashTable, Array]:
    """Find the stored keys, insert the others in empty rows, and evict for those that remain."""

    def claim_batch(table: PyTree, base: Array, batch: PyTree) -> tuple[PyTree, PyTree]:
        (keys, visits), query, mask = table, _Query(base, *batch[:2]), batch[2]
        row, is_unfinished = _search_keys(scheme, keys, query, mask, scheme.near_probe_count)
        is_missing = mask & (row == scheme.capacity)
        may_succeed, has_free_row = _screen_keys(scheme, keys, visits, query, is_unfinished)
        may_succeed |= is_missing & ~is_unfinished
        keys, new_row = _insert_keys(scheme, keys, query, may_succeed)
        row = jnp.minimum(row, new_row)
        scan_length = jnp.where(
            may_succeed | has_free_row, scheme.probe_count, np.int32(scheme.candidate_count)
        )
        scan_length = jnp.where(mask & (row == scheme.capacity), scan_length, 0)
        return _evict_rows(scheme, keys, visits, query, row, scan_length)

    (keys, visits), (row, evicted_visits) = run_batch(claim_batch, table[:2], (key, probes, mask))
    return evict(HashTable(keys, visits, table.payload), row, evicted_visits), row


def _count_iterations(mask: Array) -> Array:
    """Return the size of the batch, or 0 if `mask` is all false."""
    return jnp.where(mask.any(), np.int32(len(mask)), 0)


def _probe_key(
    scheme: ProbeScheme, keys: Fingerprint, query: _Query, index: Array, length: Array
) -> tuple[Array, Array]:
    """Return the first row that is empty or holds a key, and whether it is within `length`."""
    base, (first_word, second_word), probes = jax.tree.map(lambda x: load_element(x, index), query)
    stride = load_element(jnp.asarray(scheme.offsets[:, 1 % scheme.probe_count]), probes.pattern)

    def is_searching(state: tuple[Array, Array]) -> Array:
        remaining, row = state
        first, second = (load_element(x, base + row) for x in keys)
        return (remaining > 0) & (first != 0) & ((first != first_word) | (second != second_word))

    remaining, row = lax.while_loop(
        is_searching,
        lambda state: (state[0] - 1, scheme.add_offset(state[1], stride)),
        (length, probes.first),
    )
    return row, remaining > 0


def _search_keys(
    scheme: ProbeScheme, keys: Fingerprint, query: _Query, mask: Array, probe_count: int
) -> tuple[Array, Array]:
    """Return the row of each key within `probe_count` probes, and where those were too few."""

    def search_key(index: Array, rows: Array) -> Array:
        is_active = load_element(mask, index)
        length = jnp.where(is_active, np.int32(probe_count), 0)
        row, is_finished = _probe_key(scheme, keys, query, index, length)
        is_stored = load_element(keys[0], load_element(query.base, index) + row) != 0
        row = jnp.where(is_finished & is_stored, row, scheme.capacity)
        return store_element(rows, jnp.where(is_active & ~is_finished, -1, row), index)

    rows = run_loop(_count_iterations(mask), search_key, jnp.full_like(query.base, scheme.capacity))
    return jnp.where(rows < 0, scheme.capacity, rows), rows < 0


def _screen_keys(
    scheme: ProbeScheme, keys: Fingerprint, visits: Array | None, query: _Query, mask: Array
) -> tuple[Array, Array]:
    """Return where a full search may succeed, and where some probe has 0 `visits`.

    This screens the keys whose near probes were not enough, with all of their probes at once.
    A search may succeed if a probe has the key's first word or, given `visits`, is empty.
    """
    masked_count, has_free_row = mask.sum(dtype=jnp.int32), jnp.asarray(False)
    if visits is not None:
        is_worth_scanning = masked_count > len(visits) // _SCANNED_ROWS_PER_KEY
        has_free_row = lax.cond(is_worth_scanning, lambda: visits.min() == 0, mask.any)

    def filter_keys() -> Array:
        """Drop most of the absent keys, at a cost that follows the size of the table."""
        size = np.uint32(1 << (_FILTER_ENTRIES_PER_ROW * len(keys[0]) - 1).bit_length())
        is_present = jnp.zeros(size, bool).at[keys[0] % size].set(True, mode="promise_in_bounds")
        return mask & (is_present[query.key[0] % size] | has_free_row)

    def screen_chunk(results: PyTree, index: Array) -> PyTree:
        base, key, probes = jax.tree.map(lambda x: x.at[index].get(mode="clip"), query)
        row = base[:, None] + scheme.compute_probed_rows(probes.first, probes.pattern)
        word = keys[0].at[row].get(mode="clip", wrap_negative_indices=False)
        may_succeed, is_free = word == key[0][:, None], jnp.zeros_like(row, bool)
        if visits is not None:
            may_succeed |= word == 0
            row = jnp.where(has_free_row, row, 0)  # If no row is free, avoid the cache misses.
            is_free = visits.at[row].get(mode="clip", wrap_negative_indices=False) == 0
        return tuple(
            x.at[index].set(y, mode="drop")
            for x, y in zip(results, sum_arrays(may_succeed, is_free), strict=True)
        )

    min_filtered_count = len(keys[0]) // _FILTERED_ROWS_PER_KEY
    screened = mask
    if min_filtered_count < len(mask):
        screened = lax.cond(masked_count > min_filtered_count, filter_keys, lambda: mask)
    index = jnp.where(screened, jnp.arange(len(mask), dtype=jnp.int32), len(mask))
    results = (jnp.zeros_like(mask),) * 2
    return update_rows_in_chunks(screen_chunk, results, index, len(mask), _KEYS_PER_CHUNK)


def _store_key(keys: Fingerprint, query: _Query, index: Array, row: Array, where: Array) -> PyTree:
    row += load_element(query.base, index)
    return tuple(
        store_element(words, load_element(key_words, index), row, where=where)
        for words, key_words in zip(keys, query.key, strict=True)
    )


def _insert_keys(
    scheme: ProbeScheme, keys: Fingerprint, query: _Query, mask: Array
) -> tuple[Fingerprint, Array]:
    """Find each key, or store it in its first empty row. Return the keys and the rows."""

    def insert_key(index: Array, carry: PyTree) -> PyTree:
        keys, rows = carry
        length = jnp.where(load_element(mask, index), np.int32(scheme.probe_count), 0)
        row, is_finished = _probe_key(scheme, keys, query, index, length)
        rows = store_element(rows, jnp.where(is_finished, row, scheme.capacity), index)
        return _store_key(keys, query, index, row, is_finished), rows

    rows = jnp.full_like(query.base, scheme.capacity)
    return run_loop(_count_iterations(mask), insert_key, (keys, rows))


def _evict_rows(
    scheme: ProbeScheme,
    keys: Fingerprint,
    visits: Array,
    query: _Query,
    row: Array,
    scan_length: Array,
) -> tuple[PyTree, PyTree]:
    """Give each key the cheapest row of its scan, which goes on until one is available.

    A key whose `scan_length` is 0 keeps its `row`. Returns the table's arrays, and each key's row
    and evicted visits.
    """
    iteration_count = _count_iterations(scan_length > 0)

    def mark_rows(visits: Array, row: Array, bit: np.int32) -> Array:
        row = jnp.where(row < scheme.capacity, query.base + row, -1)

        def mark_row(index: Array, visits: Array) -> Array:
            i = load_element(row, index)
            n = load_element(visits, i)
            return store_element(visits, jnp.where(i < 0, n, n & MAX_VISITS | bit), i)

        return run_loop(iteration_count, mark_row, visits)

    def evict_row(index: Array, carry: PyTree) -> PyTree:
        keys, visits, rows, evicted_visits = carry
        base, key, (first, pattern, start) = jax.tree.map(lambda x: load_element(x, index), query)
        length = load_element(scan_length, index)

        def is_scanning(state: tuple[Array, ...]) -> Array:
            step, cost, *_ = state
            limit = jnp.where((length > 0) & (cost == UNAVAILABLE_COST), scheme.probe_count, length)
            return (step < limit) & (cost > 0)

        def examine_row(state: PyTree) -> PyTree:
            step, *best = state
            offset = load_element(
                jnp.asarray(scheme.offsets), pattern, scheme.rotate_probe(start, step)
            )
            row = scheme.add_offset(first, offset)
            n, *words = (load_element(x, base + row) for x in (visits, *keys))
            cost = jnp.where(n < 0, UNAVAILABLE_COST, scheme.compute_eviction_cost(n, step))
            cost = jnp.where((words[0] == key[0]) & (words[1] == key[1]), 0, cost)
            candidate = cost, row, jnp.maximum(n, 0)
            return step + 1, *(
                jnp.where(cost < best[0], *x) for x in zip(candidate, best, strict=True)
            )

        zero, cost = jnp.zeros_like(base), jnp.full_like(key[0], UNAVAILABLE_COST)
        _, cost, row, n = lax.while_loop(
            is_scanning, examine_row, (zero, cost, zero + scheme.capacity, zero)
        )
        is_claimed = cost < UNAVAILABLE_COST
        marked = load_element(visits, base + row) | jnp.where(is_claimed, _IN_USE_BIT, 0)
        return (
            _store_key(keys, query, index, row, is_claimed),
            store_element(visits, marked, base + row),
            store_element(rows, row, index),
            store_element(evicted_visits, n, index),
        )

    initial = keys, mark_rows(visits, row, _IN_USE_BIT), row, jnp.zeros_like(row)
    keys, visits, new_row, evicted_visits = run_loop(iteration_count, evict_row, initial)
    row = jnp.minimum(row, new_row)
    return (keys, mark_rows(visits, row, np.int32(0))), (row, evicted_visits)


def claim_columns(
    keys: Fingerprint, column_count: int, row: Array, key: Fingerprint
) -> tuple[Fingerprint, Array]:
    """Search each key's row from its first column."""
    row_count = len(keys[0])

    def claim_batch(keys: Fingerprint, base: Array, batch: PyTree) -> tuple[Fingerprint, Array]:
        row, key = batch
        first_column = jnp.where(row < row_count, 0, np.int32(column_count))
        row += base

        def claim_column(index: Array, carry: PyTree) -> PyTree:
            keys, columns = carry
            i, *words = (load_element(x, index) for x in (row, *key))

            def is_searching(j: Array) -> Array:
                first, second = (load_element(x, i, j) for x in keys)
                return (
                    (j < column_count) & (first != 0) & ((first != words[0]) | (second != words[1]))
                )

            j = lax.while_loop(is_searching, lambda j: j + 1, load_element(columns, index))
            keys = tuple(
                store_element(*pair, i, j, where=j < column_count)
                for pair in zip(keys, words, strict=True)
            )
            return keys, store_element(columns, j, index)

        return run_loop(len(row), claim_column, (keys, first_column))

    return run_batch(claim_batch, keys, (row, key))
