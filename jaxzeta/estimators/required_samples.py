"""The sample size at which E[ζ] falls to a threshold."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxzeta.backends import get_backend, jit
from jaxzeta.estimators.priors import compute_prior_mass
from jaxzeta.estimators.zeta import unordered_zeta
from jaxzeta.numerics.dtypes import AnyArray, cast_to_float
from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

_MIN_THRESHOLD = 1e-30
"""Well inside float32's range."""


def estimate_required_samples(
    counts: ArrayInput, prior: ArrayInput = 1.0, *, threshold: ArrayInput
) -> Float[Array, "*batch"]:
    """Estimate, for each row, the n at which E[ζ] for k = 1 falls to `threshold`.

    `unordered_zeta` is an unbiased estimate of E[ζ] at the row's current n. It is extrapolated
    as E[ζ] ∝ 1 / (n (n + A)), where A is the sum of the prior: this is Lemma 1's 1/n² for n ≫ A,
    and the slower 1/n while the prior outweighs the data.

    Args:
        counts: `[..., K]`, the count of each outcome.
        prior: pseudo-counts, a scalar or an array that broadcasts against `counts`.
        threshold: the target E[ζ], a positive scalar or an array that broadcasts against `[...]`.

    Returns:
        `[...]`: the total sample size, including the row's n samples. It is at most n if the row
        has reached the threshold, +inf if its ζ is infinite, and NaN for an invalid value.

    Raises:
        TypeError: if an argument has the wrong dtype.
        ValueError: if the shapes do not broadcast, or a Python scalar is out of range.

    Examples:
        >>> print(estimate_required_samples([[7, 2, 1], [700, 200, 100]], threshold=1e-4))
        [117. 121.]
    """
    counts = arguments.validate_counts(counts)
    threshold = validate_threshold(threshold)
    prior = arguments.validate_row_prior(prior, counts, threshold=jnp.shape(threshold))
    return _estimate_required_samples(counts, prior, threshold)


def validate_threshold(value: ArrayInput) -> AnyArray | float:
    """Return a positive Python float, or an array of any values."""
    threshold = arguments.validate_finite("threshold", value)
    if isinstance(threshold, float) and threshold < _MIN_THRESHOLD:
        raise ArgumentError("threshold", f"must be at least {_MIN_THRESHOLD:g}, not {value}")
    return threshold


def extrapolate_sample_size(
    n: Array, mean_zeta: Array, prior_mass: Array, threshold: ArrayLike
) -> Array:
    """Return the least integer m ≥ 1 with m (m + A) · threshold ≥ n (n + A) · mean_zeta."""
    n, mean_zeta, prior_mass, threshold = jnp.broadcast_arrays(
        jnp.maximum(n, 1), mean_zeta, prior_mass, cast_to_float(threshold)
    )
    # The root of m (m + A) = scale², in a form that neither cancels nor overflows.
    scale = jnp.sqrt(n) * jnp.sqrt(n + prior_mass) * jnp.sqrt(mean_zeta) / jnp.sqrt(threshold)
    offset = prior_mass / (2 * jnp.maximum(scale, 1))
    size = jnp.maximum(jnp.ceil(scale / (jnp.hypot(offset, 1) + offset)), 1)
    return jnp.where((threshold > 0) & (threshold < jnp.inf), size, jnp.nan)


@jit()
def _estimate_required_samples(counts: AnyArray, prior: ArrayLike, threshold: ArrayLike) -> Array:
    n = get_backend().sum_counts(jnp.asarray(counts))
    mass = compute_prior_mass(cast_to_float(prior), counts.shape[-1])
    return extrapolate_sample_size(n, unordered_zeta(counts, prior), mass.total, threshold)
