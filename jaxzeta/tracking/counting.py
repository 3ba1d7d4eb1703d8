"""Counting (row, column) samples in a table: the logic that both trackers share.

A row is a state-action pair and a column is an outcome. A row index equal to the row count means
"no row": nothing is counted for it, and it reads as unseen. The table has its rows on the first
axis. Throughout this package, the arrays of a flattened batch have the batch on the last.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int32

from jaxzeta.backends import get_backend
from jaxzeta.backends.grouping import Histograms, Windows
from jaxzeta.estimators.priors import compute_prior_mass
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.tracking import changes, scoring
from jaxzeta.validation import limits


class Table(NamedTuple):
    """The counts of a tracker, and each row's last k samples in a ring.

    Attributes:
        counts: how often each outcome has occurred.
        visits: n, the sum of the row's counts.
        distinct: the number of its counts that are not 0.
        outcome: the ring of outcomes. Sample m, numbered from 1, is in slot (m − 1) mod k.
        running: for each slot, its outcome's count just after that sample.
    """

    counts: Int32[Array, "rows K"]
    visits: Int32[Array, " rows"]
    distinct: Int32[Array, " rows"]
    outcome: Int32[Array, "rows k"]
    running: Int32[Array, "rows k"]


class Info(NamedTuple):
    """A tracker's result for each transition or pair of a batch.

    Attributes:
        zeta: the pair's ζ, which is +inf if the pair is unseen.
        visits: the pair's n.
        changed: whether the evidence for new dynamics is above the tracker's `forget`.

    Examples:
        >>> import jaxzeta as jz
        >>> tracker = jz.dense_tracker(num_states=3, num_actions=2, prior=1.0)
        >>> _, info = tracker.update(tracker.init(), obs=0, action=1, next_obs=2)
        >>> print(f"{info.zeta:.3f}", info.visits, info.changed)
        0.405 1 False
    """

    zeta: Float[Array, "*batch"]
    visits: Int32[Array, "*batch"]
    changed: Bool[Array, "*batch"]


def create_table(row_count: int, column_count: int, k: int) -> Table:
    """Return a table in which nothing is counted."""
    shapes = (row_count, column_count), row_count, row_count, (row_count, k), (row_count, k)
    return Table(*(jnp.zeros(shape, jnp.int32) for shape in shapes))


def record_samples(
    table: Table,
    row: Int32[Array, " batch"],
    column: Int32[Array, " batch"],
    prior: Array,
    forget: Array | float | None,
) -> tuple[Table, Info]:
    """Count a batch of samples in order, score each, and truncate the rows that have changed."""
    grouping = get_backend().grouping
    row_count, column_count = table.counts.shape
    arrays, windows = grouping.append_samples(table, row, column)
    table = Table(*arrays)
    info = _score_windows(windows, prior, column_count, forget)
    if forget is not None:
        changed_row = jnp.where(info.changed, row, row_count)
        row_size = column_count + table.outcome.shape[1]
        table = grouping.update_rows(_truncate_rows, table, changed_row, row_count, row_size)
    return table, info


def look_up_rows(table: Table, row: Int32[Array, " batch"], prior: Array) -> Info:
    """Return the `Info` of `row` without updating `table`."""
    return _score_windows(_gather_windows(table, row), prior, table.counts.shape[1], None)


def clear_rows(table: Table, row: Int32[Array, " batch"]) -> Table:
    """Return a table in which these rows are empty."""
    return Table(*(array.at[row].set(0, mode="drop") for array in table))


def _gather_windows(table: Table, row: Array) -> Windows:
    return Windows(*(array.at[row].get(mode="fill", fill_value=0).T for array in table[1:]))


def _score_windows(
    windows: Windows, prior: Array, outcome_count: int, forget: Array | float | None
) -> Info:
    """Return each window's ζ, and whether its evidence of a change is above `forget`."""

    def score_histograms(histograms: Histograms) -> Info:
        mass = compute_prior_mass(prior, outcome_count)
        entries, rows = scoring.compute_statistics(
            histograms, windows.visits, prior, mass, len(windows.outcome)
        )
        changed = jnp.zeros_like(windows.visits, bool)
        if forget is not None:
            evidence = changes.compute_log_bayes_factor(entries, rows, windows.distinct)
            changed = evidence > cast_to_float(forget)
        zeta = scoring.compute_zeta(entries, rows, mass)
        return Info(zeta, windows.visits, changed)

    return get_backend().grouping.reduce_windows(score_histograms, windows, outcome_count)


def _truncate_rows(table: Table, row: Array) -> Table:
    """Return a table in which these rows, whose windows are full, hold only their windows."""
    column_count, k = table.counts.shape[1], table.outcome.shape[1]
    n = table.visits.at[row].get(mode="clip")
    slot = (n[None] % k + jnp.arange(k, dtype=jnp.int32)[:, None]) % k  # The oldest comes first.
    outcome, running = (
        ring.at[row[None], slot].get(mode="clip") for ring in (table.outcome, table.running)
    )
    row, outcome, running = get_backend().grouping.order_after(row, outcome, running)
    cell = outcome, jnp.arange(len(row), dtype=jnp.int32)[None]
    zeros = jnp.zeros((column_count, len(row)), jnp.int32)
    first_running = (zeros + limits.MAX_COUNT).at[cell].min(running).at[cell].get(mode="clip")
    running -= first_running - 1
    distinct = (running == 1).sum(0, dtype=jnp.int32)
    values = zeros.at[cell].max(running), jnp.full_like(n, k), distinct, outcome, running
    return Table(*(x.at[row].set(y.T, mode="drop") for x, y in zip(table, values, strict=True)))
