"""ζ for every state-action pair of a log of transitions."""

import pyarrow as pa

from jaxzeta.datasets.log import ColumnNames, connect_database, sort_log
from jaxzeta.datasets.scoring import score_pairs, validate_settings
from jaxzeta.datasets.sources import TableInput


def score_transitions(
    table: TableInput,
    *,
    state: ColumnNames,
    action: ColumnNames | None = None,
    next_state: ColumnNames,
    order_by: ColumnNames | None = None,
    k: int = 10,
    prior: float | None = None,
    outcomes: int | None = None,
    threshold: float | None = None,
) -> pa.Table:
    """Compute ζ for each state-action pair of a log, as a dense tracker would at its end.

    It needs the extra `logs`, and runs on the host, outside `jit`.

    Args:
        table: the path of a CSV or Parquet file, or a pandas, Polars or Arrow table.
        state: the column that holds the state, or a list of columns.
        action: likewise for the action. Omit it for a Markov chain.
        next_state: likewise for the next state.
        order_by: the columns that order the transitions. Ties, and by default all rows, keep
            the table's order.
        k: the length of the window.
        prior: the pseudo-count of each outcome; by default 1/K.
        outcomes: K; by default the number of distinct values of `state` and `next_state`.
        threshold: if given, the result includes `estimate_required_samples` for it.

    Returns:
        An Arrow table with a row for each pair, sorted by the pair: its key columns, `visits`,
        `distinct_successors`, `zeta`, `unordered_zeta` and, with a threshold, `required_samples`.

    Raises:
        ArgumentError: if a column does not exist, or a setting is out of range.
        ValueError: if the log cannot be parsed or has a missing value, or `table` is a URL.
        OSError: if the file cannot be opened.

    Examples:
        >>> log = pa.table({"today": ["dry", "dry", "wet"], "tomorrow": ["dry", "wet", "dry"]})
        >>> pairs = score_transitions(log, state="today", next_state="tomorrow")
        >>> pairs.select(["today", "visits"]).to_pylist()
        [{'today': 'dry', 'visits': 2}, {'today': 'wet', 'visits': 1}]
    """
    settings = validate_settings(k, prior, outcomes, threshold)
    with connect_database() as connection:
        log = sort_log(
            connection,
            table,
            state=state,
            action=action,
            next_state=next_state,
            order_by=order_by,
            count_states=outcomes is None,
        )
        return pa.concat_tables(score_pairs(log, settings))
