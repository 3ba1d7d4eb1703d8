"""The public samplers."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int32

from jaxzeta import backends
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.sampling.batches import BatchSampler, map_batches
from jaxzeta.sampling.gamma import sample_dirichlet_weights
from jaxzeta.sampling.multinomial import sample_counts
from jaxzeta.sampling.streams import Stream, make_stream, validate_key
from jaxzeta.validation import arguments, distributions, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.validation.memory import check_device_memory


def sample_dirichlet(
    key: Array, concentration: ArrayInput, shape: int | Sequence[int] | None = None
) -> Float[Array, "*shape K"]:
    """Draw probability vectors from a Dirichlet, however small or large its concentration.

    Args:
        key: a PRNG key of any kind.
        concentration: `[..., K]`, each entry ≥ 0. An entry of 0 gets probability 0.
        shape: the result's batch shape; by default, that of `concentration`.

    Returns:
        `[*shape, K]`, with NaN in a row whose concentration is invalid.

    Raises:
        TypeError: if `key` is not a PRNG key.
        ValueError: if a single host vector is invalid, the shapes do not broadcast, or the
            result does not fit in the device's memory.

    Examples:
        >>> import jax
        >>> sample_dirichlet(jax.random.key(0), [1, 0, 2], (5,)).shape
        (5, 3)
    """
    validate_key(key)
    concentration = distributions.validate_concentration(concentration)
    shape = _validate_shape(shape, concentration.shape[-1], concentration=concentration.shape[:-1])
    return _sample_dirichlet(key, concentration, shape=shape)


@backends.jit(static_argnames=["shape"])
def _sample_dirichlet(key: Array, concentration: Array, shape: tuple[int, ...]) -> Array:
    backend, outcome_count = backends.get_backend(), concentration.shape[-1]
    axis = backend.choose_outcome_axis(outcome_count)

    def sample(stream: Stream, concentration: Array) -> Array:
        is_valid = jnp.asarray(distributions.is_valid_concentration(concentration))[:, None]
        sanitized = jnp.moveaxis(jnp.where(is_valid, concentration, 1), 1, axis)
        weights = sample_dirichlet_weights(stream, sanitized, axis)
        (total,) = backend.sum_arrays(weights, axis=-axis)
        return jnp.moveaxis(weights, axis, 1) / jnp.where(is_valid, total[:, None], jnp.nan)

    return _sample_rows(sample, key, shape, cast_to_float(concentration))


def sample_multinomial(
    key: Array, n: ArrayInput, probs: ArrayInput, shape: int | Sequence[int] | None = None
) -> Int32[Array, "*shape K"]:
    """Draw the counts of n samples, exactly, at a cost that is bounded for all n < 2³¹.

    Args:
        key: a PRNG key of any kind.
        n: `[...]`, the number of samples.
        probs: `[..., K]`, rows that sum to 1, up to 0.002 and the rounding of their dtype.
        shape: the result's batch shape; by default, that of `n` and `probs`.

    Returns:
        `[*shape, K]`, with −1 throughout a row whose `n` or `probs` is invalid.

    Raises:
        TypeError: if `key` is not a PRNG key.
        ValueError: if a single host vector or a host `n` is invalid, the shapes do not
            broadcast, or the result does not fit in the device's memory.

    Examples:
        >>> import jax
        >>> int(sample_multinomial(jax.random.key(0), 10**9 + 1, [0.7, 0.2, 0.1]).sum())
        1000000001
    """
    validate_key(key)
    n, probs = distributions.validate_sample_size(n), distributions.validate_probs(probs)
    shape = _validate_shape(shape, probs.shape[-1], n=n.shape, probs=probs.shape[:-1])
    return _sample_multinomial(key, n, probs, shape=shape)


@backends.jit(static_argnames=["shape"])
def _sample_multinomial(key: Array, n: Array, probs: Array, shape: tuple[int, ...]) -> Array:
    def sample(stream: Stream, probs: Array, n: Array) -> Array:
        is_valid = jnp.asarray(distributions.is_valid_probs(probs))
        weights = jnp.where(is_valid[None], probs.T, 1)
        counts = sample_counts(stream, jnp.maximum(n[:, 0], 0), weights)
        return jnp.where(is_valid[:, None] & (n >= 0), counts.T, -1)

    totals = distributions.sanitize_sample_size(n)[..., None]
    return _sample_rows(sample, key, shape, cast_to_float(probs), totals)


def _validate_shape(
    shape: int | Sequence[int] | None, outcome_count: int, **batch_shapes: tuple[int, ...]
) -> tuple[int, ...]:
    """Return the result's batch shape."""
    if shape is None:
        shape = arguments.broadcast_batch_shapes(**batch_shapes)
    sizes = shape if isinstance(shape, Sequence) else [shape]
    shape = tuple(arguments.validate_integer("shape", size, 0, limits.MAX_COUNT) for size in sizes)
    if arguments.broadcast_batch_shapes(shape=shape, **batch_shapes) != shape:
        raise ArgumentError(
            "shape", f"{shape} is smaller than the parameters' leading shapes {batch_shapes}"
        )
    if (row_count := math.prod(shape)) > limits.MAX_COUNT:
        raise ArgumentError(
            "shape", f"must have at most {limits.MAX_COUNT:,} rows, not {row_count:,}"
        )
    check_device_memory(
        f"a sample of shape {(*shape, outcome_count)}",
        jnp.result_type(float).itemsize * row_count * outcome_count,
        "draw fewer rows at once",
    )
    return shape


def _sample_rows(
    sample: BatchSampler, key: Array, shape: tuple[int, ...], *parameters: Array
) -> Array:
    """Return `[*shape, K]`, for parameters `[..., entries]` of which the first has K entries."""

    def flatten_rows(x: Array) -> Array:
        is_shared = math.prod(x.shape[:-1]) == 1
        return (x if is_shared else jnp.broadcast_to(x, (*shape, x.shape[-1]))).reshape(
            -1, x.shape[-1]
        )

    outcome_count = parameters[0].shape[-1]
    samples = map_batches(
        sample, make_stream(key), math.prod(shape), outcome_count, *map(flatten_rows, parameters)
    )
    return samples.reshape(*shape, outcome_count)
