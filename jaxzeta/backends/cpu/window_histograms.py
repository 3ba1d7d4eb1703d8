"""The histograms of a tracker's windows on a CPU, with their distinct outcomes first."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from jaxzeta.backends.cpu.reductions import compute_maximum
from jaxzeta.backends.cpu.scalar_loops import (
    add_element,
    load_element,
    run_batch,
    run_loop,
    store_element,
)
from jaxzeta.backends.grouping import HistogramFunction, Histograms, Windows, maximize_over_vmap

_MAX_UNROLLED_SLOTS = 32
_ROW_PADDING = 16
"""Without it, the slots of a batch of 1,024 would all map to one set of the L1 cache."""
_SHORT_HISTOGRAM_SIZE = 4
"""Most environments have few successors. If no window has more, the padding is not scored."""


def reduce_windows(function: HistogramFunction, windows: Windows, outcome_count: int) -> PyTree:
    """Count outcomes in vectors, except in long windows with many, which a scalar loop counts."""
    k = len(windows.outcome)
    size = min(k, outcome_count)
    if k == 1:
        window_count = jnp.minimum(windows.visits, 1)[None]
        return function(Histograms(windows.outcome, window_count, window_count * windows.running))

    if k <= _MAX_UNROLLED_SLOTS:
        padded, used_size = _extract_outcomes(windows, size)
        has_more = used_size > _SHORT_HISTOGRAM_SIZE

        def get_histograms(size: int) -> Histograms:
            return Histograms(*(x[:size, :-_ROW_PADDING] for x in padded))

    else:
        short, has_more = _extract_first_outcomes(windows, min(size, _SHORT_HISTOGRAM_SIZE))

        def get_histograms(size: int) -> Histograms:
            return (
                short if size <= _SHORT_HISTOGRAM_SIZE else _count_in_loop(windows, outcome_count)
            )

    if size <= _SHORT_HISTOGRAM_SIZE:
        return function(get_histograms(size))
    return lax.cond(
        has_more,
        lambda: function(get_histograms(size)),
        lambda: function(get_histograms(_SHORT_HISTOGRAM_SIZE)),
    )


def _extract_first_outcomes(windows: Windows, size: int) -> tuple[Histograms, Array]:
    """Count the `size` greatest outcomes of long windows. Also return whether any has more."""
    is_filled = jnp.arange(len(windows.outcome), dtype=jnp.int32)[None] < windows.visits[:, None]
    slots, running = jnp.where(is_filled, windows.outcome.T, -1), windows.running.T
    outcome, entries = compute_maximum(slots, -1), []
    for _ in range(size):
        matches = (slots == outcome) & is_filled
        window_count, total_count, next_outcome = lax.reduce(
            (
                matches.astype(jnp.int32),
                jnp.where(matches, running, 0),
                jnp.where(slots < outcome, slots, -1),
            ),
            (np.int32(0), np.int32(0), np.int32(-1)),
            lambda x, y: (x[0] + y[0], jnp.maximum(x[1], y[1]), jnp.maximum(x[2], y[2])),
            (1,),
        )
        entries.append((outcome[:, 0], window_count, total_count))
        outcome = next_outcome[:, None]
    has_more = maximize_over_vmap(outcome.max() + 1) > 0
    return Histograms(*map(jnp.stack, zip(*entries, strict=True))), has_more


def _count_in_loop(windows: Windows, outcome_count: int) -> Histograms:
    _, (slot, window_count) = run_batch(
        lambda table, base, batch: (None, _count_slots(batch[0], batch[1], outcome_count)),
        None,
        (windows.visits, windows.outcome.T),
        is_read_only=True,
    )
    outcome, running = (
        jnp.take_along_axis(x.T, slot[:, :-1], 1, mode="clip").T
        for x in (windows.outcome, windows.running)
    )
    counts = window_count[:, :-1].T
    return Histograms(outcome, counts, jnp.where(counts > 0, running, 0))


def _extract_outcomes(windows: Windows, size: int) -> tuple[Histograms, Array]:
    """Count each window's outcomes in descending order. Also return the most that one has."""
    is_filled = jnp.arange(len(windows.outcome), dtype=jnp.int32)[:, None] < windows.visits[None]
    slot_outcome, running = (
        jnp.pad(x, ((0, 0), (0, _ROW_PADDING)), constant_values=-1)
        for x in (jnp.where(is_filled, windows.outcome, -1), windows.running)
    )

    def extract_outcome(carry: PyTree) -> PyTree:
        entry, outcome, histograms = carry
        slots, slot_running = jnp.unstack(slot_outcome), jnp.unstack(running)
        matches = [(x == outcome) & (outcome >= 0) for x in slots]
        window_count = functools.reduce(jnp.add, (x.astype(jnp.int32) for x in matches))
        total_count = functools.reduce(
            jnp.maximum, (jnp.where(x, y, 0) for x, y in zip(matches, slot_running, strict=True))
        )
        histograms = Histograms(
            *(
                lax.dynamic_update_index_in_dim(x, y, entry, 0, allow_negative_indices=False)
                for x, y in zip(histograms, (outcome, window_count, total_count), strict=True)
            )
        )
        outcome = functools.reduce(jnp.maximum, (jnp.where(x < outcome, x, -1) for x in slots))
        return entry + 1, outcome, histograms

    zeros = jnp.zeros_like(slot_outcome, shape=(size, slot_outcome.shape[1]))
    used_size, _, histograms = lax.while_loop(
        lambda carry: maximize_over_vmap(carry[1].max() + 1) > 0,
        extract_outcome,
        (
            jnp.int32(0),
            functools.reduce(jnp.maximum, slot_outcome),
            Histograms(zeros, zeros, zeros),
        ),
    )
    return histograms, used_size


def _count_slots(visits: Array, outcome: Array, outcome_count: int) -> tuple[Array, Array]:
    """Return the newest slot and the count of each distinct outcome, `[batch, min(k, K) + 1]`."""
    batch_size, k = outcome.shape
    filled_count, newest_slot = jnp.minimum(visits, k), lax.rem(visits - 1, np.int32(k))

    def count_window(index: Array, carry: PyTree) -> PyTree:
        histogram, slots, window_counts = carry
        newest = load_element(newest_slot, index)

        def count_slot(age: Array, carry: PyTree) -> PyTree:
            histogram, slots, entry_count = carry
            slot = jnp.where(age > newest, newest - age + k, newest - age)
            j = load_element(outcome, index, slot)
            histogram, count = add_element(histogram, jnp.int32(1), j)
            slots = store_element(slots, slot, index, entry_count)
            return histogram, slots, entry_count + (count == 1).astype(jnp.int32)

        histogram, slots, entry_count = run_loop(
            load_element(filled_count, index),
            count_slot,
            (histogram, slots, jnp.zeros_like(newest)),
        )

        def move_count(entry: Array, carry: PyTree) -> PyTree:
            histogram, window_counts = carry
            j = load_element(outcome, index, load_element(slots, index, entry))
            window_counts = store_element(window_counts, load_element(histogram, j), index, entry)
            zero = jnp.minimum(load_element(window_counts, index, entry), 0)  # Orders the write.
            return store_element(histogram, zero, j), window_counts

        histogram, window_counts = run_loop(entry_count, move_count, (histogram, window_counts))
        return histogram, slots, window_counts

    zeros = jnp.zeros_like(outcome, shape=(batch_size, min(k, outcome_count) + 1))
    histogram = jnp.zeros_like(outcome, shape=outcome_count)
    return run_loop(batch_size, count_window, (histogram, zeros, zeros))[1:]
