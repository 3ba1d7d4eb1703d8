"""A control variate for k > 1: signed ζ, approximated by a quadratic in each window count.

Given the earlier counts, a window count has a known mean and variance, so the approximation has a
known expectation. Arrays are `[K, rows]`.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxzeta.backends import get_backend
from jaxzeta.expectation.count_distribution import compute_count_moments
from jaxzeta.expectation.sources import Source
from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.numerics.terms import CountStatistics, compute_zeta_term


def compute_control_variate(
    source: Source,
    drawn: CountStatistics,
    last_weights: Float[Array, "K rows"],
    row: CountStatistics,
    other_prior: Array,
) -> Float[Array, " rows"]:
    """Return the approximation of n · signed ζ, averaged over the last slot, less its expectation.

    `drawn` holds all the samples but the last, whose outcomes have the weights `last_weights`.
    """
    backend, reinforcement, k = get_backend(), source.reinforcement, row.recent
    parameter = jnp.asarray(source.parameter)[:, None]
    own = parameter + reinforcement * drawn.earlier
    total = parameter.sum() + reinforcement * row.earlier
    mean, deviation = compute_count_moments(k, own, jnp.maximum(total - own, 0), reinforcement)

    # Any nodes keep the estimate unbiased. These cover the likely counts: 0, 1, 2 if they are rare.
    low = jnp.maximum(mean - 2 * deviation, 0)
    middle = jnp.maximum(1 + (k - 1) * (own + reinforcement) / (total + reinforcement), low + 1)
    high = middle + 1 + deviation
    low_term, middle_term, high_term = (
        compute_zeta_term(drawn._replace(recent=node), row, other_prior)
        for node in (low, middle, high)
    )
    low_term = backend.materialize_array(low_term)
    slope = backend.materialize_array(
        jnp.where(own > 0, middle_term - low_term, 0) / (middle - low)
    )
    upper_slope = jnp.where(own > 0, high_term - middle_term, 0) / (high - middle)
    curvature = backend.materialize_array((upper_slope - slope) / (high - low))

    def interpolate(recent: AnyArray) -> Array:
        return low_term + (recent - low) * (slope + (recent - middle) * curvature)

    increments = slope + (2 * drawn.recent + 1 - low - middle) * curvature
    total_weight, drawn_sum, difference = backend.sum_arrays(
        last_weights,
        interpolate(drawn.recent),
        last_weights * increments - interpolate(mean) - curvature * deviation**2,
        axis=0,
    )
    return total_weight * drawn_sum + difference
