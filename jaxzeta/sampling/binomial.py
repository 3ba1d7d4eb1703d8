"""Binomial variates, exact up to rounding for every n < 2³¹, also in float32."""

import jax.numpy as jnp
from jax import Array, lax

from jaxzeta.backends import get_backend
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.numerics.special import compute_log_excess, compute_stirling_error, divide
from jaxzeta.sampling.streams import Stream

_MIN_REJECTION_MEAN = 10
"""BTRS is valid from this mean on. Below it, the distribution function is inverted."""


def sample_binomial(stream: Stream, n: Array, p: Array, max_trials: int) -> Array:
    """Return Binomial(n, p) for int32 0 ≤ n ≤ `max_trials` and 0 ≤ p ≤ 1/2, on 2-D arrays."""
    trials = cast_to_float(n)
    mean = trials * p
    is_small = mean < _MIN_REJECTION_MEAN

    def sample_large() -> Array:
        # Floats hold only the step from the mean: float32 has no odd numbers above 2²⁴.
        step = get_backend().sample_with_rejection(_attempt_btrs, stream, trials, mean)
        return jnp.minimum(jnp.floor(mean).astype(jnp.int32) + step.astype(jnp.int32), n)

    def sample_small(counts: Array) -> Array:
        return jnp.where(is_small, _invert_tail(stream, trials, p, max_trials), counts)

    # Each method runs only if some entry needs it.
    counts = jnp.zeros_like(mean, jnp.int32)
    if max_trials >= 2 * _MIN_REJECTION_MEAN:
        counts = lax.cond(jnp.all(is_small), lambda: counts, sample_large)
    return lax.cond(jnp.any(is_small), sample_small, lambda counts: counts, counts)


def _invert_tail(stream: Stream, trials: Array, p: Array, max_trials: int) -> Array:
    """Return the number of i for which u < P(X > i).

    The tail is summed from its far end, so a probability of 10⁻⁹ keeps its digits. The omitted
    terms sum to less than the spacing of the uniforms.
    """
    u, _ = stream.sample_uniforms()
    odds = divide(p, 1 - p)
    masses = [trials * odds * jnp.exp(trials * jnp.log1p(-p))]
    for i in range(1, min(max_trials, 48 if u.dtype == jnp.float64 else 34)):
        masses.append(masses[-1] * ((trials - i) * (odds * (1 / (i + 1)))))
    tail, count = jnp.zeros_like(u), jnp.zeros_like(u, jnp.int32)
    for mass in reversed(masses):
        tail += mass
        count = jnp.where(u < tail, count + 1, count)
    return count


def _attempt_btrs(attempt: int | Array, stream: Stream, trials: Array, mean: Array) -> Array:
    """Return one attempt at X − floor(mean), or NaN if it is rejected. Small means give 0.

    This is Hörmann's transformed rejection (J. Stat. Comput. Simul. 46, 1993).
    """
    u, v = stream.sample_uniforms(attempt)
    step, hat = propose_btrs_step(u, trials, mean)
    offset = step - (mean - jnp.floor(mean))
    in_range = (jnp.floor(mean) + step >= 0) & (step <= trials - jnp.floor(mean))
    is_accepted = in_range & (v * hat <= compute_scaled_mass(offset, trials, mean))
    return jnp.where(mean < _MIN_REJECTION_MEAN, 0, jnp.where(is_accepted, step, jnp.nan))


def propose_btrs_step(u: Array, trials: Array, mean: Array) -> tuple[Array, Array]:
    """Return the step that a uniform proposes, and a bound on its `compute_scaled_mass`."""
    p = divide(mean, trials)
    b = 1.15 + 2.53 * jnp.sqrt(mean - mean * p)
    a = -0.0873 + 0.0248 * b + 0.01 * p
    edge = jnp.minimum(u, 1 - u)
    step = jnp.floor((2 * a / edge + b) * (u - 0.5) + (mean - jnp.floor(mean) + 0.5))
    # BTRS scales its hat by the mass at the mode. A bound on that saves evaluating it.
    peak = 1 + 0.05 / (mean - mean * p)
    return step, peak * (2.83 * b + 5.1) * (b - 1.15) * edge**2 / (2.53 * b * (a + b * edge**2))


def compute_scaled_mass(offset: Array, trials: Array, mean: Array) -> Array:
    """Return σ √(2π) · P(X = mean + offset), without a difference of large logarithms."""
    deviances = _compute_deviance(mean, offset), _compute_deviance(trials - mean, -offset)
    return jnp.exp(compute_stirling_error(trials) - deviances[0] - deviances[1])


def _compute_deviance(mean: Array, offset: Array) -> Array:
    shape = mean + offset + 1
    t = divide(offset + 1, shape + mean)
    excess = compute_log_excess(t, shape, mean)
    return t * offset + (shape - 0.5) * excess + compute_stirling_error(shape)
