"""The evidence that a pair's dynamics have changed. docs/trackers.md gives the formula."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int32

from jaxzeta.backends import get_backend
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.numerics.special import compute_stirling_error
from jaxzeta.numerics.terms import CountStatistics


def compute_log_bayes_factor(
    entries: CountStatistics, rows: CountStatistics, distinct: Int32[Array, " batch"]
) -> Float[Array, " batch"]:
    """Return the log Bayes factor for "the window came from new dynamics", or −inf if n ≤ k.

    `distinct` is the number of different outcomes that each pair has seen.
    """
    prior_scale = cast_to_float(jnp.maximum(distinct, 1))
    (total,) = get_backend().sum_arrays(_compare_models(entries, prior_scale[None]), axis=0)
    return jnp.where(rows.earlier > 0, total - _compare_models(rows, prior_scale), -jnp.inf)


def _compare_models(statistics: CountStatistics, prior_scale: Array) -> Array:
    """Return Σ log((new + s) / (old + s)) over s < r, for the two models' pseudo-counts.

    The first two terms are exact. Stirling's formula gives the others, to within 10⁻⁵.
    """
    new, old = statistics.prior, statistics.earlier + prior_scale * statistics.prior
    count = statistics.recent
    head = jnp.log(new / old * jnp.where(count > 1, (new + 1) / (old + 1), 1))
    rest = jnp.maximum(count - 2, 0)
    tail = (
        rest * jnp.log((new + count) / (old + count))
        + _compute_rising_remainder(new + 2, rest)
        - _compute_rising_remainder(old + 2, rest)
    )
    return jnp.where(count > 0, head + jnp.where(rest > 0, tail, 0), 0)


def _compute_rising_remainder(x: Array, count: Array) -> Array:
    """Return log Γ(x + count) − log Γ(x) − count · (log(x + count) − 1), for x ≥ 2."""
    bounded = jnp.minimum(x, 1e9)  # The error term is negligible here, and would overflow later.
    error = compute_stirling_error(bounded + count) - compute_stirling_error(bounded)
    return (x - 0.5) * jnp.log1p(count / x) + error
