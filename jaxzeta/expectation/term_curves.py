"""An outcome's part of signed ζ as a function of its earlier count, and its sublevel sets.

The curve decreases and then increases (either part may be empty), so a sublevel set is an interval.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxzeta.expectation.window_terms import compute_window_term, is_term_increasing

_PROBE_FRACTIONS = np.linspace(0, 1, 16)


class TermCurves(NamedTuple):
    """One curve for each row. The arrays are `[rows, 1]`, with 1 ≤ recent ≤ k ≤ n."""

    n: np.ndarray
    k: np.ndarray
    recent: np.ndarray
    prior: np.ndarray
    other_prior: np.ndarray

    def select_rows(self, index: np.ndarray) -> "TermCurves":
        """Return the curves of these rows."""
        return TermCurves(*(field[index] for field in self))

    def evaluate(self, earlier: np.ndarray) -> np.ndarray:
        """Return v_j / n at the earlier counts `[rows, any]`; +inf with no earlier model."""
        row = self.n - self.k, self.k, self.prior + self.other_prior
        terms = compute_window_term((earlier, self.recent, self.prior), row, self.other_prior)
        return np.where(earlier + self.prior > 0, terms / self.n, np.inf)

    def find_minimum(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the count in start ≤ m < stop at which each curve is least."""
        after = _find_first(lambda m: is_term_increasing(m, self.recent, self.prior), start, stop)
        candidates = np.clip(np.hstack([after - 1, after]), start, stop - 1)
        return np.take_along_axis(candidates, self.evaluate(candidates).argmin(1)[:, None], 1)

    def find_sublevel_set(
        self, level: np.ndarray | float, start: np.ndarray, minimum: np.ndarray, stop: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (start, stop) of the counts at which the curve is at most `level`.

        `minimum` is the result of `find_minimum(start, stop)`.
        """
        return (
            _find_first(lambda m: self.evaluate(m) <= level, start, minimum),
            _find_first(lambda m: self.evaluate(m) > level, minimum, stop),
        )


def _find_first(
    predicate: Callable[[np.ndarray], np.ndarray], start: np.ndarray, stop: np.ndarray
) -> np.ndarray:
    """Return the first integer in start ≤ m < stop at which a monotone predicate holds, or stop."""
    while (is_open := start < stop).any():
        probes = start + np.floor((stop - 1 - start) * _PROBE_FRACTIONS)
        index = np.hstack([predicate(probes), np.ones_like(is_open)]).argmax(1)[:, None]
        new_start = np.take_along_axis(np.hstack([start, probes + 1]), index, 1)
        new_stop = np.take_along_axis(np.hstack([probes, stop]), index, 1)
        start, stop = np.where(is_open, new_start, start), np.where(is_open, new_stop, stop)
    return stop
