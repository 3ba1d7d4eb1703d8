"""The standard error of a Monte Carlo mean, including what the sample variance cannot show."""

from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxzeta.expectation.count_distribution import compute_count_range
from jaxzeta.expectation.sources import Source
from jaxzeta.expectation.window_terms import compute_centered_term, compute_window_term
from jaxzeta.numerics.dtypes import AnyArray

Real = TypeVar("Real", Array, float)

BOUND_FACTOR = 2
"""A rare event moves samples from one outcome to another, so it changes two terms."""
_COUNT_RANGE_Z_SCORE = 6


def compute_standard_error(
    mean: Real, squared_deviations: Real, draw_count: Real, bound: Real, dtype: DTypeLike
) -> Real:
    """Return the standard error of `mean`, including the rounding error of draws in `dtype`.

    Events too rare to have been drawn contribute up to about `bound / draw_count`. So the variance
    is at least that of a sample in which one draw deviates by `bound`.
    """
    rounding_error = 1e-14 if np.dtype(dtype) == np.float64 else 1e-6
    maximum = jnp.maximum if isinstance(squared_deviations, Array) else max
    variance = maximum(squared_deviations / (draw_count - 1), bound**2 / draw_count) / draw_count
    return (variance + (rounding_error * mean) ** 2) ** 0.5


@np.errstate(all="ignore")
def compute_draw_bound(
    n: AnyArray | int, source: Source, prior: AnyArray | float, k: int
) -> AnyArray:
    """Return how far one rare event can move a draw of `sample_averaged_zeta`.

    For k = 1, that is the range of one outcome's part of the draw over its plausible counts.
    The result is computed in NumPy if the source's parameter is a NumPy array, else in JAX.
    """
    parameter = source.parameter[:, None]
    xp = parameter.__array_namespace__()
    size = xp.maximum(xp.asarray(n).astype(parameter.dtype), 1)
    priors = xp.broadcast_to(xp.asarray(prior, parameter.dtype).reshape(-1, 1), parameter.shape)
    total_prior, one = priors.sum(), xp.ones_like(size)
    other_priors, others = compute_sums_of_others(priors), compute_sums_of_others(parameter)

    def select_maximum(values: AnyArray) -> AnyArray:
        """Return the maximum over the possible outcomes, ignoring those with a prior of 0."""
        return xp.where((parameter > 0) & xp.isfinite(values), values, 0).max()

    low, high = compute_count_range(
        size - 1, parameter, others, source.reinforcement, _COUNT_RANGE_Z_SCORE
    )
    counts = xp.hstack([low, xp.minimum(low + 1, high), high])
    probs = (parameter + source.reinforcement * counts) / (
        parameter.sum() + source.reinforcement * (size - 1)
    )
    terms = compute_window_term((counts, one, priors), (size - 1, one, total_prior), other_priors)

    def compute_range(baseline: AnyArray) -> AnyArray:
        """Return the range of the signed and the absolute terms, less a common `baseline`."""
        deviations = terms - baseline, xp.abs(terms) - xp.abs(baseline)
        return select_maximum(xp.stack([xp.ptp(size * probs * x, 1) for x in deviations], 1))

    # The probabilities sum to 1, so a part that all the terms share does not vary.
    row_term = -compute_centered_term(size - 1, one, total_prior)
    bound = xp.minimum(compute_range(0 * one), compute_range(row_term))
    if k == 1:
        return BOUND_FACTOR * bound

    # A drawn slot may also hold a new outcome. A sparse Dirichlet source repeats that outcome, and
    # if the window is most of the data, it may be absent from the earlier samples nevertheless.
    window = xp.minimum(size, float(k))
    burst_length = 1 + source.reinforcement * (window - 1) / (1 + parameter.sum())
    repeats = xp.minimum(burst_length, size / (size - window + 1))
    new_terms = compute_window_term(
        (xp.zeros_like(priors), repeats, priors), (size - window, window, total_prior), other_priors
    )
    common_term = (total_prior + 1) / (1 + total_prior / size)
    return BOUND_FACTOR * window * (bound + select_maximum(xp.abs(new_terms)) + common_term)


def compute_sums_of_others(values: AnyArray) -> AnyArray:
    """Return, for each entry, the sum of all the others, accurately also if one is dominant."""
    xp, total = values.__array_namespace__(), values.sum()
    is_dominant = 1.5 * values > total
    return xp.where(is_dominant, xp.where(is_dominant, 0, values).sum(), total - values)
