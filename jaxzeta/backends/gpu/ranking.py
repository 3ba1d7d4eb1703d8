"""Ranking within groups of equal keys, in parallel.

A small batch compares every key with every other, which is one kernel. A large one is sorted.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MAX_PAIRWISE_BATCH_SIZE = 4096


def sum_preceding(key: Array, weight: Array) -> Array:
    """Return, for each entry, the sum of `weight` over the earlier entries with the same key."""
    weight = weight.astype(jnp.int32)
    if len(key) <= MAX_PAIRWISE_BATCH_SIZE:
        return _sum_pairs(_compare_pairs(key) & _get_earlier_mask(key), weight)
    order, group_start = _sort_groups(key)
    prefix_sum = lax.cumsum(weight[order]) - weight[order]
    return _unsort_values(prefix_sum - prefix_sum[group_start], order)


def find_first_equal(*keys: Array) -> Array:
    """Return, for each entry, the index of the first entry that is equal in all of `keys`."""
    index = _create_index(keys[0])
    if len(index) <= MAX_PAIRWISE_BATCH_SIZE:
        return jnp.where(_compare_pairs(*keys), index[None], len(index)).min(1)
    order, group_start = _sort_groups(*keys)
    return _unsort_values(order[group_start], order)


def rank_samples(row: Array, cell: Array) -> tuple[Array, Array, Array, Array]:
    """Return each entry's rank in its row and in its cell, and the stable sort by `row`.

    The sort is given twice: as each entry's sorted position, and as the inverse, the argsort.
    """
    index = _create_index(row)
    if len(row) > MAX_PAIRWISE_BATCH_SIZE:
        order, _ = _sort_groups(row)
        row_rank, cell_rank = (sum_preceding(x, jnp.ones_like(x)) for x in (row, cell))
        return row_rank, cell_rank, _unsort_values(index, order), order
    pair_masks = (
        *(_compare_pairs(x) & _get_earlier_mask(x) for x in (row, cell)),
        row[None] < row[:, None],
    )
    row_rank, cell_rank, group_start = lax.reduce(  # One reduction is one kernel.
        tuple(x.astype(jnp.int32) for x in pair_masks),
        (np.int32(0),) * 3,
        lambda x, y: tuple(map(lax.add, x, y)),
        (1,),
    )
    position = group_start + row_rank
    return row_rank, cell_rank, position, _sum_pairs(position[None] == index[:, None], index)


def _create_index(key: Array) -> Array:
    return jnp.arange(len(key), dtype=jnp.int32)


def _get_earlier_mask(key: Array) -> Array:
    return _create_index(key)[None] < _create_index(key)[:, None]


def _compare_pairs(*keys: Array) -> Array:
    return functools.reduce(jnp.logical_and, (key[None] == key[:, None] for key in keys))


def _sum_pairs(pair_mask: Array, weight: Array) -> Array:
    return jnp.where(pair_mask, weight[None], 0).sum(1, dtype=jnp.int32)


def _sort_groups(*keys: Array) -> tuple[Array, Array]:
    """Return the stable argsort, and for each sorted position the start of its group."""
    index = _create_index(keys[0])
    *sorted_keys, order = lax.sort((*keys, index), num_keys=len(keys), is_stable=True)
    is_start = functools.reduce(jnp.logical_or, (x != jnp.roll(x, 1) for x in sorted_keys))
    return order, lax.cummax(jnp.where(is_start, index, 0))


def _unsort_values(values: Array, order: Array) -> Array:
    return jnp.zeros_like(values).at[order].set(values, unique_indices=True)
