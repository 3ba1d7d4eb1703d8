"""The probe sequences of the hashed tracker. Stored states depend on them."""

import functools
import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxzeta.backends.grouping import Fingerprint, Probes, ProbeScheme
from jaxzeta.tracking.fingerprints import mix_bits

_MAX_PROBE_COUNT = 256
_PATTERN_BITS = 6
_MAX_NEAR_PROBE_COUNT = 16
"""A pair that evicts another takes one of its first probes, so it is quick to find again."""
_MAX_CANDIDATE_COUNT = 8


@functools.cache
def create_scheme(capacity: int) -> ProbeScheme:
    """Return the constants for double hashing. A stride coprime to `capacity` repeats no row."""
    coprime = (x for x in range(1, 2**32, 0x9E3779B9 // 4096) if math.gcd(x, capacity) == 1)
    strides = np.resize(list(itertools.islice(coprime, 2**_PATTERN_BITS)), 2**_PATTERN_BITS)
    offsets = np.outer(strides, np.arange(min(capacity, _MAX_PROBE_COUNT))) % capacity
    near_probe_count = min(_MAX_NEAR_PROBE_COUNT, capacity)
    candidate_count = min(_MAX_CANDIDATE_COUNT, capacity // 2 + 1)
    return ProbeScheme(capacity, offsets.astype(np.int32), near_probe_count, candidate_count)


def compute_probes(scheme: ProbeScheme, key: Fingerprint, seed: Array) -> Probes:
    """Return each key's probes. The uint32 `seed` selects the candidates for eviction.

    With fixed candidates, two new pairs could evict each other for ever: each would find that the
    other's row has the fewest visits.
    """
    values = (
        key[0] % np.uint32(scheme.capacity),
        key[1] >> 32 - _PATTERN_BITS,
        mix_bits(key[1] + mix_bits(seed)) % np.uint32(scheme.near_probe_count),
    )
    return Probes(*(x.astype(jnp.int32) for x in values))


def compute_seed(key: Fingerprint, mask: Array, dropped: Array) -> Array:
    """Return a seed that changes with every eviction, and with the batch if `dropped` cannot."""
    return dropped.astype(jnp.uint32) + jnp.where(mask, key[0], 0).sum(dtype=jnp.uint32)
