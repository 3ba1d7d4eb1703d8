"""The terms of ζ and their derivative, element by element. Every estimator is a sum of them.

In the symbols of docs/maths.md, the `CountStatistics` of an outcome are (n_j − r_j, r_j, a_j),
and those of its row are (n − k, k, A). Then

    q_j = k α′_j / ᾱ′                        the window count that the earlier model expected
    t_j = (r_j − q_j) / (α_j + α′_j + q_j)   so that log(p_j / p′_j) = 2 atanh t_j
    n · signed ζ = Σ_j t_j w_j + n_j (2 atanh t_j − 2 t_j)

With w_j = 2 n_j that is the definition, whose terms are of size k and sum to about k/n. As
Σ t_j (α_j + α′_j + q_j) = 0, w_j = r_j − 2 a_j − q_j gives the same sum without cancellation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxzeta.numerics.special import compute_log_excess, divide


class CountStatistics(NamedTuple):
    """The counts and prior of one outcome, of a group of outcomes, or of a whole row."""

    earlier: Array
    recent: Array
    prior: Array

    @property
    def count(self) -> Array:  # type: ignore[override]
        """n_j: all the samples, the window included."""
        return self.earlier + self.recent

    @property
    def mass(self) -> Array:
        """α_j: the weight in the model of all the samples."""
        return self.count + self.prior

    @property
    def earlier_mass(self) -> Array:
        """α′_j: the weight in the model without the window."""
        return self.earlier + self.prior


class LogRatio(NamedTuple):
    """The change of a log-probability, in two parts: log(p_j / p′_j) = 2t + excess."""

    t: Array
    excess: Array

    @property
    def value(self) -> Array:
        """log(p_j / p′_j)."""
        return 2 * self.t + self.excess


def make_statistics(count: Array, recent: Array, prior: Array) -> CountStatistics:
    """Return the statistics of `count` samples, `recent` of which are in the window."""
    # The selection also fixes the order of (count − recent) + prior, which keeps a small prior.
    return CountStatistics(jnp.where(count < recent, 0, count - recent), recent, prior)


def compute_expected_recent(outcome: CountStatistics, row: CountStatistics) -> Array:
    """Return q_j."""
    return divide(row.recent, row.earlier_mass) * outcome.earlier_mass


def compute_log_ratio(
    outcome: CountStatistics, row: CountStatistics, other_prior: Array
) -> LogRatio:
    """Return the log ratio of one outcome. `other_prior` is the prior mass of all the others."""
    other_mass = (row.earlier - outcome.earlier) + other_prior
    other_recent = row.recent - outcome.recent
    # r_j − q_j, in a form that does not cancel when one outcome holds nearly all the mass.
    residual = divide(
        outcome.recent * other_mass - other_recent * outcome.earlier_mass, row.earlier_mass
    )
    expected_mass = outcome.earlier_mass + compute_expected_recent(outcome, row)
    t = divide(residual, outcome.mass + expected_mass)
    return LogRatio(t, compute_log_excess(t, outcome.mass, expected_mass))


def compute_outside_log_ratio(row: CountStatistics) -> LogRatio:
    """Return the log ratio that all the outcomes outside the window share."""
    t = divide(-row.recent, row.mass + row.earlier_mass)
    return LogRatio(t, compute_log_excess(t, row.earlier_mass, row.mass))


def compute_zeta_term(outcome: CountStatistics, row: CountStatistics, other_prior: Array) -> Array:
    """Return an outcome's term of n · signed ζ. Only the sum over a whole row is meaningful."""
    return _compute_term(outcome, row, other_prior)


def compute_outside_term(outside: CountStatistics, row: CountStatistics) -> Array:
    """Return the sum of the terms of outcomes outside the window, from their summed statistics."""
    return _compute_term(outside, row, None)


@jax.custom_jvp
def _compute_term(
    outcome: CountStatistics, row: CountStatistics, other_prior: Array | None
) -> Array:
    ratio = (
        compute_outside_log_ratio(row)
        if other_prior is None
        else compute_log_ratio(outcome, row, other_prior)
    )
    weight = jnp.where(
        row.prior <= row.count,
        (outcome.recent - 2 * outcome.prior) - compute_expected_recent(outcome, row),
        2 * outcome.count,  # Where the prior outweighs the data, this is the smaller.
    )
    value = ratio.t * weight + outcome.count * ratio.excess
    return jnp.where((outcome.mass > 0) & (row.earlier_mass > 0), value, 0)


@_compute_term.defjvp
def _differentiate_term(
    primals: tuple[CountStatistics, CountStatistics, Array | None],
    tangents: tuple[CountStatistics, CountStatistics, Array | None],
) -> tuple[Array, Array]:
    """Differentiate n_j log(p_j / p′_j), which has the same sum over a row as the stable form.

    Automatic differentiation of the stable form is inaccurate, and wrong on padding.
    """
    (outcome, row, _), (d_outcome, d_row, _) = primals, tangents
    growth, d_growth = _differentiate_log_growth(outcome, d_outcome)
    row_growth, d_row_growth = _differentiate_log_growth(row, d_row)
    d_term = d_outcome.count * (growth - row_growth) + outcome.count * (d_growth - d_row_growth)
    return _compute_term(*primals), d_term


def _differentiate_log_growth(
    primal: CountStatistics, tangent: CountStatistics
) -> tuple[Array, Array]:
    """Return log(α / α′) and its tangent."""
    earlier_mass = jnp.where(primal.earlier_mass > 0, primal.earlier_mass, 1)
    gain = primal.recent / earlier_mass
    d_growth = (tangent.recent - gain * tangent.earlier_mass) / (earlier_mass + primal.recent)
    return jnp.log1p(gain), d_growth


def finalize_zeta(total: Array, row: CountStatistics) -> Array:
    """Return total / n: +inf without a sample or an earlier model, and NaN for any NaN."""
    is_defined = (row.count > 0) & (row.earlier_mass > 0)
    is_finite = is_defined & ~jnp.isinf(total)  # Keeps inf out of the gradients of other rows.
    mean = jnp.where(is_finite, total, 0) / jnp.where(is_defined, row.count, 1)
    return jnp.where(
        jnp.isnan(row.mass) | jnp.isnan(total), jnp.nan, jnp.where(is_finite, mean, jnp.inf)
    )
