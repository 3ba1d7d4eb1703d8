"""The hash tables of a tracker on a GPU, probed for all the keys at once."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from jaxzeta.backends.gpu import ranking
from jaxzeta.backends.gpu.memory import gather_elements, scatter_elements
from jaxzeta.backends.grouping import (
    UNAVAILABLE_COST,
    EvictFunction,
    Fingerprint,
    HashTable,
    Probes,
    ProbeScheme,
    maximize_over_vmap,
)


def find_rows(
    scheme: ProbeScheme, keys: Fingerprint, key: Fingerprint, probes: Probes, mask: Array
) -> Array:
    """Compare each key with all of its probes."""
    probed_row = scheme.compute_probed_rows(probes.first, probes.pattern)
    matches = mask[:, None] & _match_keys(keys, key, probed_row)
    return jnp.where(matches, probed_row, scheme.capacity).min(1)


def _match_keys(keys: Fingerprint, key: Fingerprint, *index: Array) -> Array:
    first, second = (
        gather_elements(x, *index) == y[:, None] for x, y in zip(keys, key, strict=True)
    )
    return first & second


def claim_rows(
    scheme: ProbeScheme,
    table: HashTable,
    key: Fingerprint,
    probes: Probes,
    mask: Array,
    evict: EvictFunction,
) -> tuple[HashTable, Array]:
    """Look up the keys. A batch with no new key launches none of the kernels that insert."""
    stored_row = find_rows(scheme, table.keys, key, probes, mask)
    is_new = mask & (stored_row == scheme.capacity)

    def insert_keys(table: HashTable) -> tuple[HashTable, Array]:
        row, evicted_visits = _choose_rows(scheme, table, key, probes, stored_row, is_new)
        keys = (
            scatter_elements(table.keys[0], key[0], row),
            scatter_elements(table.keys[1], key[1], row),
        )
        return evict(table._replace(keys=keys), row, evicted_visits), row

    has_new_key = maximize_over_vmap(is_new.any().astype(jnp.int32)) > 0
    return lax.cond(has_new_key, insert_keys, lambda table: (table, stored_row), table)


def _choose_rows(
    scheme: ProbeScheme,
    table: HashTable,
    key: Fingerprint,
    probes: Probes,
    stored_row: Array,
    is_new: Array,
) -> tuple[Array, Array]:
    """Assign rows by deferred acceptance, whose result is that of inserting the keys in order.

    In each round, every new key claims its cheapest row that has no claim of higher priority.
    Stored keys have the highest priority, and new keys follow by first occurrence.
    """
    (keys, visits, _), batch_size, capacity = table, len(is_new), scheme.capacity
    first_index = ranking.find_first_equal(jnp.where(is_new, key[0], 0), key[1])
    priority = jnp.where(is_new, batch_size - first_index, batch_size + 1)

    def run_round(carry: PyTree) -> PyTree:
        _, claims, _, _ = carry
        step = jnp.arange(scheme.probe_count, dtype=jnp.int32)[None]
        probe = scheme.rotate_probe(probes.eviction_start[:, None], step)
        offsets = gather_elements(jnp.asarray(scheme.offsets), probes.pattern[:, None], probe)
        probed_row = scheme.add_offset(probes.first[:, None], offsets)
        cost = jnp.where(
            gather_elements(keys[0], probed_row) == 0,
            probe.astype(jnp.uint32),
            scheme.compute_eviction_cost(gather_elements(visits, probed_row), step)
            + scheme.probe_count,
        )
        cost = jnp.where(
            gather_elements(claims, probed_row) > priority[:, None], UNAVAILABLE_COST, cost
        )
        probe = scheme.rotate_probe(probes.eviction_start, lax.argmin(cost, 1, jnp.int32))
        offset = gather_elements(jnp.asarray(scheme.offsets), probes.pattern, probe)
        row = scheme.add_offset(probes.first, offset)
        row = jnp.where(is_new & (cost.min(1) < UNAVAILABLE_COST), row, stored_row)

        claims = claims.at[row].max(priority, mode="drop")
        has_claim = is_new & (row < capacity)
        is_rejected = has_claim & (gather_elements(claims, row) > priority)
        is_first = first_index == jnp.arange(batch_size, dtype=jnp.int32)
        evicted_visits = jnp.where(has_claim & is_first, gather_elements(visits, row), 0)
        return is_rejected.any(), claims, row, evicted_visits

    initial = is_new.any(), jnp.zeros_like(visits), stored_row, jnp.zeros_like(stored_row)
    _, _, row, evicted_visits = lax.while_loop(lambda carry: carry[0], run_round, initial)
    return row, evicted_visits


def claim_columns(
    keys: Fingerprint, column_count: int, row: Array, key: Fingerprint
) -> tuple[Fingerprint, Array]:
    """Compare each key with its whole row, and rank the new keys of each row."""
    columns = jnp.arange(column_count, dtype=jnp.int32)[None]
    matches = _match_keys(keys, key, row[:, None], columns)
    stored_column, used_count = lax.optimization_barrier(
        (
            jnp.where(matches, columns, column_count).min(1),
            (gather_elements(keys[0], row[:, None], columns) != 0).sum(1, dtype=jnp.int32),
        )
    )
    is_new = stored_column == column_count
    first_index = ranking.find_first_equal(row, *key)
    is_first = is_new & (first_index == jnp.arange(len(row), dtype=jnp.int32))
    new_column = used_count + gather_elements(ranking.sum_preceding(row, is_first), first_index)
    column = jnp.where(is_new, jnp.minimum(new_column, column_count), stored_column)
    written_row = jnp.where(column < column_count, row, np.int32(len(keys[0])))
    first, second = (
        scatter_elements(x, y, written_row, column) for x, y in zip(keys, key, strict=True)
    )
    return (first, second), column
