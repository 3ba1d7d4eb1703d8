"""Sampling the window first, and then the earlier counts of its outcomes only.

The cost does not depend on the number of outcomes K. Arrays are `[slots, rows]`.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int32

from jaxzeta.backends import get_backend
from jaxzeta.estimators.priors import PriorMass
from jaxzeta.expectation.sources import Categorical, Source, sample_weights
from jaxzeta.numerics.dtypes import AnyArray, cast_to_float
from jaxzeta.numerics.terms import CountStatistics
from jaxzeta.sampling.multinomial import sample_counts
from jaxzeta.sampling.streams import Stream

_COMPARISONS_PER_OUTCOME = 256
"""About this many comparisons of two slots cost as much as sampling one outcome's counts."""
_UNROLLED_SLOTS = 16


class OutcomeTable(NamedTuple):
    """A source's outcomes, in classes of equal parameter and prior, by increasing parameter.

    In that order rare outcomes map to uniforms near 0, where floats are densest.

    Attributes:
        source: its `parameter` is that of one outcome of each class, `[classes]`.
        prior: the pseudo-count of one outcome of each class, `[classes]`.
        mass_edges: the sum of the parameters before each class, then the total, `[classes + 1]`.
        index_edges: the number of outcomes before each class, then K, `[classes + 1]`.
        parameter_mass: the sums over the parameters of all the outcomes.
    """

    source: Source
    prior: AnyArray
    mass_edges: AnyArray
    index_edges: AnyArray
    parameter_mass: PriorMass


def is_window_first_faster(outcome_count: int, k: int) -> bool:
    """Return whether `sample_window_statistics` is faster than sampling every outcome's count."""
    return 2 * k <= outcome_count and k * k <= _COMPARISONS_PER_OUTCOME * outcome_count


def get_window_row_size(k: int) -> int:
    """Return the working size of one draw, in entries. Stored sweeps depend on it."""
    return k + 7


def make_outcome_table(source: Source, prior: AnyArray, multiplicity: AnyArray) -> OutcomeTable:
    """Return the table of classes with `multiplicity` outcomes each, from NumPy or JAX arrays."""
    xp = source.parameter.__array_namespace__()
    order = xp.argsort(source.parameter)
    parameter, multiplicity = source.parameter[order], multiplicity[order]
    mass_edges = xp.pad(xp.cumsum(parameter * multiplicity.astype(parameter.dtype)), (1, 0))
    total = mass_edges[-1]
    minor = xp.where(2 * parameter[-1] > total, mass_edges[-2], total)
    index_edges = xp.pad(xp.cumsum(multiplicity), (1, 0)).astype("int32")
    return OutcomeTable(
        source.with_parameter(parameter),
        prior[order],
        mass_edges,
        index_edges,
        PriorMass(total, minor),
    )


def sample_window_statistics(
    stream: Stream, table: OutcomeTable, n: Array, k: int
) -> CountStatistics:
    """Return statistics `[k, rows]`: an outcome's are in its first slot, and other slots are 0."""
    backend = get_backend()
    class_index, outcome = _sample_window(stream.fork(0), table, k)
    recent = backend.materialize_array(_count_occurrences(outcome, n))
    parameter, prior = (
        jnp.where(recent > 0, _gather(vector, class_index), 0)
        for vector in (table.source.parameter, table.prior)
    )

    # The outcomes outside the window are merged into one, which is sampled with the others.
    dominant = jnp.where(2 * parameter > table.parameter_mass.total, parameter, 0)
    dominant, minor = backend.sum_arrays(dominant, parameter - dominant, axis=0)
    outside = jnp.maximum(table.parameter_mass.exclude([dominant]) - minor, 0)
    posterior = jnp.vstack([parameter + table.source.reinforcement * recent, outside])
    weights = sample_weights(table.source, stream.fork(1), backend.materialize_array(posterior))
    earlier = sample_counts(stream.fork(2), jnp.maximum(n - k, 0), weights)[:k]
    return CountStatistics(cast_to_float(earlier), recent, prior)


def _gather(vector: AnyArray, class_index: Array) -> Array:
    """Return `vector[class_index]`, as a scalar if there is one class."""
    array = jnp.asarray(vector)
    return array[0] if len(array) == 1 else array.at[class_index].get(mode="clip")


def _sample_window(
    stream: Stream, table: OutcomeTable, k: int
) -> tuple[Int32[Array, "k rows"], Int32[Array, "k rows"]]:
    """Return the class and the index of k outcomes that share one p, without sampling p."""
    uniform, urn_uniform = map(
        get_backend().materialize_array, stream.split_columns(k).sample_uniforms()
    )
    total = table.mass_edges[-1]
    if not isinstance(table.source, Categorical) and k > 1:
        uniform = _repeat_earlier_slots(uniform, urn_uniform, total)

    position, inner_edges = uniform * total, table.mass_edges[1:-1]
    class_index = jnp.maximum(
        jnp.searchsorted(inner_edges, position, "right").astype(jnp.int32),
        jnp.sum(inner_edges == 0, dtype=jnp.int32),  # `position` may underflow to 0.
    )
    start_mass, parameter, first, stop = (
        _gather(vector, class_index)
        for vector in (
            table.mass_edges[:-1],
            table.source.parameter,
            table.index_edges[:-1],
            table.index_edges[1:],
        )
    )
    member = ((position - start_mass) / parameter).astype(jnp.int32)
    return class_index, first + jnp.clip(member, 0, stop - first - 1)


def _repeat_earlier_slots(values: Array, uniform: Array, total: AnyArray) -> Array:
    """Apply Pólya's urn: slot i copies each earlier slot with probability 1/(total + i)."""
    k, row_count = values.shape
    slot = cast_to_float(jnp.arange(k))[:, None]
    origin = jnp.minimum(uniform * (total + slot), slot).astype(jnp.int32)
    pointers = origin * row_count + jnp.arange(row_count, dtype=jnp.int32)[None]

    def follow(array: Array, pointers: Array) -> Array:
        return array.ravel().at[pointers].get(mode="promise_in_bounds", wrap_negative_indices=False)

    # Pointer jumping: each round doubles the length of the chains of copies that are resolved.
    pointers = lax.fori_loop(0, (k - 2).bit_length(), lambda _, x: follow(x, x), pointers)
    return get_backend().materialize_array(follow(values, pointers))


def _count_occurrences(outcome: Int32[Array, "k rows"], n: Array) -> Float[Array, "k rows"]:
    """Return how often each outcome occurs in the first n slots, at its first slot; else 0."""
    k = len(outcome)
    slot = jnp.arange(k, dtype=jnp.int32)[:, None]
    outcome = jnp.where(slot < n, outcome, -1)

    def compare_slot(index: Array, counts: Array) -> Array:
        # A match in an earlier slot makes the count negative.
        increment = jnp.where(index < slot, jnp.int32(-k), jnp.int32(1))
        other = lax.dynamic_index_in_dim(outcome, index)
        return counts + jnp.where(outcome == other, increment, 0)

    counts = lax.fori_loop(0, k, compare_slot, jnp.zeros_like(outcome), unroll=_UNROLLED_SLOTS)
    return cast_to_float(jnp.where(slot < n, jnp.maximum(counts, 0), 0))
