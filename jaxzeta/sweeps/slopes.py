"""The slope of log E[ζ] against log n, which Lemma 1 says tends to −2."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np


class Slope(NamedTuple):
    """The result of `fit_slope`.

    Attributes:
        slope: the least-squares slope of log E[ζ] against log n.
        stderr: its standard error.
        from_n: the smallest n in the fit.
    """

    slope: float
    stderr: float
    from_n: int


def fit_slope(curve: Iterable[Mapping[str, Any]]) -> Slope | None:
    """Fit a line to log E[ζ] against log n, over the upper half of one curve's n.

    The error is the larger of the Monte Carlo error and the scatter about the line, so it
    reflects a curve that is not yet straight.

    Args:
        curve: rows of `run_sweep` that differ only in n. It reads `n`, `mean` and `stderr`.

    Returns:
        The slope, or None if fewer than two rows have a positive mean.

    Raises:
        KeyError: if a row lacks one of those three columns.

    Examples:
        >>> rows = [{"n": n, "mean": 3 / n**2, "stderr": 0.0} for n in (10, 100, 1000)]
        >>> round(fit_slope(rows).slope, 9)
        -2.0
    """
    rows = sorted((row for row in curve if row["mean"] > 0), key=lambda row: row["n"])
    rows = rows[max(0, min(len(rows) // 2, len(rows) - 3)) :]
    if len(rows) < 2:
        return None
    n, mean, stderr = (
        np.array([row[name] for row in rows], float) for name in ("n", "mean", "stderr")
    )
    # scipy.stats.linregress takes as long to import as JAX, and does not return the weights.
    x, y = np.log(n) - np.log(n).mean(), np.log(mean) - np.log(mean).mean()
    weights = x / np.sum(x * x)
    slope = np.sum(weights * y)
    residual_variance = np.sum((y - slope * x) ** 2) / max(len(rows) - 2, 1) / np.sum(x * x)
    sampling_variance = np.sum((weights * stderr / mean) ** 2)
    stderr_of_slope = np.sqrt(max(residual_variance, sampling_variance))
    return Slope(float(slope), float(stderr_of_slope), rows[0]["n"])
