"""Random numbers as a pure function of (seed, row, column, attempt).

So a sample does not depend on its neighbours, nor on how the work is batched or retried.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.validation import limits

Word = Array | np.uint32

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_COLUMN_BITS = limits.MAX_SAMPLED_OUTCOMES.bit_length()


@functools.partial(jax.jit, inline=True)  # So that it is traced once for each shape.
def hash_threefry(key0: Word, key1: Word, x: Word, y: Word) -> tuple[Array, Array]:
    """Return Threefry-2x32 with 20 rounds (Salmon et al., SC 2011), which is JAX's generator.

    It is written out so that it fuses with the arithmetic that consumes it, on any device.
    """
    schedule = key0, key1, key0 ^ key1 ^ np.uint32(0x1BD11BDA)
    left, right = jnp.add(x, key0), jnp.add(y, key1)
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            left += right
            right = (right << bits | right >> (32 - bits)) ^ left
        left += schedule[group % 3]
        right += schedule[(group + 1) % 3] + np.uint32(group)
    return left, right


class Stream(NamedTuple):
    """An array of independent random streams. The uint32 fields broadcast together."""

    seed0: Array
    seed1: Array
    row: Array
    column: Array

    def fork(self, label: int | Array) -> "Stream":
        """Return streams that are independent of these, and of those with another label."""
        seed = hash_threefry(self.seed0, self.seed1, jnp.uint32(label), np.uint32(2**32 - 1))
        return self._replace(seed0=seed[0], seed1=seed[1])

    def split_columns(self, count: int, start: int | Array = 0, axis: int = 0) -> "Stream":
        """From streams `[rows]`, return streams `[count, rows]`, or `[rows, count]` for axis 1."""
        column = jnp.expand_dims(jnp.arange(count, dtype=jnp.uint32) + jnp.uint32(start), 1 - axis)
        seed0, seed1, row = (jnp.expand_dims(x, axis) if x.ndim else x for x in self[:3])
        return Stream(seed0, seed1, row, column)

    def sample_uniforms(self, attempt: int | Array = 0) -> tuple[Array, Array]:
        """Return two uniforms on (0, 1) for each stream, spaced 2⁻³² (x64: 2⁻⁶⁴) near 0."""
        counter = self.column + (jnp.uint32(attempt) << _COLUMN_BITS)
        words = hash_threefry(self.seed0, self.seed1, self.row, counter)
        first, second = (cast_to_float(word) + 0.5 for word in words)
        if first.dtype == jnp.float64:
            low_words = hash_threefry(self.seed0, ~self.seed1, self.row, counter)
            first, second = (
                cast_to_float(x) + (cast_to_float(y) + 0.5) * 2.0**-32
                for x, y in zip(words, low_words, strict=True)
            )
        below_one = 1 - float(jnp.finfo(first.dtype).epsneg)
        return jnp.minimum(first * 2.0**-32, below_one), jnp.minimum(second * 2.0**-32, below_one)


def make_stream(key: Array) -> Stream:
    """Return the stream of row 0 and column 0 of a JAX key of any kind."""
    seed = jax.random.bits(key, (2,), jnp.uint32)
    return Stream(seed[0], seed[1], jnp.uint32(0), jnp.uint32(0))


def validate_key(key: Array) -> None:
    """Raise unless `key` is one PRNG key, typed or raw."""
    dtype = getattr(key, "dtype", None)
    if dtype is None or not (
        jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) or dtype == np.uint32
    ):
        raise TypeError(f"key must be a PRNG key such as jax.random.key(0), not {key!r}")
    if key.ndim != (dtype == np.uint32):
        raise ValueError(f"key must be a single key, but has shape {key.shape}: use jax.vmap")
