"""Retrying only the rejected entries of a rejection sampler, with static shapes.

Entries are grouped by 32, and the rejections of a group are the bits of one word. A round makes
another attempt for the lowest set bit of every word. It costs 1/32 of a pass over all entries,
and needs no sort or prefix sum.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxzeta.backends.interface import AttemptFunction

_WORD_BITS = 32
_WORDS_PER_ROW = 64


class _RetryState(NamedTuple):
    values: Array
    pending_bits: Array
    attempt_index: Array


def retry_rejected(
    attempt: AttemptFunction,
    arguments: Sequence[Any],
    values: Array,
    *,
    first_attempt: int,
    rounds_per_check: int,
    materialize: Callable[[Array], Array],
) -> Array:
    """Return `values` with each NaN replaced by its first accepted attempt from `first_attempt`.

    The loop tests whether any entry is pending once in `rounds_per_check` rounds.
    """

    def run_round(state: _RetryState) -> _RetryState:
        pending = state.pending_bits
        lowest_bit = lax.population_count(~pending & (pending - 1))
        word_index = jnp.arange(pending.size, dtype=jnp.uint32).reshape(pending.shape)
        index = jnp.where(pending > 0, word_index * _WORD_BITS + lowest_bit, values.size)
        entries = jax.tree.map(lambda x: _take_broadcast(x, index, values.shape), arguments)
        proposal = materialize(attempt(state.attempt_index, *entries))
        is_rejected = jnp.isnan(proposal) & (pending > 0)
        return _RetryState(
            state.values.at[index].set(proposal, mode="drop"),
            jnp.where(is_rejected, pending, pending & (pending - 1)),
            jnp.where(is_rejected, state.attempt_index + 1, first_attempt),
        )

    def run_rounds(state: _RetryState) -> _RetryState:
        return lax.fori_loop(0, rounds_per_check, lambda _, state: run_round(state), state)

    pending = _pack_bits(jnp.isnan(values.ravel()))
    state = _RetryState(values.ravel(), pending, jnp.full_like(pending, first_attempt))
    state = lax.while_loop(lambda state: jnp.any(state.pending_bits > 0), run_rounds, state)
    return state.values.reshape(values.shape)


def _pack_bits(mask: Array) -> Array:
    """Return the vector `mask` as words, on two axes for the reason that `cpu.tiling` gives."""
    row_length = min(_WORDS_PER_ROW, -(-mask.size // _WORD_BITS))
    padded = jnp.pad(mask, (0, -mask.size % (row_length * _WORD_BITS)))
    bits = padded.reshape(-1, row_length, _WORD_BITS).astype(jnp.uint32)
    shifts = jnp.arange(_WORD_BITS, dtype=jnp.uint32)[None, None]
    return lax.reduce(bits << shifts, np.uint32(0), lax.bitwise_or, (2,))


def _take_broadcast(x: Array, index: Array, shape: tuple[int, ...]) -> Array:
    """Return `broadcast_to(x, shape).ravel()[index]`, without making the broadcast."""
    if x.size == 1:
        return x.reshape(())
    if x.shape[0] < shape[0]:
        index = lax.rem(index, np.uint32(shape[1]))
    elif x.shape[1] < shape[1]:
        index = lax.div(index, np.uint32(shape[1]))
    return x.ravel().at[index].get(mode="clip")
