"""ζ as a sum over the window's outcomes only, in NumPy on the host or in JAX.

In the symbols of docs/maths.md, n · signed ζ = Σ_j v_j, with

    v_j = n_j log(α_j / α′_j) − (r_j / k) n log(ᾱ / ᾱ′)

v_j is 0 outside the window, and depends on no other outcome's counts. So its expectation is a sum
over one outcome's counts, and for k = 1 it is all of n · signed ζ.
"""

from typing import TypeAlias

import numpy as np

from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.numerics.special import compute_log_excess, sum_atanh_series

Statistics: TypeAlias = tuple[AnyArray, AnyArray, AnyArray]
"""(earlier count, window count, prior), as in `CountStatistics`, in NumPy or JAX arrays."""


def compute_window_term(outcome: Statistics, row: Statistics, other_prior: AnyArray) -> AnyArray:
    """Return v_j. `other_prior` is the prior mass of all the other outcomes."""
    (earlier, recent, prior), (earlier_total, k, total_prior) = outcome, row
    xp = earlier.__array_namespace__()
    share, other_earlier = recent / k, earlier_total - earlier
    centered = compute_centered_term(*outcome) - share * compute_centered_term(*row)

    # The centered terms cancel if the prior outweighs the data, or the other outcomes' data.
    surprise = recent * (other_earlier + other_prior) - (k - recent) * (earlier + prior)
    log_ratio = xp.log1p(surprise / (earlier_total + k + total_prior) / (earlier + prior))
    row_log_ratio = xp.log1p(k / (earlier_total + total_prior))
    direct = (earlier + recent) * log_ratio + (earlier - share * earlier_total) * row_log_ratio
    is_direct = total_prior >= xp.where(recent == k, other_earlier, earlier_total + k)
    return xp.where(is_direct, direct, centered)


def is_term_increasing(earlier: np.ndarray, recent: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return whether ∂v_j/∂n_j > 0. As n_j grows, it changes at most once, from false to true."""
    mean_mass = earlier + prior + recent / 2
    s = recent / (2 * mean_mass)
    excess = _compute_log_excess(s, earlier + prior + recent, earlier + prior)
    odds = s * s * mean_mass**2 / ((earlier + prior) * (earlier + prior + recent))
    return excess * mean_mass**2 / recent + (prior - recent / 2) > (earlier + recent) * odds


def compute_centered_term(earlier: AnyArray, recent: AnyArray, prior: AnyArray) -> AnyArray:
    """Return n_j log(α_j / α′_j) − r_j, without subtracting."""
    earlier_mass = earlier + prior
    s = recent / (2 * earlier_mass + recent)
    excess = _compute_log_excess(s, earlier_mass + recent, earlier_mass)
    return s * (recent - 2 * prior) + (earlier + recent) * excess


def _compute_log_excess(s: AnyArray, above: AnyArray, below: AnyArray) -> AnyArray:
    """Return `compute_log_excess` for s ≥ 0. NumPy arrays stay on the host, in float64."""
    if not isinstance(s, np.ndarray | np.floating):
        return compute_log_excess(s, above, below)
    return np.where(s < 1 / 3, sum_atanh_series(s), np.log(above / below) - 2 * s)
