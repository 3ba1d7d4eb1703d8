"""The cross-validated variant of ζ, which the paper's experiments use."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxzeta import backends
from jaxzeta.backends import get_backend
from jaxzeta.estimators import rows
from jaxzeta.estimators.host_arrays import route_host_counts
from jaxzeta.estimators.priors import PriorMass, compute_prior_mass
from jaxzeta.numerics.dtypes import cast_to_float, subtract_exactly
from jaxzeta.numerics.special import compute_log_excess, divide
from jaxzeta.numerics.terms import (
    CountStatistics,
    compute_expected_recent,
    compute_log_ratio,
    make_statistics,
)
from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.sparse import CountsInput


@route_host_counts
def cv_zeta(
    counts: CountsInput, window: ArrayInput, prior: ArrayInput = 1.0, *, margin: ArrayInput = 0.0
) -> Float[Array, "*batch"]:
    """Return how much the window lowered the leave-one-out loss, plus a margin for its spread.

    With l_j = −log((α_j − 1)/(ᾱ − 1)), CV = Σ n_j l_j / n and ν = Σ n_j (l_j − CV)² / n, it is
    CV(without the window) − CV(all) + margin · √ν(all), as the ReScience replication by
    Chartouny, Nadal and Khamassi states it. It is signed, and decays like 1/n.

    Args:
        counts: `[..., K]`, how often each outcome was seen, the window included.
        window: `[..., k]`, the outcomes of the last k samples, oldest first.
        prior: pseudo-counts, a scalar or an array that broadcasts against `counts`.
        margin: the weight of √ν, a scalar or `[...]`.

    Returns:
        `[...]`: +inf while n ≤ k, and NaN for a row with an invalid value (see `check`).

    Raises:
        TypeError: if an argument has the wrong dtype.
        ValueError: if the shapes do not broadcast, or a Python scalar is out of range.

    Examples:
        >>> print(f"{cv_zeta([7, 2, 1], [0, 2, 1]):.5f}")
        -0.32271
    """
    counts = arguments.validate_counts(counts)
    window = arguments.validate_indices("window", window, min_ndim=1)
    margin = arguments.validate_finite("margin", margin)
    prior = arguments.validate_row_prior(
        prior, counts, window=window.shape[:-1], margin=jnp.shape(margin)
    )
    is_zero = isinstance(margin, float) and margin == 0
    return _compute_cv_zeta(counts, window, prior, None if is_zero else margin)


@backends.jit()
def _compute_cv_zeta(counts: Array, window: Array, prior: Array, margin: Array | None) -> Array:
    margins = [] if margin is None else [cast_to_float(margin)[..., None]]
    return rows.map_rows(_compute_rows, counts, window, cast_to_float(prior), *margins)


def _compute_rows(counts: Array, window: Array, prior: Array, margin: Array | None = None) -> Array:
    mass, gaps = compute_prior_mass(prior, counts.shape[-1]), _compute_mass_gaps(counts, prior)
    samples, row = rows.read_window(window, counts, mass.total)
    tables = cast_to_float(counts), prior, gaps
    (total,) = get_backend().sum_bin_terms(_compute_loss_drop_term, samples, tables, row, mass)
    result = (total - _compute_row_term(row)) / jnp.maximum(row.earlier, 1)
    if margin is not None:
        result += margin[..., 0] * _compute_loss_deviation(cast_to_float(counts), prior, gaps, row)
    is_invalid = jnp.isnan(row.mass) | jnp.isnan(total)
    return jnp.where(is_invalid, jnp.nan, jnp.where(row.earlier > 0, result, jnp.inf))


def _compute_mass_gaps(counts: Array, prior: Array) -> Array:
    """Return α_m − α_j for the heaviest outcome m, without rounding the counts first."""
    gaps = subtract_exactly(get_backend().compute_maximum(counts, -1), counts)
    return gaps + (get_backend().compute_maximum(prior - gaps, -1) - prior) if prior.ndim else gaps


def _compute_relative_loss(count: Array, prior: Array, gap: Array) -> Array:
    """Return l_j − l_m for the heaviest outcome m, or 0 if j was never seen."""
    held_out_mass = make_statistics(count, cast_to_float(1), prior).earlier_mass
    is_seen = (count > 0) & (held_out_mass > 0)
    gap, held_out_mass = jnp.where(is_seen, gap, 0), jnp.where(is_seen, held_out_mass, 1)
    t = divide(gap, gap + 2 * held_out_mass)
    return 2 * t + compute_log_excess(t, gap + held_out_mass, held_out_mass)


def _compute_loss_deviation(
    counts: Array, prior: Array, gaps: Array, row: CountStatistics
) -> Array:
    """Return √ν."""
    backend = get_backend()
    loss = backend.materialize_array(_compute_relative_loss(counts, prior, gaps))
    share = divide(counts, jnp.maximum(row.count, 1)[..., None])
    (mean,) = backend.sum_arrays(share * loss)
    (variance,) = backend.sum_arrays(share * (loss - mean[..., None]) ** 2)
    return jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)


def _compute_loss_drop_term(
    multiplicity: Array,
    count: Array,
    prior: Array,
    gap: Array,
    row: CountStatistics,
    mass: PriorMass,
) -> tuple[Array]:
    """Return an outcome's term of (n − k) · (CV(without the window) − CV(all)).

    The window changes both the weight of the outcome's loss and the loss itself.
    """
    recent = cast_to_float(multiplicity)
    outcome = make_statistics(count, recent, prior)
    weight_change = row.recent * divide(outcome.count, jnp.maximum(row.count, 1)) - recent
    term = weight_change * _compute_relative_loss(outcome.count, prior, gap)
    term += _compute_likelihood_gain(outcome, row, mass)
    # Held out, the only sample of an outcome without a prior has probability 0.
    is_impossible = ((outcome.count == 1) | (outcome.earlier == 1)) & (prior == 0)
    return (jnp.where(recent > count, jnp.nan, jnp.where(is_impossible, jnp.inf, term)),)


def _compute_likelihood_gain(
    outcome: CountStatistics, row: CountStatistics, mass: PriorMass
) -> Array:
    """Return an outcome's term of Σ n′_j log(p_j / p′_j) for the leave-one-out models."""
    is_seen = outcome.earlier > cast_to_float(outcome.prior == 0)
    held_out, held_out_row = _hold_out(outcome, is_seen), _hold_out_row(row)
    ratio = compute_log_ratio(held_out, held_out_row, mass.exclude([outcome.prior]))
    # As in `numerics.terms`, Σ 2 t n′ cancels. Its large part, Σ (r − q), has a closed form.
    weight = (
        2 - outcome.recent - 2 * held_out.prior - compute_expected_recent(held_out, held_out_row)
    )
    rate = divide(row.recent, held_out_row.earlier_mass)
    stable = jnp.where(
        is_seen,
        ratio.t * weight + outcome.earlier * ratio.excess + rate,
        rate * outcome.prior - outcome.recent,
    )
    direct = jnp.where(is_seen, outcome.earlier * ratio.value, 0)
    return jnp.where(_has_stable_form(row), stable, direct)


def _compute_row_term(row: CountStatistics) -> Array:
    """Return the offset in the sum of the stable terms of `_compute_likelihood_gain`."""
    return jnp.where(_has_stable_form(row), row.recent / _hold_out_row(row).earlier_mass, 0)


def _has_stable_form(row: CountStatistics) -> Array:
    return row.prior + row.recent <= row.earlier


def _hold_out_row(row: CountStatistics) -> CountStatistics:
    return _hold_out(row, (row.earlier > 1) | (row.prior > 0))


def _hold_out(statistics: CountStatistics, is_defined: Array) -> CountStatistics:
    """Remove one earlier sample. Elsewhere use prior 1, so that no NaN reaches a gradient."""
    earlier, recent, prior = statistics
    return CountStatistics(jnp.maximum(earlier - 1, 0), recent, jnp.where(is_defined, prior, 1))
