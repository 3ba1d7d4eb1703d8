"""ζ of simulated data sets, and Monte Carlo estimates of E[ζ]."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxzeta.backends import jit
from jaxzeta.expectation import blocks
from jaxzeta.expectation.draws import (
    CONTROL_COEFFICIENTS,
    make_model,
    sample_averaged_zeta,
    sample_controlled_zeta,
    sample_signed_zeta,
)
from jaxzeta.expectation.sources import Source, validate_source_and_prior
from jaxzeta.expectation.standard_error import compute_draw_bound, compute_standard_error
from jaxzeta.expectation.windows import get_window_row_size, is_window_first_faster
from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.sampling import streams
from jaxzeta.sampling.batches import map_batches
from jaxzeta.validation import arguments, distributions, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.validation.memory import check_device_memory


class Estimate(NamedTuple):
    """A Monte Carlo estimate of E[ζ].

    Attributes:
        mean: the estimate.
        stderr: its standard error, including rounding and events too rare to have been drawn.
        draws: the number of draws; a float above 2³¹ − 1, so that `jit` can return it.
    """

    mean: Float[Array, ""]
    stderr: Float[Array, ""]
    draws: int | float


def sample_zeta(
    key: Array,
    n: ArrayInput,
    source: Source,
    prior: ArrayInput = 1.0,
    *,
    draws: int,
    k: int = 1,
    signed: bool = False,
) -> Float[Array, " draws"]:
    """Sample ζ of independent data sets, each of n samples from `source`.

    The values are heavy-tailed: for their mean, use `estimate_zeta`.

    Args:
        key: a PRNG key of any kind.
        n: the number of samples in a data set, below 2³¹. It does not affect the cost.
        source: one `Categorical` or `Dirichlet`. For a batch, use `jax.vmap`.
        prior: the learner's pseudo-counts, a scalar or `[K]`.
        draws: the number of data sets. Static under `jit`.
        k: the length of the window. If n < k, the window is all n samples. Static under `jit`.
        signed: whether to keep the sign of ζ.

    Returns:
        `[draws]`. All are NaN if an array argument holds an invalid value.

    Raises:
        ValueError: if an argument is a batch or out of range, or the result exceeds the memory.
        TypeError: if an argument has the wrong type.

    Examples:
        >>> import jax
        >>> from jaxzeta import Dirichlet
        >>> sample_zeta(jax.random.key(0), 1000, Dirichlet([1, 1, 1]), draws=5).shape
        (5,)
    """
    n, prior, k = _validate_arguments(key, n, source, prior, k)
    draws = arguments.validate_integer("draws", draws, 1, limits.MAX_COUNT)
    check_device_memory(f"a sample of {draws:,} draws", 8 * draws, "use estimate_zeta")
    return _sample_zeta(key, n, source, prior, draws=draws, k=k, signed=signed)


def estimate_zeta(
    key: Array,
    n: ArrayInput,
    source: Source,
    prior: ArrayInput = 1.0,
    *,
    draws: int,
    k: int = 1,
    signed: bool = False,
) -> Estimate:
    """Estimate E[ζ] by Monte Carlo, in memory that does not grow with `draws`.

    Each draw is averaged over its last sample, and for k > 1 has a control variate, so the variance
    is far below that of `sample_zeta`.

    Args:
        key: a PRNG key of any kind.
        n: the number of samples in a data set, below 2³¹. It does not affect the cost.
        source: one `Categorical` or `Dirichlet`. For a batch, use `jax.vmap`.
        prior: the learner's pseudo-counts, a scalar or `[K]`.
        draws: the number of data sets. Static under `jit`.
        k: the length of the window. If n < k, the window is all n samples. Static under `jit`.
        signed: whether to keep the sign of ζ.

    Returns:
        The mean and its standard error. Both are +inf if n is 0 or a possible outcome has a
        prior of 0, and NaN if an array argument holds an invalid value.

    Raises:
        ValueError: if an argument is a batch or out of range.
        TypeError: if an argument has the wrong type.

    Examples:
        >>> import jax
        >>> from jaxzeta import Dirichlet
        >>> estimate = estimate_zeta(jax.random.key(0), 1000, Dirichlet([1] * 16), draws=10_000)
        >>> print(f"{estimate.mean * 1000**2:.1f}")
        10.4
    """
    n, prior, k = _validate_arguments(key, n, source, prior, k)
    outcome_count = len(source.parameter)
    draws = arguments.validate_integer("draws", draws, 1, blocks.get_max_draws(outcome_count))
    layout = blocks.choose_layout(outcome_count, draws)
    steps = blocks.split_into_steps(draws, layout)
    mean, stderr = _estimate_zeta(key, n, source, prior, steps, layout=layout, k=k, signed=signed)
    return Estimate(mean, stderr, draws if draws <= limits.MAX_COUNT else float(draws))


def _validate_arguments(
    key: Array, n: ArrayInput, source: Source, prior: ArrayInput, k: int
) -> tuple[AnyArray, AnyArray | float, int]:
    """Return n, prior and k, after checking that the arguments describe a single model."""
    streams.validate_key(key)
    n = distributions.validate_sample_size(n)
    if n.ndim:
        raise ArgumentError("n", f"must be a single number, but has shape {n.shape}: use jax.vmap")
    prior = validate_source_and_prior(source, prior)
    for name, shape in (("source", source.parameter.shape), ("prior", np.shape(prior))):
        if len(shape) > 1:
            raise ArgumentError(name, f"must not be a batch, but has shape {shape}: use jax.vmap")
    return n, prior, arguments.validate_integer("k", k, 1, limits.MAX_COUNT)


@jit(static_argnames=("draws", "k", "signed"))
def _sample_zeta(
    key: Array,
    n: AnyArray,
    source: Source,
    prior: AnyArray | float,
    *,
    draws: int,
    k: int,
    signed: bool,
) -> Array:
    sample = functools.partial(sample_signed_zeta, model=make_model(n, source, prior), k=k)
    outcome_count = len(source.parameter)
    row_size = get_window_row_size(k) if is_window_first_faster(outcome_count, k) else outcome_count
    values = map_batches(sample, streams.make_stream(key), draws, row_size)
    return values if signed else jnp.abs(values)


@jit(static_argnames=("layout", "k", "signed"))
def _estimate_zeta(
    key: Array,
    n: AnyArray,
    source: Source,
    prior: AnyArray | float,
    steps: blocks.Steps,
    *,
    layout: blocks.Layout,
    k: int,
    signed: bool,
) -> tuple[Array, Array]:
    model = make_model(n, source, prior)

    def draw(stream: streams.Stream) -> Array:
        if k == 1:
            return sample_averaged_zeta(stream, model, k, k, signed)[None]
        return sample_controlled_zeta(stream, model, k, signed)

    zero = jnp.full(len(CONTROL_COEFFICIENTS) if k > 1 else 1, jnp.zeros_like(model.mass.total))
    draw_count, means, squared_deviations = blocks.accumulate_moments(
        draw, streams.make_stream(key), steps, layout, zero
    )
    best = jnp.argmin(squared_deviations)
    mean, squared_deviations = means[best], squared_deviations[best]
    bound = jnp.asarray(compute_draw_bound(model.n, model.source, model.prior, k))
    stderr = compute_standard_error(mean, squared_deviations, draw_count, bound, mean.dtype)
    stderr = jnp.where(jnp.isinf(mean) | (draw_count == 1) & ~jnp.isnan(mean), jnp.inf, stderr)
    return mean / model.scale, stderr / model.scale
