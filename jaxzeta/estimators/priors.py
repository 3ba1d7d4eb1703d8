"""Sums over a prior that stay accurate when one entry dominates the others."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxzeta.backends import get_backend
from jaxzeta.backends.strategies import make_positions, take_entry
from jaxzeta.numerics.dtypes import is_finite_nonnegative


class PriorMass(NamedTuple):
    """The sums over a row's prior.

    Attributes:
        total: A, or NaN if the prior holds an invalid entry.
        minor: the sum of the entries that are at most A/2, which is all of them, or all but one.
    """

    total: Array
    minor: Array

    def exclude(self, entries: Sequence[Array]) -> Array:
        """Return the mass without these entries, which belong to different outcomes.

        Subtracting an entry that dominates the total would leave only rounding error.
        """
        remainder = self.total
        for entry in entries:
            remainder = jnp.where(2 * entry > self.total, self.minor, remainder)
        for entry in entries:
            remainder -= jnp.where(2 * entry > self.total, 0, entry)
        return jnp.where(remainder < 0, 0, remainder)


def compute_prior_mass(prior: Array, outcome_count: int) -> PriorMass:
    """Return the sums of a prior of shape `[]`, `[..., 1]` or `[..., outcome_count]`."""
    if prior.ndim == 0 or prior.shape[-1] == 1:
        entry = prior.reshape(prior.shape[:-1])
        total = jnp.where(is_finite_nonnegative(entry), outcome_count * entry, jnp.nan)
        return PriorMass(total, total if outcome_count > 1 else 0 * total)
    total, is_invalid = get_backend().sum_arrays(prior, ~is_finite_nonnegative(prior))
    is_major = 2 * prior > total[..., None]
    minor, has_major = get_backend().sum_arrays(jnp.where(is_major, 0, prior), is_major)
    return PriorMass(jnp.where(is_invalid, jnp.nan, total), jnp.where(has_major, minor, total))


def take_prior(prior: Array, outcome: Array, outcome_count: int) -> tuple[Array, PriorMass]:
    """Return the prior of one `outcome` a row, and sums from which only that can be excluded.

    If each row has its own prior, that takes one pass over it, and `compute_prior_mass` two.
    """
    entry = take_entry(prior, outcome)
    if prior.shape != (*outcome.shape, outcome_count):
        return entry, compute_prior_mass(prior, outcome_count)
    is_other = make_positions(outcome_count, prior.ndim) != outcome[..., None]
    others, is_invalid = get_backend().sum_arrays(jnp.where(is_other, prior, 0), prior < 0)
    total = jnp.where(is_invalid | ~(entry + others < jnp.inf), jnp.nan, entry + others)
    return entry, PriorMass(total, others)
