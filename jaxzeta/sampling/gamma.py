"""Gamma variates, which become a Dirichlet draw when they are normalised."""

import jax.numpy as jnp
from jax import Array, lax

from jaxzeta.backends import get_backend
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.numerics.special import compute_log_excess, divide
from jaxzeta.sampling.streams import Stream

_MIN_SHAPE = 1e-30
"""Smaller shapes are raised to this, so that log(u)/shape stays finite."""


def sample_dirichlet_weights(stream: Stream, concentration: Array, axis: int = 0) -> Array:
    """Return weights `[K, rows]` proportional to Dirichlet draws, for streams `[rows]`.

    `concentration` is `[K, rows or 1]`: finite, ≥ 0 and not all 0. An entry of 0 gets weight 0.
    With `axis` = 1, both arrays have the outcomes last.
    """
    backend, stream = get_backend(), stream.split_columns(concentration.shape[axis], axis=axis)

    def sample_gammas() -> Array:
        # A gamma of shape 10⁻⁴ is typically e^−10⁴, so the largest is divided out in logs.
        shape = jnp.maximum(concentration, _MIN_SHAPE)
        logs = backend.sample_with_rejection(_attempt_log_gamma, stream, shape)
        logs = jnp.where(concentration > 0, logs, -jnp.inf)
        return jnp.exp(logs - backend.compute_maximum(logs, axis))

    def sample_exponentials() -> Array:  # Gamma(1), which needs no rejection.
        return -backend.compute_log(stream.sample_uniforms()[0]) * concentration

    if concentration.shape[1 - axis] > 1:
        return sample_gammas()
    return lax.cond(jnp.all(concentration == 1), sample_exponentials, sample_gammas)


def _attempt_log_gamma(attempt: int | Array, stream: Stream, shape: Array) -> Array:
    """Return one attempt at the log of a Gamma(shape) variate, or NaN if it is rejected.

    Marsaglia and Tsang's method (ACM TOMS 26, 2000) draws Gamma(shape + 1), and a factor
    U^(1/shape) lowers the shape by 1. Given acceptance, the acceptance test's uniform over its
    threshold is again uniform, so it serves as U.
    """
    backend = get_backend()
    first, second = stream.sample_uniforms(attempt)
    normal = backend.compute_normal_quantile(first)
    d = shape + 2 / 3
    w = normal * (lax.rsqrt(d) / 3)
    t = divide(w, 2 + w)
    excess = compute_log_excess(t, 1 + w, cast_to_float(1))
    # z²/2 + d (1 − v + log v) with v = (1 + w)³, without the terms that cancel for large d.
    log_threshold = 3 * d * (excess + w * w * (t / 2 - w / 3))
    log_u = backend.compute_log(second) - log_threshold
    value = backend.compute_log(d) + 3 * (2 * t + excess) + log_u * (1 / shape)
    return jnp.where((w > -1) & (log_u < 0), value, jnp.nan)
