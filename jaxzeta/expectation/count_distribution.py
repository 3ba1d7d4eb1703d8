"""The distribution of one outcome's count: binomial, or beta-binomial for a Dirichlet source.

SciPy's mass functions subtract log-gammas of size n log n, which leaves 5 digits at n = 10⁹.
"""

from typing import NamedTuple, Self

import numpy as np

from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.numerics.special import compute_stirling_error

_MIN_STIRLING_ARGUMENT = 50


def compute_count_moments(
    trials: AnyArray, own: AnyArray, others: AnyArray, reinforcement: int
) -> tuple[AnyArray, AnyArray]:
    """Return the mean and standard deviation of a count, from NumPy or JAX arrays."""
    total = own + others
    dispersion = 1 + reinforcement * (trials - 1) / (1 + total)
    mean = trials * (own / total)
    return mean, (mean * (others / total) * dispersion) ** 0.5


def compute_count_range(
    trials: AnyArray, own: AnyArray, others: AnyArray, reinforcement: int, z_score: float
) -> tuple[AnyArray, AnyArray]:
    """Return the least and greatest count, omitting tails of about exp(−z_score²/2)."""
    xp = own.__array_namespace__()
    mean, deviation = compute_count_moments(trials, own, others, reinforcement)
    total = own + others
    # As in Bernstein's inequality, the tail is Gaussian and then exponential.
    exponential_margin = z_score**2 / 2 * (1 + reinforcement * trials / (1 + total))
    low = xp.floor(mean - z_score * deviation - exponential_margin * (own / total))
    high = xp.ceil(mean + z_score * deviation + exponential_margin * (others / total))
    return xp.where(others > 0, xp.maximum(low, 0), trials), xp.minimum(high, trials)


class CountDistribution(NamedTuple):
    """The successes in `trials` draws from a Pólya urn with weights `own` and `others`.

    The arrays are `[rows, 1]`: one distribution for each row.
    """

    trials: np.ndarray
    own: np.ndarray
    others: np.ndarray
    reinforcement: int

    def select_rows(self, index: np.ndarray | slice) -> Self:
        """Return the distributions of these rows."""
        return self._replace(
            trials=self.trials[index], own=self.own[index], others=self.others[index]
        )

    def compute_log_mass(self, count: np.ndarray) -> np.ndarray:
        """Return log P(count) plus a constant of the row, also between the integers."""
        trials, own, failures = self.trials, self.own, self.trials - count
        others = np.where(self.others > 0, self.others, 1)  # With 0 there is only one count.
        if not self.reinforcement:
            p, q = own / (own + others), others / (own + others)
            return _compute_log_beta_density(count + 1, failures + 1, p, q)
        # Bayes' rule, P(count | p) P(p) / P(p | count), at the posterior mean of p.
        p, q = (x / (own + others + trials) for x in (own + count, others + failures))
        return (
            _compute_log_beta_density(count + 1, failures + 1, p, q)
            - np.log(p)
            - np.log(q)
            + _compute_log_beta_density(own, others, p, q)
            - _compute_log_beta_density(own + count, others + failures, p, q)
        )

    def compute_masses(self, max_count: int) -> np.ndarray:
        """Return P(0), …, P(max_count) as `[rows, max_count + 1]`, for trials ≤ max_count."""
        step = np.arange(max_count)
        failures = self.trials.astype(int) - np.arange(max_count + 1)

        def compute_log_products(weight: np.ndarray) -> np.ndarray:
            factors = np.log(weight + self.reinforcement * step) - np.log(step + 1)
            return np.pad(np.cumsum(factors, 1), ((0, 0), (1, 0)))

        log_masses = compute_log_products(self.own) + np.take_along_axis(
            compute_log_products(self.others), np.maximum(failures, 0), 1
        )
        log_masses[failures < 0] = -np.inf
        masses = np.exp(log_masses - log_masses.max(1, keepdims=True))
        return masses / masses.sum(1, keepdims=True)


def _compute_log_beta_density(
    a: np.ndarray, b: np.ndarray, p: np.ndarray, q: np.ndarray
) -> np.ndarray:
    """Return log(pᵃ qᵇ / (Γ(a) Γ(b))) plus a function of a + b, for p + q = 1."""
    return -_compute_deviance(a, (a + b) * p) - _compute_deviance(b, (a + b) * q)


def _compute_deviance(x: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return log Γ(x) − x log(mean) + mean − ½ log 2π, with no difference of large numbers."""
    from scipy.special import gammaln  # noqa: PLC0415  # Monte Carlo needs no SciPy.

    stirling_error = compute_stirling_error(np.maximum(x, _MIN_STIRLING_ARGUMENT))
    is_small = x < _MIN_STIRLING_ARGUMENT
    small = x[is_small]
    stirling_error[is_small] = (
        gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    )
    gap, log_x = x - mean, np.log(x)
    log_ratio = np.where(
        abs(gap) < mean / 2, np.log1p(np.maximum(gap / mean, -0.5)), log_x - np.log(mean)
    )
    return x * log_ratio - gap - log_x / 2 + stirling_error
