"""Sums over up to 2³¹ integers, from a few nodes in each of a few panels."""

from typing import Protocol

import numpy as np
from numpy.polynomial import chebyshev

from jaxzeta.expectation.count_distribution import (
    CountDistribution,
    compute_count_moments,
    compute_count_range,
)

_NODE_COUNT = 12
_MAX_DISCRETE_LENGTH = 2**17
"""A longer panel scales this length's rule, which differs from its own by 1/length²."""
_ROWS_PER_BATCH = 256
_Z_SCORE = 10
_GEOMETRIC_EDGES = np.r_[0, _NODE_COUNT * 2.0 ** np.arange(29)]


class CountFunction(Protocol):
    """A function of a count, with different parameters for each row."""

    def __call__(self, rows: np.ndarray, counts: np.ndarray, /) -> np.ndarray:
        """Return the values at `counts`, `[panels, nodes]`, for the row indices `[panels]`."""


def compute_count_expectation(
    distribution: CountDistribution, function: CountFunction, breakpoints: np.ndarray | None = None
) -> np.ndarray:
    """Return the expectation of `function` under each row's distribution, `[rows]`.

    The function must be smooth between `breakpoints`, `[rows, any]`, each of which is the first
    count of a new piece.
    """
    row_count = len(distribution.trials)
    results = np.empty(row_count)
    for first in range(0, row_count, _ROWS_PER_BATCH):
        batch = slice(first, first + _ROWS_PER_BATCH)
        edges = _choose_edges(
            distribution.select_rows(batch), None if breakpoints is None else breakpoints[batch]
        )
        rows, start, stop = _list_panels(edges)
        counts, weights = _compute_gauss_rule(start, stop)
        log_mass = distribution.select_rows(first + rows).compute_log_mass(counts)
        max_log_mass = np.full(len(edges), -np.inf)
        np.maximum.at(max_log_mass, rows, log_mass.max(1))
        weights *= np.exp(log_mass - max_log_mass[rows, None])
        totals = (weights * function(first + rows, counts)).sum(1)
        results[batch] = np.bincount(rows, totals) / np.bincount(rows, weights.sum(1))
    return results


def compute_support(distribution: CountDistribution) -> tuple[np.ndarray, np.ndarray]:
    """Return (start, stop) of the counts that are summed. They omit a probability below 10⁻²⁰."""
    low, high = compute_count_range(*distribution, _Z_SCORE)
    return np.asarray(low), np.asarray(high) + 1


def compute_integer_rule(
    start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return flat (row, node, weight) for each row's sum over start ≤ m < stop, at integer nodes.

    The summand must be smooth on the scale of m. `start` and `stop` are `[rows, 1]`.
    """
    rows, start, stop = _list_panels(np.clip(_GEOMETRIC_EDGES, start, stop))
    gauss_nodes, weights = _compute_gauss_rule(start, stop)
    nodes, is_long = np.round(gauss_nodes), stop - start > _NODE_COUNT
    # The rounded nodes get the weights that sum polynomials up to degree 11 exactly.
    center, radius = (stop + start)[is_long, None] / 2, (stop - start)[is_long, None] / 2
    exact, rounded = (
        chebyshev.chebvander((x[is_long] - center) / radius, _NODE_COUNT - 1).mT
        for x in (gauss_nodes, nodes)
    )
    weights[is_long] = np.linalg.solve(rounded, exact @ weights[is_long, :, None])[..., 0]
    is_used = weights != 0
    return rows[is_used.nonzero()[0]], nodes[is_used], weights[is_used]


def _choose_edges(distribution: CountDistribution, breakpoints: np.ndarray | None) -> np.ndarray:
    """Return panel edges that double from both ends, and are 2σ apart around the mean."""
    mean, deviation = compute_count_moments(*distribution)
    edges = [
        np.tile(_GEOMETRIC_EDGES, (len(mean), 1)),
        distribution.trials + 1 - _GEOMETRIC_EDGES,
        np.round(mean + deviation * np.arange(-_Z_SCORE, _Z_SCORE + 1, 2)),
        *([] if breakpoints is None else [breakpoints]),
    ]
    return np.clip(np.hstack(edges), *compute_support(distribution))


def _list_panels(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return flat (row, start, stop) of the non-empty panels between each row's edges."""
    edges = np.sort(edges)
    start, stop = edges[:, :-1], edges[:, 1:]
    is_used = stop > start
    return is_used.nonzero()[0], start[is_used], stop[is_used]


def _compute_gauss_rule(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights `[panels, 12]` for the sum over the integers start ≤ m < stop.

    This is Golub and Welsch's method on the discrete Chebyshev polynomials. It is exact up to
    degree 23, and is the plain sum for a panel of at most 12 integers.
    """
    start, length = start[:, None], (stop - start)[:, None]
    rule_lengths, rule_index = np.unique(
        np.clip(length[:, 0], _NODE_COUNT, _MAX_DISCRETE_LENGTH), return_inverse=True
    )
    j = np.arange(1, _NODE_COUNT)
    jacobi = np.zeros((len(rule_lengths), _NODE_COUNT, _NODE_COUNT))
    jacobi[:, j, j - 1] = j * np.sqrt((1 - (j / rule_lengths[:, None]) ** 2) / (16 * j**2 - 4))
    offsets, vectors = np.linalg.eigh(jacobi)
    is_short, index = length <= _NODE_COUNT, np.arange(_NODE_COUNT)
    nodes = np.where(
        is_short, np.minimum(index, length - 1), (length - 1) / 2 + length * offsets[rule_index]
    )
    return start + nodes, np.where(is_short, index < length, length * vectors[rule_index, 0] ** 2)
