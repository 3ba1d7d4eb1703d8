"""`jaxzeta score` for a log of transitions."""

import contextlib
import dataclasses
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np

from jaxzeta.cli.score_output import TABLE_SUFFIXES, check_output
from jaxzeta.cli.score_tables import write_tables
from jaxzeta.datasets.log import connect_database, sort_log

# isort: split
import pyarrow as pa


@dataclasses.dataclass
class _Summary:
    """Totals over the pairs that have been scored."""

    pair_count: int = 0
    transition_count: int = 0
    single_visit_count: int = 0
    learned_count: int = 0
    missing_sample_count: float = 0

    def add_pairs(self, visits: np.ndarray, required_samples: np.ndarray | None) -> None:
        self.pair_count += len(visits)
        self.transition_count += int(visits.sum())
        self.single_visit_count += int((visits == 1).sum())
        if required_samples is not None:
            self.learned_count += int((required_samples <= visits).sum())
            self.missing_sample_count += float(np.maximum(required_samples - visits, 0).sum())


def score_log(
    path: Path,
    columns: Mapping[str, list[str] | None],
    output_path: Path,
    *,
    k: float,
    prior: float | None,
    outcomes: float | None,
    threshold: float | None,
) -> None:
    """Write the table of pairs and its figure, and print a summary."""
    for option in ("state", "next_state"):
        if not columns[option]:
            raise ValueError(f"{path} is a log: name its columns with --state and --next-state")
    check_output(output_path, TABLE_SUFFIXES, [path])
    plot_path = output_path.with_suffix(".png")
    check_output(plot_path, [".png"], [path])

    with connect_database() as connection, ThreadPoolExecutor(1) as executor:
        sorting = executor.submit(
            sort_log, connection, path, **columns, count_states=outcomes is None
        )
        try:
            # These imports take over a second, during which DuckDB reads and sorts.
            from jaxzeta.cli.score_plot import ZetaHistogram  # noqa: PLC0415
            from jaxzeta.datasets import scoring  # noqa: PLC0415

            settings = scoring.validate_settings(k, prior, outcomes, threshold)
            log = sorting.result()
        finally:
            while not sorting.done():  # An interrupt between two queries has no effect.
                connection.interrupt()
                wait([sorting], timeout=0.05)
        summary, histogram = _Summary(), ZetaHistogram()

        def record_pairs(pairs: pa.Table) -> pa.Table:
            visits = _get_column(pairs, "visits")
            required = None if threshold is None else _get_column(pairs, "required_samples")
            summary.add_pairs(visits, required)
            histogram.add_pairs(visits, _get_column(pairs, "zeta"))
            return pairs

        with contextlib.closing(scoring.score_pairs(log, settings)) as tables:
            write_tables(map(record_pairs, tables), output_path)

    outcome_count, prior = scoring.resolve_defaults(settings, log)
    description = f"k = {settings.k:,}, K = {outcome_count:,}, prior {prior:.3g}"
    histogram.write_plot(plot_path, description)
    print(
        f"{summary.transition_count:,} transitions of {summary.pair_count:,} pairs "
        f"({summary.single_visit_count:,} seen only once); {description}."
    )
    if threshold is not None:
        print(
            f"{summary.learned_count:,} pairs have reached E[ζ] ≤ {threshold:g}. The others need "
            f"about {summary.missing_sample_count:,.0f} more transitions in total."
        )
    print(f"Wrote {output_path} and {plot_path}.")


def _get_column(table: pa.Table, name: str) -> np.ndarray:
    return np.from_dlpack(table.column(name).combine_chunks())
