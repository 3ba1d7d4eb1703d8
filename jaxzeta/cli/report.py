"""A sweep's rows as tables and as a CSV."""

import csv
import io
import itertools
import math
import operator
from typing import Any, TypeAlias

from rich import box
from rich.console import Console
from rich.table import Column, Table

from jaxzeta.sweeps.slopes import fit_slope

Curve: TypeAlias = list[dict[str, Any]]
"""Rows that differ only in n."""

_MAX_CSV_PROBS = 32
_QUANTILE_PREFIX = "scaled_quantile_"
_CONSOLE_WIDTH = 10_000


def group_curves(rows: list[dict[str, Any]]) -> list[Curve]:
    """Return the curves in the rows of `run_sweep`."""
    get_key = operator.itemgetter("source", "concentration", "zipf", "probs", "prior", "k")
    return [list(curve) for _, curve in itertools.groupby(rows, get_key)]


def format_csv(curves: list[Curve]) -> bytes:
    """Return the rows, each with its curve's slope. A long vector appears only as its label."""
    records = []
    for curve in curves:
        fit, probs = fit_slope(curve), curve[0]["probs"] or ()
        columns = {
            "probs": " ".join(map(str, probs)) if len(probs) <= _MAX_CSV_PROBS else "",
            "slope": fit and fit.slope,
            "slope_stderr": fit and fit.stderr,
        }
        records += [row | columns for row in curve]
    # The columns that format 1 has keep their positions.
    names = list(curves[0][0])
    names.insert(names.index("limit") + 1, "slope")
    names.insert(names.index("slope") + 1, "slope_stderr")
    text = io.StringIO()
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def print_tables(curves: list[Curve], show_draws: bool) -> None:
    """Print every cell, and then each curve's slope beside its value at the largest n."""
    first_row = curves[0][0]
    zeta = "signed ζ" if first_row["signed"] else "ζ"
    quantile_names = [name for name in first_row if name.startswith(_QUANTILE_PREFIX)]
    cell_table = _make_table(
        "n",
        *["draws"] * show_draws,
        f"E[{zeta}]",
        f"n² E[{zeta}]",
        "exact",
        *(f"n² q({name.removeprefix(_QUANTILE_PREFIX)})" for name in quantile_names),
    )
    curve_table = _make_table("slope", f"n² E[{zeta}]", "exact", "limit")
    fits = [fit_slope(curve) for curve in curves]
    for curve, fit in zip(curves, fits, strict=True):
        last_row = curve[-1]
        labels = [last_row["source"], f"{last_row['prior']:g}", str(last_row["k"])]
        for row in curve:
            cell_table.add_row(
                *(labels if row is curve[0] else [""] * len(labels)),
                _format_count(row["n"]),
                *[f"{row['draws']:,}"] * show_draws,
                f"{row['mean']:.4e}",
                *_format_scaled_values(row, "scaled_exact", *quantile_names),
                end_section=row is last_row,
            )
        curve_table.add_row(
            *labels,
            _format_estimate(fit.slope, fit.stderr) if fit else "",
            *_format_scaled_values(last_row, "scaled_exact", "limit"),
        )
    # A table that is wider than the console would lose digits.
    console = Console(highlight=False, markup=False, emoji=False, width=_CONSOLE_WIDTH)
    console.print(cell_table)
    fit_ranges = "".join(
        f"Slopes are fitted from n = {_format_count(n)} up. "
        for n in sorted({fit.from_n for fit in fits if fit})
    )
    console.print(f"{fit_ranges}The other columns are at n = {_format_count(last_row['n'])}.")
    console.print(curve_table)


def _make_table(*headers: str) -> Table:
    columns = [Column(header, justify="right") for header in ("prior", "k", *headers)]
    return Table("source", *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def _format_count(n: int) -> str:
    return f"1e{len(str(n)) - 1}" if n >= 10_000 and str(n).strip("0") == "1" else str(n)


def _format_scaled_values(row: dict[str, Any], *exact_names: str) -> list[str]:
    exact_values = ["" if row[name] is None else f"{row[name]:#.6g}" for name in exact_names]
    return [_format_estimate(row["scaled_mean"], row["scaled_stderr"]), *exact_values]


def _format_estimate(value: float, error: float) -> str:
    """Return value ± error, rounded to the error's second significant digit."""
    decimals = max(0, 1 - math.floor(math.log10(error))) if 0 < error < math.inf else 6
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
