"""The rows that a sweep returns. docs/sweeps.md lists the columns."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from jaxzeta.sweeps.checkpoint import Checkpoint
from jaxzeta.sweeps.grid import Cell

Row: TypeAlias = dict[str, Any]
"""One cell's results, by column name."""


def make_rows(cells: Iterable[Cell], checkpoint: Checkpoint, levels: Sequence[float]) -> list[Row]:
    """Return a row for each cell, with two quantile columns for each of `levels`."""
    return [_make_row(cell, checkpoint, levels) for cell in cells]


def _make_row(cell: Cell, checkpoint: Checkpoint, levels: Sequence[float]) -> Row:
    moments, exact = checkpoint.moments[cell], checkpoint.exact_values.get(cell)
    stderr, scale = moments.compute_standard_error(), cell.n**2
    row: Row = {
        "outcomes": cell.source.outcome_count,
        "concentration": cell.source.concentration,
        "probs": cell.source.probs,
        "prior": cell.prior,
        "k": cell.k,
        "signed": cell.signed,
        "n": cell.n,
        "draws": moments.draw_count,
        "mean": moments.mean / scale,
        "stderr": stderr / scale,
        "exact": None if exact is None else exact.mean,
        "scaled_mean": moments.mean,
        "scaled_stderr": stderr,
        "scaled_exact": None if exact is None else exact.mean * scale,
        "limit": None if exact is None else exact.limit,
        "zipf": cell.source.zipf_exponent,
        "source": cell.source.format_label(),
    }
    for level in levels:
        quantile = None if exact is None else exact.quantiles.get(level)
        row[f"quantile_{level}"] = quantile
        row[f"scaled_quantile_{level}"] = None if quantile is None else quantile * scale
    return row
