"""The tracker for any observations: a hash index in front of the same counting."""

import dataclasses
import math
from typing import NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int32, PyTree

from jaxzeta.backends import get_backend
from jaxzeta.backends.grouping import Fingerprint, HashTable
from jaxzeta.numerics.dtypes import cast_to_float, is_integer
from jaxzeta.tracking import counting, fingerprints, hashing
from jaxzeta.tracking.counting import Table
from jaxzeta.tracking.interface import Tracker
from jaxzeta.tracking.layout import Shape
from jaxzeta.tracking.methods import build_tracker
from jaxzeta.tracking.observations import validate_observations
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.validation.memory import check_device_memory


class HashedState(NamedTuple):
    """The state of a hashed tracker.

    Attributes:
        table: the counts.
        pairs: the fingerprint of each row's pair.
        successors: K + 1 entries for each row: the fingerprint of each column's successor, and
            one entry that is reserved.
        dropped: the number of transitions lost to a full table, up to 2³¹ − 1.
    """

    table: Table
    pairs: Fingerprint
    successors: Fingerprint
    dropped: Int32[Array, ""]


def hashed_tracker(
    capacity: int,
    *,
    successors: int = 16,
    k: int = 10,
    prior: ArrayInput | None = None,
    forget: ArrayInput | None = None,
    action_ndim: int = 0,
) -> Tracker:
    """Create a `Tracker` for observations that are any pytree of arrays `[*batch, ...]`.

    Observations are the same if their values are equal, so bin continuous ones first.

    Args:
        capacity: the number of rows, one for each state-action pair. Keep it a quarter above
            the number of pairs. In a full table, a new pair evicts a rarely visited one, whose
            transitions are added to `state.dropped`.
        successors: K. A pair's first K successors get a column each. Later ones are hashed
            across the same columns.
        k: the length of the window.
        prior: a scalar pseudo-count, by default 1/K. It may be traced.
        forget: as for `dense_tracker`.
        action_ndim: the number of axes of one action: 1 for vectors, such as `MultiDiscrete`
            actions. The leading axes of `action` are the batch.

    Returns:
        The tracker.

    Raises:
        TypeError: if a size is not a whole number, or `forget` is a boolean.
        ValueError: if an argument is out of range, or the table is too large.

    Examples:
        >>> tracker = hashed_tracker(capacity=1024)
        >>> obs = {"cell": jnp.array([[4, 2], [4, 2]]), "has_key": jnp.array([True, True])}
        >>> state, info = tracker.update(tracker.init(), obs, jnp.array([0, 0]), obs)
        >>> print(info.visits)
        [1 2]
    """
    capacity = arguments.validate_integer("capacity", capacity, 1, limits.MAX_COUNT)
    column_count = arguments.validate_integer(
        "successors", successors, 2, limits.MAX_TRACKED_SUCCESSORS
    )
    k = arguments.validate_integer("k", k, 1, limits.MAX_TRACKED_WINDOW)
    action_ndim = arguments.validate_integer("action_ndim", action_ndim, 0, 32)
    entry_count = capacity * max(column_count + 1, k)
    arguments.validate_integer(
        "capacity × max(successors + 1, k)", entry_count, 1, limits.MAX_COUNT
    )
    check_device_memory(
        f"a table of capacity {capacity:,}",
        4 * capacity * (3 * column_count + 2 * k + 6),
        "lower capacity",
    )
    layout = _HashedLayout(capacity, column_count, k, action_ndim)
    tracker = build_tracker(layout, column_count, prior, forget)
    if np.ndim(tracker.prior):
        raise ArgumentError("prior", "must be a scalar: hashed columns have no fixed meaning")
    return tracker


@dataclasses.dataclass(frozen=True)
class _HashedLayout:
    """A `Layout` that allocates rows and columns to fingerprints as they occur."""

    capacity: int
    column_count: int
    k: int
    action_ndim: int

    def init_state(self) -> HashedState:
        def create_keys(slot_count: int) -> Fingerprint:
            return jnp.zeros(slot_count, jnp.uint32), jnp.zeros(slot_count, jnp.uint32)

        return HashedState(
            counting.create_table(self.capacity, self.column_count, self.k),
            create_keys(self.capacity),
            create_keys(self.capacity * (self.column_count + 1)),
            jnp.zeros((), jnp.int32),
        )

    def validate_pairs(self, obs: PyTree, action: ArrayInput) -> tuple[PyTree, Shape]:
        action = arguments.validate_array("action", action)
        if not is_integer(action) and action.size:
            raise TypeError(f"action must hold integers, not {action.dtype}")
        if action.ndim < self.action_ndim:
            raise ArgumentError(
                "action", f"has shape {action.shape}, but action_ndim is {self.action_ndim}"
            )
        batch_shape = action.shape[: action.ndim - self.action_ndim]
        obs = validate_observations("obs", obs, batch_shape)
        return (validate_observations("action", action, batch_shape), obs), batch_shape

    def validate_outcomes(self, next_obs: PyTree, batch_shape: Shape) -> PyTree:
        return validate_observations("next_obs", next_obs, batch_shape)

    def find_rows(
        self, state: HashedState, pairs: PyTree, batch_shape: Shape
    ) -> tuple[Array, Array]:
        key = self._compute_pair_keys(state, pairs, batch_shape)
        is_valid = jnp.ones_like(key[0], bool)
        return self._find_keys(state, key, is_valid), is_valid

    def assign_cells(
        self, state: HashedState, pairs: PyTree, outcomes: PyTree, batch_shape: Shape, mask: Array
    ) -> tuple[HashedState, Array, Array, Array]:
        key = self._compute_pair_keys(state, pairs, batch_shape)
        state, row = self._assign_rows(state, key, mask)
        key = self._compute_successor_keys(state, row, outcomes, batch_shape)
        state, column = self._assign_columns(state, row, key)
        return state, row, column, jnp.ones_like(mask)

    def clear_rows(self, state: HashedState, row: Array) -> HashedState:
        def clear_chunk(arrays: PyTree, row: Array) -> PyTree:
            table, successors = arrays
            successors = tuple(words.at[row].set(0, mode="drop") for words in successors)
            return counting.clear_rows(table, row), successors

        table, successors = get_backend().grouping.update_rows(
            clear_chunk,
            (state.table, self._get_successors(state)),
            row,
            self.capacity,
            3 * self.column_count + 2 * self.k,
        )
        return state._replace(table=table, successors=jax.tree.map(jnp.ravel, successors))

    def get_table(self, state: HashedState) -> Table:
        return state.table

    def replace_table(self, state: HashedState, table: Table) -> HashedState:
        return state._replace(table=table)

    def get_all_counts(self, state: HashedState) -> NoReturn:
        raise TypeError(
            "a hashed tracker has no [S, A, K] counts: call get_counts(state, obs, action), "
            "or use dense_tracker"
        )

    def _get_successors(self, state: HashedState) -> Fingerprint:
        return jax.tree.map(lambda words: words.reshape(self.capacity, -1), state.successors)

    def _find_keys(self, state: HashedState, key: Fingerprint, mask: Array) -> Array:
        scheme = hashing.create_scheme(self.capacity)
        probes = hashing.compute_probes(scheme, key, jnp.uint32(0))
        return get_backend().grouping.find_rows(scheme, state.pairs, key, probes, mask)

    def _compute_pair_keys(
        self, state: HashedState, pairs: PyTree, batch_shape: Shape
    ) -> Fingerprint:
        def is_stored(key: Fingerprint, index: Array) -> Array:
            return self._find_keys(state, key, index < math.prod(batch_shape)) < self.capacity

        return fingerprints.select_fingerprints(pairs, batch_shape, is_stored)

    def _compute_successor_keys(
        self, state: HashedState, row: Array, outcomes: PyTree, batch_shape: Shape
    ) -> Fingerprint:
        def is_stored(key: Fingerprint, index: Array) -> Array:
            key_row = row.at[index].get(mode="clip")
            first, second = (
                words.at[key_row].get(mode="clip")[:, : self.column_count] == word[:, None]
                for words, word in zip(self._get_successors(state), key, strict=True)
            )
            return (first & second).any(1)

        return fingerprints.select_fingerprints([outcomes], batch_shape, is_stored)

    def _assign_rows(
        self, state: HashedState, key: Fingerprint, mask: Array
    ) -> tuple[HashedState, Array]:
        """Give each pair a row, clear the evicted rows, and count the transitions lost."""
        scheme = hashing.create_scheme(self.capacity)
        probes = hashing.compute_probes(scheme, key, hashing.compute_seed(key, mask, state.dropped))

        def evict_rows(hash_table: HashTable, row: Array, evicted_visits: Array) -> HashTable:
            evicted_row = jnp.where(evicted_visits > 0, row, self.capacity)
            state = self.clear_rows(_unpack_state(hash_table), evicted_row)
            lost_counts = jnp.where(mask & (row == self.capacity), 1, evicted_visits)
            return _pack_state(state._replace(dropped=_add_saturating(state.dropped, lost_counts)))

        hash_table, row = get_backend().grouping.claim_rows(
            scheme, _pack_state(state), key, probes, mask, evict_rows
        )
        return _unpack_state(hash_table), row

    def _assign_columns(
        self, state: HashedState, row: Array, key: Fingerprint
    ) -> tuple[HashedState, Array]:
        """Give each successor its own column or, if its row has none left, a hashed one."""
        successors, column = get_backend().grouping.claim_columns(
            self._get_successors(state), self.column_count, row, key
        )
        hashed_column = (key[1] % np.uint32(self.column_count)).astype(jnp.int32)
        column = jnp.where(column < self.column_count, column, hashed_column)
        return state._replace(successors=jax.tree.map(jnp.ravel, successors)), column


def _pack_state(state: HashedState) -> HashTable:
    counts, visits, *table_arrays = state.table
    return HashTable(state.pairs, visits, (counts, table_arrays, state.successors, state.dropped))


def _unpack_state(hash_table: HashTable) -> HashedState:
    pairs, visits, (counts, table_arrays, successors, dropped) = hash_table
    return HashedState(Table(counts, visits, *table_arrays), pairs, successors, dropped)


def _add_saturating(total: Array, addends: Array) -> Array:
    """Return total + Σ addends, or 2³¹ − 1 if that is smaller. A float sum detects overflow."""
    room = (limits.MAX_COUNT - total).astype(jnp.uint32)
    increment = jnp.minimum(addends.astype(jnp.uint32).sum(dtype=jnp.uint32), room)
    return total + jnp.where(cast_to_float(addends).sum() < 4e9, increment, room).astype(jnp.int32)
