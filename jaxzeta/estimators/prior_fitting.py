"""Fitting the prior to the counts of many pairs."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.scipy.special import xlogy
from jaxtyping import Bool, Float

from jaxzeta import backends
from jaxzeta.estimators.histograms import Histogram, make_histogram, make_sparse_histogram
from jaxzeta.numerics.dtypes import is_valid_count
from jaxzeta.numerics.special import compute_stirling_error
from jaxzeta.validation import arguments
from jaxzeta.validation.sparse import CountsInput, is_sparse, validate_sparse_counts

_MAX_STEPS = 300
_GRADIENT_TOLERANCE = 1e-6
_LOG_PRIOR_RANGE = (-25.0, 16.0)


class PriorFit(NamedTuple):
    """The result of `fit_prior`.

    Attributes:
        prior: the pseudo-counts, a scalar or `[K]`.
        converged: whether `prior` is a maximum of the likelihood.
    """

    prior: Float[Array, "*K"]
    converged: Bool[Array, ""]


def fit_prior(counts: CountsInput, *, symmetric: bool = False) -> PriorFit:
    """Return the prior of greatest Dirichlet-multinomial likelihood, by L-BFGS in float64.

    The likelihood has no maximum if the rows vary no more than samples of one fixed p would, or
    if no row has two different outcomes. Then `converged` is false and the prior is 1/K for each
    outcome, the trackers' default. An outcome that no row has seen gets a prior near 0.

    Args:
        counts: `[..., K]`, a row for each pair. Empty rows change nothing.
        symmetric: whether to fit one scalar for all the outcomes, and not a vector `[K]`.

    Returns:
        The prior, which is NaN if any count is invalid, and whether the fit converged.

    Raises:
        TypeError: if `counts` does not hold real numbers.
        ValueError: if `counts` has no last axis.

    Examples:
        >>> fit = fit_prior([[9, 1], [2, 8], [5, 5], [10, 0]], symmetric=True)
        >>> print(f"{fit.prior:.2f} {fit.converged}")
        0.67 True
    """
    if not is_sparse(counts):
        return _fit_dense(arguments.validate_counts(counts), symmetric=symmetric)
    matrix, dtype = validate_sparse_counts("counts", counts), jnp.result_type(float)
    totals = matrix.sum(1, dtype=float)
    columns = make_sparse_histogram(matrix.indices, matrix.data, matrix.shape[1])
    rows = make_sparse_histogram(np.zeros(len(totals), int), totals, 1)
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        is_valid = is_valid_count(jnp.asarray(columns.values)).all()
        return _fit_histograms(columns, rows, is_valid, symmetric=symmetric, dtype=dtype)


@backends.jit(static_argnames=["symmetric"])
def _fit_dense(counts: Array, symmetric: bool) -> PriorFit:
    dtype = jnp.result_type(float)

    # JAX would trace the float64 part again in float32 to batch it, so `vmap` runs fits in turn.
    @jax.custom_batching.sequential_vmap
    def fit(counts: Array) -> PriorFit:
        # The likelihood is a small difference of log-gammas of size n log n, so it needs float64.
        # With that, optax mixes integer types.
        with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
            totals, is_invalid = backends.get_backend().sum_arrays(
                counts.astype(float), ~is_valid_count(counts)
            )
            columns, rows = make_histogram(counts), make_histogram(totals[:, None])
            return _fit_histograms(
                columns, rows, ~is_invalid.any(), symmetric=symmetric, dtype=dtype
            )

    return fit(lax.stop_gradient(counts).reshape(-1, counts.shape[-1]))


@functools.partial(jax.jit, static_argnames=["symmetric", "dtype"], inline=True)
def _fit_histograms(
    columns: Histogram, totals: Histogram, is_valid: Array, symmetric: bool, dtype: np.dtype
) -> PriorFit:
    """Fit the prior to the histograms of each outcome's counts and of the rows' totals."""
    samples, occupied_rows = columns.sum_terms(lambda count: (count, jnp.ones_like(count)))
    pooled_samples = samples.mean() if symmetric else samples
    is_seen, share = pooled_samples > 0, pooled_samples / jnp.maximum(samples.sum(), 1)
    initial = jnp.where(is_seen, share * jnp.sum(samples > 0, dtype=float), 1)
    # Each coordinate is scaled by about its curvature, so that one tolerance suits them all.
    (curvature,) = columns.sum_terms(_estimate_curvature, jnp.broadcast_to(initial, samples.shape))
    normalizer = jnp.maximum(occupied_rows.max(), 1)
    scale = jnp.sqrt(normalizer / jnp.maximum(curvature.sum() if symmetric else curvature, 1))

    def compute_prior(x: Array) -> Array:
        log_prior = jnp.clip(jnp.log(initial) + scale * x, *_LOG_PRIOR_RANGE)
        return jnp.where(is_seen, jnp.exp(log_prior), 0)

    def compute_loss(x: Array) -> Array:
        prior = jnp.broadcast_to(compute_prior(x), samples.shape)
        row_part = _sum_log_rising_factorials(totals, prior.sum(keepdims=True))
        return (row_part - _sum_log_rising_factorials(columns, prior)) / normalizer

    optimum = _minimize(compute_loss, jnp.zeros_like(initial))
    prior = compute_prior(optimum.x)
    prior = jnp.where(is_seen, prior, 1e-6 * jnp.clip(prior.sum(), 1e-6, 1))

    loss_at_infinity = -xlogy(samples, jnp.broadcast_to(share, samples.shape)).sum() / normalizer
    (nonempty_rows,) = totals.sum_terms(lambda total: (jnp.ones_like(total),))
    has_mixed_row = occupied_rows.sum() > nonempty_rows.sum()  # Or the supremum is at prior 0.
    has_maximum = has_mixed_row & (optimum.loss < loss_at_infinity - 1e-7)
    prior = jnp.where(is_valid, jnp.where(has_maximum, prior, 1 / len(samples)), jnp.nan)
    is_stationary = jnp.abs(optimum.gradient).max() <= _GRADIENT_TOLERANCE
    return PriorFit(prior.astype(dtype), is_valid & has_maximum & is_stationary)


def _estimate_curvature(count: Array, prior: Array) -> tuple[Array]:
    """Return about a² (ψ′(a) − ψ′(a + count)), for count ≥ 1."""
    return (1 + prior * (count - 1) / (prior + count),)


def _sum_log_rising_factorials(counts: Histogram, prior: Array) -> Array:
    """Return Σ log Γ(a + count) − log Γ(a) over all the counts, with its gradient in a attached."""

    def compute_term(count: Array, a: Array, base: Array, base_slope: Array) -> tuple[Array, Array]:
        value, slope = _compute_log_gamma(a + count)
        return value - base, slope - base_slope

    a = lax.stop_gradient(jnp.where(prior > 0, prior, 1))
    value, slope = counts.sum_terms(compute_term, a, *_compute_log_gamma(a))
    return jnp.sum(value + slope * (prior - lax.stop_gradient(prior)))


def _compute_log_gamma(x: Array) -> tuple[Array, Array]:
    """Return log Γ(x) plus a constant, and its derivative, to 10⁻⁹ at a tenth of JAX's cost."""

    def apply_stirling(x: Array) -> Array:
        shifted, product = x + 8, math.prod(x + i for i in range(8))
        series = (shifted - 0.5) * jnp.log(shifted) - shifted + compute_stirling_error(shifted)
        return series - jnp.log(product)

    return jax.jvp(apply_stirling, (x,), (jnp.ones_like(x),))


class _Iterate(NamedTuple):
    x: Array
    loss: Array
    gradient: Array
    state: optax.OptState


def _minimize(compute_loss: Callable[[Array], Array], x: Array) -> _Iterate:
    """Run L-BFGS from `x` until the gradient vanishes, or for `_MAX_STEPS` steps."""
    solver = optax.lbfgs()

    def run_step(iterate: _Iterate) -> _Iterate:
        x, loss, gradient, state = iterate
        update, state = solver.update(
            gradient, state, x, value=loss, grad=gradient, value_fn=compute_loss
        )
        return _Iterate(
            x + update, optax.tree.get(state, "value"), optax.tree.get(state, "grad"), state
        )

    def should_continue(iterate: _Iterate) -> Array:
        has_gradient = jnp.abs(iterate.gradient).max() > _GRADIENT_TOLERANCE
        return has_gradient & (optax.tree.get(iterate.state, "count") < _MAX_STEPS)

    loss, gradient = jax.value_and_grad(compute_loss)(x)
    return lax.while_loop(should_continue, run_step, _Iterate(x, loss, gradient, solver.init(x)))
