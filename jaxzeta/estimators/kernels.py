"""Signed ζ of whole rows, as sums of the terms in `numerics.terms`.

A sum runs over all the outcomes, or over *slots*: the distinct outcomes in the window, to which
all the others add one term. A NaN in a row's statistics or terms makes its result NaN.
"""

import jax.numpy as jnp
from jax import Array

from jaxzeta.backends import get_backend
from jaxzeta.backends.interface import Window
from jaxzeta.estimators.priors import PriorMass
from jaxzeta.numerics.dtypes import cast_to_float, is_finite_nonnegative
from jaxzeta.numerics.terms import (
    CountStatistics,
    compute_outside_term,
    compute_zeta_term,
    finalize_zeta,
    make_statistics,
)


def sum_last_sample_terms(
    count: Array, prior: Array, row: CountStatistics, mass: PriorMass
) -> Array:
    """Return n · signed ζ for k = 1, from the count and the prior of the last sample's outcome."""
    other_prior = mass.exclude([prior])
    last = make_statistics(count, cast_to_float(1), prior)
    others = make_statistics(row.count - count, cast_to_float(0), other_prior)
    return compute_zeta_term(last, row, other_prior) + compute_outside_term(others, row)


def marginalize_last_outcome(
    counts: Array, priors: Array, row: CountStatistics, mass: PriorMass, signed: bool
) -> Array:
    """Return the mean of ζ for k = 1 over the last outcome c, which has probability n_c / n."""

    def compute_term(
        count: Array, prior: Array, row: CountStatistics, mass: PriorMass
    ) -> tuple[Array]:
        total = sum_last_sample_terms(count, prior, row, mass)
        return (weigh_total(count * (1 / jnp.maximum(row.count, 1)), total, signed),)

    (total,) = get_backend().sum_terms(compute_term, (counts, priors), row, mass)
    return finalize_zeta(total, row)


def weigh_total(weight: Array, total: Array, signed: bool) -> Array:
    """Return weight · n · ζ from total = n · signed ζ: 0 for a weight of 0, even if ζ is +inf."""
    is_infinite = (weight > 0) & jnp.isinf(total)
    total = jnp.where((weight > 0) & ~is_infinite, total, 0)  # Keeps inf out of the gradient.
    return jnp.where(is_infinite, jnp.inf, weight * (total if signed else jnp.abs(total)))


def reduce_outcomes(
    outcomes: CountStatistics, row: CountStatistics, mass: PriorMass, axis: int = -1
) -> Array:
    """Return signed ζ from the statistics of every outcome, which lie along `axis`."""
    (total,) = get_backend().sum_terms(_compute_outcome_term, outcomes, row, mass, axis=axis)
    return finalize_zeta(total, row)


def _compute_outcome_term(
    earlier: Array, recent: Array, prior: Array, row: CountStatistics, mass: PriorMass
) -> tuple[Array]:
    term = compute_zeta_term(CountStatistics(earlier, recent, prior), row, mass.exclude([prior]))
    return (jnp.where((earlier >= 0) & is_finite_nonnegative(recent), term, jnp.nan),)


def reduce_window(
    window: Window, counts: Array, prior: Array, row: CountStatistics, mass: PriorMass
) -> Array:
    """Return signed ζ from the window's outcomes, in min(k, K) terms."""
    backend = get_backend()
    if window.indices.shape[-1] < counts.shape[-1]:
        sums = backend.sum_distinct_terms(_compute_slot_terms, window, (counts, prior), row, mass)
        return _add_outside_term(sums, row, mass)
    (total,) = backend.sum_bin_terms(
        _compute_bin_term, window, (cast_to_float(counts), prior), row, mass
    )
    return finalize_zeta(total, row)


def _compute_bin_term(
    multiplicity: Array, count: Array, prior: Array, row: CountStatistics, mass: PriorMass
) -> tuple[Array]:
    recent = cast_to_float(multiplicity)
    term = compute_zeta_term(make_statistics(count, recent, prior), row, mass.exclude([prior]))
    return (jnp.where(recent > count, jnp.nan, term),)


def reduce_stacked_slots(slots: CountStatistics, row: CountStatistics, mass: PriorMass) -> Array:
    """Return signed ζ from the slots `[slots, ...]`. A slot whose `recent` is 0 is skipped."""
    arrays = slots.recent, slots.count, slots.prior
    sums = get_backend().sum_terms(_compute_slot_terms, arrays, row, mass, axis=0)
    return _add_outside_term(sums, row, mass)


def _compute_slot_terms(
    recent: Array, count: Array, prior: Array, row: CountStatistics, mass: PriorMass
) -> tuple[Array, Array, Array, Array]:
    """Return a slot's term, its count, and its prior as a major and a minor entry."""
    recent = cast_to_float(recent)
    other_prior = mass.exclude([prior])
    count, prior = (jnp.where(recent > 0, cast_to_float(x), 0) for x in (count, prior))
    term = compute_zeta_term(make_statistics(count, recent, prior), row, other_prior)
    major_prior = jnp.where(2 * prior > mass.total, prior, 0)
    return jnp.where(recent > count, jnp.nan, term), count, major_prior, prior - major_prior


def _add_outside_term(sums: tuple[Array, ...], row: CountStatistics, mass: PriorMass) -> Array:
    """Return signed ζ from the sums of `_compute_slot_terms`."""
    total, count, major_prior, minor_prior = sums
    outside_prior = jnp.maximum(mass.exclude([major_prior]) - minor_prior, 0)
    outside = make_statistics(row.count - count, cast_to_float(0), outside_prior)
    return finalize_zeta(total + compute_outside_term(outside, row), row)
