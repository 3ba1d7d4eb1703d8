"""The exact values that a sweep reports beside its estimates. They are computed on the host."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

import jaxzeta as jz  # Lazily, so that SciPy is imported while the programs compile.
from jaxzeta.sweeps.grid import Cell, group_by_curve


class ExactValues(NamedTuple):
    """A cell's E[ζ], the limit of n² E[ζ], and the quantiles of ζ by level."""

    mean: float
    limit: float
    quantiles: dict[float, float]


def has_quantiles(cell: Cell) -> bool:
    """Return whether the distribution of the cell's ζ is known exactly."""
    return cell.k == 1 and not cell.signed


def find_incomplete_curves(
    cells: Iterable[Cell], levels: Sequence[float], stored: Mapping[Cell, ExactValues]
) -> list[list[Cell]]:
    """Return, grouped by curve, the cells that have exact values and lack any in `stored`."""

    def is_incomplete(cell: Cell) -> bool:
        if cell not in stored:
            return cell.k == 1 or cell.signed
        return has_quantiles(cell) and not set(levels) <= set(stored[cell].quantiles)

    return group_by_curve(filter(is_incomplete, cells))


def compute_exact_values(curve: Sequence[Cell], levels: Sequence[float]) -> dict[Cell, ExactValues]:
    """Return the exact values of cells that differ only in n."""
    spec, prior, k, signed, _ = curve[0]
    source, n = spec.make_source(), np.array([cell.n for cell in curve])
    means = np.asarray(jz.expected_zeta(n, source, prior, k=k, signed=signed))
    limit = float(jz.limit_constant(source, prior, k=k, signed=signed))
    quantiles = np.zeros((len(curve), 0))
    if levels and has_quantiles(curve[0]):
        quantiles = np.asarray(jz.compute_quantiles(n[:, None], source, prior, levels=levels))
    return {
        cell: ExactValues(mean, limit, dict(zip(levels, row, strict=False)))
        for cell, mean, row in zip(curve, means.tolist(), quantiles.tolist(), strict=True)
    }
