"""The operations with which a tracker groups a batch of transitions by row.

Each operation has the result of processing the batch in order. A table has its rows on the first
axis, and the arrays of a batch have the batch on the last. A row index equal to the row count
means "no row": nothing is written for it, and it reads as unseen.
"""

from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Int32, PyTree, UInt32

State = TypeVar("State")

TableArrays: TypeAlias = tuple[Array, Array, Array, Array, Array]
"""The fields of `tracking.counting.Table`: counts, visits, distinct, outcome and running."""

Fingerprint: TypeAlias = tuple[Array, Array]
"""The two uint32 words of 64-bit keys. The first is never 0, which marks an empty entry."""

MAX_VISITS = np.int32(2**31 - 1)
UNAVAILABLE_COST = np.uint32(2**32 - 1)
"""The eviction cost of a row that the batch uses."""


class Windows(NamedTuple):
    """A snapshot of each transition's row. Only the first `visits` slots of a ring are valid."""

    visits: Int32[Array, " batch"]
    distinct: Int32[Array, " batch"]
    outcome: Int32[Array, "k batch"]
    running: Int32[Array, "k batch"]


class Histograms(NamedTuple):
    """One entry for each distinct outcome of each window. Padding has both counts 0."""

    outcome: Int32[Array, "entries batch"]
    window_count: Int32[Array, "entries batch"]
    total_count: Int32[Array, "entries batch"]


class Probes(NamedTuple):
    """The rows that each key may occupy: probe p is (first + offsets[pattern, p]) mod capacity.

    A new key takes the first empty row. If there is none, it takes the row of least
    `compute_eviction_cost`, in a scan that cycles through its near probes from `eviction_start`
    and then continues with the others.
    """

    first: Int32[Array, " batch"]
    pattern: Int32[Array, " batch"]
    eviction_start: Int32[Array, " batch"]


class ProbeScheme(NamedTuple):
    """The constants of a hash table. Candidates for eviction are among the near probes."""

    capacity: int
    offsets: Int32[np.ndarray, "patterns probes"]
    near_probe_count: int
    candidate_count: int

    @property
    def probe_count(self) -> int:
        """The number of rows that a key may occupy."""
        return self.offsets.shape[1]

    def add_offset(self, first: Array, offset: Array) -> Array:
        """Return (first + offset) mod capacity."""
        row = first + offset
        return jnp.where(row >= self.capacity, row - self.capacity, row)

    def compute_probed_rows(self, first: Array, pattern: Array) -> Int32[Array, "batch probes"]:
        """Return the rows of all of each key's probes."""
        offsets = jnp.asarray(self.offsets).at[pattern].get(mode="clip")
        return self.add_offset(first[:, None], offsets)

    def rotate_probe(self, eviction_start: Array, step: Array) -> Array:
        """Return the probe number at this step of an eviction scan."""
        cycle = np.int32(self.near_probe_count)
        return jnp.where(step < cycle, lax.rem(eviction_start + step, cycle), step)

    def compute_eviction_cost(self, visits: Array, step: Array) -> Array:
        """Return 0 for a reset row, the visits of a candidate, and 2³¹ for any other row."""
        is_candidate = (visits == 0) | (step < self.candidate_count)
        return jnp.where(is_candidate, visits.astype(jnp.uint32), np.uint32(2**31))


class HashTable(NamedTuple):
    """The key and the visit count of each row, and the rest of the tracker's state."""

    keys: Fingerprint
    visits: Int32[Array, " rows"]
    payload: PyTree


class EvictFunction(Protocol):
    """Clears the rows whose keys have been replaced."""

    def __call__(self, table: HashTable, row: Array, evicted_visits: Array, /) -> HashTable:
        """Return the new table. `evicted_visits` is 0 except at a key's first occurrence."""


class HistogramFunction(Protocol):
    """A function from `Histograms` to arrays `[batch]`, which ignores padding."""

    def __call__(self, histograms: Histograms, /) -> PyTree:
        """Reduce the entries of each window."""


class RowUpdate(Protocol[State]):
    """An idempotent update of some rows of a state."""

    def __call__(self, state: State, row: Array, /) -> State:
        """Return the updated state."""


class GroupingOperations(Protocol):
    """The device-specific steps of a tracker. `cpu.grouping` and `gpu.grouping` implement them."""

    def append_samples(
        self, table: TableArrays, row: Int32[Array, " batch"], column: Int32[Array, " batch"]
    ) -> tuple[TableArrays, Windows]:
        """Count each sample, unless its row has `MAX_VISITS`, and snapshot the row after it."""

    def reduce_windows(
        self, function: HistogramFunction, windows: Windows, outcome_count: int
    ) -> PyTree:
        """Apply `function` to the windows' histograms, of at most min(k, K) entries each."""

    def update_rows(
        self,
        function: RowUpdate[State],
        state: State,
        row: Int32[Array, " batch"],
        row_count: int,
        row_size: int,
    ) -> State:
        """Apply `function`, which writes `row_size` entries a row. Most of `row` is "no row"."""

    def order_after(self, index: Int32[Array, " batch"], *values: Array) -> tuple[Array, ...]:
        """Return the arguments, such that a write at `index` follows the reads behind `values`.

        Without that order, XLA copies an array that is read and written. `values` hold
        non-negative integers, and have the batch on their last axis.
        """

    def find_rows(
        self,
        scheme: ProbeScheme,
        keys: Fingerprint,
        key: Fingerprint,
        probes: Probes,
        mask: Bool[Array, " batch"],
    ) -> Int32[Array, " batch"]:
        """Return the row of each key in the hash table `keys`, if it has one and is not masked."""

    def claim_rows(
        self,
        scheme: ProbeScheme,
        table: HashTable,
        key: Fingerprint,
        probes: Probes,
        mask: Bool[Array, " batch"],
        evict: EvictFunction,
    ) -> tuple[HashTable, Int32[Array, " batch"]]:
        """Insert the new keys, and return the table and each key's row.

        A row that another key of the batch uses is never taken. `evict` is called after the
        insertions, and may be skipped if there are none.
        """

    def claim_columns(
        self,
        keys: tuple[UInt32[Array, "rows width"], UInt32[Array, "rows width"]],
        column_count: int,
        row: Int32[Array, " batch"],
        key: Fingerprint,
    ) -> tuple[Fingerprint, Int32[Array, " batch"]]:
        """Append the new keys to their rows. Return each column, or `column_count` on overflow."""


def add_dependency(index: Array, *values: Array) -> tuple[Array, ...]:
    """Return the arguments, with `index` computed from `values` in a way that XLA cannot fold."""
    for value in values:
        index = jnp.where(value.reshape(-1, len(index))[0] < 0, MAX_VISITS, index)
    return index, *values


def update_rows_in_chunks(
    function: RowUpdate[State], state: State, row: Array, row_count: int, chunk_size: int
) -> State:
    """Apply `function` to `chunk_size` valid rows at a time, and never if there are none."""
    chunk_size = min(chunk_size, len(row))
    is_valid = row < row_count
    chunk_count = -(-maximize_over_vmap(is_valid.sum(dtype=jnp.int32)) // chunk_size)

    def pack_rows() -> Array:
        position = jnp.where(is_valid, lax.cumsum(is_valid.astype(jnp.int32)) - 1, len(row))
        return jnp.full_like(row, row_count).at[position].set(row, mode="drop")

    packed_row = lax.cond(chunk_count > 0, pack_rows, lambda: row)

    def update_chunk(chunk: Array, state: State) -> State:
        return function(state, lax.dynamic_slice_in_dim(packed_row, chunk * chunk_size, chunk_size))

    return lax.fori_loop(np.int32(0), chunk_count, update_chunk, state)


@jax.custom_batching.custom_vmap
def maximize_over_vmap(x: Array) -> Array:
    """Return `x`, or its maximum over the axes of enclosing `vmap`s.

    A loop or conditional with a batched predicate selects between whole copies of its state.
    """
    return x


@maximize_over_vmap.def_vmap
def _maximize_batch(axis_size: int, is_batched: list[bool], x: Array) -> tuple[Array, bool]:
    return maximize_over_vmap(x.max(0, initial=0) if is_batched[0] else x), False
