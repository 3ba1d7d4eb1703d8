"""Cases for the SimHash encoder."""

import math

import jax
import numpy as np

import jaxzeta as jz
from benchmarks.harness import Case, Run, interfaces


def make_encoder_case(row_count, shape, bit_count=32):
    """Return uint8 frames, beside plain SimHash in float32 NumPy, whose codes differ from ours."""
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(row_count, *shape), dtype=np.uint8)
    weights = rng.standard_normal((math.prod(shape), bit_count), np.float32)

    def encode_with_numpy():
        return np.packbits(frames.reshape(row_count, -1).astype(np.float32) @ weights > 0, axis=1)

    encode = jz.make_simhash_encoder(jax.random.key(0), shape, bit_count=bit_count)
    return Case(
        f"make_simhash_encoder rows={row_count} shape={shape} bits={bit_count}",
        "frame",
        peers={"numpy": Run(encode_with_numpy, row_count)},
        **interfaces(encode, (frames,), row_count),
    )
