"""64-bit fingerprints of observations. Stored states hold them, so they must never change."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from jaxzeta.backends import get_backend
from jaxzeta.backends.grouping import Fingerprint

Words = TypeVar("Words", Array, np.ndarray)

_LANE_SEEDS = (np.uint32(0x9E3779B9), np.uint32(0x7F4A7C15))
_MAX_REHASHED_VALUE_COUNT = 64
"""A larger observation is hashed a second time only if its canonical fingerprint is new."""
_WHOLE_FLOAT_LIMIT = 2**22
"""The bits of a smaller integer are not those of any normal float, infinity or default NaN."""


class FlatBatch(NamedTuple):
    """The leaves of a batch of observations, each as `[batch, values]`.

    Attributes:
        leaves: all of the leaves, in order.
        vector_start: the index of the first leaf of a final tuple or list of scalars, if there is
            one, and else of the last leaf.
    """

    leaves: list[Array]
    vector_start: int

    @property
    def has_literal_form(self) -> bool:
        """Whether the literal fingerprints can differ from the canonical ones."""
        return len(self.leaves) > self.vector_start + 1 or any(map(_is_float, self.leaves))


class MembershipTest(Protocol):
    """Tells whether a state holds `key`, for the transitions at `index`, which may be padding."""

    def __call__(self, key: Fingerprint, index: Array) -> Array:
        """Return one boolean for each index."""


def select_fingerprints(
    trees: Sequence[PyTree], batch_shape: tuple[int, ...], is_stored: MembershipTest
) -> Fingerprint:
    """Return each transition's canonical fingerprint, or its literal one if that is stored."""
    batch = flatten_observations(trees, batch_shape)
    key = compute_canonical_fingerprints(batch)
    if not batch.has_literal_form:
        return key
    size = len(key[0])
    index = jnp.arange(size, dtype=jnp.int32)
    value_count = sum(leaf.shape[1] for leaf in batch.leaves)
    if value_count <= _MAX_REHASHED_VALUE_COUNT:
        literal = compute_literal_fingerprints(batch.leaves)
        is_literal = is_stored(literal, jnp.where(literal[1] != key[1], index, size))
        return jnp.where(is_literal, literal[0], key[0]), jnp.where(is_literal, literal[1], key[1])

    def replace_keys(key: Fingerprint, index: Array) -> Fingerprint:
        leaves = [leaf.at[index].get(mode="clip") for leaf in batch.leaves]
        literal = compute_literal_fingerprints(leaves)
        index = jnp.where(is_stored(literal, index), index, size)
        return jax.tree.map(lambda x, y: x.at[index].set(y, mode="drop"), key, literal)

    missing_index = jnp.where(is_stored(key, index), size, index)
    return get_backend().grouping.update_rows(replace_keys, key, missing_index, size, 1)


def flatten_observations(trees: Sequence[PyTree], batch_shape: tuple[int, ...]) -> FlatBatch:
    """Flatten pytrees of arrays `[*batch, ...]`, which are fingerprinted together."""

    def is_vector(node: object) -> bool:
        return (
            (type(node) is tuple or type(node) is list)
            and len(node) > 0
            and all(getattr(item, "shape", None) == batch_shape for item in node)
        )

    nodes = [node for tree in trees for node in jax.tree.leaves(tree, is_vector)]
    leaves = [
        leaf.reshape(math.prod(batch_shape), math.prod(leaf.shape[len(batch_shape) :]))
        for leaf in jax.tree.leaves(nodes) or [jnp.zeros(batch_shape, jnp.int32)]
    ]
    return FlatBatch(leaves, len(jax.tree.leaves(nodes[:-1])))


def compute_canonical_fingerprints(batch: FlatBatch) -> Fingerprint:
    """Return fingerprints that treat a whole float as an integer, and a final vector as an array.

    Merging an earlier vector would renumber the leaves after it, and one observation's literal
    fingerprint could then be another's canonical one.
    """
    start = batch.vector_start
    return _hash_words(
        (min(i, start), max(i - start, 0), _split_words(leaf, convert_whole_floats=True))
        for i, leaf in enumerate(batch.leaves)
    )


def compute_literal_fingerprints(leaves: Sequence[Array]) -> Fingerprint:
    """Return the fingerprints of the leaves as they are, which release 0.1.0 stored."""
    return _hash_words(
        (i, 0, _split_words(leaf, convert_whole_floats=False)) for i, leaf in enumerate(leaves)
    )


def mix_bits(x: Words) -> Words:
    """Return a bijection in which every bit affects every other: MurmurHash3's finaliser."""
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def _hash_words(blocks: Iterable[tuple[int, int, list[Array]]]) -> Fingerprint:
    """Mix each word with its position, and sum the results, in two independent lanes.

    A block is a leaf's index, the position of its first word, and its parts `[batch, words]`.
    """
    first = second = jnp.uint32(0)
    for leaf_index, start, parts in blocks:
        for part_index, words in enumerate(parts):
            position = np.arange(start, start + words.shape[1], dtype=np.uint32)[None]
            salt = mix_bits(
                position + mix_bits(np.full((1, 1), 4 * leaf_index + part_index + 1, np.uint32))
            )
            mixed = (
                jnp.where(words == 0, 0, mix_bits(mix_bits(words * seed) ^ mix_bits(salt + seed)))
                for seed in _LANE_SEEDS
            )
            sums = get_backend().sum_arrays(*mixed)
            first, second = first + sums[0], second + sums[1]
    return jnp.maximum(mix_bits(first + _LANE_SEEDS[0]), 1), mix_bits(second + _LANE_SEEDS[1])


def _is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def _split_words(x: Array, *, convert_whole_floats: bool) -> list[Array]:
    """Return values as uint32 words. A word of 0 is ignored, so the dtype's width is too."""
    narrow = x.astype(jnp.float32 if _is_float(x) else jnp.int32)
    word = lax.bitcast_convert_type(narrow, jnp.uint32)
    if _is_float(x):
        word = jnp.where(word == np.uint32(2**31), 0, word)  # −0.0 is 0.0.
        if convert_whole_floats:
            is_whole = (narrow == jnp.floor(narrow)) & (jnp.abs(narrow) < _WHOLE_FLOAT_LIMIT)
            word = jnp.where(is_whole, narrow.astype(jnp.int32).astype(jnp.uint32), word)
    if x.dtype.itemsize < 8:
        return [word]
    # A compiler may remove a conversion to float32 and back, but not `reduce_precision`.
    rounded = lax.reduce_precision(x, 8, 23) if _is_float(x) else narrow.astype(x.dtype)
    halves = jnp.unstack(lax.bitcast_convert_type(x, jnp.uint32), axis=-1)
    return [word, *(jnp.where(rounded == x, 0, half) for half in halves)]
