"""The exact distribution of ζ for k = 1, on the host in float64.

ζ depends only on the last outcome's prior and earlier count, so its distribution is discrete.
"""

from typing import NamedTuple

import numpy as np

from jaxzeta.expectation import quadrature
from jaxzeta.expectation.outcome_classes import (
    OutcomeClasses,
    average_over_outcomes,
    map_models,
    validate_host_array,
    validate_sample_sizes,
)
from jaxzeta.expectation.sources import Source
from jaxzeta.expectation.term_curves import TermCurves
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

_PROBES_PER_ROUND = 12
"""Up to about this many tail probabilities, NumPy's overhead for each call is the main cost."""
_LEVEL_TOLERANCE = 1e-10
"""A tail probability within this relative error of 1 − level counts as equal to it."""


def compute_tail_probability(
    n: ArrayInput, source: Source, prior: ArrayInput = 1.0, *, threshold: ArrayInput
) -> np.ndarray | float:
    """Compute P(ζ > threshold) for k = 1, exactly.

    It runs in NumPy on the host, so call it outside `jit` and `vmap`. `n`, `threshold` and the
    leading axes of `source` and `prior` broadcast together.

    Args:
        n: `[...]`, the number of samples in a data set, below 2³¹.
        source: a `Categorical` or a `Dirichlet`, with a parameter `[..., K]`.
        prior: the learner's pseudo-counts, a scalar, `[..., 1]` or `[..., K]`.
        threshold: `[...]`, a value of ζ.

    Returns:
        `[...]` in float64. A probability below 10⁻²⁰ may be returned as 0.

    Raises:
        ValueError: if an argument is traced, NaN or out of range, or the shapes do not broadcast.
        TypeError: if an argument has the wrong type.

    Examples:
        >>> from jaxzeta import Dirichlet
        >>> print(f"{compute_tail_probability(1000, Dirichlet([1] * 16), threshold=1e-4):.4f}")
        0.0014
    """
    sizes, thresholds = validate_sample_sizes(n), validate_host_array("threshold", threshold)
    if np.isnan(thresholds).any():
        raise ArgumentError("threshold", "must not be NaN")
    return map_models(_compute_tail_probabilities, source, prior, n=sizes, threshold=thresholds)


def compute_quantiles(
    n: ArrayInput, source: Source, prior: ArrayInput = 1.0, *, levels: ArrayInput
) -> np.ndarray | float:
    """Compute quantiles of ζ for k = 1, exactly: the least z with P(ζ ≤ z) ≥ level.

    It runs in NumPy on the host, so call it outside `jit` and `vmap`. `n`, `levels` and the
    leading axes of `source` and `prior` broadcast together: for a table, pass `n[:, None]`.

    Args:
        n: `[...]`, the number of samples in a data set, below 2³¹.
        source: a `Categorical` or a `Dirichlet`, with a parameter `[..., K]`.
        prior: the learner's pseudo-counts, a scalar, `[..., 1]` or `[..., K]`.
        levels: `[...]`, from 0 to 1. The levels 0 and 1 give the least and greatest possible ζ.

    Returns:
        `[...]` in float64. Each is a value that ζ can take.

    Raises:
        ValueError: if an argument is traced or out of range, or the shapes do not broadcast.
        TypeError: if an argument has the wrong type.

    Examples:
        >>> from jaxzeta import Dirichlet
        >>> quantiles = compute_quantiles(1000, Dirichlet([1] * 16), levels=[0.5, 0.99])
        >>> (quantiles * 1000**2).round(1)
        array([10.7, 31.6])
    """
    sizes, levels = validate_sample_sizes(n), validate_host_array("levels", levels)
    is_valid = (levels >= 0) & (levels <= 1)
    if not is_valid.all():
        raise ArgumentError("levels", f"must be from 0 to 1, not {levels[~is_valid][0]}")
    return map_models(_compute_quantiles, source, prior, n=sizes, levels=levels)


class _ZetaCurves(NamedTuple):
    """Signed ζ against the last outcome's earlier count: a row for each n and distinct prior."""

    classes: OutcomeClasses
    sizes: np.ndarray
    priors: np.ndarray
    curves: TermCurves
    start: np.ndarray
    minimum: np.ndarray

    def find_boundaries(self, thresholds: np.ndarray) -> np.ndarray:
        """Return counts (a, b, c, d) for each row: ζ > threshold unless a ≤ m < b or c ≤ m < d."""
        level = np.repeat(thresholds, len(self.priors), 0)
        (a, d), (b, c) = (
            self.curves.find_sublevel_set(x, self.start, self.minimum, self.curves.n)
            for x in (level, np.nextafter(-level, -np.inf))
        )
        return np.hstack([a, b, c, d])

    def list_adjacent_values(self, boundaries: np.ndarray) -> np.ndarray:
        """Return ζ beside each boundary and at each curve's extremes, `[len(sizes), any]`."""
        counts = np.hstack([boundaries - 1, boundaries, self.start, self.minimum, self.curves.n])
        values = self.curves.evaluate(np.clip(counts, self.start, self.curves.n - 1))
        return abs(values).reshape(len(self.sizes), -1)

    def compute_tail(self, boundaries: np.ndarray) -> np.ndarray:
        """Return P(m < a) + P(b ≤ m < c) + P(m ≥ d) for each n."""

        # Each boundary is a separate query, so that the interpolated function is monotone.
        def compute_for_outcomes(queries: np.ndarray, outcomes: OutcomeClasses) -> np.ndarray:
            size_index, column = np.divmod(queries, 4)
            row = size_index * len(self.priors) + np.searchsorted(self.priors, outcomes.prior[:, 0])
            boundary, is_upper = boundaries[row, column][:, None], (column == 3)[:, None]
            distribution = outcomes.make_count_distribution(self.sizes[size_index] - 1, 1)
            start, stop = quadrature.compute_support(distribution)
            results = ((boundary >= stop) != is_upper)[:, 0].astype(float)
            inside = np.flatnonzero((start < boundary) & (boundary < stop))
            results[inside] = quadrature.compute_count_expectation(
                distribution.select_rows(inside),
                lambda index, m: (m < boundary[inside[index]]) != is_upper[inside[index]],
                boundary[inside],
            )
            return results

        parts = average_over_outcomes(compute_for_outcomes, self.classes, 4 * len(self.sizes))
        below_a, below_b, below_c, from_d = parts.reshape(-1, 4).T
        return np.clip(below_a + (below_c - below_b) + from_d, 0, 1)


def _make_zeta_curves(classes: OutcomeClasses, sizes: np.ndarray) -> _ZetaCurves:
    """Return the curves for `sizes`, `[rows, 1]`. A size of 0 is replaced with 1."""
    sizes = np.maximum(sizes, 1)
    priors, first = np.unique(classes.prior, return_index=True)
    outcomes = classes.select_rows(np.tile(first, len(sizes)))
    n = np.repeat(sizes, len(priors), 0)
    curves = TermCurves(n, np.ones_like(n), np.ones_like(n), outcomes.prior, outcomes.other_prior)
    start = np.where(outcomes.other_parameter > 0, 0, n - 1)
    return _ZetaCurves(classes, sizes, priors, curves, start, curves.find_minimum(start, n))


def _compute_tail_probabilities(classes: OutcomeClasses, operands: list[np.ndarray]) -> np.ndarray:
    sizes, thresholds = operands
    zeta = _make_zeta_curves(classes, sizes)
    tail = zeta.compute_tail(zeta.find_boundaries(np.maximum(thresholds, 0)))
    is_trivial = (sizes == 0) | (thresholds < 0)
    return np.where(is_trivial[:, 0], thresholds[:, 0] < np.inf, tail)


def _compute_quantiles(classes: OutcomeClasses, operands: list[np.ndarray]) -> np.ndarray:
    """Return the quantiles by narrowing a bracket, with both of its ends on values of ζ."""
    sizes, levels = operands
    probe_count = max(_PROBES_PER_ROUND // (len(sizes) * len(classes.prior)), 1)
    zeta = _make_zeta_curves(classes, np.repeat(sizes, probe_count, 0))
    extremes = zeta.list_adjacent_values(zeta.find_boundaries(np.zeros_like(zeta.sizes)))
    least, greatest = (x[::probe_count, None] for x in (extremes.min(1), extremes.max(1)))
    low, high = np.where(levels == 1, greatest, least), np.where(levels == 0, least, greatest)
    while (is_open := low < high).any():
        # The bits of non-negative floats are in the order of the floats, and linear in their logs.
        step = (high.view(np.int64) - low.view(np.int64)) // (probe_count + 1)
        probes = (low.view(np.int64) + step * np.arange(1, probe_count + 1)).view(np.float64)
        boundaries = zeta.find_boundaries(probes.reshape(-1, 1))
        tails = zeta.compute_tail(boundaries).reshape(probes.shape)
        is_high = tails <= (1 - levels) * (1 + _LEVEL_TOLERANCE)
        values = zeta.list_adjacent_values(boundaries).reshape(*probes.shape, -1)
        below = np.where(values <= probes[..., None], values, 0).max(2)
        above = np.where(values > probes[..., None], values, np.inf).min(2)
        low = np.where(is_open & ~is_high, np.minimum(above, high), low).max(1, keepdims=True)
        high = np.where(is_open & is_high, np.maximum(below, low), high).min(1, keepdims=True)
    return np.where(sizes == 0, np.inf, high)[:, 0]
