"""Encoders that map similar observations to equal codes, so that a tracker can count them."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, UInt32

from jaxzeta import backends
from jaxzeta.numerics.dtypes import AnyArray, cast_to_float, subtract_exactly
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.validation.memory import check_device_memory

_WORD_BITS = 32
_MAX_BIT_COUNT = 4096
_MAX_BIN_WIDTH = 8.0


class ObservationEncoder(Protocol):
    """The result of `make_simhash_encoder`."""

    def __call__(self, obs: ArrayInput, /) -> UInt32[Array, "*batch words"]:
        """Return the code of one observation, or of each in `[*batch, *observation_shape]`."""


class _Projections(NamedTuple):
    """One random projection for each bit. Even bits are parity bits, and odd ones sign bits."""

    weights: Float[Array, "features bits"]
    weight_sums: Float[Array, " bits"]
    offsets: Float[Array, " bits"]


def make_simhash_encoder(
    key: AnyArray,
    observation_shape: int | Sequence[int],
    *,
    bit_count: int,
    feature_scale: ArrayInput | None = None,
) -> ObservationEncoder:
    """Return a locality-sensitive hash of observations, for `hashed_tracker`.

    Each bit comes from a Gaussian random projection a·x of the d features. SimHash takes its sign
    (Tang et al., "#Exploration", NIPS 2017), which is the same for all observations once they share
    a large mean. So the bits alternate between two kinds:

    - A parity bit is ⌊a·x / w + b⌋ mod 2, with w = min(√d, 8) and a uniform offset b. It depends
      on distances in units of `feature_scale`, and no common mean or static background affects it.
    - A sign bit is that of a·(x − the mean of x's features). It depends on angles, and so
      separates observations whose differences are far below `feature_scale`.

    Args:
        key: a PRNG key. The same key gives the same codes.
        observation_shape: the shape of one observation.
        bit_count: the length of the code, from 1 to 4,096. More bits give finer cells, and at most
            2^`bit_count` distinct codes.
        feature_scale: the size of a large change in a feature: a positive number, or an array that
            broadcasts to `observation_shape`. By default 255 for uint8 observations, and else 1.

    Returns:
        A function from an observation to its bits, packed into ⌈`bit_count` / 32⌉ uint32 words. It
        accepts leading batch axes, and works under `jit` and `vmap`.

    Raises:
        ArgumentError: if a size is out of range, or `feature_scale` is not positive and finite or
            has the wrong shape. The encoder raises it for an observation of another shape.

    Examples:
        >>> encode = make_simhash_encoder(jax.random.key(0), (84, 84), bit_count=32)
        >>> frames = np.full((3, 84, 84), 200, np.uint8)
        >>> frames[:2, 10:14, 10:14] = frames[2, 50:54, 50:54] = 0
        >>> frames[1, 0, 0] += 1
        >>> first, similar, different = encode(frames).tolist()
        >>> first == similar, first == different
        (True, False)
    """
    shape = tuple(
        arguments.validate_integer("observation_shape", size, 1, limits.MAX_COUNT)
        for size in np.atleast_1d(observation_shape)
    )
    bit_count = arguments.validate_integer("bit_count", bit_count, 1, _MAX_BIT_COUNT)
    check_device_memory(
        f"a projection of shape {shape} to {bit_count:,} bits",
        4 * math.prod(shape) * bit_count,
        "lower bit_count",
    )
    scale = _validate_feature_scale(1.0 if feature_scale is None else feature_scale, shape)
    projections = _sample_projections(key, scale, shape, bit_count)
    return functools.partial(_encode, projections, shape, 255 if feature_scale is None else 1)


def _validate_feature_scale(value: ArrayInput, shape: tuple[int, ...]) -> AnyArray:
    scale = arguments.validate_reals("feature_scale", value)
    if arguments.broadcast_batch_shapes(feature_scale=scale.shape, observation=shape) != shape:
        raise ArgumentError("feature_scale", f"must broadcast to {shape}, but is {scale.shape}")
    if not isinstance(scale, jax.core.Tracer):
        values = np.asarray(scale)
        if (invalid := values[~(np.isfinite(values) & (values > 0))]).size:
            raise ArgumentError("feature_scale", f"must be positive and finite, not {invalid[0]}")
    return scale


@backends.jit(static_argnames=["shape", "bit_count"])
def _sample_projections(
    key: AnyArray, scale: AnyArray, shape: tuple[int, ...], bit_count: int
) -> _Projections:
    feature_count = math.prod(shape)
    weight_key, offset_key = jax.random.split(key)
    bin_widths = min(feature_count**0.5, _MAX_BIN_WIDTH) * cast_to_float(scale)
    # float32 draws give the same projections with and without x64.
    weights = cast_to_float(jax.random.normal(weight_key, (feature_count, bit_count), jnp.float32))
    weights /= jnp.broadcast_to(bin_widths, shape).reshape(-1, 1)
    offsets = cast_to_float(jax.random.uniform(offset_key, (bit_count,), jnp.float32, maxval=2))
    centered = weights - weights.mean(0, keepdims=True)
    weights = jnp.where(_is_sign_bit(bit_count), centered, weights)
    return _Projections(weights, weights.sum(0), offsets)


def _is_sign_bit(bit_count: int) -> np.ndarray:
    return np.arange(bit_count)[None] % 2 == 1


def _encode(
    projections: _Projections, shape: tuple[int, ...], uint8_scale: int, obs: ArrayInput
) -> UInt32[Array, "*batch words"]:
    obs = obs if isinstance(obs, Array) else np.asarray(obs)
    obs = obs.astype(np.int8) if obs.dtype == bool else arguments.validate_array("obs", obs)
    batch_shape = obs.shape[: obs.ndim - len(shape)]
    if batch_shape + shape != obs.shape:
        raise ArgumentError("obs", f"has shape {obs.shape}, which must end with {shape}")
    features = obs.reshape(*batch_shape, math.prod(shape))
    baseline: AnyArray | float = 0.0
    if isinstance(features, np.ndarray) and features.itemsize == 8:
        # Narrowing to 32 bits would round away small differences from a large mean.
        baseline = features[..., :1].astype(float)
        features = features - baseline
    return _compute_codes(projections, features, baseline, uint8_scale)


@backends.jit(static_argnames=["uint8_scale"])
def _compute_codes(
    projections: _Projections, features: AnyArray, baseline: AnyArray | float, uint8_scale: int
) -> UInt32[Array, "*batch words"]:
    """Return the codes of `features + baseline`."""
    features = jnp.asarray(features)
    *batch_shape, feature_count = features.shape
    bit_count = len(projections.offsets)
    scale = uint8_scale if features.dtype == np.uint8 else 1
    # a·x = a·(x − x₀) + x₀ Σa keeps a large mean out of the sum. For a sign bit, Σa = 0.
    deviations = subtract_exactly(features, features[..., :1]).reshape(-1, feature_count) / scale
    first = (cast_to_float(features[..., :1]) + baseline).reshape(-1, 1) / scale
    projected = jnp.matmul(deviations, projections.weights, precision=lax.Precision.HIGHEST)
    phase = (first * projections.weight_sums[None]) % 2 + projections.offsets[None]
    bits = jnp.where(_is_sign_bit(bit_count), projected > 0, (projected + phase) % 2 >= 1)

    word_count = -(-bit_count // _WORD_BITS)
    bits = jnp.pad(bits, ((0, 0), (0, word_count * _WORD_BITS - bit_count)))
    octets = jnp.packbits(bits, axis=-1, bitorder="little").reshape(*batch_shape, word_count, 4)
    return lax.bitcast_convert_type(octets, jnp.uint32)
